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
