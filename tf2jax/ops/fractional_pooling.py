"""Fractional pooling (Graham, 2014): cells of two neighbouring sizes, in a random order."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jax import lax

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.pooling import chosen_taps, first_maxima, lowest, spread_to_taps
from tf2jax.ops.random import exact
from tf2jax.ops.random.philox import Philox
from tf2jax.ops.random.seeded import initial_state, reserve
from tf2jax.ops.registry import rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax.ops.support import stop_gradient, updated
from tf2jax_kernels.arrays import namespace


class Cells(NamedTuple):
    """For [row, column, tap]: the pixel's flat index, and whether the cell reaches that far."""

    pixels: Tensor
    inside: Tensor

    def read(self, x: Tensor) -> Tensor:
        flat = x.reshape(len(x), math.prod(x.shape[1:3]), x.shape[3])
        return namespace(x, self.pixels).asarray(flat)[:, self.pixels]

    def add_up(self, pieces: Tensor, shape: Sequence[int]) -> Tensor:
        """The transpose of `read`."""
        zeros = namespace(pieces).zeros((shape[0], shape[1] * shape[2], shape[3]), pieces.dtype)
        return updated(zeros, (slice(None), self.pixels), pieces, "add").reshape(shape)

    def maxima(self, x: Tensor) -> Tensor:
        values = self.read(stop_gradient(x))
        counts = self.inside & (values == values)
        best = namespace(values).where(counts, values, lowest(x.dtype)).max(-2)
        return first_maxima(values, self.inside, best)


def _cells(
    shape: Sequence[int], edges: Sequence[Tensor], widest: Sequence[int], overlapping: bool
) -> Cells:
    xp, axes = namespace(*edges), []
    for size, cuts, width in zip(shape[1:3], edges, widest, strict=True):
        at = cuts[:-1, None] + np.arange(width + overlapping)
        axes.append((xp.minimum(at, size - 1), (at < cuts[1:, None] + overlapping) & (at < size)))
    (rows, in_rows), (columns, in_columns) = axes
    pixels = rows[:, None, :, None] * shape[2] + columns[None, :, None]
    inside = in_rows[:, None, :, None] & in_columns[None, :, None]
    grid = len(rows), len(columns), rows.shape[1] * columns.shape[1]
    return Cells(pixels.reshape(grid), inside.reshape(*grid, 1))


def _draw_edges(stream: Philox, size: int, count: int, pseudo_random: bool) -> Tensor:
    xp, narrow = stream.xp, size // count
    if pseudo_random:
        # The offset is bounded so that the first and last cells are as wide as the others.
        ratio = size / count
        limit = min((narrow + 2) / ratio - 1, (size + 1 - narrow) / ratio - (count - 1))
        offset = exact.uniform(stream, [1], DType.float64) * limit
        inner = xp.ceil(ratio * (np.arange(1, count) + offset)).astype(np.int64) - 1
    else:
        widths = narrow + (np.arange(count) < size % count).astype(np.int64)
        inner = xp.cumsum(exact.shuffle(stream, widths))[:-1]
    return xp.concatenate([np.array([0]), inner, np.array([size])])


def _pool(
    reduce: Callable[[Tensor, Cells], Tensor],
    x: Tensor,
    *,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    deterministic: bool,
    seed: int,
    seed2: int,
    state: Variable,
) -> tuple[Tensor, ...]:
    check_rank(x, 4, "the input")
    if len(pooling_ratio) != 4 or min(pooling_ratio) < 1:
        raise InvalidArgumentError(f"pooling_ratio must be 4 numbers >= 1, not {pooling_ratio}")
    if pooling_ratio[0] != 1 or pooling_ratio[3] != 1:
        raise UnimplementedError("pooling_ratio must be 1 on the batch and channel axes")
    if (seed or seed2) and not deterministic:
        raise InvalidArgumentError("seeds can be given only if deterministic is set")
    counts = (np.array(x.shape, np.float32) / np.array(pooling_ratio, np.float32)).astype(int)
    if not counts.all():
        raise InvalidArgumentError(f"pooling_ratio {pooling_ratio} exceeds shape {list(x.shape)}")
    axes = list(zip(x.shape[1:3], counts[1:3].tolist(), strict=True))
    blocks = [1 if pseudo_random else -(-count // 4) for _, count in axes]
    stream = reserve(state, 0 if deterministic else sum(blocks))
    edges = [
        _draw_edges(start, size, count, pseudo_random)
        for start, (size, count) in zip((stream, stream.skip(blocks[0])), axes, strict=True)
    ]
    widest = [size // count + 1 for size, count in axes]
    return reduce(x, _cells(x.shape, edges, widest, overlapping)), *edges


def _maximum(x: Tensor, cells: Cells) -> Tensor:
    return chosen_taps(cells.read(x), cells.maxima(x))


def _mean(x: Tensor, cells: Cells) -> Tensor:
    sums, counts = chosen_taps(cells.read(x), cells.inside), cells.inside.sum(-2).astype(x.dtype)
    if x.dtype.kind == "f":
        return sums / counts
    return namespace(sums).sign(sums) * (abs(sums) // counts)


rule("FractionalMaxPool", state=initial_state)(partial(_pool, _maximum))
rule("FractionalAvgPool", state=initial_state)(partial(_pool, _mean))


def _given_cells(
    shape: Sequence[int], grad: Tensor, edges: Sequence[np.ndarray], overlapping: bool
) -> Cells:
    check_rank(grad, 4, "out_backprop")
    if len(shape) != 4 or (shape[0], shape[3]) != (grad.shape[0], grad.shape[3]):
        raise InvalidArgumentError(f"out_backprop does not fit an input of shape {list(shape)}")
    used = [cuts[: count + 1] for cuts, count in zip(edges, grad.shape[1:3], strict=True)]
    for cuts, count, size in zip(used, grad.shape[1:3], shape[1:3], strict=True):
        if cuts.shape != (count + 1,) or cuts.min() < 0 or (count and cuts[-2] >= size):
            raise InvalidArgumentError(f"{cuts.tolist()} does not cut {size} into {count} cells")
    return _cells(shape, used, [np.diff(cuts).max(initial=1) for cuts in used], overlapping)


@rule("FractionalMaxPoolGrad")
def max_pool_grad(
    x: Tensor,
    y: ShapeOnly[Tensor],
    grad: Tensor,
    rows: Static[np.ndarray],
    columns: Static[np.ndarray],
    *,
    overlapping: bool,
) -> Tensor:
    cells = _given_cells(x.shape, grad, (rows, columns), overlapping)
    return cells.add_up(spread_to_taps(grad, cells.maxima(x)), x.shape)


@rule("FractionalAvgPoolGrad")
def average_pool_grad(
    shape: Static[list[int]],
    grad: Tensor,
    rows: Static[np.ndarray],
    columns: Static[np.ndarray],
    *,
    overlapping: bool,
) -> Tensor:
    cells = _given_cells(shape, grad, (rows, columns), overlapping)
    counts = np.maximum(cells.inside.sum(-2), 1)
    if grad.dtype.kind == "f":
        shares = grad / counts.astype(grad.dtype)
    else:
        # The sums are truncated, so XLA must not multiply by a rounded reciprocal.
        xp = namespace(grad)
        counts = xp.broadcast_to(counts.astype(np.float64), grad.shape)
        shares = grad.astype(np.float64) / (
            counts if xp is np else lax.optimization_barrier(counts)
        )
    return cells.add_up(spread_to_taps(shares, cells.inside), shape)
