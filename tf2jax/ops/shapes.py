"""Ops that read shapes, and arithmetic on shapes, axes and positions."""

import math
from collections.abc import Sequence

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_axis, check_indices, check_rank, require
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax.ops.support import updated
from tf2jax_kernels.arrays import namespace


def shape_of(value: Tensor, dtype: DType) -> tuple[int, ...]:
    """A lone resource or variant is a scalar, whatever the shape of what it holds."""
    return tuple(value.shape) if dtype.is_numeric or isinstance(value, np.ndarray) else ()


@rule("Shape")
def shape(value: ShapeOnly[Tensor], *, T: DType) -> tuple[int, ...]:
    return shape_of(value, T)


@rule("ShapeN")
def shape_n(values: Sequence[ShapeOnly[Tensor]], *, T: DType) -> list[tuple[int, ...]]:
    return [shape_of(value, T) for value in values]


@rule("Size")
def size(value: ShapeOnly[Tensor], *, T: DType) -> int:
    return math.prod(shape_of(value, T))


@rule("Rank")
def rank(value: ShapeOnly[Tensor], *, T: DType) -> int:
    return len(shape_of(value, T))


@rule("ToBool")
def to_bool(value: Tensor) -> Tensor:
    if value.ndim:
        return value.size > 0
    return value != (b"" if value.dtype == object else 0)


@rule("BroadcastArgs")
def broadcast_args(first: Tensor, second: Tensor) -> Tensor:
    xp = namespace(first, second)
    check_rank(first, 1, "s0")
    check_rank(second, 1, "s1")
    length = max(len(first), len(second))
    x, y = (xp.concatenate([xp.ones(length - len(s), s.dtype), s]) for s in (first, second))
    require((x == y) | (x == 1) | (y == 1), lambda: f"shapes {first} and {second} do not broadcast")
    return xp.where(x == 1, y, x)


@rule("BroadcastGradientArgs")
def broadcast_gradient_args(first: Static[list[int]], second: Static[list[int]]) -> list[list[int]]:
    if first == second:
        return [[], []]
    length = max(len(first), len(second))
    padded = [[1] * (length - len(sizes)) + sizes for sizes in (first, second)]
    if any(x != y and 1 not in (x, y) for x, y in zip(*padded, strict=True)):
        raise InvalidArgumentError(f"shapes {first} and {second} do not broadcast")
    return [[axis for axis, size in enumerate(sizes) if size == 1] for sizes in padded]


@rule("ConcatOffset")
def concat_offset(axis: Static[int], shapes: Sequence[Static[list[int]]]) -> np.ndarray:
    sizes = np.array(shapes)
    axis = check_axis(axis, sizes.shape[1])
    if np.delete(sizes != sizes[0], axis, 1).any():
        raise InvalidArgumentError(f"shapes {list(shapes)} may differ only along axis {axis}")
    offsets = np.zeros_like(sizes)
    offsets[1:, axis] = np.cumsum(sizes[:-1, axis])
    return offsets


@rule("InvertPermutation")
def invert_permutation(permutation: Tensor) -> Tensor:
    xp = namespace(permutation)
    check_rank(permutation, 1, "x")
    check_indices(permutation, len(permutation))
    positions = xp.arange(len(permutation), dtype=permutation.dtype)
    inverse = updated(xp.full_like(positions, -1), permutation, positions)
    require(inverse >= 0, lambda: f"{permutation} is not a permutation: it repeats a value")
    return inverse


@rule("UnravelIndex")
def unravel_index(indices: Tensor, dims: Tensor) -> Tensor:
    xp = namespace(indices, dims)
    check_rank(dims, 1, "dims")
    if indices.ndim > 1 or not indices.size:
        raise InvalidArgumentError("indices must be a scalar or a vector that is not empty")
    require(dims > 0, lambda: f"dims must be positive, but are {dims}")
    spans = xp.cumprod(dims[::-1], dtype=np.int64)[::-1]
    total = xp.prod(dims, dtype=np.int64)
    require(total <= np.iinfo(dims.dtype).max, lambda: f"the product of dims {dims} overflows")
    require((indices >= 0) & (indices < total), lambda: f"an index is not in [0, {total})")
    column = (-1,) + (1,) * indices.ndim
    return indices % spans.reshape(column) // (spans // dims).reshape(column)


def _check_formats(source: str, target: str) -> None:
    if len(source) not in (4, 5) or sorted(source) != sorted(target):
        raise InvalidArgumentError(
            f"formats {source!r} and {target!r} must be orderings of the same 4 or 5 letters"
        )


@rule("DataFormatDimMap")
def data_format_dim_map(axes: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    _check_formats(src_format, dst_format)
    table = namespace(axes).asarray([dst_format.index(letter) for letter in src_format])
    return table[axes % len(src_format)]


@rule("DataFormatVecPermute")
def data_format_vec_permute(sizes: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    _check_formats(src_format, dst_format)
    full = len(src_format)
    if sizes.shape not in ((full,), (full, 2), (full - 2,), (full - 2, 2)):
        raise InvalidArgumentError(
            f"x must hold {full} or {full - 2} values or pairs, but has shape {list(sizes.shape)}"
        )
    if len(sizes) < full:
        spatial = "HW" if full == 4 else "DHW"
        src_format = "".join(letter for letter in src_format if letter in spatial)
        dst_format = "".join(letter for letter in dst_format if letter in spatial)
        if len(src_format) != len(sizes):
            raise InvalidArgumentError(f"the formats must name the spatial axes {spatial}")
    return sizes[np.array([src_format.index(letter) for letter in dst_format])]
