"""AttrValue protos to the Python values in `attr_values`, and back."""

from collections.abc import Callable, Mapping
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
    attr_bytes,
    attr_text,
)
from tf2jax.formats.tensors import (
    as_array,
    decode_dtype,
    decode_known_shape,
    decode_shape,
    decode_tensor,
    encode_dtype,
    encode_shape,
    encode_tensor,
)
from tf2jax_protos.graph_pb2 import AttrValue, NameAttrList
from tf2jax_protos.tensor_pb2 import TensorProto


class _StoredTensor(TensorValue):
    """Keeps its proto, so that it can be written back even if it cannot be decoded."""

    def __init__(self, proto: TensorProto) -> None:
        dtype, shape = decode_dtype(proto.dtype), decode_known_shape(proto.tensor_shape)
        super().__init__(dtype, shape, lambda: decode_tensor(proto))
        self.proto = proto


def tensor_value(value: Any, dtype: DType | None = None) -> TensorValue:
    if isinstance(value, TensorValue) and dtype in (None, value.dtype):
        return value
    array = as_array(value, dtype)
    return TensorValue(dtype or as_dtype(array.dtype), array.shape, lambda: array)


def decode_attr(proto: AttrValue) -> Attr:
    kind = proto.WhichOneof("value")
    if kind is None:
        return ()  # How early versions of TensorFlow wrote an empty list.
    if kind != "list":
        return _DECODERS[kind](getattr(proto, kind))
    fields = proto.list.ListFields()
    if len(fields) > 1:
        kinds = " and ".join(field.name for field, _ in fields)
        raise InvalidArgumentError(f"a list attr holds one kind of value, not {kinds}")
    return tuple(map(_DECODERS[fields[0][0].name], fields[0][1])) if fields else ()


def decode_attrs(protos: Mapping[str, AttrValue]) -> dict[str, Attr]:
    return {name: decode_attr(protos[name]) for name in sorted(protos)}


_DECODERS: dict[str, Callable[[Any], Attr]] = {
    "s": attr_text,
    "i": int,
    "f": float,
    "b": bool,
    "type": decode_dtype,
    "shape": decode_shape,
    "tensor": _StoredTensor,
    "func": lambda proto: FunctionRef(proto.name, decode_attrs(proto.attr)),
    "placeholder": AttrPlaceholder,
}


def encode_attr(value: Attr) -> AttrValue:
    try:
        if not isinstance(value, tuple | list):
            return AttrValue(**dict([_encode_item(value)]))
        items = [_encode_item(item) for item in value]
        kinds = {kind for kind, _ in items}
        if kinds == {"i", "f"}:
            kinds = {"f"}
        if len(kinds) > 1 or "placeholder" in kinds:
            raise InvalidArgumentError(f"a list attr holds one kind of value, unlike {value!r}")
        fields: dict[str, Any] = {kind: [item for _, item in items] for kind in kinds}
        return AttrValue(list=AttrValue.ListValue(**fields))
    except ValueError as error:
        raise InvalidArgumentError(f"{value!r} cannot be an attr: {error}") from None


def _encode_item(value: Attr) -> tuple[str, Any]:
    """The AttrValue field for one value, and its content."""
    match value:
        case bool() | np.bool_():
            return "b", bool(value)
        case int() | np.integer():
            return "i", int(value)
        case float() | np.floating():
            return "f", float(value)
        case str():
            return "s", attr_bytes(value)
        case bytes():
            return "s", value
        case DType():
            return "type", encode_dtype(value)
        case Shape():
            return "shape", encode_shape(value)
        case _StoredTensor():
            return "tensor", value.proto
        case TensorValue():
            return "tensor", encode_tensor(value.array, value.dtype)
        case np.ndarray():
            return "tensor", encode_tensor(value)
        case FunctionRef():
            attrs = {name: encode_attr(attr) for name, attr in value.attrs.items()}
            return "func", NameAttrList(name=value.name, attr=attrs)
        case AttrPlaceholder():
            return "placeholder", value.name
    raise InvalidArgumentError(f"a {type(value).__name__} cannot be an attr")
