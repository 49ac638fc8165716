import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("script", "expected"), [("build_graph.py", "1.41421356"), ("custom_op.py", "eagerly: [[0.848")]
)
def test_the_example_runs(pytestconfig, script, expected):
    command = [sys.executable, pytestconfig.rootpath / "examples" / script]
    assert expected in subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_code_in_the_docs_runs(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "graphs.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    code += "\nprint(y.tolist(), tf2jax.Session(graph).run([result])[0])"
    result = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert result.stdout.startswith("[?, 1]")
    assert result.stdout.endswith("[[10.0]] 6561\n")
