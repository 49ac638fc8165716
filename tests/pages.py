"""Reads and runs the code in the README and the docs."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def code_blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def output_of(code, folder=None):
    return subprocess.check_output([sys.executable, "-c", code], text=True, cwd=folder)
