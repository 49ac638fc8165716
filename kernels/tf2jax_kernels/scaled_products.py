"""float32 products through float16, which has TF32's eleven bits at twice its rate.

It lacks the range. So each row and column is scaled by a power of two, which puts its largest
element just under 2**15 and rounds all within 2**-28 of that exactly as TF32 does. Scaling alone
would still lose the second term of [1e9, 1e-9] @ [0, 1]. A call therefore takes the plain product
unless what underflows is provably under 2**-13 of sum(|a| |b|) in every result, an eighth of the
bound on TF32's own rounding.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax_kernels.ahead import is_weight, prepared
from tf2jax_kernels.arrays import Array, is_within, namespace
from tf2jax_kernels.derivatives import differentiated_as
from tf2jax_kernels.target import current_target
from tf2jax_kernels.unmeasured import is_on

_LEAST_ROWS = 256  # Smaller products are bound by launches, of which this form has more.
_TOP = 15
_LEAST_NORMAL = 2.0**-14
_MOST_EXPONENT = 48  # A row's scale times a column's stays a normal float32.


def suits(a: Array, b: Array) -> bool:
    if not is_weight(b) or b.ndim != 2 or b.dtype != np.float32 or not b.size:
        return False
    is_tall = is_within(a.size // b.shape[0], _LEAST_ROWS)
    return is_tall and current_target().precision == "default" and is_on("scaled")


def product(a: Array, weights: Array) -> Array:
    parts = (prepared(part, weights) for part in (_halves, _column_scales, _allowance))
    result = _guarded(*map(lax.stop_gradient, (a, weights, *parts)))
    return differentiated_as(jnp.matmul, result, a, weights)


def _guarded(a: Array, b: Array, halves: Array, column_scales: Array, allowance: Array) -> Array:
    scaled, row_scales, underflows = _scale(a, -1)
    narrow = scaled.astype(np.float16)

    def through_halves() -> Array:
        sums = jnp.matmul(narrow, halves, preferred_element_type=np.float32)
        return sums * (row_scales * column_scales)

    return lax.cond((underflows <= allowance).all(), through_halves, lambda: a @ b)


def _scale(x: Array, axis: int) -> tuple[Array, Array, Array]:
    """The scaled lines, their scales, and how many of each underflow: inf if it cannot be used."""
    xp = namespace(x)
    largest = abs(x).max(axis, keepdims=True)
    exponent = xp.frexp(largest)[1]
    fits = xp.isfinite(largest) & (abs(exponent) <= _MOST_EXPONENT)
    shift = xp.where(fits, exponent - _TOP, 0).astype(np.int32)
    # Powers of two, from their bits.
    scale, inverse = (((127 + n) << 23).view(np.float32) for n in (shift, -shift))
    is_lost = (x != 0) & (abs(x) < _LEAST_NORMAL * scale)
    count = is_lost.sum(axis, np.float32, keepdims=True)
    return x * inverse, scale, xp.where(fits, count, np.float32(np.inf))


@np.errstate(all="ignore")
def _halves(weights: Array) -> Array:
    return _scale(weights, 0)[0].astype(np.float16)


def _column_scales(weights: Array) -> Array:
    return _scale(weights, 0)[1]


@np.errstate(all="ignore")
def _allowance(weights: Array) -> Array:
    """How many elements of a row may underflow; negative if any of the weights do.

    Each loses at most 2**-39 of the row's largest and meets at most a column's largest weight,
    while the row's largest meets at least that column's smallest.
    """
    xp = namespace(weights)
    scaled, _, underflows = _scale(weights, 0)
    least, most = abs(scaled).min(0), abs(scaled).max(0)
    span = xp.where(most > 0, least / most, np.float32(1)).min()
    return xp.where(underflows.any(), np.float32(-1), span * np.float32(2**26))
