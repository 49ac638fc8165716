"""Ops that rank values."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_axis, check_rank
from tf2jax.ops.reductions import arg_max, reversed_order
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import on_xla_cpu, repeat_while, stop_gradient, updated
from tf2jax_kernels.arrays import namespace

# Up to this k, one pass over the values for each result beats sorting them.
_MAX_PASSES = 64
# From this many values on, a partition and a small sort beat NumPy's stable sort of them all.
_MIN_PARTITIONED = 1024


def _largest(x: Tensor, k: int) -> Tensor:
    """The positions of the k largest values on the last axis; ties go to the earlier one."""
    check_rank(x, 1, "the input", at_least=True)
    size = x.shape[-1]
    if not 0 <= k <= size:
        raise InvalidArgumentError(f"k is {k}, but must be between 0 and the axis' size, {size}")
    if k == 1:
        return arg_max(x, np.asarray(-1))[..., None]
    if namespace(x) is np and x.size >= _MIN_PARTITIONED and 0 < k <= size // 8:
        return _largest_by_partition(x.reshape(-1, size), k).reshape(*x.shape[:-1], k)
    if namespace(x) is np:
        return size - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]
    if x.dtype.kind == "f":
        # XLA ranks by bits, which tells the two zeros and the two NaNs apart.
        x = stop_gradient(x)
        x = jnp.where(x > 0, x, jnp.where(x < 0, x, abs(x)))
    if x.dtype.itemsize < 4:
        x = x.astype(np.float32)
    # XLA's CPU backend selects only among float32 values, and fully sorts all other types.
    if x.dtype != np.float32 and on_xla_cpu(x) and 0 < k <= min(size // 8, _MAX_PASSES):
        return _largest_by_passes(x, k)
    return jax.lax.top_k(x, k)[1]


def _largest_by_partition(x: np.ndarray, k: int) -> Tensor:
    """Sorts only the values that reach their row's kth largest, NaNs included."""
    rows, columns = np.nonzero(~(x < np.partition(x, -k)[:, -k, None]))
    order = np.lexsort([-columns, x[rows, columns], rows])
    lasts = np.bincount(rows).cumsum() - 1
    return columns[order[lasts[:, None] - np.arange(k)]]


def _largest_by_passes(x: Tensor, k: int) -> Tensor:
    if x.dtype.kind == "f":
        x = jnp.where(jnp.isnan(x), np.inf, x)
    size, lowest = x.shape[-1], x.min(-1, keepdims=True)
    positions = jnp.arange(size, dtype=np.int32)

    def pick_next(last: tuple[Tensor, Tensor], _: None) -> tuple[tuple[Tensor, Tensor], Tensor]:
        left = (x < last[0]) | ((x == last[0]) & (positions > last[1]))
        value = jnp.where(left, x, lowest).max(-1, keepdims=True)
        position = jnp.where(left & (x == value), positions, size).min(-1, keepdims=True)
        return (value, position), position[..., 0]

    start = x.max(-1, keepdims=True), jnp.full(lowest.shape, -1, np.int32)
    return jnp.moveaxis(jax.lax.scan(pick_next, start, length=k)[1], 0, -1)


@rule("TopKV2", widen=True, ignores=("sorted",))
def top_k(x: Tensor, k: Static[int]) -> tuple[Tensor, Tensor]:
    positions = _largest(x, k)
    return namespace(x).take_along_axis(x, positions, -1), positions


@rule("TopK", widen=True, ignores=("sorted",))
def top_k_by_attr(x: Tensor, *, k: int) -> tuple[Tensor, Tensor]:
    return top_k(x, k)


# The exact answer meets every recall target, and is what TensorFlow's CPU kernel gives.
@rule(
    "ApproxTopK",
    widen=True,
    ignores=("recall_target", "reduction_input_size_override", "aggregate_to_topk"),
)
def approx_top_k(
    x: Tensor, *, k: int, reduction_dimension: int, is_max_k: bool
) -> tuple[Tensor, Tensor]:
    xp, axis = namespace(x), check_axis(reduction_dimension, x.ndim)
    keys = xp.moveaxis(x if is_max_k else reversed_order(x), axis, -1)
    positions = xp.moveaxis(_largest(keys, k), -1, axis)
    return xp.take_along_axis(x, positions, axis), positions


@rule("NthElement", widen=True)
def nth_element(x: Tensor, n: Static[int], *, reverse: bool) -> Tensor:
    check_rank(x, 1, "the input", at_least=True)
    size = x.shape[-1]
    if not 0 <= n < size:
        raise InvalidArgumentError(f"n is {n}, which is not in [0, {size})")
    below = size - 1 - n if reverse else n
    if namespace(x) is np:
        return np.partition(x, below)[..., below]

    def pick(x: Tensor) -> Tensor:
        if below < size // 2:
            return reversed_order(top_k(reversed_order(x), below + 1)[0][..., -1])
        return top_k(x, size - below)[0][..., -1]

    def shared_among_ties(change: Tensor, result: Tensor, x: Tensor) -> Tensor:
        tied = (x == result[..., None]).astype(x.dtype)
        return (change * tied).sum(-1) / tied.sum(-1)

    differentiable = jax.custom_jvp(pick)
    differentiable.defjvps(shared_among_ties)
    return differentiable(x) if x.dtype.kind == "f" else pick(x)


@rule("InTopKV2")
def in_top_k(scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    check_rank(scores, 2, "predictions")
    check_rank(k, 0, "k")
    batch, classes = scores.shape
    if targets.shape != (batch,):
        raise InvalidArgumentError(f"{batch} rows need as many targets, not {list(targets.shape)}")
    xp = namespace(scores, targets)
    if not classes:
        return xp.zeros(batch, bool)
    own = xp.take_along_axis(scores, xp.clip(targets, 0, classes - 1)[:, None], 1)
    decidable = (targets >= 0) & (targets < classes) & xp.isfinite(scores).all(1)
    return decidable & ((scores > own).sum(1, np.int32) < k)


@rule("InTopK")
def in_top_k_by_attr(scores: Tensor, targets: Tensor, *, k: int) -> Tensor:
    return in_top_k(scores, targets, np.asarray(k))


@rule("IsotonicRegression")
def isotonic_regression(x: Tensor) -> tuple[Tensor, Tensor]:
    """The closest non-increasing rows, found by pooling rising neighbours until none is left."""
    check_rank(x, 1, "the input", at_least=True)
    if not x.size:
        return x, x
    xp, size = namespace(x), x.shape[-1]
    values = x.reshape(-1).astype(np.float64)
    begins_row = xp.arange(x.size) % size == 0

    def block_means(values: Tensor, begins_block: Tensor) -> Tensor:
        blocks, zeros = xp.cumsum(begins_block) - 1, xp.zeros_like(values)
        return (
            updated(zeros, blocks, values, "add")[blocks] / updated(zeros, blocks, 1, "add")[blocks]
        )

    def pool(state: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        means = block_means(stop_gradient(values), state[0])
        rises = (means > xp.roll(means, 1)) & ~begins_row
        return state[0] & ~rises, rises.any()

    state = repeat_while(lambda state: state[1], pool, (xp.ones(x.size, bool), np.True_))
    segments = xp.cumsum(state[0].reshape(x.shape), -1) - 1
    return block_means(values, state[0]).reshape(x.shape), segments
