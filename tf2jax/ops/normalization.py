"""Batch normalisation, local response normalisation, and their gradient ops."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, check_same_shape
from tf2jax.ops.reductions import sum_over
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import ShapeOnly, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax.ops.windowing import has_channels_first
from tf2jax_kernels.arrays import is_traced, namespace
from tf2jax_kernels.pooling import sum_pool
from tf2jax_kernels.windows import Window


def _rsqrt(x: Tensor) -> Tensor:
    return 1 / np.sqrt(x) if namespace(x) is np else jax.lax.rsqrt(x)


def _channel_sums(x: Tensor, axis: int = -1) -> Tensor:
    return sum_over(x, tuple(at for at in range(x.ndim) if at != axis % x.ndim))


def _per_channel(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    return vector.reshape(-1, *[1] * (x.ndim - 2)) if axis == 1 else vector


def _check_per_channel(x: Tensor, axis: int = -1, **vectors: Tensor) -> None:
    for name, vector in vectors.items():
        if vector.shape != (x.shape[axis],):
            raise InvalidArgumentError(
                f"{name} has shape {list(vector.shape)}, but there are {x.shape[axis]} channels"
            )


def _channel_axis(x: Tensor, data_format: str) -> int:
    """Channels stay where they are: Keras spells layer normalisation with them first."""
    if x.ndim not in (4, 5):
        raise InvalidArgumentError(f"the input must have rank 4 or 5, not shape {list(x.shape)}")
    return 1 if has_channels_first(data_format) else -1


def normalize(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    axis: int = -1,
) -> Tensor:
    _check_per_channel(x, axis, scale=scale, offset=offset, mean=mean, variance=variance)
    factor = _rsqrt(variance + epsilon) * scale
    mean, factor, offset = (_per_channel(vector, x, axis) for vector in (mean, factor, offset))
    return (x - mean) * factor + offset


def _moments(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    count = x.size // x.shape[axis]
    mean = _channel_sums(x, axis) / count
    return mean, _channel_sums(namespace(x).square(x - _per_channel(mean, x, axis)), axis) / count


@rule("FusedBatchNorm", "FusedBatchNormV2", widen=True)
def fused_batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> tuple[Tensor, ...]:
    """Returns the result, the running statistics, and the statistics that were applied."""
    xp, axis = namespace(x), _channel_axis(x, data_format)
    # TensorFlow's gradient reaches neither the statistics given nor those returned.
    applied = running = stop_gradient(mean), stop_gradient(variance)
    if x.size == 0:
        _check_per_channel(x, axis, scale=scale, offset=offset)
        return (x, *[xp.full(scale.shape, np.nan, scale.dtype)] * 4)
    if is_training:
        count, applied = x.size // x.shape[axis], _moments(x, axis)
        running = applied[0], applied[1] * (count / max(count - 1, 1))
        if exponential_avg_factor != 1:
            _check_per_channel(x, axis, mean=mean, variance=variance)
            running = (
                (1 - exponential_avg_factor) * mean + exponential_avg_factor * running[0],
                (1 - exponential_avg_factor) * variance + exponential_avg_factor * running[1],
            )
    y = normalize(x, scale, offset, *applied, epsilon, axis)
    return (y, *map(stop_gradient, running + applied))


@rule("FusedBatchNormV3", widen=True)
@functools.wraps(fused_batch_norm, assigned=())
def fused_batch_norm_v3(
    x: Tensor, scale: Tensor, *others: Tensor, **attrs: Any
) -> Sequence[Tensor]:
    """It takes the same inputs and attrs, and also returns scratch space."""
    return *fused_batch_norm(x, scale, *others, **attrs), namespace(x).zeros((), scale.dtype)


@rule("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", widen=True)
def fused_batch_norm_grad(
    grad: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    scratch: ShapeOnly[Tensor] = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> tuple[Tensor, ...]:
    check_same_shape(grad, x)
    xp, unused = namespace(x), namespace(x).zeros(0, scale.dtype)
    if x.size == 0:
        return grad, xp.zeros_like(scale), xp.zeros_like(scale), unused, unused
    axis = _channel_axis(x, data_format)
    _check_per_channel(x, axis, scale=scale, mean=mean, variance=variance)
    mean, variance, count = stop_gradient(mean), stop_gradient(variance), x.size // x.shape[axis]
    if is_training and is_traced(x):
        # The statistics came from x, so second derivatives must follow them back to it.
        mean, variance = map(_varying_as, (mean, variance), _moments(x, axis))
    spread = functools.partial(_per_channel, x=x, axis=axis)
    inverse, centered = _rsqrt(variance + epsilon), x - spread(mean)
    offset_grad, moment = _channel_sums(grad, axis), _channel_sums(grad * centered, axis)
    if is_training:
        slope = inverse * inverse * (moment / count)
        grad = grad - spread(offset_grad / count) - centered * spread(slope)
    x_grad = grad * spread(scale * inverse)
    return x_grad, moment * inverse, offset_grad, unused, unused


@jax.custom_jvp
def _varying_as(value: Tensor, model: Tensor) -> Tensor:
    """`value`, with the derivative of `model`."""
    return value


_varying_as.defjvp(lambda primals, tangents: (_varying_as(*primals), tangents[1]))


@rule("BatchNormWithGlobalNormalization", widen=True)
def global_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor,
    scale: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    check_rank(x, 4, "the input")
    scale = scale if scale_after_normalization else namespace(x).ones_like(scale)
    return normalize(x, scale, offset, mean, variance, variance_epsilon)


@rule("BatchNormWithGlobalNormalizationGrad", widen=True)
def global_batch_norm_grad(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor,
    grad: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> tuple[Tensor, ...]:
    check_rank(x, 4, "the input")
    check_same_shape(grad, x)
    _check_per_channel(x, mean=mean, variance=variance, gamma=scale)
    inverse = _rsqrt(variance + variance_epsilon)
    factor = inverse * scale if scale_after_normalization else inverse
    total, moment = _channel_sums(grad), _channel_sums(grad * (x - mean))
    scale_grad = moment * inverse if scale_after_normalization else namespace(x).zeros_like(scale)
    variance_grad = -0.5 * moment * factor * inverse * inverse
    return grad * factor, -total * factor, variance_grad, total, scale_grad


def _neighbourhood_sums(x: Tensor, radius: int) -> Tensor:
    """For each channel, the sum of those within `radius` of it."""
    if radius < 0:
        raise InvalidArgumentError(f"depth_radius must not be negative, but is {radius}")
    if x.size == 0:
        return x
    radius = min(radius, x.shape[-1] - 1)
    window = Window.dense([2 * radius + 1])._replace(padding=((radius, radius),))
    return sum_pool(x.reshape(-1, x.shape[-1], 1), window).reshape(x.shape)


@rule("LRN", widen=True)
def local_response_norm(
    x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    check_rank(x, 4, "the input")
    return x * (bias + alpha * _neighbourhood_sums(x * x, depth_radius)) ** -beta


@rule("LRNGrad", widen=True)
def local_response_norm_grad(
    grad: Tensor, x: Tensor, y: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    check_rank(x, 4, "the input")
    check_same_shape(grad, x, y)
    norm = bias + alpha * _neighbourhood_sums(x * x, depth_radius)
    through_norm = _neighbourhood_sums(grad * y / norm, depth_radius)
    return grad * norm**-beta - 2 * alpha * beta * x * through_norm
