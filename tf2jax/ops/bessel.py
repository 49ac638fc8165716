"""Bessel functions, and the named integrals of Dawson, Fresnel, Spence and the exponential.

On NumPy these are SciPy's. What JAX lacks is split into a known singular factor and a smooth one,
and the smooth one is a Chebyshev series fitted to SciPy on first use.
"""

# Derivatives refer to functions that are decorated further down, which mypy cannot follow.
# mypy: disable-error-code="has-type"

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.special import special_functions
from tf2jax.ops.support import with_partials
from tf2jax.ops.trigonometry import cos, sin
from tf2jax_kernels.arrays import namespace

_FIT_DEGREE = 48
# Where expansions about zero give way to expansions about infinity.
_OSCILLATING_FROM = 6.0
_DECAYING_FROM = 2.0


class _Series:
    """A smooth function on [low, high]; `exact` takes scipy.special and an array."""

    def __init__(self, exact: Callable[[Any, Tensor], Tensor], low: float, high: float) -> None:
        self._exact, self._low, self._high = exact, low, high

    @functools.cached_property
    def _coefficients(self) -> np.ndarray:
        return np.polynomial.Chebyshev.interpolate(
            functools.partial(self._exact, special_functions()),
            _FIT_DEGREE,
            domain=[self._low, self._high],
        ).coef

    def __call__(self, x: Tensor) -> Tensor:
        sizes = np.abs(self._coefficients)
        # Beyond this the terms are invisible in x's dtype, or are the rounding noise of the fit.
        negligible = max(float(jnp.finfo(x.dtype).eps) / 8, 1e-14) * sizes.max()
        first, *rest = self._coefficients[: np.flatnonzero(sizes > negligible)[-1] + 1].tolist()
        t = (2 * x - (self._low + self._high)) / (self._high - self._low)
        current: Tensor = 0.0
        previous: Tensor = 0.0
        for coefficient in reversed(rest):
            current, previous = 2 * t * current - previous + coefficient, current
        return t * current - previous + first


def _near_zero(exact: Callable[[Any, Tensor], Tensor], limit: float) -> _Series:
    """A series in x squared."""
    return _Series(lambda scipy, square: exact(scipy, np.sqrt(square)), 0, limit**2)


def _near_infinity(exact: Callable[[Any, Tensor], Tensor], limit: float) -> _Series:
    """A series in 1 / x, for sqrt(x) times the function."""
    return _Series(lambda scipy, t: exact(scipy, 1 / t) / np.sqrt(t), 0, 1 / limit)


class _Order:
    """The Bessel functions J, Y and K of order 0 or 1, on JAX."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._j = _near_zero(lambda f, x: f.jv(n, x) / x**n, _OSCILLATING_FROM)
        self._y = _near_zero(
            lambda f, x: (f.yv(n, x) - 2 / np.pi * np.log(x) * f.jv(n, x)) * x**n, _OSCILLATING_FROM
        )
        self._k = _near_zero(
            lambda f, x: (f.kv(n, x) + (-1) ** n * np.log(x) * f.iv(n, x)) * x**n, _DECAYING_FROM
        )
        self._p = _near_infinity(lambda f, x: f.hankel1e(n, x).real, _OSCILLATING_FROM)
        self._q = _near_infinity(lambda f, x: f.hankel1e(n, x).imag, _OSCILLATING_FROM)
        self._k_scaled = _near_infinity(lambda f, x: f.kve(n, x), _DECAYING_FROM)

    def j(self, x: Tensor) -> Tensor:
        size = abs(x)
        far = (self._p(1 / size) * cos(size) - self._q(1 / size) * sin(size)) / size**0.5
        far *= jnp.sign(x) ** self._n
        return jnp.where(size < _OSCILLATING_FROM, self._j(x * x) * x**self._n, far)

    def y(self, x: Tensor) -> Tensor:
        power = x**self._n
        near = self._y(x * x) / power + 2 / math.pi * jnp.log(x) * self._j(x * x) * power
        far = (self._p(1 / x) * sin(x) + self._q(1 / x) * cos(x)) / jnp.sqrt(x)
        return jnp.where(x < _OSCILLATING_FROM, near, far)

    def k_scaled(self, x: Tensor) -> Tensor:
        growing = -bessel_i1(x) if self._n else bessel_i0(x)
        near = (self._k(x * x) / x**self._n - jnp.log(x) * growing) * jnp.exp(x)
        return jnp.where(x < _DECAYING_FROM, near, self._k_scaled(1 / x) / jnp.sqrt(x))


_ZERO, _ONE = _Order(0), _Order(1)


def _evaluate(scipy_name: str, on_jax: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return getattr(special_functions(), scipy_name)(x) if namespace(x) is np else on_jax(x)


def _slope_of_order_one(x: Tensor, y: Tensor, order_zero: Tensor) -> Tensor:
    return jnp.where(x == 0, 0.5, order_zero - y / jnp.where(x == 0, 1, x))


@rule("BesselI0e", widen=True)
@with_partials(lambda y, x: bessel_i1e(x) - jnp.sign(x) * y)
def bessel_i0e(x: Tensor) -> Tensor:
    return special_functions(x).i0e(x)


@rule("BesselI1e", widen=True)
@with_partials(lambda y, x: _slope_of_order_one(x, y, bessel_i0e(x)) - jnp.sign(x) * y)
def bessel_i1e(x: Tensor) -> Tensor:
    return special_functions(x).i1e(x)


@rule("BesselI0", widen=True)
@with_partials(lambda _, x: bessel_i1(x))
def bessel_i0(x: Tensor) -> Tensor:
    return bessel_i0e(x) * namespace(x).exp(abs(x))


@rule("BesselI1", widen=True)
@with_partials(lambda y, x: _slope_of_order_one(x, y, bessel_i0(x)))
def bessel_i1(x: Tensor) -> Tensor:
    return bessel_i1e(x) * namespace(x).exp(abs(x))


@rule("BesselJ0", widen=True)
@with_partials(lambda _, x: -bessel_j1(x))
def bessel_j0(x: Tensor) -> Tensor:
    return _evaluate("j0", _ZERO.j, x)


@rule("BesselJ1", widen=True)
@with_partials(lambda y, x: _slope_of_order_one(x, y, bessel_j0(x)))
def bessel_j1(x: Tensor) -> Tensor:
    return _evaluate("j1", _ONE.j, x)


@rule("BesselY0", widen=True)
@with_partials(lambda _, x: -bessel_y1(x))
def bessel_y0(x: Tensor) -> Tensor:
    return namespace(x).where(x <= 0, -math.inf, _evaluate("y0", _ZERO.y, x))


@rule("BesselY1", widen=True)
@with_partials(lambda y, x: bessel_y0(x) - y / x)
def bessel_y1(x: Tensor) -> Tensor:
    xp = namespace(x)
    y = xp.where(x <= 0, -math.inf, _evaluate("y1", _ONE.y, x))
    # TensorFlow's float32 kernel multiplies zero by infinity at the pole.
    return xp.where(x == 0, math.nan, y) if x.dtype == np.float32 else y


@rule("BesselK0e", widen=True)
@with_partials(lambda y, x: y - bessel_k1e(x))
def bessel_k0e(x: Tensor) -> Tensor:
    return namespace(x).where(x <= 0, math.inf, _evaluate("k0e", _ZERO.k_scaled, x))


@rule("BesselK1e", widen=True)
@with_partials(lambda y, x: y * (1 - 1 / x) - bessel_k0e(x))
def bessel_k1e(x: Tensor) -> Tensor:
    return namespace(x).where(x <= 0, math.inf, _evaluate("k1e", _ONE.k_scaled, x))


@rule("BesselK0", widen=True)
@with_partials(lambda _, x: -bessel_k1(x))
def bessel_k0(x: Tensor) -> Tensor:
    return bessel_k0e(x) * namespace(x).exp(-x)


@rule("BesselK1", widen=True)
@with_partials(lambda y, x: -bessel_k0(x) - y / x)
def bessel_k1(x: Tensor) -> Tensor:
    return bessel_k1e(x) * namespace(x).exp(-x)


@rule("Dawsn", widen=True)
@with_partials(lambda y, x: 1 - 2 * x * y)
def dawsn(x: Tensor) -> Tensor:
    return special_functions(x).dawsn(x)


@rule("FresnelSin", widen=True)
@with_partials(lambda _, x: sin(math.pi / 2 * x * x))
def fresnel_sin(x: Tensor) -> Tensor:
    return special_functions(x).fresnel(x)[0]


@rule("FresnelCos", widen=True)
@with_partials(lambda _, x: cos(math.pi / 2 * x * x))
def fresnel_cos(x: Tensor) -> Tensor:
    return special_functions(x).fresnel(x)[1]


@rule("Spence", widen=True)
@with_partials(lambda _, x: jnp.where(x == 1, -1, jnp.log(x) / (1 - x)))
def spence(x: Tensor) -> Tensor:
    return special_functions(x).spence(x)


_EXPINT_SMALL, _EXPINT_LARGE = 4.0, 48.0
_EXPINT_NEAR = _Series(lambda f, x: f.expi(x) - np.log(x), 0, _EXPINT_SMALL)
_EXPINT_BETWEEN = _Series(
    lambda f, log: f.expi(np.exp(log)) * np.exp(log - np.exp(log)),
    math.log(_EXPINT_SMALL),
    math.log(_EXPINT_LARGE),
)


def _expint_on_jax(x: Tensor) -> Tensor:
    """JAX's own iterates element by element, and takes seconds to compile."""
    asymptotic: Tensor = 1.0
    for term in range(24, 0, -1):
        asymptotic = 1 + asymptotic * term * (1 / x)
    scaled = jnp.where(x < _EXPINT_LARGE, _EXPINT_BETWEEN(jnp.log(x)), asymptotic)
    return jnp.where(x < _EXPINT_SMALL, _EXPINT_NEAR(x) + jnp.log(x), scaled / x * jnp.exp(x))


@rule("Expint", widen=True)
@with_partials(lambda _, x: jnp.exp(x) / x)
def expint(x: Tensor) -> Tensor:
    outside = (x < 0) | (x == math.inf)
    return namespace(x).where(outside, math.nan, _evaluate("expi", _expint_on_jax, x))
