"""The parts of a partitioned tensor, and their spellings in ops, protos and checkpoint keys."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax_protos.checkpoint_pb2 import TensorSliceProto

_WHOLE_AXIS = (0, -1)
_SPEC = re.compile(r"((?:\d+ +)+)((?:-|\d+,\d+)(?::(?:-|\d+,\d+))*)")


@dataclass(frozen=True)
class Slice:
    """A box in a tensor of `full_shape`: a start and a length (-1 for all) on each axis."""

    full_shape: tuple[int, ...]
    extents: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        if len(self.extents) != len(self.full_shape) or not all(
            0 <= span.start <= span.stop <= size
            for span, size in zip(self.spans, self.full_shape, strict=True)
        ):
            raise InvalidArgumentError(
                f"the slice {list(self.extents)} does not fit shape {list(self.full_shape)}"
            )

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Self:
        return cls(shape, (_WHOLE_AXIS,) * len(shape))

    @classmethod
    def parse(cls, spec: str) -> Self:
        """From an op's spelling, such as `4 5 0,2:-` for the first two rows of a 4 by 5 tensor."""
        if not (match := _SPEC.fullmatch(spec.strip())):
            raise InvalidArgumentError(f"{spec!r} is not a shape and a slice, like '4 5 0,2:-'")
        pairs = [text.partition(",") for text in match[2].split(":")]
        extents = [(int(start), int(size)) if size else _WHOLE_AXIS for start, _, size in pairs]
        return cls(tuple(map(int, match[1].split())), tuple(extents))

    @classmethod
    def from_proto(cls, full_shape: tuple[int, ...], proto: TensorSliceProto) -> Self:
        extents = [
            (extent.start, extent.length) if extent.HasField("length") else _WHOLE_AXIS
            for extent in proto.extent
        ]
        return cls(full_shape, tuple(extents))

    def to_proto(self) -> TensorSliceProto:
        extents = [
            TensorSliceProto.Extent(start=start, length=None if length < 0 else length)
            for start, length in self.extents
        ]
        return TensorSliceProto(extent=extents)

    @property
    def spans(self) -> list[range]:
        return [
            range(size) if length == -1 else range(start, start + length)
            for (start, length), size in zip(self.extents, self.full_shape, strict=True)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.spans))

    def overlap(self, other: Self) -> tuple[slice, ...]:
        """Indexes this slice's data for the elements that `other` has too."""
        return tuple(
            slice(max(theirs.start - ours.start, 0), max(theirs.stop - ours.start, 0))
            for ours, theirs in zip(self.spans, other.spans, strict=True)
        )

    def key(self, name: bytes) -> bytes:
        """Where a table keeps this slice of the named tensor."""
        escaped = re.sub(rb"[\0\xff]", lambda found: found[0] + bytes([255 - found[0][0]]), name)
        rank = bytes([1, len(self.extents)]) if self.extents else b"\0"
        numbers = [_ordered(number) for extent in self.extents for number in extent]
        return b"".join([b"\0", escaped, b"\0\1", rank, *numbers])


def _ordered(number: int) -> bytes:
    """A code that sorts as the integers do: n bytes, of which the first n bits give the length."""
    size = max(number, ~number).bit_length() // 7 + 1
    length_bits = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ length_bits).to_bytes(size)


class StoredTensor(NamedTuple):
    """What a checkpoint's index says of one name."""

    dtype: DType
    shape: tuple[int, ...]
    slices: list[Slice]


class TensorPart(NamedTuple):
    """A tensor, or one slice of it, on its way into a checkpoint."""

    name: bytes
    dtype: DType
    array: np.ndarray
    slice: Slice
