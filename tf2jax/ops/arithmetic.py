"""Elementwise arithmetic on two or more tensors."""

# Derivatives refer to functions that are decorated further down, which mypy cannot follow.
# mypy: disable-error-code="has-type"

import functools
import math
import operator
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_same_shape, require
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Known, Tensor
from tf2jax.ops.support import on_xla_cpu, stop_gradient, with_partials
from tf2jax_kernels.arrays import is_traced, namespace
from tf2jax_kernels.target import current_target

# Each product adds a rounding error, so higher float powers are left to the library.
_MAX_EXPANDED_POWER = 8


@rule("Add", "AddV2")
def add(x: Tensor, y: Tensor) -> Tensor:
    return x + y


@rule("Sub")
def subtract(x: Tensor, y: Tensor) -> Tensor:
    return x - y


@rule("Mul")
def multiply(x: Tensor, y: Tensor) -> Tensor:
    return x * y


@rule("AddN", "AccumulateNV2", widen=True, ignores=("shape",))
def add_n(inputs: Sequence[Tensor]) -> Tensor:
    # Variants, such as the gradients of tensor lists, bring their own addition.
    if hasattr(inputs[0], "ndim"):
        check_same_shape(*inputs)
    return functools.reduce(operator.add, inputs)


@rule("SquaredDifference")
def squared_difference(x: Tensor, y: Tensor) -> Tensor:
    difference = x - y
    return _squared_modulus(difference) if x.dtype.kind == "c" else difference * difference


@with_partials(lambda _, z: 2 * z.conj())
def _squared_modulus(z: Tensor) -> Tensor:
    return z * z.conj()


@rule("Div", "RealDiv")
def divide(x: Tensor, y: Known[Tensor]) -> Tensor:
    """The true quotient of floats, and the quotient of integers rounded towards zero."""
    xp = namespace(x, y)
    if x.dtype.kind not in "iu":
        if xp is jnp and x.dtype == np.float32 and current_target().platform == "gpu":
            # XLA's float32 division is approximate there, so that floor(41 / 41) could be 0.
            return (jnp.asarray(x, np.float64) / y).astype(np.float32)
        return x / (_opaque(y, x) if on_xla_cpu(x, y) else y)
    _check_divisor(x, y)
    return (x - np.fmod(x, y)) // y if xp is np else jax.lax.div(*jnp.broadcast_arrays(x, y))


def _opaque(divisor: Tensor, x: Tensor) -> Tensor:
    """Stops XLA from multiplying by a broadcast's rounded reciprocal, which makes 41 / 41 < 1."""
    is_constant = isinstance(divisor, np.ndarray) and divisor.dtype.kind != "c"
    if is_constant and np.all(np.frexp(divisor.astype(np.float64))[0] == 0.5):
        return divisor  # powers of two have exact reciprocals
    # Where the sum is NaN so is the quotient, and the sum is no broadcast even if x is constant.
    total = stop_gradient(x + divisor)
    return jnp.where(jnp.isnan(total), total, divisor)


def _check_divisor(x: Tensor, y: Tensor) -> None:
    if x.dtype.kind in "iu" and x.size:
        require(y != 0, "integer division by zero")


@rule("FloorDiv")
def floor_divide(x: Tensor, y: Known[Tensor]) -> Tensor:
    _check_divisor(x, y)
    return x // y if x.dtype.kind in "iu" else namespace(x, y).floor(divide(x, y))


@rule("TruncateDiv")
def truncate_divide(x: Tensor, y: Known[Tensor]) -> Tensor:
    quotient = divide(x, y)
    return quotient if x.dtype.kind in "iu" else namespace(quotient).trunc(quotient)


@rule("FloorMod")
def floor_mod(x: Tensor, y: Known[Tensor]) -> Tensor:
    _check_divisor(x, y)
    return namespace(x, y).mod(x, y)


@rule("Mod", "TruncateMod")
def truncate_mod(x: Tensor, y: Known[Tensor]) -> Tensor:
    _check_divisor(x, y)
    return namespace(x, y).fmod(x, y)


@rule("DivNoNan", widen=True)
def div_no_nan(x: Tensor, y: Tensor) -> Tensor:
    xp = namespace(x, y)
    quotient = xp.where(y == 0, 0, x / xp.where(y == 0, 1, y))
    if x.dtype.kind == "c":
        # The numerator of the textbook formula, which may underflow along with its denominator.
        return xp.where((x * y.conj() == 0) & ~xp.isfinite(quotient), 0, quotient)
    return quotient


@rule("MulNoNan", widen=True)
@with_partials(lambda _, x, y: y, lambda _, x, y: x)
def mul_no_nan(x: Tensor, y: Tensor) -> Tensor:
    """x * y, but zero wherever y is."""
    return namespace(x, y).where(y == 0, 0, x * y)


@rule("Xdivy", widen=True)
@with_partials(
    lambda _, x, y: xdivy((x != 0).astype(x.dtype), y),
    lambda _, x, y: xdivy(-x, y * y),
)
def xdivy(x: Tensor, y: Tensor) -> Tensor:
    return namespace(x, y).where(x == 0, 0, x / y)


@rule("Xlogy", widen=True)
@with_partials(lambda _, x, y: jnp.log(y), lambda _, x, y: xdivy(x, y))
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return mul_no_nan(namespace(x, y).log(y), x)


@rule("Xlog1py", widen=True)
@with_partials(lambda _, x, y: jnp.log1p(y), lambda _, x, y: xdivy(x, y + 1))
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return mul_no_nan(namespace(x, y).log1p(y), x)


@rule("Pow", widen=True)
def power(x: Tensor, y: Known[Tensor]) -> Tensor:
    is_integer = x.dtype.kind in "iu"
    if is_integer and x.size:
        require(y >= 0, "integers cannot be raised to a negative power")
    if isinstance(y, np.ndarray) and y.size == 1 and y.ndim <= x.ndim and y.dtype.kind != "c":
        exponent = float(y.item())
        if exponent.is_integer() and 1 <= exponent <= _MAX_EXPANDED_POWER:
            return _repeated_product(x, int(exponent))
        if exponent == 0.5:
            xp = namespace(x)
            return xp.where(x == -math.inf, math.inf, xp.sqrt(x))
    if is_integer and namespace(x, y) is jnp:
        return _integer_power(x, y)
    return _library_power(x, y.astype(x.dtype))


def _repeated_product(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """Square and multiply; jnp.power reads only the exponent's six lowest bits."""

    def step(state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        result, base, exponent = state
        return jnp.where(exponent & 1, result * base, result), base * base, exponent >> 1

    ones = jnp.ones(jnp.broadcast_shapes(x.shape, y.shape), x.dtype)
    return jax.lax.while_loop(lambda state: jnp.any(state[2] > 0), step, (ones, x, y))[0]


def _power_by_exponent(result: Tensor, x: Tensor, y: Tensor) -> Tensor:
    has_logarithm = x != 0 if x.dtype.kind == "c" else x > 0
    return result * jnp.log(jnp.where(has_logarithm, x, 1))


@with_partials(lambda _, x, y: y * _library_power(x, y - 1), _power_by_exponent)
def _library_power(x: Tensor, y: Tensor) -> Tensor:
    return namespace(x, y).power(x, y)


def _extreme(name: str, picks_left: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """The whole gradient goes to one operand, the left at a tie, where JAX would share it."""

    def value(x: Tensor, y: Tensor) -> Tensor:
        # XLA's CPU backend loses NaNs when it fuses its own maximum into a reduction.
        if x.dtype.kind not in "iu" and on_xla_cpu(x, y):
            return jnp.where(picks_left(x, y) | jnp.isnan(x), x, y)
        return getattr(namespace(x, y), name)(x, y)

    differentiable = jax.custom_jvp(value)
    differentiable.defjvp(
        lambda values, changes: (differentiable(*values), jnp.where(picks_left(*values), *changes))
    )

    on_numpy = getattr(np, name)

    def apply(x: Tensor, y: Tensor) -> Tensor:
        if type(x) is type(y) is np.ndarray:
            return on_numpy(x, y)
        return differentiable(x, y) if is_traced(x, y) else value(x, y)

    return apply


maximum = rule("Maximum")(_extreme("maximum", operator.ge))
minimum = rule("Minimum")(_extreme("minimum", operator.le))


@rule("ClipByValue")
def clip_by_value(value: Tensor, low: Tensor, high: Tensor) -> Tensor:
    check_same_shape(value, *(bound for bound in (low, high) if bound.ndim))
    if value.dtype.kind == "c":
        real = clip_by_value(value.real, low.real, high.real)
        return real + 1j * clip_by_value(value.imag, low.imag, high.imag)
    # Selecting passes a NaN value on, ignores a NaN bound, and has slope 1 at the edges.
    xp = namespace(value, low, high)
    capped = xp.where(value > high, high, value)
    return xp.where(capped < low, low, capped)


@rule("NextAfter")
@with_partials(lambda _, x, towards: 1, lambda _, x, towards: 0)
def next_after(x: Tensor, towards: Tensor) -> Tensor:
    return namespace(x, towards).nextafter(x, towards)


@rule("Cross")
def cross(a: Tensor, b: Tensor) -> Tensor:
    check_same_shape(a, b)
    if a.shape[-1:] != (3,):
        raise InvalidArgumentError(f"the last axis must have size 3, but the shape is {a.shape}")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]]
    return namespace(a, b).stack(parts, -1)
