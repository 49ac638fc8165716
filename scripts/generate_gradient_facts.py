"""Regenerates the list of ops that TensorFlow differentiates, from its gradient registry.

uv run --group oracle scripts/generate_gradient_facts.py
"""

import ast
import importlib
import inspect
import json
import pkgutil
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from tensorflow.python import ops as op_modules
from tensorflow.python.framework.ops import _gradient_registry

from tf2jax.graph.op_registry import find_op_def

OUTPUT = Path(__file__).resolve().parent.parent / "tf2jax" / "ops" / "gradient_facts.json"
ALL = "all"


def returned(node: ast.AST) -> Iterator[ast.expr | None]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child.value
        elif not isinstance(child, ast.FunctionDef):
            yield from returned(child)


def is_null(value: ast.expr | None) -> bool:
    """Whether it is None, or a sequence of nothing else."""
    match value:
        case None | ast.Constant(value=None):
            return True
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return all(map(is_null, items))
        case ast.BinOp(left=items, op=ast.Mult()):
            return is_null(items)
    return False


def null_inputs(op_type: str, function: Callable[..., object] | None) -> str | list[int]:
    """The inputs for which every `return` of the gradient function has a literal None."""
    if function is None:
        return ALL
    values = list(returned(ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]))
    if values and all(map(is_null, values)):
        return ALL
    args = find_op_def(op_type).inputs
    rows = [getattr(value, "elts", ()) for value in values]
    if not rows or any(arg.is_list for arg in args) or any(len(row) != len(args) for row in rows):
        return []
    return [index for index in range(len(args)) if all(is_null(row[index]) for row in rows)]


def main() -> None:
    for module in pkgutil.iter_modules(op_modules.__path__):
        if module.name.endswith("_grad"):
            importlib.import_module(f"{op_modules.__name__}.{module.name}")
    names = sorted(filter(find_op_def, _gradient_registry.list()))
    facts = {name: null_inputs(name, _gradient_registry.lookup(name)) for name in names}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(nulls)}" for name, nulls in facts.items())
    OUTPUT.write_text(f"{{\n{lines}\n}}\n")
    print(f"wrote {len(facts)} ops to {OUTPUT}")


if __name__ == "__main__":
    main()
