"""Distributions whose numbers equal those of TensorFlow's CPU kernels."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.random.philox import Philox, join_words
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import repeat_while, stop_gradient, updated
from tf2jax_kernels.arrays import is_traced, namespace
from tf2jax_kernels.target import current_target

type Lanes = Sequence[Tensor]
"""What each block yields, one array per position in the block."""

_FLOATS = (DType.float16, DType.bfloat16, DType.float32, DType.float64)
_INTEGERS = (DType.int32, DType.int64, DType.uint32, DType.uint64)


def element_count(shape: Sequence[int]) -> int:
    if any(size < 0 for size in shape):
        raise InvalidArgumentError(f"shape {list(shape)} has a negative size")
    return math.prod(shape)


def uniform(stream: Philox, shape: Sequence[int], dtype: DType) -> Tensor:
    words = stream.first_blocks(_block_count(shape, dtype, _FLOATS))
    return _interleave(uniform_lanes(words, dtype), shape)


def normal(stream: Philox, shape: Sequence[int], dtype: DType) -> Tensor:
    words = stream.first_blocks(_block_count(shape, dtype, _FLOATS))
    return _interleave(normal_lanes(words, dtype), shape)


def full_integers(stream: Philox, shape: Sequence[int], dtype: DType) -> Tensor:
    """Unsigned; the cast to a signed result keeps the bits."""
    words = stream.first_blocks(_block_count(shape, dtype, _INTEGERS))
    lanes = words if dtype.size == 4 else [join_words(*words[:2]), join_words(*words[2:])]
    return _interleave(lanes, shape)


def integers(
    stream: Philox, shape: Sequence[int], dtype: DType, low: Tensor, high: Tensor
) -> Tensor:
    check_rank(low, 0, "minval")
    check_rank(high, 0, "maxval")
    bits = full_integers(stream, shape, dtype)
    if bits.size:
        require(low < high, lambda: f"minval, {low}, must be less than maxval, {high}")
    start, end = (bound.reshape(1).astype(bits.dtype) for bound in (low, high))
    return (start + bits.reshape(-1) % (end - start)).astype(dtype.numpy).reshape(shape)


def truncated_normal(stream: Philox, shape: Sequence[int], dtype: DType) -> Tensor:
    """Each block's worth of outputs has a stretch of the stream, and keeps what lies within 2."""
    xp, groups, width = stream.xp, _block_count(shape, dtype, _FLOATS), _lane_count(dtype)

    def draw(carry: tuple[Tensor, Tensor, Lanes]) -> tuple[Tensor, Tensor, Lanes]:
        offsets, filled, slots = carry
        for candidate in normal_lanes(stream.blocks(offsets), dtype):
            # A refused candidate is overwritten by the next one.
            slots = [xp.where(filled == at, candidate, slot) for at, slot in enumerate(slots)]
            filled = filled + (abs(candidate) < 2).astype(np.int32)
        return offsets + np.uint64(1), filled, slots

    starts = xp.arange(groups, dtype=np.uint64) * np.uint64(64 * width)
    blank = [xp.zeros(groups, _working_type(dtype).numpy)] * width
    initial = starts, xp.zeros(groups, np.int32), blank
    *_, slots = repeat_while(lambda carry: (carry[1] < width).any(), draw, initial)
    return _interleave(slots, shape)


def multinomial(stream: Philox, logits: Tensor, count: int) -> Tensor:
    """The numbers of TensorFlow on one thread; with more, its own depend on how it splits rows."""
    check_rank(logits, 2, "logits")
    rows, classes = logits.shape
    if not classes:
        raise InvalidArgumentError("logits must have at least one class")
    xp = namespace(logits, *stream)
    logits = stop_gradient(logits).astype(np.float64)
    logits = xp.where(xp.isfinite(logits), logits, -np.inf)
    peak = logits.max(axis=1, keepdims=True, initial=np.finfo(np.float64).min)
    totals = xp.cumsum(xp.exp(logits - peak), axis=1)
    targets = uniform(stream, (rows, count), DType.float64) * totals[:, -1:]
    found = xp.zeros((rows, count), np.int32)
    for bit in reversed(range(classes.bit_length())):
        probe = xp.minimum(found + (1 << bit), classes)
        found = xp.where(xp.take_along_axis(totals, probe - 1, axis=1) <= targets, probe, found)
    return found


def shuffle(stream: Philox, value: Tensor) -> Tensor:
    if value.size <= 1 or len(value) <= 1:
        return stop_gradient(value)
    xp, size = stream.xp, len(value)
    steps = xp.arange(size, dtype=np.uint32)
    partners = steps + full_integers(stream, (size,), DType.uint32) % (np.uint32(size) - steps)
    in_turn = is_traced(partners) and current_target().platform == "cpu"
    order = (_swap_in_turn if in_turn else _swap_at_once)(partners.astype(np.int32))
    return stop_gradient(namespace(value, order).asarray(value))[order]


def uniform_lanes(words: Lanes, dtype: DType) -> Lanes:
    """Numbers in [0, 1) whose mantissas are the low bits of the words."""
    bits = int(jnp.finfo(dtype.numpy).nmant)
    if dtype is DType.float64:
        words = [join_words(words[1], words[0]), join_words(words[3], words[2])]
    real = _working_type(dtype).numpy
    signed = np.dtype(f"i{real.itemsize}")
    return [(word & ((1 << bits) - 1)).astype(signed).astype(real) * 2.0**-bits for word in words]


def normal_lanes(words: Lanes, dtype: DType) -> Lanes:
    """The Box-Muller transform of pairs of uniform numbers."""
    xp, units = namespace(*words), uniform_lanes(words, _working_type(dtype))
    wide = units[0].dtype if xp is jnp and current_target().platform == "tpu" else np.float64
    lanes = []
    for first, second in zip(units[::2], units[1::2], strict=True):
        radius = xp.sqrt(-2 * xp.log(xp.maximum(first, 1e-7)))
        angle = (2 * math.pi * second.astype(wide)).astype(second.dtype)
        lanes += [radius * xp.sin(angle), radius * xp.cos(angle)]
    return lanes


def _working_type(dtype: DType) -> DType:
    return dtype if dtype is DType.float64 else DType.float32


def _lane_count(dtype: DType) -> int:
    return 2 if dtype.size == 8 else 4


def _block_count(shape: Sequence[int], dtype: DType, supported: Sequence[DType]) -> int:
    if dtype not in supported:
        raise UnimplementedError(f"this distribution is not supported for {dtype}")
    return -(-element_count(shape) // _lane_count(dtype))


def _interleave(lanes: Lanes, shape: Sequence[int]) -> Tensor:
    if is_traced(*lanes):
        # XLA's CPU backend does not vectorise arithmetic that it has fused into a stack.
        lanes = jax.lax.optimization_barrier(lanes)
    return namespace(*lanes).stack(lanes, axis=1).reshape(-1)[: math.prod(shape)].reshape(shape)


def _swap_in_turn(partners: Tensor) -> Tensor:
    """Fisher-Yates: step i swaps positions i and partners[i], which is never before i."""

    def step(carry: tuple[Tensor, Tensor], at: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
        # Reading after the write, for the next step, lets XLA update `order` in place.
        order, pair = carry
        order = order.at[partners[at]].set(pair[0], mode="promise_in_bounds")
        following = jnp.minimum(at + 1, len(order) - 1)
        return (order, jnp.stack([order[following], order[partners[following]]])), pair[1]

    steps = jnp.arange(len(partners), dtype=np.int32)
    return jax.lax.scan(step, (steps, jnp.stack([steps[0], partners[0]])), steps)[1]


def _swap_at_once(partners: Tensor) -> Tensor:
    """The same permutation, found by following each value back through the steps that moved it."""
    xp, size = namespace(partners), len(partners)
    steps = xp.arange(size, dtype=np.int32)
    # origin[i] becomes the value at position i just before step i.
    latest = updated(
        xp.full(size, -1, np.int32), partners, xp.where(partners > steps, steps, -1), "max"
    )
    origin = xp.where(latest < 0, steps, latest)
    origin = repeat_while(lambda links: (links[links] != links).any(), lambda x: x[x], origin)
    # A step takes what the previous step with the same partner left there.
    by_partner = xp.argsort(partners, stable=True)
    previous, targets = xp.roll(by_partner, 1), partners[by_partner]
    repeats = (targets == partners[previous]) & (steps > 0)
    return updated(steps, by_partner, xp.where(repeats, origin[previous], targets))
