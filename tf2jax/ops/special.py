"""The error, gamma and beta functions and their relatives."""

# Derivatives refer to functions that are decorated further down, which mypy cannot follow.
# mypy: disable-error-code="has-type"

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.ops.arithmetic import xlog1py, xlogy
from tf2jax.ops.checks import check_same_shape
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import with_partials
from tf2jax_kernels.arrays import namespace

# A power this high sends every float but 1 to zero or infinity.
_STEP_LIKE = 1e19
_FEW_ELEMENTS = 128


def special_functions(*tensors: Tensor) -> Any:
    """`scipy.special` or JAX's counterpart, whichever suits the tensors."""
    if namespace(*tensors) is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special


def _in_float64(*tensors: Tensor) -> list[Tensor]:
    """Series with many terms lose several digits of float32."""
    return [x.astype(np.float64) for x in namespace(*tensors).broadcast_arrays(*tensors)]


def _error_function(name: str, x: Tensor) -> Tensor:
    if type(x) is np.ndarray and x.size <= _FEW_ELEMENTS and x.dtype == np.float32:
        # Importing SciPy would add a fifth of a second to a transformer's first call.
        return np.fromiter(map(getattr(math, name), x.ravel().tolist()), x.dtype).reshape(x.shape)
    return getattr(special_functions(x), name)(x)


@rule("Erf", widen=True)
def erf(x: Tensor) -> Tensor:
    return _error_function("erf", x)


@rule("Erfc", widen=True)
def erfc(x: Tensor) -> Tensor:
    return _error_function("erfc", x)


@rule("Erfinv", widen=True)
def erfinv(x: Tensor) -> Tensor:
    return special_functions(x).erfinv(x)


@rule("Ndtri", widen=True)
@with_partials(lambda y, _: math.sqrt(2 * math.pi) * jnp.exp(y * y / 2))
def ndtri(x: Tensor) -> Tensor:
    return special_functions(x).ndtri(x)


@rule("Lgamma", widen=True)
@with_partials(lambda _, x: digamma(x))
def lgamma(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.where(xp.isinf(x), math.inf, special_functions(x).gammaln(x))


@rule("Digamma", widen=True)
@with_partials(lambda _, x: polygamma(jnp.ones_like(x), x))
def digamma(x: Tensor) -> Tensor:
    return namespace(x).where(x == 0, -math.inf, special_functions(x).digamma(x))


@rule("Zeta")
@with_partials(lambda _, x, q: 0, lambda _, x, q: -x * zeta(x + 1, q))
def zeta(x: Tensor, q: Tensor) -> Tensor:
    xp = namespace(x, q)
    result = _hurwitz(*_in_float64(x, q))
    # At a pole, only an even power approaches the same infinity from both sides.
    at_pole = xp.where((x % 2 == 0) | (x == math.inf), math.inf, math.nan)
    return _first_match(
        [
            (x == 1, math.inf),
            (~(x > 1) | xp.isnan(q), math.nan),
            ((q <= 0) & (q == xp.floor(q)), at_pole),
            ((q < 0) & (x != xp.floor(x)), math.nan),
            (q == math.inf, 0),
            ((x > _STEP_LIKE) & (q != 1), xp.where(q < 1, math.inf, 0)),
            (x > _STEP_LIKE, 1),
        ],
        result,
    ).astype(x.dtype)


def _hurwitz(x: Tensor, q: Tensor) -> Tensor:
    if namespace(x) is np:
        return special_functions(x).zeta(x, q)

    def reflected() -> Tensor:
        # XLA sums too few terms to get past a negative q, so its negative terms are mirrored.
        fraction = q - jnp.floor(q)
        arguments = jnp.stack([jnp.where(q < 0, fraction, q), 1 - fraction, 1 - q])
        positive, mirrored, excess = jax.lax.zeta(jnp.stack([x] * 3), arguments)
        return positive + jnp.where(q < 0, (1 - 2 * (x % 2)) * (mirrored - excess), 0)

    return jax.lax.cond(jnp.any(q < 0), reflected, lambda: jax.lax.zeta(x, q))


def _first_match(cases: list[tuple[Tensor, Any]], otherwise: Tensor) -> Tensor:
    for condition, value in reversed(cases):
        otherwise = namespace(condition, otherwise).where(condition, value, otherwise)
    return otherwise


@rule("Polygamma")
@with_partials(lambda _, n, x: 0, lambda _, n, x: polygamma(n + 1, x))
def polygamma(n: Tensor, x: Tensor) -> Tensor:
    xp, dtype = namespace(n, x), x.dtype
    n, x = _in_float64(n, x)
    higher = (2 * (n % 2) - 1) * xp.exp(lgamma(n + 1)) * zeta(n + 1, x)
    cases = [((n < 0) | (n != xp.floor(n)), math.nan), ((n == 0) & (x == 0), math.nan)]
    return _first_match([*cases, (n == 0, digamma(x))], higher).astype(dtype)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    a, x = _in_float64(a, x)
    return jnp.exp(xlogy(a - 1, x) - x - lgamma(a))


def _outside_gamma_domain(a: Tensor, x: Tensor) -> Tensor:
    return ~((a > 0) & (x >= 0))


@rule("Igamma", widen=True)
@with_partials(lambda _, a, x: igamma_grad_a(a, x), lambda _, a, x: _gamma_density(a, x))
def igamma(a: Tensor, x: Tensor) -> Tensor:
    cases = [(x == 0, 0), (_outside_gamma_domain(a, x), math.nan), (a == math.inf, 0)]
    result = special_functions(a, x).gammainc(*_in_float64(a, x))
    return _first_match(cases, result).astype(x.dtype)


@rule("Igammac", widen=True)
@with_partials(lambda _, a, x: -igamma_grad_a(a, x), lambda _, a, x: -_gamma_density(a, x))
def igammac(a: Tensor, x: Tensor) -> Tensor:
    cases = [(_outside_gamma_domain(a, x), math.nan), (x == math.inf, 0), (a == math.inf, 1)]
    result = special_functions(a, x).gammaincc(*_in_float64(a, x))
    return _first_match(cases, result).astype(x.dtype)


@jax_rule("IgammaGradA")
def igamma_grad_a(a: Tensor, x: Tensor) -> Tensor:
    return _gamma_derivative(a, x, jax.lax.igamma_grad_a(*_in_float64(a, x)))


@jax_rule("RandomGammaGrad")
def random_gamma_grad(alpha: Tensor, sample: Tensor) -> Tensor:
    """How a sample moves with alpha when its quantile stays fixed."""
    return _gamma_derivative(alpha, sample, jax.lax.random_gamma_grad(*_in_float64(alpha, sample)))


def _gamma_derivative(a: Tensor, x: Tensor, value: Tensor) -> Tensor:
    cases = [(x == 0, 0), (_outside_gamma_domain(a, x), math.nan), (jnp.isinf(a + x), 0)]
    return _first_match(cases, value).astype(x.dtype)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    a, b, x = _in_float64(a, b, x)
    return jnp.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) + lgamma(a + b) - lgamma(a) - lgamma(b))


@rule("Betainc")
@with_partials(lambda *_: 0, lambda *_: 0, lambda _, a, b, x: _beta_density(a, b, x))
def betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    check_same_shape(*[value for value in (a, b, x) if value.ndim] or [x])
    cases = [
        ((a < 0) | (b < 0) | (x < 0) | (x > 1) | ((a == 0) & (b == 0)), math.nan),
        (a == 0, 1),
        ((b == 0) | (x == 0), 0),
        (x == 1, 1),
        (a + b == math.inf, math.nan),
    ]
    result = special_functions(a, b, x).betainc(*_in_float64(a, b, x))
    return _first_match(cases, result).astype(x.dtype)
