"""Every supported op has a test of its values, and a rule that fits its OpDef."""

import inspect
import runpy
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.ops import spy
from tests.ops.graphs import CaseGraph, value_cases
from tf2jax import supported_ops
from tf2jax.graph.op_registry import find_op_def, is_custom
from tf2jax.ops.registry import all_rules
from tf2jax.ops.rules import XLA_NOTE

ROOT = Path(__file__).parents[2]

# Tests of values that a case cannot express: they need files, or a graph with a cycle.
OTHER_VALUE_TESTS = [
    "tests/compiler/test_lowering.py::test_a_ref_travels_through_a_loop",
    "tests/compiler/test_lowering.py::test_a_tf1_loop_compiles_whole",
    "tests/compiler/test_lowering.py::test_the_retired_placeholder_can_be_fed",
    "tests/ops/test_collectives.py::test_values",
    "tests/ops/test_file_ops.py",
    "tests/ops/test_tables.py::test_text_file",
    "tests/ops/test_tables.py::test_vocabulary_remapping",
]


def ops_run_by(tests):
    command = [sys.executable, "-m", "pytest", "-p", spy.__name__, "-p", "no:cacheprovider", *tests]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    return set(result.stdout.partition(spy.PREFIX)[2].splitlines()[0].split())


def test_every_supported_op_has_a_test_of_its_values():
    tested = ops_run_by(OTHER_VALUE_TESTS)
    for case in value_cases():
        tested |= CaseGraph(case).op_types()
    untested = [name for name in supported_ops() if name not in tested and not is_custom(name)]
    assert untested == [], "add cases to tests/ops/cases"


def test_supported_ops_are_tensorflows_and_number_at_least_750():
    assert [name for name in supported_ops() if find_op_def(name) is None] == []
    assert len(supported_ops()) >= 750


def test_the_ops_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "generate_ops_page.py"))
    assert script["OUTPUT"].read_text() == script["render"](), "run scripts/generate_ops_page.py"


def test_every_rule_binds_against_its_op_def():
    for name, rule in all_rules().items():
        assert len(rule.parameters.inputs) == len(rule.op_def.inputs), name


def test_rules_name_only_attrs_that_one_of_their_ops_has():
    """A misspelt parameter with a default would bind, and never receive its attr."""
    families = defaultdict(list)
    for rule in all_rules().values():
        function = getattr(rule.function, "func", rule.function)
        families[inspect.unwrap(function).__code__].append(rule)
    strays = {}
    for rules in families.values():
        known = {"context", "state", XLA_NOTE}.union(*(rule.op_def.attrs for rule in rules))
        for rule in rules:
            declared = inspect.signature(rule.function).parameters.values()
            named = {item.name for item in declared if item.kind is item.KEYWORD_ONLY}
            if unknown := named - known - getattr(rule.function, "keywords", {}).keys():
                strays[rule.op_type] = unknown
    assert strays == {}
