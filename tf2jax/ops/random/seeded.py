"""Random ops that keep their own place in a stream, which their `seed` attrs start."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Attrs
from tf2jax.ops.random import exact, shaped
from tf2jax.ops.random.philox import BLOCKS_PER_OUTPUT, Philox
from tf2jax.ops.registry import Options, jax_rule, rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient


def initial_state(attrs: Attrs) -> np.ndarray:
    """Two zero seeds ask for fresh entropy. The words are uint32, which JAX never narrows."""
    seeds = [attrs["seed2"], attrs["seed"]]
    if not any(seeds):
        seeds = np.random.default_rng().integers(2**63, size=2).tolist()
    return np.array([0, *seeds], np.int64).view(np.uint32)


SEEDED: Options = {"state": initial_state, "ignores": ("seed", "seed2")}


def reserve(state: Variable, blocks: int) -> Philox:
    """The op's stream, of which later calls will skip this many blocks."""
    stream = Philox.from_state(state.read().view(np.uint64))
    state.assign(stream.skip(blocks).state().view(np.uint32))
    return stream


def _reserve_outputs(state: Variable, shape: Sequence[int]) -> Philox:
    return reserve(state, exact.element_count(shape) * BLOCKS_PER_OUTPUT)


def _register(op_type: str, draw: Callable[[Philox, Sequence[int], DType], Tensor]) -> None:
    @rule(op_type, **SEEDED)
    def sample(shape: Static[list[int]], *, dtype: DType, state: Variable) -> Tensor:
        return draw(_reserve_outputs(state, shape), shape, dtype)


_register("RandomUniform", exact.uniform)
_register("RandomStandardNormal", exact.normal)
_register("TruncatedNormal", exact.truncated_normal)


@rule("RandomUniformInt", **SEEDED)
def integers(
    shape: Static[list[int]], low: Tensor, high: Tensor, *, Tout: DType, state: Variable
) -> Tensor:
    return exact.integers(_reserve_outputs(state, shape), shape, Tout, low, high)


@rule("Multinomial", **SEEDED)
def multinomial(logits: Tensor, count: Static[int], *, state: Variable) -> Tensor:
    words_per_row = 2 * 4 * -(-count // 4)
    stream = _reserve_outputs(state, [*logits.shape[:1], words_per_row])
    return exact.multinomial(stream, logits, count)


@rule("RandomShuffle", **SEEDED)
def shuffle(value: Tensor, *, state: Variable) -> Tensor:
    swaps = len(value) - 1 if value.size > 1 else 0
    return exact.shuffle(reserve(state, -(-swaps // 4)), value)


@jax_rule("RandomGamma", **SEEDED)
def gamma(shape: Static[list[int]], alpha: Tensor, *, state: Variable) -> Tensor:
    shape = [*shape, *alpha.shape]
    return shaped.gamma(_reserve_outputs(state, shape), shape, alpha)


@jax_rule("RandomPoisson", "RandomPoissonV2", **SEEDED)
def poisson(shape: Static[list[int]], rate: Tensor, *, state: Variable) -> Tensor:
    shape = [*shape, *rate.shape]
    return shaped.poisson(_reserve_outputs(state, shape), shape, rate)


@jax_rule("ParameterizedTruncatedNormal", **SEEDED)
def bounded_normal(
    shape: Static[list[int]],
    mean: Tensor,
    deviation: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    state: Variable,
) -> Tensor:
    """Its parameters line up with the first axis, not the last."""
    parameters = [stop_gradient(value) for value in (mean, deviation, low, high)]
    if not shape or any(value.shape not in ((), (1,), (shape[0],)) for value in parameters):
        raise InvalidArgumentError(
            f"each parameter must be a scalar or have one entry per row of shape {shape}"
        )
    rows = [jnp.broadcast_to(value, shape[:1]) for value in parameters]
    sample = shaped.bounded_normal(_reserve_outputs(state, shape), [*shape[1:], shape[0]], *rows)
    return jnp.moveaxis(sample, -1, 0)
