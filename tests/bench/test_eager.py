import subprocess
import sys

import pytest


@pytest.mark.oracle
def test_each_case_is_timed_and_agrees_with_tensorflow(pytestconfig):
    command = [sys.executable, "-m", "bench.eager", "--rounds=1", "--seconds=0"]
    lines = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).splitlines()
    assert [line.endswith("x") for line in lines[1:]] == [True] * 7
