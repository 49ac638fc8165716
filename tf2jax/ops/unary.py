"""Elementwise functions of one tensor, and the ops that compute their gradients."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.ops.arithmetic import mul_no_nan
from tf2jax.ops.checks import check_same_shape
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient, with_partials
from tf2jax_kernels.arrays import is_traced, namespace

# Ops on which NumPy, JAX and TensorFlow agree, gradients included.
_LIBRARY_NAMES = {
    "Acosh": "arccosh",
    "Asinh": "arcsinh",
    "Atanh": "arctanh",
    "Ceil": "ceil",
    "ComplexAbs": "abs",
    "Cosh": "cosh",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Imag": "imag",
    "IsFinite": "isfinite",
    "IsInf": "isinf",
    "IsNan": "isnan",
    "Log": "log",
    "Log1p": "log1p",
    "Real": "real",
    "Sinh": "sinh",
    "Tanh": "tanh",
}


def _library_function(name: str) -> Callable[[Tensor], Tensor]:
    def apply(x: Tensor) -> Tensor:
        return getattr(namespace(x), name)(x)

    return apply


for _op_type, _name in _LIBRARY_NAMES.items():
    rule(_op_type, widen=True)(_library_function(_name))


def _sparing_zeros(
    slope: Callable[[Tensor], Tensor],
) -> Callable[[Callable[[Tensor], Tensor]], Callable[[Tensor], Tensor]]:
    """Sets the derivative to slope(result), and keeps a zero gradient zero where that is infinite.

    Masking `sqrt(0)` out of a loss relies on it.
    """

    def decorate(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        differentiable = jax.custom_jvp(function)

        def tangent(change: Tensor, result: Tensor, x: Tensor) -> Tensor:
            # JAX cannot transpose a test on the tangent, unless it is the solver of a linear map.
            factor = slope(result)
            return jax.lax.custom_linear_solve(
                lambda value: value / factor,
                change,
                lambda _, value: mul_no_nan(factor, value),
                symmetric=True,
            )

        differentiable.defjvps(tangent)

        def call(x: Tensor) -> Tensor:
            return differentiable(x) if is_traced(x) else function(x)

        return call

    return decorate


@rule("Neg")
def negative(x: Tensor) -> Tensor:
    return -x


@rule("Square")
def square(x: Tensor) -> Tensor:
    return x * x


@rule("Conj")
def conj(x: Tensor) -> Tensor:
    return namespace(x).conj(x) if x.dtype.kind == "c" else x


@rule("Sign", widen=True)
def sign(x: Tensor) -> Tensor:
    x = stop_gradient(x)
    xp = namespace(x)
    if x.dtype.kind == "c":
        size = xp.abs(x)
        size = xp.where(size == 0, 1, size)
        return make_complex(x.real / size, x.imag / size)
    return xp.sign(x)


@rule("Abs")
@with_partials(lambda _, x: jnp.sign(x))
def absolute(x: Tensor) -> Tensor:
    return abs(x)


@rule("Round", "Rint", widen=True)
def round_half_to_even(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "iu" else namespace(x).rint(x)


@rule("Reciprocal", "Inv", widen=True)
@_sparing_zeros(lambda y: -y * y)
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@rule("Sqrt", widen=True)
@_sparing_zeros(lambda y: 0.5 / y)
def sqrt(x: Tensor) -> Tensor:
    return namespace(x).sqrt(x)


@rule("Rsqrt", widen=True)
@_sparing_zeros(lambda y: -0.5 * y * y * y)
def rsqrt(x: Tensor) -> Tensor:
    return 1 / np.sqrt(x) if namespace(x) is np else jax.lax.rsqrt(x)


@rule("Sigmoid", widen=True)
def sigmoid(x: Tensor) -> Tensor:
    xp = namespace(x)
    if x.dtype.kind == "c":
        # An overflowing complex exponential is NaN, so only ever take the small one.
        small = xp.exp(xp.where(x.real < 0, x, -x))
        return xp.where(x.real < 0, small, 1) / (1 + small)
    return 1 / (1 + np.exp(-x)) if xp is np else jax.lax.logistic(x)


@rule("Complex")
def make_complex(real: Tensor, imag: Tensor) -> Tensor:
    xp = namespace(real, imag)
    real, imag = xp.broadcast_arrays(real, imag)
    if xp is jnp:
        return jax.lax.complex(real, imag)
    # real + 1j * imag would turn an infinite imaginary part into a NaN real one.
    result = real.astype(np.result_type(real, np.complex64))
    result.imag = imag
    return result


@rule("TanhGrad", widen=True)
def tanh_grad(y: Tensor, dy: Tensor) -> Tensor:
    return _like(y, dy) * (1 - y * y)


@rule("SigmoidGrad", widen=True)
def sigmoid_grad(y: Tensor, dy: Tensor) -> Tensor:
    return _like(y, dy) * (y * (1 - y))


@rule("ReciprocalGrad", "InvGrad", widen=True)
def reciprocal_grad(y: Tensor, dy: Tensor) -> Tensor:
    return mul_no_nan(-conj(y * y), _like(y, dy))


@rule("SqrtGrad", widen=True)
def sqrt_grad(y: Tensor, dy: Tensor) -> Tensor:
    return mul_no_nan(0.5 / conj(y), _like(y, dy))


@rule("RsqrtGrad", widen=True)
def rsqrt_grad(y: Tensor, dy: Tensor) -> Tensor:
    return mul_no_nan(-0.5 * conj(y * y), mul_no_nan(conj(y), _like(y, dy)))


def _like(y: Tensor, dy: Tensor) -> Tensor:
    """These kernels pair elements in order, whatever the two shapes."""
    if dy.size != y.size:
        check_same_shape(y, dy)
    return dy.reshape(y.shape)
