"""Ops that build, index and convert ragged tensors."""

import math
from collections.abc import Sequence

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_indices, check_rank, require
from tf2jax.ops.gather import take
from tf2jax.ops.ragged.partitions import check_ragged, check_splits, row_ids, runs, uniform_splits
from tf2jax.ops.registry import host_rule
from tf2jax.ops.scatter import put
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.sparse.coordinates import Sparse
from tf2jax.ops.sparse.structure import fill_empty_rows
from tf2jax_kernels.arrays import namespace


@host_rule("RaggedRange", widen=True)
def ragged_range(
    starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: DType
) -> tuple[Tensor, Tensor]:
    shapes = {part.shape for part in (starts, limits, deltas)} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise InvalidArgumentError("starts, limits and deltas must be scalars or equal vectors")
    starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
    require(deltas != 0, "deltas must not be 0")
    if starts.dtype.kind == "i":
        # Unsigned differences are exact even where signed ones would overflow.
        spans = np.maximum(starts, limits).astype(np.uint64)
        spans -= np.minimum(starts, limits).astype(np.uint64)
        counts = (spans - 1) // np.abs(deltas.astype(np.int64)).astype(np.uint64) + 1
    else:
        counts = np.ceil(np.abs((limits - starts) / deltas))
    counts = np.where(np.where(deltas > 0, limits <= starts, limits >= starts), 0, counts)
    if not counts.sum(dtype=np.float64) < np.iinfo(Tsplits.numpy).max:
        raise InvalidArgumentError(f"the ranges hold too many values for {Tsplits} row splits")
    lengths = counts.astype(np.int64)
    if starts.dtype.kind == "i" and (deltas == 1).all():
        return runs(starts, lengths)
    splits, steps = runs(0, lengths)
    return splits, starts.repeat(lengths) + steps * deltas.repeat(lengths)


@host_rule("RaggedGather")
def ragged_gather(
    nested: Sequence[Static[np.ndarray]],
    values: Tensor,
    indices: Static[np.ndarray],
    *,
    OUTPUT_RAGGED_RANK: int,
) -> tuple[list[np.ndarray], Tensor]:
    check_ragged(nested, values, exact=False)
    check_indices(indices, len(nested[0]) - 1)
    result, rows = uniform_splits(indices.shape), indices.reshape(-1)
    for splits in nested:
        gathered, rows = runs(splits[rows], splits[rows + 1] - splits[rows])
        result.append(gathered)
    # A scalar index drops the outermost partition.
    result = result if indices.ndim else result[1:]
    if len(result) != OUTPUT_RAGGED_RANK:
        raise InvalidArgumentError(f"OUTPUT_RAGGED_RANK must be {len(result)} for these inputs")
    return result, take(values, rows)


@host_rule("RaggedTensorToSparse")
def ragged_to_sparse(nested: Sequence[Static[np.ndarray]], values: Tensor) -> Sparse:
    check_ragged(nested, values)
    # The dense axes are partitions too, only uniform ones.
    positions, columns = np.arange(values.size), []
    for size in values.shape[:0:-1]:
        positions, column = np.divmod(positions, max(size, 1))
        columns.append(column)
    for splits in reversed(nested):
        rows = row_ids(splits, int(splits[-1]))[positions]
        columns.append(positions - splits[rows])
        positions = rows
    widths = [(splits[1:] - splits[:-1]).max(initial=0) for splits in nested]
    shape = [len(nested[0]) - 1, *widths, *values.shape[1:]]
    return np.stack([positions, *columns[::-1]], 1), values.reshape(-1), shape


def _rows_and_columns(partition: np.ndarray, kind: str, count: int) -> tuple[Tensor, Tensor]:
    """Where each value lies in a partition into `count` rows."""
    check_rank(partition, 1, "a row partition")
    if kind == "ROW_SPLITS":
        if len(partition) - 1 > count:
            raise InvalidArgumentError(f"{len(partition)} row splits are too many for {count} rows")
        total = int(partition[-1]) if len(partition) else 0
        check_splits(partition, total)
        rows = row_ids(partition, total)
        return rows, np.arange(total) - partition[rows]
    if kind != "VALUE_ROWIDS":
        raise InvalidArgumentError(f"{kind!r} is not ROW_SPLITS or VALUE_ROWIDS")
    check_indices(partition, count, "row id")
    starts = np.flatnonzero(np.diff(partition, prepend=-1))
    return partition, runs(0, np.diff(starts, append=len(partition)))[1]


def _wanted_sizes(shape: np.ndarray, ragged_rank: int, inner: tuple[int, ...]) -> list[int]:
    """The sizes asked for along the outer axes, with -1 where the data decide."""
    if shape.shape == () and shape == -1:
        return [-1] * (ragged_rank + 1)
    sizes: list[int] = shape.reshape(-1).tolist()
    if (
        shape.shape != (ragged_rank + 1 + len(inner),)
        or min(sizes) < -1
        or any(want not in (-1, got) for want, got in zip(sizes[::-1], inner[::-1], strict=False))
    ):
        raise InvalidArgumentError(
            f"shape {shape} does not fit {ragged_rank} ragged axes over values of shape {inner}"
        )
    return sizes[: ragged_rank + 1]


@host_rule("RaggedTensorToTensor")
def ragged_to_dense(
    shape: Static[np.ndarray],
    values: Tensor,
    default: Tensor,
    partitions: Sequence[Static[np.ndarray]],
    *,
    row_partition_types: tuple[str, ...],
) -> Tensor:
    check_rank(values, 1, "values", at_least=True)
    levels, inner = list(zip(partitions, row_partition_types, strict=True)), values.shape[1:]
    if row_partition_types[0] == "FIRST_DIM_SIZE":
        count = int(levels.pop(0)[0].item())
    elif row_partition_types[0] == "ROW_SPLITS":
        count = len(partitions[0]) - 1
    else:
        raise InvalidArgumentError("the first partition must be FIRST_DIM_SIZE or ROW_SPLITS")
    if default.ndim > len(inner):
        raise InvalidArgumentError(f"default_value must broadcast to shape {list(inner)}")
    sizes = _wanted_sizes(shape, len(levels), inner)
    sizes[0] = count if sizes[0] < 0 else sizes[0]
    # The flat position in the result of each row of the current level; negative if it is cropped.
    positions = np.arange(count)
    positions[sizes[0] :] = -1
    for axis, (partition, kind) in enumerate(levels, 1):
        rows, columns = _rows_and_columns(partition, kind, len(positions))
        if sizes[axis] < 0:
            sizes[axis] = int(columns.max(initial=-1)) + 1
        positions = np.where(columns < sizes[axis], positions[rows] * sizes[axis] + columns, -1)
    if len(positions) > len(values):
        raise InvalidArgumentError(f"the rows hold {len(positions)} values, not {len(values)}")
    if len(positions) < len(values) or positions.min(initial=0) < 0:
        kept = np.flatnonzero(positions >= 0)
        positions, values = positions[kept], take(values, kept)
    blank = namespace(values, default).broadcast_to(default, (math.prod(sizes), *inner))
    return put(blank, positions, values).reshape(*sizes, *inner)


@host_rule("RaggedFillEmptyRows")
def ragged_fill_empty_rows(
    rows: Static[np.ndarray], values: Tensor, count: Static[int], default: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    if rows.ndim != 1 or values.shape != rows.shape:
        raise InvalidArgumentError("value_rowids and values must be vectors of one length")
    indices, values, is_empty, destinations = fill_empty_rows(rows[:, None], values, count, default)
    return indices[:, 0], values, is_empty, destinations
