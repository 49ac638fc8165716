import subprocess
import sys

_PROGRAM = """
import sys
from tf2jax.ops import registry
assert registry.find_rule("Conv2D") and "tf2jax.ops.text" not in sys.modules
for op, module in registry.indexed_ops().items():
    __import__(f"tf2jax.ops.{module}")
    assert op in registry._RULES, op
assert not (missing := registry.all_rules().keys() - registry.indexed_ops().keys()), missing
"""


def test_the_index_is_current_and_spares_imports():
    done = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, f"run scripts/generate_rule_index.py\n{done.stderr}"
