"""Base-128 integers, as they appear outside protobuf messages in tensors and checkpoints."""

from collections.abc import Iterable

import numpy as np


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value at `position`, and the position after it. IndexError if the data ends first."""
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
        if shift > 63:
            raise IndexError("a varint runs past 64 bits")


def read_varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    values = []
    for _ in range(count):
        value, position = read_varint(data, position)
        values.append(value)
    return values, position


def pack_varints(values: Iterable[int]) -> bytes:
    packed = bytearray()
    for value in values:
        while value >= 0x80:
            packed.append(value & 0x7F | 0x80)
            value >>= 7
        packed.append(value)
    return bytes(packed)


def split_strings(data: bytes, position: int, lengths: Iterable[int]) -> np.ndarray:
    """The strings that lie end to end from `position` to the end of the data, else IndexError."""
    strings = []
    for length in lengths:
        strings.append(data[position : position + length])
        position += length
    if position != len(data):
        raise IndexError("the lengths do not add up to the size of the data")
    return np.array(strings, object)
