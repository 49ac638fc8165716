import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("build_graph.py", "1.41421356"),
        ("custom_op.py", "eagerly: [[0.848"),
        ("traced_function.py", "all three agree: [-1.2247"),
        ("train_with_tape.py", "reached 99%"),
    ],
)
def test_the_example_runs(pytestconfig, script, expected):
    command = [sys.executable, pytestconfig.rootpath / "examples" / script]
    assert expected in subprocess.run(command, check=True, capture_output=True, text=True).stdout


def output_of_page(pytestconfig, name, epilogue=""):
    page = (pytestconfig.rootpath / "docs" / name).read_text()
    code = "\n".join([*re.findall(r"```python\n(.*?)```", page, re.DOTALL), epilogue])
    command = [sys.executable, "-c", code]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_code_in_the_docs_runs(pytestconfig):
    epilogue = "print(y.tolist(), tf2jax.Session(graph).run([result])[0])"
    output = output_of_page(pytestconfig, "graphs.md", epilogue)
    assert output.startswith("[?, 1]")
    assert output.endswith("[[10.0]] 6561\n")


def test_the_code_in_the_gradients_page_runs(pytestconfig):
    assert output_of_page(pytestconfig, "gradients.md") == "8.0\n"
