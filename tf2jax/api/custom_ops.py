"""Ops that users define in Python, and the loading of modules that hold them."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Unpack

from tf2jax.compiler.pipeline import supported_ops
from tf2jax.errors import (
    AlreadyExistsError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tf2jax.graph import op_registry
from tf2jax.graph.names import first_free
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.op_spec import parse_op_def
from tf2jax.ops import registry
from tf2jax.ops.rules import Rule, Runs
from tf2jax_protos import graph_pb2

# Each custom op, with the modules whose import or code defined it.
_owners: dict[str, set[str]] = {}


class OpLibrary(NamedTuple):
    module: ModuleType
    op_defs: list[OpDef]

    @property
    def op_list(self) -> graph_pb2.OpList:
        return op_registry.op_list([op_def.name for op_def in self.op_defs])


def define_op(
    name: str,
    *,
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    attrs: Iterable[str] = (),
    is_stateful: bool = False,
) -> OpDef:
    """Registers an op, declared as for REGISTER_OP: `"x: T"`, `"T: {float, int32}"`."""
    op_def = parse_op_def(name, inputs, outputs, attrs, is_stateful)
    op_registry.register_op_def(op_def)
    _owners.setdefault(name, set()).add(sys._getframe(1).f_globals.get("__name__", ""))
    return op_def


def rule[F: Callable[..., Any]](
    op: str | OpDef, *, host: bool = False, **options: Unpack[registry.Options]
) -> Callable[[F], F]:
    """Makes a function the way that an op executes: inputs positional, attrs keyword-only.

    It gets JAX arrays and is compiled, so it may call Pallas. With `host`, it gets NumPy arrays and
    runs between compiled regions.
    """
    if not isinstance(op, str | OpDef):
        raise InvalidArgumentError('a rule needs its op: write @tf2jax.rule("MyOp")')
    op_def = op_registry.op_def(op if isinstance(op, str) else op.name)

    def register(function: F) -> F:
        if op_def.name in supported_ops():
            raise AlreadyExistsError(f"op {op_def.name} already has a rule")
        unhandled = Rule(op_def.name, function, Runs.JAX, **options).parameters.unhandled
        if required := sorted(unhandled - op_def.defaults.keys()):
            raise InvalidArgumentError(
                f"the rule for {op_def.name} must take the attrs {required} as keyword-only "
                "parameters, or list them in `ignores`"
            )
        decorator = registry.host_rule if host else registry.jax_rule
        return decorator(op_def.name, **options)(function)

    return register


def load_library(library: str | os.PathLike[str]) -> OpLibrary:
    """Imports a Python module, by name or by path, for the ops and rules that it registers."""
    text = os.fspath(library)
    is_name = isinstance(library, str) and all(part.isidentifier() for part in text.split("."))
    before = set(_owners)
    with _undone_on_failure(text):
        if is_name and not text.endswith((".py", ".so", ".dylib", ".dll")):
            module = importlib.import_module(text)
        else:
            module = _import_file(Path(text))
    for name in _owners.keys() - before:
        _owners[name].add(module.__name__)
    names = [
        name
        for name, owners in _owners.items()
        if any(f"{owner}.".startswith(f"{module.__name__}.") for owner in owners)
    ]
    return OpLibrary(module, [op_registry.op_def(name) for name in names])


def _import_file(path: Path) -> ModuleType:
    path = (path / "__init__.py" if path.is_dir() else path).resolve()
    if not path.is_file():
        raise NotFoundError("there is no such file")
    if path.suffix != ".py":
        raise UnimplementedError(
            "a library is a Python module; TensorFlow's compiled kernels cannot run on JAX"
        )
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") == str(path):
            return module
    # The name must not shadow an importable module, nor another library with the same file name.
    name = first_free(f"_tf2jax_library_{path.stem.replace('.', '_')}", sys.modules.__contains__)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextlib.contextmanager
def _undone_on_failure(library: str) -> Iterator[None]:
    """A library that fails half way leaves nothing behind, so it can be fixed and loaded again."""
    rules = registry.all_rules()
    old_rules, old_ops = set(rules), set(_owners)
    try:
        yield
    except Exception as error:
        for name in rules.keys() - old_rules:
            del rules[name]
        for name in _owners.keys() - old_ops:
            del _owners[name]
            op_registry.unregister_op_def(name)
        context = f"cannot load library {library!r}"
        if isinstance(error, Error):
            raise error.within(context) from error
        kind = NotFoundError if isinstance(error, ModuleNotFoundError) else InvalidArgumentError
        raise kind(f"{context}: {type(error).__name__}: {error}") from error
