"""The kinds of attr ("int", "list(shape)", ...), and how a user's value becomes one."""

import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import (
    Attr,
    AttrPlaceholder,
    FunctionRef,
    Shape,
    TensorValue,
    attr_text,
)
from tf2jax.formats.attrs import decode_attr, tensor_value
from tf2jax.formats.tensors import as_array, decode_shape, decode_tensor
from tf2jax.graph.messages import is_message, parse
from tf2jax_protos import graph_pb2, tensor_pb2

_KIND_BY_CLASS: dict[type, str] = {
    str: "string",
    int: "int",
    float: "float",
    bool: "bool",
    DType: "type",
    Shape: "shape",
    TensorValue: "tensor",
    FunctionRef: "func",
    AttrPlaceholder: "placeholder",
}


def element_kind(kind: str) -> str:
    """`int` for both `int` and `list(int)`."""
    return kind.removeprefix("list(").removesuffix(")")


def kind_of(value: Attr) -> str:
    """The kind of a value that is already an attr; an empty list is just `list()`."""
    if isinstance(value, tuple):
        return f"list({kind_of(value[0]) if value else ''})"
    return _KIND_BY_CLASS.get(type(value)) or _guess_kind(value)


def has_kind(value: Attr, kind: str) -> bool:
    found = kind_of(value)
    return found in (kind, "placeholder") or (found == "list()" and kind.startswith("list("))


def coerce(value: Any, kind: str | None = None) -> Attr:
    """`value` as an attr of the given kind, or of the kind that its Python type suggests."""
    if isinstance(value, AttrPlaceholder):
        return value
    if kind is None and is_message(value) and value.DESCRIPTOR.name == "AttrValue":
        return decode_attr(parse(graph_pb2.AttrValue, value, copy=True))
    kind = kind or _guess_kind(value)
    try:
        if not kind.startswith("list("):
            return _CONVERTERS[kind](value)
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return tuple(map(_CONVERTERS[element_kind(kind)], value))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidArgumentError(f"{value!r:.200} is not a value of kind {kind}")


def as_shape(value: Any) -> Shape:
    """Accepts None for an unknown rank, sizes with None or -1, or a TensorShapeProto."""
    shape: Shape = coerce(value, "shape")
    return shape


def _guess_kind(value: Any) -> str:
    if type(value) in _KIND_BY_CLASS:
        return _KIND_BY_CLASS[type(value)]
    if isinstance(value, list | tuple):
        kinds = {_guess_kind(item) for item in value} or {"int"}
        if kinds == {"int", "float"}:
            return "list(float)"
        if len(kinds) == 1 and (kind := kinds.pop()) in _CONVERTERS:
            return f"list({kind})"
    guesses: tuple[tuple[Any, str], ...] = (
        (str | bytes, "string"),
        (np.bool_, "bool"),
        (numbers.Integral, "int"),
        (numbers.Real, "float"),
        (np.dtype | type, "type"),
    )
    for classes, kind in guesses:
        if isinstance(value, classes):
            return kind
    if hasattr(value, "__array__"):
        return "tensor"
    if hasattr(value, "signature"):
        return "func"
    raise InvalidArgumentError(f"cannot tell what kind of attr {value!r:.200} is")


def _to_string(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    return attr_text(bytes(memoryview(value)))


def _to_int(value: Any) -> int:
    number = operator.index(value)
    if isinstance(value, bool) or not -(2**63) <= number < 2**63:
        raise ValueError
    return number


def _to_float(value: Any) -> float:
    if isinstance(value, str | bytes | bool):
        raise TypeError
    # Float attrs have 32 bits, so a built graph must compute what its GraphDef would.
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))


def _to_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _to_shape(value: Any) -> Shape:
    if value is None:
        return Shape()
    if isinstance(value, bytes) or is_message(value):
        return decode_shape(parse(tensor_pb2.TensorShapeProto, value))
    if isinstance(value, Shape):
        if value.dims is None:
            return value
        value = value.dims
    dims = tuple(-1 if size is None else _to_int(size) for size in value)
    if any(size < -1 for size in dims):
        raise ValueError
    return Shape(dims)


def as_tensor_value(value: Any, dtype: DType | None = None) -> TensorValue:
    """Accepts an array or a TensorProto. Python numbers take `dtype`."""
    if isinstance(value, TensorValue):
        return value
    if is_message(value):
        proto = parse(tensor_pb2.TensorProto, value)
        return tensor_value(decode_tensor(proto), as_dtype(proto.dtype))
    array = as_array(value, dtype)
    # Copied, or the caller could change a graph's constant behind its back.
    return tensor_value(array.copy() if array.flags.writeable else array, dtype)


def _to_function(value: Any) -> FunctionRef:
    if isinstance(value, FunctionRef):
        return FunctionRef(value.name, {key: coerce(item) for key, item in value.attrs.items()})
    name = value.name if hasattr(value, "signature") else value
    if not isinstance(name, str):
        raise TypeError
    return FunctionRef(name)


_CONVERTERS: dict[str, Callable[[Any], Attr]] = {
    "string": _to_string,
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "type": as_dtype,
    "shape": _to_shape,
    "tensor": as_tensor_value,
    "func": _to_function,
}
KINDS = frozenset(_CONVERTERS) | {f"list({kind})" for kind in _CONVERTERS}
