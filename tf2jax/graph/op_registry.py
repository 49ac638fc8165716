"""The OpDefs of TensorFlow's ops, and of those that users add."""

import difflib
import functools
from importlib import resources

from tf2jax.errors import AlreadyExistsError, NotFoundError
from tf2jax.graph.op_def import OpDef
from tf2jax_protos import graph_pb2

_decoded: dict[str, OpDef] = {}
_custom: set[str] = set()


@functools.cache
def _protos() -> dict[str, graph_pb2.OpDef]:
    data = resources.files("tf2jax.graph").joinpath("op_defs.binpb").read_bytes()
    return {op.name: op for op in graph_pb2.OpList.FromString(data).op}


def find_op_def(name: str) -> OpDef | None:
    found = _decoded.get(name)
    if found is None and name in _protos():
        found = _decoded.setdefault(name, OpDef.from_proto(_protos()[name]))
    return found


def op_def(name: str) -> OpDef:
    found = find_op_def(name)
    if found is None:
        raise NotFoundError(unknown_op_message(name))
    return found


def unknown_op_message(name: str) -> str:
    close = difflib.get_close_matches(str(name), _protos(), cutoff=0.8)
    hint = f"did you mean {' or '.join(close)}?" if close else "load_library adds custom ops"
    return f"{name!r} is neither an op nor a known function; {hint}"


def register_op_def(definition: OpDef) -> None:
    """Adds a custom op. Registering the same definition again changes nothing."""
    known = find_op_def(definition.name)
    if known is None:
        _protos()[definition.name] = definition.to_proto()
        _decoded[definition.name] = definition
        _custom.add(definition.name)
    elif known != definition:
        raise AlreadyExistsError(f"an op named {definition.name!r} is already registered")


def unregister_op_def(name: str) -> None:
    _protos().pop(name, None)
    _decoded.pop(name, None)
    _custom.discard(name)


def is_custom(name: str) -> bool:
    """Whether a user defined the op, and not TensorFlow."""
    return name in _custom


def op_names() -> list[str]:
    """Every registered op, whether or not it has a rule."""
    return sorted(_protos())


def op_list(names: list[str] | None = None) -> graph_pb2.OpList:
    """The OpDefs of the ops named, or else of all, exactly as TensorFlow has them."""
    return graph_pb2.OpList(op=[_protos()[n] for n in (op_names() if names is None else names)])
