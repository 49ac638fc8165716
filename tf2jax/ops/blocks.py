"""Ops that move spatial blocks into the batch or the channels, and back."""

import math

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.padding import check_margins, pad
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor


def _check_blocks(value: Tensor, blocks: list[int], margins: list[list[int]], name: str) -> None:
    check_rank(value, len(blocks) + 1, "input", at_least=True)
    check_margins(margins, len(blocks), name)
    if min(blocks, default=1) < 1:
        raise InvalidArgumentError(f"block sizes must be positive, but are {blocks}")


def _divide(size: int, block: int, name: str) -> int:
    if size % block:
        raise InvalidArgumentError(f"{name} {size} is not a multiple of the block size {block}")
    return size // block


@rule("SpaceToBatchND")
def space_to_batch_nd(
    value: Tensor, blocks: Static[list[int]], paddings: Static[list[list[int]]]
) -> Tensor:
    _check_blocks(value, blocks, paddings, "paddings")
    count = len(blocks)
    batch, rest = value.shape[0], value.shape[count + 1 :]
    value = pad(value, [[0, 0], *paddings, *[[0, 0]] * len(rest)])
    grid = [_divide(value.shape[i + 1], block, "padded size") for i, block in enumerate(blocks)]
    split = [size for pair in zip(grid, blocks, strict=True) for size in pair]
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + len(rest))]
    moved = value.reshape(batch, *split, *rest).transpose(order)
    return moved.reshape(batch * math.prod(blocks), *grid, *rest)


@rule("BatchToSpaceND")
def batch_to_space_nd(
    value: Tensor, blocks: Static[list[int]], crops: Static[list[list[int]]]
) -> Tensor:
    _check_blocks(value, blocks, crops, "crops")
    count = len(blocks)
    batch, rest = _divide(value.shape[0], math.prod(blocks), "batch size"), value.shape[count + 1 :]
    sizes = [value.shape[i + 1] * block for i, block in enumerate(blocks)]
    if any(sum(pair) > size for pair, size in zip(crops, sizes, strict=True)):
        raise InvalidArgumentError(f"crops {crops} exceed the spatial sizes {sizes}")
    interleaved = [axis for i in range(count) for axis in (count + 1 + i, i)]
    order = [count, *interleaved, *range(2 * count + 1, value.ndim + count)]
    moved = value.reshape(*blocks, batch, *value.shape[1:]).transpose(order)
    kept = [slice(low, size - high) for (low, high), size in zip(crops, sizes, strict=True)]
    return moved.reshape(batch, *sizes, *rest)[:, *kept]


@rule("SpaceToBatch")
def space_to_batch(value: Tensor, paddings: Static[list[list[int]]], *, block_size: int) -> Tensor:
    check_rank(value, 4, "input")
    return space_to_batch_nd(value, [block_size] * 2, paddings)


@rule("BatchToSpace")
def batch_to_space(value: Tensor, crops: Static[list[list[int]]], *, block_size: int) -> Tensor:
    check_rank(value, 4, "input")
    return batch_to_space_nd(value, [block_size] * 2, crops)


def _to_channels_last(value: Tensor, data_format: str) -> Tensor:
    check_rank(value, 5 if data_format == "NCHW_VECT_C" else 4, "input")
    if data_format == "NCHW_VECT_C":
        batch, groups, height, width, lanes = value.shape
        return value.transpose(0, 2, 3, 1, 4).reshape(batch, height, width, groups * lanes)
    return value.transpose(0, 2, 3, 1) if data_format == "NCHW" else value


def _from_channels_last(value: Tensor, data_format: str) -> Tensor:
    if data_format == "NCHW_VECT_C":
        groups = _divide(value.shape[3], 4, "depth")
        return value.reshape(*value.shape[:3], groups, 4).transpose(0, 3, 1, 2, 4)
    return value.transpose(0, 3, 1, 2) if data_format == "NCHW" else value


@rule("SpaceToDepth")
def space_to_depth(value: Tensor, *, block_size: int, data_format: str) -> Tensor:
    value = _to_channels_last(value, data_format)
    batch, height, width, depth = value.shape
    rows, columns = _divide(height, block_size, "height"), _divide(width, block_size, "width")
    moved = value.reshape(batch, rows, block_size, columns, block_size * depth).swapaxes(2, 3)
    result = moved.reshape(batch, rows, columns, depth * block_size**2)
    return _from_channels_last(result, data_format)


@rule("DepthToSpace")
def depth_to_space(value: Tensor, *, block_size: int, data_format: str) -> Tensor:
    value = _to_channels_last(value, data_format)
    batch, rows, columns, depth = value.shape
    depth = _divide(depth, block_size**2, "depth")
    moved = value.reshape(batch, rows, columns, block_size, block_size * depth).swapaxes(2, 3)
    result = moved.reshape(batch, rows * block_size, columns * block_size, depth)
    return _from_channels_last(result, data_format)
