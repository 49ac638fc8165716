"""A few random graphs against TensorFlow; `python -m bench.differential` tries many more."""

import subprocess
import sys
from pathlib import Path

import pytest

SEEDS = range(50)


@pytest.mark.oracle
def test_random_graphs_match_tensorflow():
    # A process of its own, because TensorFlow reads its oneDNN setting only once.
    command = [sys.executable, "-m", "bench.differential", *map(str, SEEDS)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert result.stdout.startswith(f"0 of {len(SEEDS)} graphs disagree"), result.stdout
