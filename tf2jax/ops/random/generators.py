"""Random ops whose stream is kept in an int64 variable, as `tf.random.Generator` keeps it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.random import exact, shaped
from tf2jax.ops.random.philox import BLOCKS_PER_OUTPUT, Philox, check_algorithm
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.variables import read_resource
from tf2jax_kernels.arrays import namespace


def _reserve(variable: Variable, algorithm: int, outputs: Tensor) -> Philox:
    check_algorithm(algorithm)
    state = read_resource(variable, DType.int64)
    if state.ndim != 1 or len(state) < 3:
        raise InvalidArgumentError(
            f"Philox needs a state vector of 3 or more elements, not of shape {list(state.shape)}"
        )
    stream = Philox.from_state(state.astype(np.uint64))
    moved = stream.skip(outputs * BLOCKS_PER_OUTPUT).state().astype(np.int64)
    variable.assign(namespace(moved).concatenate([moved, state[3:]]))
    return stream


def _register(op_type: str, draw: Callable[[Philox, Sequence[int], DType], Tensor]) -> None:
    @rule(op_type)
    def sample(
        variable: Variable, algorithm: Static[int], shape: Static[list[int]], *, dtype: DType
    ) -> Tensor:
        return draw(_reserve(variable, algorithm, exact.element_count(shape)), shape, dtype)


_register("StatefulUniform", exact.uniform)
_register("StatefulStandardNormalV2", exact.normal)
_register("StatefulTruncatedNormal", exact.truncated_normal)
_register("StatefulUniformFullInt", exact.full_integers)


@rule("StatefulUniformInt")
def integers(
    variable: Variable,
    algorithm: Static[int],
    shape: Static[list[int]],
    low: Tensor,
    high: Tensor,
    *,
    dtype: DType,
) -> Tensor:
    stream = _reserve(variable, algorithm, exact.element_count(shape))
    return exact.integers(stream, shape, dtype, low, high)


@jax_rule("StatefulRandomBinomial")
def binomial(
    variable: Variable,
    algorithm: Static[int],
    shape: Static[list[int]],
    counts: Tensor,
    chances: Tensor,
) -> Tensor:
    # Moving as far as TensorFlow does keeps the generator's later numbers equal to its own.
    batches = math.prod(np.broadcast_shapes(counts.shape, chances.shape))
    stream = _reserve(variable, algorithm, 50 * (exact.element_count(shape) + 3 * batches))
    return shaped.binomial(stream, shape, counts, chances)


@rule("RngReadAndSkip", "RngSkip")
def read_and_skip(variable: Variable, algorithm: Static[int], delta: Tensor) -> Tensor:
    check_rank(delta, 0, "delta")
    return _reserve(variable, algorithm, delta.reshape(1).astype(np.uint64)).state()
