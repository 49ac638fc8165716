"""Ops that measure, trim, recase, cut and join strings."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_axis, check_indices
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static
from tf2jax.ops.text.rows import elements, map_elements

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@host_rule("StringLength")
def string_length(texts: np.ndarray, *, unit: str) -> np.ndarray:
    if unit != "BYTE":
        texts = map_elements(lambda text: text.translate(None, _CONTINUATION_BYTES), texts)
    return map_elements(len, texts, np.int32)


@host_rule("StringStrip")
def string_strip(texts: np.ndarray) -> np.ndarray:
    return map_elements(bytes.strip, texts)


@host_rule("StringLower")
def string_lower(texts: np.ndarray, *, encoding: str) -> np.ndarray:
    return map_elements(_recaser(encoding, bytes.lower, str.lower), texts)


@host_rule("StringUpper")
def string_upper(texts: np.ndarray, *, encoding: str) -> np.ndarray:
    return map_elements(_recaser(encoding, bytes.upper, str.upper), texts)


def _recaser(
    encoding: str, ascii_only: Callable[[bytes], bytes], unicode: Callable[[str], str]
) -> Callable[[bytes], bytes]:
    if encoding not in ("", "utf-8"):
        raise InvalidArgumentError(f"encoding must be '' (ASCII) or 'utf-8', not {encoding!r}")
    if not encoding:
        return ascii_only
    return lambda text: unicode(text.decode(errors="replace")).encode()


@host_rule("Substr")
def substr(texts: np.ndarray, starts: np.ndarray, sizes: np.ndarray, *, unit: str) -> np.ndarray:
    if starts.shape != sizes.shape:
        raise InvalidArgumentError(
            f"pos and len must have one shape, not {list(starts.shape)} and {list(sizes.shape)}"
        )
    operands = np.broadcast_arrays(texts, starts, sizes)
    pieces = map(_cut_bytes if unit == "BYTE" else _cut_characters, *map(elements, operands))
    return np.fromiter(pieces, object).reshape(operands[0].shape)


def _cut_bytes(text: bytes, start: int, size: int) -> bytes:
    start = _from_front(start, len(text))
    return text[start:] if size < 0 else text[start : start + size]


def _cut_characters(text: bytes, start: int, size: int) -> bytes:
    characters = text.decode(errors="surrogateescape")
    start = _from_front(start, len(characters))
    return characters[start : start + max(size, 0)].encode(errors="surrogateescape")


def _from_front(start: int, length: int) -> int:
    if abs(start) > length:
        raise InvalidArgumentError(f"pos {start} is out of range for a string of length {length}")
    return start + length if start < 0 else start


@host_rule("StringJoin")
def string_join(inputs: Sequence[np.ndarray], *, separator: bytes) -> np.ndarray:
    shapes = {part.shape for part in inputs if part.ndim} or {()}
    if len(shapes) > 1:
        raise InvalidArgumentError(f"inputs must be scalars or of one shape, not {sorted(shapes)}")
    [shape] = shapes
    size = math.prod(shape)
    columns = [elements(part) if part.ndim else [part.item()] * size for part in inputs]
    rows = zip(*columns, strict=True) if inputs else [()]
    return np.fromiter(map(separator.join, rows), object, size).reshape(shape)


@host_rule("ReduceJoin")
def reduce_join(
    texts: np.ndarray, reduction_indices: np.ndarray, *, keep_dims: bool, separator: bytes
) -> np.ndarray:
    axes = [check_axis(axis, texts.ndim) for axis in elements(reduction_indices)]
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(f"the axes {axes} have a duplicate")
    kept = [axis for axis in range(texts.ndim) if axis not in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(texts.shape)]
    # The first axis listed is joined first, so it varies fastest.
    rows = texts.transpose(kept + axes[::-1]).reshape(
        math.prod(shape), math.prod(texts.shape[axis] for axis in axes)
    )
    joined = np.fromiter(map(separator.join, rows.tolist()), object)
    return joined.reshape(shape if keep_dims else [shape[axis] for axis in kept])


@host_rule("UnsortedSegmentJoin")
def unsorted_segment_join(
    texts: np.ndarray, segment_ids: np.ndarray, num_segments: Static[int], *, separator: bytes
) -> np.ndarray:
    if num_segments < 0:
        raise InvalidArgumentError(f"num_segments must not be negative, but is {num_segments}")
    if texts.shape[: segment_ids.ndim] != segment_ids.shape:
        raise InvalidArgumentError(
            f"the shape {list(texts.shape)} does not start with {list(segment_ids.shape)}"
        )
    check_indices(segment_ids, num_segments, "segment id")
    inner = texts.shape[segment_ids.ndim :]
    width = math.prod(inner)
    slots = segment_ids.reshape(-1, 1).astype(np.int64) * width + np.arange(width)
    groups: list[list[bytes]] = [[] for _ in range(num_segments * width)]
    for slot, text in zip(elements(slots), elements(texts), strict=True):
        groups[slot].append(text)
    return np.fromiter(map(separator.join, groups), object).reshape(num_segments, *inner)
