"""The attrs of one node, decoded from its NodeDef as they are read."""

from collections.abc import Iterator, Mapping
from typing import Any

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Attr, AttrPlaceholder, Attrs, FunctionRef
from tf2jax.formats.attrs import decode_attr, encode_attr
from tf2jax.graph.op_def import OpDef
from tf2jax_protos import graph_pb2

_NOTHING: Mapping[str, Any] = {}


class NodeAttrs(Mapping[str, Attr]):
    """An immutable mapping: `values`, then `encoded`, then the op's defaults.

    In an instantiated function, `bindings` holds the values of the attr placeholders.
    """

    __slots__ = ("_bindings", "_defaults", "_encoded", "_op_def", "_values")

    def __init__(
        self,
        op_def: OpDef | None,
        values: dict[str, Attr],
        encoded: Mapping[str, graph_pb2.AttrValue] = _NOTHING,
        bindings: Attrs | None = None,
    ) -> None:
        self._op_def = op_def
        self._defaults = op_def.defaults if op_def else _NOTHING
        self._values = values
        self._encoded = encoded
        self._bindings = bindings

    def __getitem__(self, name: str) -> Attr:
        if name in self._values:
            return self._values[name]
        if name not in self._encoded:
            return self._defaults[name]
        try:
            value = self._decode(name)
        except Error as error:
            raise error.within(f"attr {name!r}") from None
        return self._values.setdefault(name, value)

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._defaults or name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self._values, *self._encoded, *self._defaults}))

    def __len__(self) -> int:
        return len({*self._values, *self._encoded, *self._defaults})

    def __repr__(self) -> str:
        return repr(dict(self))

    def replace(self, name: str, value: Attr | None) -> "NodeAttrs":
        """A copy with one attr changed; None removes it, which restores its default."""
        values = {key: item for key, item in self._values.items() if key != name}
        if value is not None:
            values[name] = value
        encoded = {key: item for key, item in self._encoded.items() if key != name}
        return NodeAttrs(self._op_def, values, encoded, self._bindings)

    def encode(self, name: str) -> graph_pb2.AttrValue:
        if name in self._encoded and not self._bindings:
            return self._encoded[name]
        return encode_attr(self[name])

    def _decode(self, name: str) -> Attr:
        value = decode_attr(self._encoded[name])
        return value if self._bindings is None else _substitute(value, self._bindings)


def _substitute(value: Attr, bindings: Attrs) -> Attr:
    if isinstance(value, AttrPlaceholder):
        if value.name not in bindings:
            raise InvalidArgumentError(f"its function has no attr {value.name!r}")
        return bindings[value.name]
    if isinstance(value, FunctionRef) and value.attrs:
        attrs = {name: _substitute(item, bindings) for name, item in value.attrs.items()}
        return FunctionRef(value.name, attrs)
    if isinstance(value, tuple) and value and isinstance(value[0], FunctionRef):
        return tuple(_substitute(item, bindings) for item in value)
    return value
