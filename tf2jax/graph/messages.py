"""Accepts a protobuf message in any of the forms that users have it in."""

from typing import Any

from google.protobuf.message import DecodeError, Message

from tf2jax.errors import InvalidArgumentError


def is_message(value: Any) -> bool:
    return isinstance(value, Message)


def parse[M: Message](kind: type[M], value: Any, *, copy: bool = False) -> M:
    """`value` as our message class: it may be that, its bytes, or TensorFlow's own class."""
    name = kind.DESCRIPTOR.name
    if isinstance(value, kind) and not copy:
        return value
    if isinstance(value, Message) and value.DESCRIPTOR.name == name:
        value = value.SerializeToString()
    if not isinstance(value, bytes | bytearray | memoryview):
        raise InvalidArgumentError(f"expected a {name} or its bytes, not {type(value).__name__}")
    try:
        return kind.FromString(bytes(value))
    except DecodeError:
        raise InvalidArgumentError(f"the bytes are not a serialized {name}") from None
