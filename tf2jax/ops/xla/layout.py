"""XLA's ops that move, cut or annotate data."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.random.exact import full_integers
from tf2jax.ops.random.philox import AUTO_SELECT, PHILOX, THREEFRY, Philox
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import updated
from tf2jax.ops.variables import assign_variable, read_variable
from tf2jax.ops.xla.attrs import parse
from tf2jax_kernels.arrays import namespace
from tf2jax_protos.xla_pb2 import GatherDimensionNumbers


@rule("XlaSharding", ignores=("sharding", "unspecified_dims"))
def sharding(value: Tensor) -> Tensor:
    return value


@rule("XlaSetBound")
def set_bound(value: Static[int], bound: Static[int]) -> int:
    if value > bound:
        raise InvalidArgumentError(f"{value} exceeds its bound, {bound}")
    return value


@rule("XlaReplicaId")
def replica_id() -> int:
    """A program runs as a single replica."""
    return 0


@jax_rule("XlaOptimizationBarrier")
def optimization_barrier(values: Sequence[Tensor]) -> Tensor:
    return jax.lax.optimization_barrier(values)


@jax_rule("XlaReducePrecision")
def reduce_precision(value: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    return jax.lax.reduce_precision(value, exponent_bits, mantissa_bits)


@rule("XlaBroadcastHelper")
def align_ranks(lhs: Tensor, rhs: Tensor, axes: Static[list[int]]) -> tuple[Tensor, Tensor]:
    """Gives the operand of lower rank the other's rank, with its own axes at `axes`."""
    small, large = (lhs, rhs) if lhs.ndim < rhs.ndim else (rhs, lhs)
    if not axes and small.ndim in (0, large.ndim):
        return lhs, rhs
    if len(axes) != small.ndim or axes != sorted(set(axes) & set(range(large.ndim))):
        raise InvalidArgumentError(
            f"broadcast_dims {axes} must be {small.ndim} increasing axes below {large.ndim}"
        )
    sizes = dict(zip(axes, small.shape, strict=True))
    aligned = small.reshape([sizes.get(axis, 1) for axis in range(large.ndim)])
    return (aligned, rhs) if lhs.ndim < rhs.ndim else (lhs, aligned)


@jax_rule("XlaPad")
def pad(
    value: Tensor,
    fill: Tensor,
    low: Static[list[int]],
    high: Static[list[int]],
    interior: Static[list[int]],
) -> Tensor:
    return jax.lax.pad(value, fill, list(zip(low, high, interior, strict=True)))


def _clamped_box(shape: Sequence[int], starts: Tensor, sizes: Sequence[int]) -> tuple[Any, ...]:
    """XLA moves a slice that overhangs back into the tensor."""
    fits = len(sizes) == len(shape) and all(0 <= n <= m for n, m in zip(sizes, shape, strict=True))
    if not fits or starts.shape != (len(shape),):
        raise InvalidArgumentError(
            f"a slice of sizes {list(sizes)} at {starts} does not fit shape {list(shape)}"
        )
    firsts = np.clip(starts, 0, np.array(shape, int) - np.array(sizes, int)).tolist()
    return *(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)), ...


# These two fill the caches of transformers' generate(), in regions whose shapes may keep changing.
@rule("XlaDynamicSlice")
def dynamic_slice(value: Tensor, starts: Tensor, sizes: Static[list[int]]) -> Tensor:
    if namespace(value) is np:
        return value[_clamped_box(value.shape, starts, sizes)]
    return jax.lax.dynamic_slice(value, starts, sizes, allow_negative_indices=False)


@rule("XlaDynamicUpdateSlice")
def dynamic_update_slice(value: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    if namespace(value) is np:
        return updated(value, _clamped_box(value.shape, starts, update.shape), update)
    return jax.lax.dynamic_update_slice(value, update, starts, allow_negative_indices=False)


def coordinates_last(
    indices: Tensor, axis: int, batching_axes: Sequence[int]
) -> tuple[Tensor, tuple[int, ...]]:
    """The indices and their batching axes, with XLA's `index_vector_dim` last as JAX has it."""
    moved = indices[..., None] if axis == indices.ndim else jnp.moveaxis(indices, axis, -1)
    return moved, tuple(other - (other > axis) for other in batching_axes)


@jax_rule("XlaGather", ignores=("indices_are_sorted",))
def gather(
    value: Tensor, indices: Tensor, sizes: Static[list[int]], *, dimension_numbers: bytes
) -> Tensor:
    axes = parse(GatherDimensionNumbers, dimension_numbers)
    indices, batching = coordinates_last(
        indices, axes.index_vector_dim, axes.start_indices_batching_dims
    )
    numbers = jax.lax.GatherDimensionNumbers(
        tuple(axes.offset_dims),
        tuple(axes.collapsed_slice_dims),
        tuple(axes.start_index_map),
        tuple(axes.operand_batching_dims),
        batching,
    )
    return jax.lax.gather(value, indices, numbers, sizes, mode="clip")


@rule("XlaSplitND")
def split_tiles(
    value: Tensor, *, num_splits: Sequence[int], paddings: Sequence[int]
) -> list[Tensor]:
    check_rank(value, len(num_splits), "the input")
    xp = namespace(value)
    tiles = [xp.pad(value, [(0, extra) for extra in paddings]) if any(paddings) else value]
    for axis, count in enumerate(num_splits):
        tiles = [part for tile in tiles for part in xp.split(tile, count, axis)]
    return tiles


@rule("XlaConcatND")
def join_tiles(
    tiles: Sequence[Tensor], *, num_concats: Sequence[int], paddings: Sequence[int]
) -> Tensor:
    check_rank(tiles[0], len(num_concats), "each input")
    if len(tiles) != math.prod(num_concats) or len({tile.shape for tile in tiles}) > 1:
        raise InvalidArgumentError(f"expected {math.prod(num_concats)} inputs of one shape")
    xp = namespace(*tiles)
    for axis, count in reversed(list(enumerate(num_concats))):
        tiles = [xp.concatenate(tiles[at : at + count], axis) for at in range(0, len(tiles), count)]
    ends = np.subtract(tiles[0].shape, paddings or 0)
    if min(paddings, default=0) < 0 or (ends < 0).any():
        raise InvalidArgumentError(f"cannot remove padding {paddings} from {tiles[0].shape}")
    return tiles[0][tuple(map(slice, ends.tolist()))]


@rule("ReadVariableXlaSplitND", effect=Effect.READS)
def read_tiles(
    variable: Variable, *, T: DType, num_splits: Sequence[int], paddings: Sequence[int]
) -> list[Tensor]:
    return split_tiles(read_variable(variable, dtype=T), num_splits=num_splits, paddings=paddings)


@rule("AssignVariableXlaConcatND")
def assign_tiles(
    variable: Variable,
    tiles: Sequence[Tensor],
    *,
    T: DType,
    num_concats: Sequence[int],
    paddings: Sequence[int],
) -> None:
    value = join_tiles(tiles, num_concats=num_concats, paddings=paddings)
    assign_variable(variable, value, dtype=T, validate_shape=False)


_BIT_ALGORITHMS = {
    PHILOX: jax.lax.RandomAlgorithm.RNG_PHILOX,
    THREEFRY: jax.lax.RandomAlgorithm.RNG_THREE_FRY,
    AUTO_SELECT: jax.lax.RandomAlgorithm.RNG_DEFAULT,
}


@jax_rule("XlaRngBitGenerator")
def random_bits(
    algorithm: Static[int], state: Tensor, shape: Static[list[int]], *, dtype: DType
) -> tuple[Tensor, Tensor]:
    if algorithm not in _BIT_ALGORITHMS:
        raise InvalidArgumentError(f"{algorithm} is not the id of a random number algorithm")
    if state.shape == (3,) and algorithm != THREEFRY and dtype.size >= 4:
        # JAX has no spelling for a state with the full 128-bit counter.
        stream = Philox.from_state(jnp.roll(state, -1))
        bits = full_integers(stream, shape, dtype)
        return jnp.roll(stream.skip(-(-bits.nbytes // 16)).state(), 1), bits
    if state.shape != (2,):
        raise UnimplementedError(f"a state of shape {list(state.shape)} is not supported here")
    unsigned = np.dtype(f"u{dtype.size}")
    state, bits = jax.lax.rng_bit_generator(state, shape, unsigned, _BIT_ALGORITHMS[algorithm])
    return state, bits
