"""Reductions over groups of rows."""

import itertools
import math

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.arithmetic import divide
from tf2jax.ops.checks import check_indices, check_rank, require
from tf2jax.ops.gather import take
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.scatter import put
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import Update, finite_limits
from tf2jax_kernels.arrays import namespace

# From this many elements on, a sparse matrix product repays the 40 us that it takes to set up.
_MIN_SPARSE_PRODUCT = 8192
# Within these limits it is quicker still to gather the rows and add up each segment's.
_FEW_SEGMENTS, _MOST_GATHERED = 8, 1 << 15
# `reduceat` walks down each column, which loses to a scatter once rows are wider than this.
_MAX_RUN_WIDTH = 32


def per_row(vector: Tensor, like: Tensor) -> Tensor:
    """`vector`, shaped to broadcast along the first axis of `like`."""
    return vector.reshape(len(vector), *[1] * (like.ndim - 1))


def sum_rows(
    data: Tensor, sources: Tensor, targets: Tensor, count: int, weights: Tensor = None
) -> Tensor:
    """`count` rows, where each `weights[i] * data[sources[i]]` is added to row `targets[i]`."""
    xp, inner = namespace(data, sources, targets, weights), data.shape[1:]
    size = len(sources) * math.prod(inner) if xp is np and inner else 0
    is_small_batch = 0 < size <= _MOST_GATHERED and count <= _FEW_SEGMENTS and weights is None
    if is_small_batch and not np.count_nonzero(targets[1:] < targets[:-1]):
        rows, sums = data.take(sources, 0), np.empty((count, *inner), data.dtype)
        bounds = targets.searchsorted(np.arange(count + 1)).tolist()
        for at, (start, end) in enumerate(itertools.pairwise(bounds)):
            np.add.reduce(rows[start:end], 0, data.dtype, sums[at])
        return sums
    if size >= _MIN_SPARSE_PRODUCT:
        from scipy.sparse import coo_array

        entries = np.ones(len(sources), data.dtype) if weights is None else weights
        matrix = coo_array((entries, (targets, sources)), shape=(count, len(data)))
        return (matrix @ data.reshape(len(data), -1)).reshape(count, *inner)
    rows = take(data, sources)
    if weights is not None:
        rows = rows * per_row(weights, rows)
    return put(xp.zeros((count, *inner), data.dtype), targets, rows, "add")


def reduce_rows(data: Tensor, ids: Tensor, count: int, how: Update) -> Tensor:
    """Reduces the rows that share an id. Groups with no rows hold the finite identity of `how`."""
    xp = namespace(data, ids)
    if how == "add" and xp is np and data.ndim > 1:
        return sum_rows(data, np.arange(len(ids)), ids, count)
    identity = finite_limits(data.dtype)[how == "min"] if how in ("min", "max") else how != "add"
    return put(xp.full((count, *data.shape[1:]), identity, data.dtype), ids, data, how)


def extreme_rows(data: Tensor, ids: Tensor, count: int, how: Update) -> Tensor:
    """The minimum or maximum of the rows that share an id; zero for groups with no rows."""
    xp = namespace(data, ids)
    if data.dtype.kind in "iu":
        bound = finite_limits(data.dtype)[how == "min"]
    else:
        bound = np.asarray(np.inf if how == "min" else -np.inf, data.dtype)
    start = xp.where(group_sizes(ids, count) > 0, bound, np.zeros_like(bound))
    return put(xp.broadcast_to(per_row(start, data), (count, *data.shape[1:])), ids, data, how)


def _extreme_runs(data: Tensor, ids: np.ndarray, count: int, how: Update) -> Tensor:
    """`extreme_rows` for sorted ids, which NumPy can reduce in place of scattering."""
    if namespace(data) is not np or math.prod(data.shape[1:]) > _MAX_RUN_WIDTH:
        return extreme_rows(data, ids, count, how)
    result = np.zeros((count, *data.shape[1:]), data.dtype)
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    result[ids[starts]] = (np.minimum if how == "min" else np.maximum).reduceat(data, starts)
    return result


def group_sizes(ids: Tensor, count: int) -> Tensor:
    xp = namespace(ids)
    if xp is np:
        return np.bincount(ids, minlength=count)
    return put(xp.zeros(count, np.int32), ids, xp.ones(len(ids), np.int32), "add")


def _check_count(count: int) -> None:
    if count < 0:
        raise InvalidArgumentError(f"the number of segments must not be negative, but is {count}")


def _check_sorted(ids: Tensor, length: int) -> None:
    if ids.shape != (length,):
        raise InvalidArgumentError(f"segment_ids must have shape [{length}], not {list(ids.shape)}")
    require(ids[1:] >= ids[:-1], "segment ids must be sorted")


def _sorted_count(ids: np.ndarray, length: int) -> int:
    """How many segments sorted ids span."""
    _check_sorted(ids, length)
    if length and ids[0] < 0:
        raise InvalidArgumentError(f"segment id {ids[0]} is negative")
    return int(ids[-1]) + 1 if length else 0


def _register_reduction(name: str, how: Update) -> None:
    @rule(f"UnsortedSegment{name}", f"Segment{name}V2", widen=how in ("add", "multiply"))
    def unsorted(data: Tensor, ids: Tensor, count: Static[int]) -> Tensor:
        xp = namespace(data, ids)
        _check_count(count)
        if data.shape[: ids.ndim] != ids.shape:
            raise InvalidArgumentError(
                f"the shape of data, {list(data.shape)}, must start with {list(ids.shape)}"
            )
        data, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.reshape(-1)
        if data.size and count <= np.iinfo(ids.dtype).max:
            require(ids < count, lambda: f"segment id {ids.max()} is not in [0, {count})")
        # Rows with a negative id are dropped, as `put` does by itself under JAX.
        if xp is np and ids.min(initial=0) < 0:
            data, ids = data[ids >= 0], ids[ids >= 0]
        return reduce_rows(data, ids, count, how)

    @host_rule(f"Segment{name}", widen=True)
    def in_order(data: Tensor, ids: Static[np.ndarray]) -> Tensor:
        check_rank(data, 1, "data", at_least=True)
        reduce = _extreme_runs if how in ("min", "max") else reduce_rows
        return reduce(data, ids, _sorted_count(ids, len(data)), how)


_register_reduction("Sum", "add")
_register_reduction("Prod", "multiply")
_register_reduction("Min", "min")
_register_reduction("Max", "max")


def _scaled(rows: Tensor, ids: Tensor, combiner: str) -> Tensor:
    """Divides each segment's row by its size ("Mean") or the root of it ("SqrtN")."""
    if combiner == "Sum":
        return rows
    xp = namespace(ids)
    sizes = xp.maximum(group_sizes(ids, len(rows)), 1).astype(rows.dtype)
    return divide(rows, per_row(sizes if combiner == "Mean" else xp.sqrt(sizes), rows))


@host_rule("SegmentMean", widen=True)
def segment_mean(data: Tensor, ids: Static[np.ndarray]) -> Tensor:
    check_rank(data, 1, "data", at_least=True)
    return _scaled(reduce_rows(data, ids, _sorted_count(ids, len(data)), "add"), ids, "Mean")


def _register_sparse_reduction(combiner: str) -> None:
    name = f"SparseSegment{combiner}"

    def combine(data: Tensor, indices: Tensor, ids: Tensor, count: int) -> Tensor:
        check_rank(data, 1, "data", at_least=True)
        check_indices(indices, len(data))
        return _scaled(sum_rows(data, indices, ids, count), ids, combiner)

    @host_rule(name, widen=True, ignores=("sparse_gradient",))
    def reduce(data: Tensor, indices: Static[np.ndarray], ids: Static[np.ndarray]) -> Tensor:
        check_rank(indices, 1, "indices")
        return combine(data, indices, ids, _sorted_count(ids, len(indices)))

    @rule(f"{name}WithNumSegments", widen=True, ignores=("sparse_gradient",))
    def reduce_counted(data: Tensor, indices: Tensor, ids: Tensor, count: Static[int]) -> Tensor:
        _check_count(count)
        check_rank(indices, 1, "indices")
        _check_sorted(ids, len(indices))
        check_indices(ids, count, "segment id")
        return combine(data, indices, ids, count)

    @rule(f"{name}Grad", widen=True)
    def dense_grad(grad: Tensor, indices: Tensor, ids: Tensor, count: Static[int]) -> Tensor:
        check_rank(grad, 1, "grad", at_least=True)
        if indices.ndim != 1 or ids.shape != indices.shape:
            raise InvalidArgumentError("indices and segment_ids must be vectors of one length")
        check_indices(indices, count)
        check_indices(ids, len(grad), "segment id")
        return sum_rows(_scaled(grad, ids, combiner), ids, indices, count)

    @host_rule(f"{name}GradV2", widen=True)
    def sparse_grad(
        grad: Tensor, indices: Static[np.ndarray], ids: Static[np.ndarray], count: Static[int]
    ) -> tuple[Tensor, Tensor]:
        check_indices(indices, count)
        used, ranks = np.unique(indices, return_inverse=True)
        return dense_grad(grad, ranks, ids, len(used)), used


_register_sparse_reduction("Sum")
_register_sparse_reduction("Mean")
_register_sparse_reduction("SqrtN")
