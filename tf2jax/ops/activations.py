"""Activation functions, bias addition, and the ops that compute their gradients."""

import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, check_same_shape
from tf2jax.ops.reductions import sum_over
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import on_xla_cpu, with_partials
from tf2jax.ops.unary import absolute, sigmoid
from tf2jax_kernels.arrays import namespace

_SELU_SCALE = 1.0507009873554805
_SELU_DEPTH = 1.7580993408473768  # scale times alpha: how far below zero it saturates


@rule("Relu")
@with_partials(lambda y, _: y > 0)
def relu(x: Tensor) -> Tensor:
    # A selection keeps the NaNs that XLA's CPU backend can lose; GPU libraries fuse a maximum.
    return jnp.where(x < 0, 0, x) if on_xla_cpu(x) else namespace(x).maximum(x, 0)


@rule("ReluGrad")
def relu_grad(gradients: Tensor, x: Tensor) -> Tensor:
    check_same_shape(gradients, x)
    return _masked(gradients, x > 0)


@rule("Relu6")
@with_partials(lambda y, _: (y > 0) & (y < 6))
def relu6(x: Tensor) -> Tensor:
    return jnp.where(x > 6, 6, relu(x)) if on_xla_cpu(x) else namespace(x).minimum(relu(x), 6)


@rule("Relu6Grad")
def relu6_grad(gradients: Tensor, x: Tensor) -> Tensor:
    check_same_shape(gradients, x)
    return _masked(gradients, (x > 0) & (x < 6))


def _masked(values: Tensor, keep: Tensor) -> Tensor:
    # XLA rewrites a product with a converted boolean as a selection of zero, which loses NaNs.
    return namespace(values, keep).where(keep, values, values * 0)


@rule("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return leaky_relu_grad(x, x, alpha=alpha)


@rule("LeakyReluGrad")
def leaky_relu_grad(gradients: Tensor, x: Tensor, *, alpha: float) -> Tensor:
    check_same_shape(gradients, x)
    return namespace(x).where(x > 0, gradients, gradients * np.asarray(alpha).astype(x.dtype))


@rule("Elu", widen=True)
@with_partials(lambda y, _: namespace(y).where(y < 0, y + 1, 1))
def elu(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.where(x < 0, xp.exp(x) - 1, x)


@rule("EluGrad", widen=True)
def elu_grad(gradients: Tensor, y: Tensor) -> Tensor:
    check_same_shape(gradients, y)
    return namespace(y).where(y < 0, gradients * (y + 1), gradients)


def _selu_slope(y: Tensor) -> Tensor:
    return namespace(y).where(y >= 0, _SELU_SCALE, y + _SELU_DEPTH)


@rule("Selu", widen=True)
@with_partials(lambda y, _: _selu_slope(y))
def selu(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.where(x < 0, _SELU_DEPTH * (xp.exp(x) - 1), _SELU_SCALE * x)


@rule("SeluGrad", widen=True)
def selu_grad(gradients: Tensor, y: Tensor) -> Tensor:
    check_same_shape(gradients, y)
    return gradients * _selu_slope(y)


@rule("Softplus", widen=True)
@with_partials(lambda _, x: sigmoid(x))
def softplus(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


@rule("SoftplusGrad", widen=True)
def softplus_grad(gradients: Tensor, x: Tensor) -> Tensor:
    check_same_shape(gradients, x)
    return gradients * sigmoid(x)


@rule("Softsign", widen=True)
@with_partials(lambda _, x: 1 / (1 + absolute(x)) ** 2)
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@rule("SoftsignGrad", widen=True)
def softsign_grad(gradients: Tensor, x: Tensor) -> Tensor:
    check_same_shape(gradients, x)
    return gradients / (1 + absolute(x)) ** 2


@rule("BiasAdd", "BiasAddV1")
def bias_add(value: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    axis = _channel_axis(value, data_format)
    if bias.shape != (value.shape[axis],):
        raise InvalidArgumentError(
            f"the bias has shape {list(bias.shape)}, but there are {value.shape[axis]} channels"
        )
    return value + bias.reshape(bias.shape + (1,) * (value.ndim - 1 - axis))


@rule("BiasAddGrad", widen=True)
def bias_add_grad(gradients: Tensor, *, data_format: str) -> Tensor:
    channels = _channel_axis(gradients, data_format)
    others = tuple(axis for axis in range(gradients.ndim) if axis != channels)
    return sum_over(gradients, others)


def _channel_axis(value: Tensor, data_format: str) -> int:
    check_rank(value, 2, "the input", at_least=True)
    return 1 if data_format == "NCHW" else len(value.shape) - 1
