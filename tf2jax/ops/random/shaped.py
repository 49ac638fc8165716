"""Distributions with parameters. They follow TensorFlow's laws, but not its exact numbers.

All of them work in float64, and broadcast their parameters against the end of `shape`.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import require
from tf2jax.ops.random.exact import element_count, normal_lanes, uniform, uniform_lanes
from tf2jax.ops.random.philox import Philox
from tf2jax.ops.signature import Tensor
from tf2jax.ops.special import random_gamma_grad
from tf2jax.ops.support import with_partials

# Below this rate, transformed rejection does not hold and a search takes few steps.
_SMALL_RATE = 10
# The normal distribution function underflows float64 near exp(-708).
_FAR_TAIL = -700


def gamma(stream: Philox, shape: Sequence[int], alpha: Tensor) -> Tensor:
    """Marsaglia and Tsang's method; below 1, alpha is raised by 1 and the sample scaled back."""
    [alpha] = _parameters(shape, alpha)
    fixed = jax.lax.stop_gradient(alpha)
    centre = jnp.where(fixed < 1, fixed + 1, fixed) - 1 / 3

    def propose(words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        noise = normal_lanes(words[:2], DType.float32)[0].astype(np.float64)
        cube = (1 + noise * jax.lax.rsqrt(9 * centre)) ** 3
        bound = noise**2 / 2 + centre * (1 - cube + jnp.log(cube))
        threshold = jnp.log(uniform_lanes(words, DType.float64)[1])
        return centre * cube, (cube <= 0) | (threshold >= bound)

    sample = _until_accepted(stream.skip(math.prod(shape)), shape, propose)
    scale = jnp.where(fixed < 1, uniform(stream, shape, DType.float64) ** (1 / fixed), 1)
    sample = jnp.where(fixed < 0, np.nan, sample * scale)
    return _reparameterized_gamma(jnp.broadcast_to(alpha, shape), sample)


@with_partials(lambda sample, alpha, _: random_gamma_grad(alpha, sample), lambda *_: 0)
def _reparameterized_gamma(alpha: Tensor, sample: Tensor) -> Tensor:
    return sample


def poisson(stream: Philox, shape: Sequence[int], rate: Tensor) -> Tensor:
    [rate] = _parameters(shape, jax.lax.stop_gradient(rate))
    is_small = rate < _SMALL_RATE
    few = _poisson_by_search(stream, shape, jnp.where(is_small, jnp.maximum(rate, 0), 0))
    many = jax.lax.cond(
        is_small.all(),
        lambda: jnp.zeros(shape, np.float64),
        lambda: _poisson_by_rejection(
            stream.skip(math.prod(shape)), shape, jnp.maximum(rate, _SMALL_RATE)
        ),
    )
    return jnp.where(is_small, few, jnp.where(jnp.isfinite(rate), many, rate))


def _poisson_by_search(stream: Philox, shape: Sequence[int], rate: Tensor) -> Tensor:
    quantile = uniform(stream, shape, DType.float64)

    def step(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        value, mass, total, sample = carry
        mass = mass * rate / (value + 1)
        return value + 1, mass, total + mass, sample + (quantile > total)

    def goes_on(carry: tuple[Tensor, ...]) -> Tensor:
        _, mass, total, _ = carry
        return ((quantile > total) & (total + mass > total)).any()

    initial = np.float64(0), jnp.exp(-rate), jnp.exp(-rate), jnp.zeros(shape, np.float64)
    return jax.lax.while_loop(goes_on, step, initial)[-1]


def _poisson_by_rejection(stream: Philox, shape: Sequence[int], rate: Tensor) -> Tensor:
    """Hörmann's transformed rejection (1993), with his constants."""
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a = -0.059 + 0.02483 * b
    height = 1.1239 + 1.1328 / (b - 3.4)

    def propose(words: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        u, v = uniform_lanes(words, DType.float64)
        margin = 0.5 - abs(u - 0.5)
        count = jnp.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
        log_mass = count * jnp.log(rate) - rate - jax.lax.lgamma(count + 1)
        return count, (count < 0) | (jnp.log(v * height / (a / margin**2 + b)) > log_mass)

    return _until_accepted(stream, shape, propose)


def binomial(stream: Philox, shape: Sequence[int], counts: Tensor, chances: Tensor) -> Tensor:
    counts, chances = jax.lax.stop_gradient(_parameters(shape, counts, chances))
    key = jax.random.wrap_key_data(jnp.concatenate(stream.first_blocks(1)[:2]), impl="threefry2x32")
    return jax.random.binomial(
        key, jnp.maximum(counts, 0), jnp.clip(chances, 0, 1), tuple(shape), np.float64
    )


def bounded_normal(stream: Philox, shape: Sequence[int], *parameters: Tensor) -> Tensor:
    mean, deviation, low, high = _parameters(shape, *parameters)
    if math.prod(shape):
        require(
            (deviation > 0) & (low < high) & (jnp.isfinite(low) | jnp.isfinite(high)),
            "stddev must be positive and minval less than maxval, and one bound must be finite",
        )
    quantile = uniform(stream, shape, DType.float64) + 2.0**-53
    # Past this no mass is left, and an infinite bound would make the gradients NaN.
    low, high = [
        jnp.where(jnp.isinf(bound), jnp.sign(bound) * 1e100, bound - mean) / deviation
        for bound in (low, high)
    ]
    return mean + deviation * _bounded_quantile(low, high, quantile)


@with_partials(
    lambda z, low, high, u: (1 - u) * jnp.exp((z**2 - low**2) / 2),
    lambda z, low, high, u: u * jnp.exp((z**2 - high**2) / 2),
    lambda *_: 0,
)
def _bounded_quantile(low: Tensor, high: Tensor, quantile: Tensor) -> Tensor:
    """Inverts the standard normal's distribution function in its lower, more accurate, tail."""
    from jax.scipy.special import log_ndtr, ndtri

    mirror = jnp.where(low + high > 0, -1.0, 1.0)
    log_level = jnp.logaddexp(
        jnp.log1p(-quantile) + log_ndtr(mirror * low), jnp.log(quantile) + log_ndtr(mirror * high)
    )
    # Far out, the level is exp(-z^2 / 2) / (|z| sqrt(2 pi)) (1 - 1 / z^2): iterate for z^2.
    square = -2 * log_level
    for _ in range(3):
        square = -2 * log_level - jnp.log(2 * math.pi * square) - 2 / square
    z = jnp.where(log_level < _FAR_TAIL, -jnp.sqrt(square), ndtri(jnp.exp(log_level)))
    return jnp.clip(mirror * z, low, high)


def _parameters(shape: Sequence[int], *values: Tensor) -> list[Tensor]:
    element_count(shape)
    common = np.broadcast_shapes(*(value.shape for value in values))
    if tuple(shape[max(len(shape) - len(common), 0) :]) != common:
        raise InvalidArgumentError(
            f"shape {list(shape)} must end with the shape of the parameters, {list(common)}"
        )
    return [jnp.asarray(value, np.float64) for value in values]


def _until_accepted(
    stream: Philox,
    shape: Sequence[int],
    propose: Callable[[Sequence[Tensor]], tuple[Tensor, Tensor]],
) -> Tensor:
    """`propose` turns a block per element into candidates, and says which of them to refuse.

    Comparisons with NaN are false, so a NaN parameter cannot keep the loop going.
    """
    size = math.prod(shape)

    def step(carry: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        used, sample, pending = carry
        words = stream.skip(used).first_blocks(size)
        candidate, refused = propose([word.reshape(shape) for word in words])
        return used + np.uint64(size), jnp.where(pending, candidate, sample), pending & refused

    initial = np.uint64(0), jnp.zeros(shape, np.float64), jnp.ones(shape, bool)
    return jax.lax.while_loop(lambda carry: carry[2].any(), step, initial)[1]
