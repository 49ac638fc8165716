"""Ops that join tensors along an axis, or cut one apart."""

import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.limits import check_tensor_size
from tf2jax.ops.checks import check_axis
from tf2jax.ops.filling import boxed
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax_kernels.arrays import namespace


@rule("Pack")
def pack(values: Sequence[Tensor], *, axis: int) -> Tensor:
    arrays = [boxed(value) for value in values]
    xp, axis = namespace(*arrays), check_axis(axis, arrays[0].ndim + 1)
    if xp is np and axis == 0:
        return np.concatenate([array[None] for array in arrays])  # A third of the time of np.stack.
    return xp.stack(arrays, axis)


@rule("Unpack")
def unpack(value: Tensor, *, num: int, axis: int) -> Sequence[Tensor]:
    axis = check_axis(axis, value.ndim)
    if value.shape[axis] != num:
        raise InvalidArgumentError(f"axis {axis} has size {value.shape[axis]}, but num is {num}")
    return list(namespace(value).unstack(value, axis=axis)) if num else []


@rule("ConcatV2")
def concat(values: Sequence[Tensor], axis: Static[int]) -> Tensor:
    return namespace(*values).concatenate(values, check_axis(axis, values[0].ndim))


@rule("Concat")
def concat_axis_first(axis: Static[int], values: Sequence[Tensor]) -> Tensor:
    return concat(values, axis)


@rule("ParallelConcat")
def parallel_concat(values: Sequence[Tensor], *, shape: Shape) -> Tensor:
    result = concat(values, 0)
    if any(len(value) != 1 for value in values) or not shape.accepts(result.shape):
        raise InvalidArgumentError(f"each input must be one row of shape {shape}")
    return result


def _cut(value: Tensor, sizes: list[int], axis: int) -> list[Tensor]:
    if namespace(value) is not np:
        return list(jax.lax.split(value, sizes, axis))
    return list(map(value.__getitem__, _pieces(axis, *sizes)))


@functools.lru_cache(maxsize=1024)
def _pieces(axis: int, *sizes: int) -> list[tuple[slice, ...]]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [(*[slice(None)] * axis, slice(start, end)) for start, end in bounds]


@rule("Split")
def split(axis: Static[int], value: Tensor, *, num_split: int) -> list[Tensor]:
    axis = check_axis(axis, value.ndim)
    size = value.shape[axis]
    if size % num_split:
        raise InvalidArgumentError(f"axis {axis} has size {size}, not a multiple of {num_split}")
    return _cut(value, [size // num_split] * num_split, axis)


@rule("SplitV")
def split_sizes(
    value: Tensor, size_splits: Static[list[int]], axis: Static[int], *, num_split: int
) -> list[Tensor]:
    axis = check_axis(axis, value.ndim)
    if len(size_splits) != num_split or size_splits.count(-1) > min(1, num_split - 1):
        raise InvalidArgumentError(
            f"{size_splits} must be {num_split} sizes; one of several may be -1"
        )
    rest = value.shape[axis] - sum(size for size in size_splits if size != -1)
    sizes = [rest if size == -1 else size for size in size_splits]
    if min(sizes) < 0 or sum(sizes) != value.shape[axis]:
        raise InvalidArgumentError(
            f"axis {axis} has size {value.shape[axis]}, which does not split into {size_splits}"
        )
    return _cut(value, sizes, axis)


@rule("Tile")
def tile(value: Tensor, multiples: Static[list[int]]) -> Tensor:
    if len(multiples) != value.ndim or any(count < 0 for count in multiples):
        raise InvalidArgumentError(
            f"{multiples} must be {value.ndim} counts, none of them negative"
        )
    check_tensor_size(
        [a * b for a, b in zip(value.shape, multiples, strict=True)], value.dtype.itemsize
    )
    return namespace(value).tile(value, multiples) if multiples else value
