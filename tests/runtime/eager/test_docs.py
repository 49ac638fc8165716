import re
import subprocess
import sys


def test_the_code_in_the_docs_prints_what_it_says(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "eager.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
