"""Reads a binary GraphDef's weights straight from the file into arrays that XLA can share.

Parsing the whole file would copy each weight four times and keep three of the copies. So the wire
format is walked just far enough to cut the weights out, and protobuf parses the rest.
"""

import io
import math
import mmap
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tf2jax.dtypes import DType
from tf2jax.errors import Error
from tf2jax.formats.attr_values import TensorValue
from tf2jax.formats.tensors import decode_dtype, decode_known_shape, read_content
from tf2jax.formats.varints import pack_varints, read_varint
from tf2jax_protos.graph_pb2 import GraphDef, NodeDef

_LARGE = 1 << 12
_NODE = 1
_TO_CONTENT = (5, 2, 8, 4)  # NodeDef.attr, its value, AttrValue.tensor, tensor_content
_VARINT, _DELIMITED = 0, 2


class FrozenGraph(NamedTuple):
    graph_def: GraphDef  # in which the nodes named in `weights` lack their values
    weights: dict[str, TensorValue]


class _Field(NamedTuple):
    number: int
    start: int
    body: int
    end: int


def read_frozen_graph(path: str) -> FrozenGraph | None:
    """None for anything but a sound GraphDef with large constants; see `read_model_file` then."""
    if not os.path.isfile(path):
        return None  # A pipe can be read only once.
    try:
        with (
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return _read(file, data)
    except (OSError, ValueError, IndexError, MemoryError, DecodeError):
        return None


def _read(file: io.BufferedReader, data: mmap.mmap) -> FrozenGraph | None:
    weights: dict[str, TensorValue] = {}
    parts, position = [], 0
    for field in _fields(data, 0, len(data)):
        if field.number == _NODE and field.end - field.body >= _LARGE:
            contents: list[_Field] = []
            node = NodeDef.FromString(_cut_out(data, field, _TO_CONTENT, contents))
            if len(contents) == 1 and (weight := _read_weight(file, node, contents[0])):
                weights[node.name] = weight
                node.attr["value"].tensor.ClearField("tensor_content")
                parts += [data[position : field.start], _delimited(_NODE, node.SerializeToString())]
                position = field.end
    if not weights:
        return None
    graph_def = GraphDef.FromString(b"".join([*parts, data[position:]]))
    if sum(node.name in weights for node in graph_def.node) != len(weights):
        return None  # Two nodes share a name, so it cannot say whose weight is whose.
    return FrozenGraph(graph_def, weights)


def _fields(data: Any, position: int, end: int) -> Iterator[_Field]:
    """The length-delimited fields of a message."""
    while position < end:
        start = position
        tag, position = read_varint(data, position)
        if tag & 7 == _DELIMITED:
            length, body = read_varint(data, position)
            position = body + length
            if position > end:
                raise ValueError("a field runs past the end of its message")
            yield _Field(tag >> 3, start, body, position)
        elif tag & 7 == _VARINT:
            _, position = read_varint(data, position)
        else:
            raise ValueError("TensorFlow writes no other kind of field beside a weight")


def _cut_out(data: mmap.mmap, outer: _Field, path: tuple[int, ...], found: list[_Field]) -> bytes:
    """The field's body, with a stub for each large field at `path`. Those are added to `found`."""
    if not path:
        found.append(outer)
        return _stub(outer)
    parts, position = [], outer.body
    for field in _fields(data, outer.body, outer.end):
        if field.number == path[0] and field.end - field.body >= _LARGE:
            body = _cut_out(data, field, path[1:], found)
            parts += [data[position : field.start], _delimited(field.number, body)]
            position = field.end
    return b"".join([*parts, data[position : outer.end]])


def _stub(field: _Field) -> bytes:
    return repr(field).encode()


def _delimited(number: int, body: bytes) -> bytes:
    return pack_varints([number << 3 | _DELIMITED, len(body)]) + body


def _read_weight(file: io.BufferedReader, node: NodeDef, content: _Field) -> TensorValue | None:
    if node.op != "Const" or "value" not in node.attr:
        return None
    tensor, size = node.attr["value"].tensor, content.end - content.body
    try:
        dtype, shape = decode_dtype(tensor.dtype), decode_known_shape(tensor.tensor_shape)
    except Error:
        return None
    if tensor.tensor_content != _stub(content) or not dtype.is_numeric:
        return None
    if size != math.prod(shape) * dtype.size or dtype is DType.bool:
        return None  # Decoding checks each byte of a bool.
    buffer = read_content(file, content.body, size)
    if len(buffer) != size:
        raise ValueError("the file was cut short while it was being read")
    buffer.flags.writeable = False
    array = buffer.view(dtype.numpy).reshape(shape)
    return TensorValue(dtype, shape, lambda: array)
