"""The Uniform* ops, whose codes stand for `scale * (code - zero_point)`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.quantization.layers import exact_products
from tf2jax.ops.quantization.ranges import along_axis, saturate
from tf2jax.ops.registry import rule
from tf2jax.ops.rounding import over, round_half_away, times
from tf2jax.ops.signature import Tensor
from tf2jax.ops.windowing import sliding_window
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.convolution import convolve
from tf2jax_kernels.products import matmul
from tf2jax_kernels.windows import pad
from tf2jax_protos.quantization_pb2 import UniformQuantizedConvolutionDimensionNumbersAttr as Axes


def _limits_of(*prefixes: str) -> tuple[str, ...]:
    """The attrs that describe the range of an input's codes, which no result depends on."""
    return tuple(f"{prefix}quantization_{end}_val" for prefix in prefixes for end in ("min", "max"))


class _Affine(NamedTuple):
    scale: Tensor
    zero: Tensor


def _affine(x: Tensor, scales: Tensor, zero_points: Tensor, axis: int) -> _Affine:
    """The parameters, checked and shaped to broadcast against `x`."""
    require(scales > 0, "scales must be positive")
    scales = along_axis(scales, x, axis, "scales")
    return _Affine(scales, along_axis(zero_points, x, axis, "zero_points").astype(np.int64))


def _encode(x: Tensor, per_unit: Tensor, zero: Tensor, low: int, high: int) -> Tensor:
    codes = saturate(namespace(x).floor(times(x, per_unit) + 0.5), np.int32)
    return (codes + zero).clip(low, high)


def _rescale(centred: Tensor, scale: Tensor, target: _Affine) -> Tensor:
    """From multiples of `scale` to the target's codes, by a 31-bit multiplier and a shift."""
    xp = namespace(centred, scale, target.scale)
    fraction, exponent = xp.frexp(over(scale.astype(np.float64), target.scale.astype(np.float64)))
    multiplier = round_half_away(fraction * 2.0**31).astype(np.int64)
    multiplier = xp.where(exponent < -31, 0, xp.where(exponent > 30, 2**31 - 1, multiplier))
    shift = 31 - exponent.clip(-31, 30).astype(np.int64)
    return saturate((centred * multiplier + (1 << (shift - 1))) >> shift, np.int32) + target.zero


@rule("UniformQuantize")
def quantize(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    *,
    quantization_axis: int,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Tensor:
    scale, zero = _affine(x, scales, zero_points, quantization_axis)
    return _encode(x, over(np.float32(1), scale), zero, quantization_min_val, quantization_max_val)


@rule("UniformDequantize", ignores=_limits_of(""))
def dequantize(
    codes: Tensor, scales: Tensor, zero_points: Tensor, *, quantization_axis: int
) -> Tensor:
    scale, zero = _affine(codes, scales, zero_points, quantization_axis)
    return (codes - zero).astype(np.float32) * scale


@rule("UniformRequantize", ignores=_limits_of("input_"))
def requantize(
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    output_scales: Tensor,
    output_zero_points: Tensor,
    *,
    input_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Tensor:
    if len({input_quantization_axis, output_quantization_axis} - {-1}) > 1:
        raise InvalidArgumentError("the input and the output are quantised along different axes")
    scale, zero = _affine(codes, scales, zero_points, input_quantization_axis)
    target = _affine(codes, output_scales, output_zero_points, output_quantization_axis)
    codes = _rescale(codes - zero, scale, target)
    return codes.clip(output_quantization_min_val, output_quantization_max_val)


@rule("UniformQuantizedClipByValue", ignores=_limits_of(""))
def clip(
    codes: Tensor,
    low: Tensor,
    high: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    *,
    quantization_axis: int,
) -> Tensor:
    _affine(codes, scales, zero_points, quantization_axis)
    if low.ndim or high.ndim:
        low, high = (along_axis(end, codes, quantization_axis, "each bound") for end in (low, high))
    return codes.clip(low, high)


@rule("UniformQuantizedAdd", ignores=_limits_of("lhs_", "rhs_"))
def add(
    lhs: Tensor,
    rhs: Tensor,
    lhs_scales: Tensor,
    lhs_zero_points: Tensor,
    rhs_scales: Tensor,
    rhs_zero_points: Tensor,
    output_scales: Tensor,
    output_zero_points: Tensor,
    *,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Tensor:
    left = _affine(lhs, lhs_scales, lhs_zero_points, lhs_quantization_axis)
    right = _affine(rhs, rhs_scales, rhs_zero_points, rhs_quantization_axis)
    lhs, rhs = namespace(lhs).broadcast_arrays(lhs - left.zero, rhs - right.zero)
    target = _affine(lhs, output_scales, output_zero_points, output_quantization_axis)
    total = _rescale(lhs, left.scale, target) + _rescale(rhs, right.scale, target) - target.zero
    return total.clip(output_quantization_min_val, output_quantization_max_val)


@dataclass(frozen=True)
class _Product:
    """A matrix product or a convolution, and the axes of its operands that reach its output."""

    apply: Callable[[Tensor, Tensor], Tensor]
    lhs_batch_axis: int = 0
    rhs_feature_axis: int = 1
    batch_axis: int = 0
    feature_axis: int = 1

    def sums(
        self, centred_lhs: Tensor, rhs: Tensor, scales: Tensor, zero_points: Tensor, axis: int
    ) -> tuple[Tensor, Tensor]:
        """The integer result, and the right operand's scales lined up with it."""
        if axis not in (-1, self.rhs_feature_axis):
            raise InvalidArgumentError("rhs can only be quantised along its output features")
        zero = _affine(rhs, scales, zero_points, axis).zero
        sums = exact_products(self.apply, centred_lhs, rhs - zero)
        return sums, along_axis(scales, sums, -1 if axis == -1 else self.feature_axis, "rhs_scales")

    def quantized(
        self, inputs: Sequence[Tensor], axes: tuple[int, int, int], limits: tuple[int, int]
    ) -> Tensor:
        lhs, rhs, lhs_scales, lhs_zeros, rhs_scales, rhs_zeros, scales, zeros = inputs
        if axes[0] != -1 or axes[2] not in (-1, self.feature_axis):
            raise InvalidArgumentError("only output features can be quantised along an axis")
        left = _affine(lhs, lhs_scales, lhs_zeros, -1)
        sums, scale = self.sums(lhs - left.zero, rhs, rhs_scales, rhs_zeros, axes[1])
        target = _affine(sums, scales, zeros, axes[2])
        return _rescale(sums, left.scale.astype(np.float64) * scale, target).clip(*limits)

    def hybrid(
        self, lhs: Tensor, rhs: Tensor, scales: Tensor, zero_points: Tensor, axis: int
    ) -> Tensor:
        """Quantises each example of a float operand to 8 bits over its own range."""
        xp = namespace(lhs)
        others = tuple(at for at in range(lhs.ndim) if at != self.lhs_batch_axis)
        low = lhs.min(others, keepdims=True, initial=0).astype(np.float64)
        width = lhs.max(others, keepdims=True, initial=0) - low
        width = xp.where(width == 0, 1, width)
        step, per_unit = over(width, 255).astype(np.float32), over(np.float64(255), width)
        # TensorFlow works the zero point out from the end of the range that is nearer to zero.
        below, above = over(-low, step), over(low + width, step)
        zero = round_half_away(xp.where(128 + below < 127 + above, below - 128, 127 - above))
        zero = saturate(zero, np.int8).astype(np.int64)
        codes = _encode(lhs, per_unit.astype(np.float32), zero, -128, 127)
        sums, scale = self.sums(codes - zero, rhs, scales, zero_points, axis)
        step = along_axis(step.reshape(-1), sums, self.batch_axis, "the batch")
        return sums.astype(np.float32) * step * scale


def _matrix_product(lhs: Tensor, rhs: Tensor) -> Tensor:
    check_rank(lhs, 2, "lhs")
    check_rank(rhs, 2, "rhs")
    return matmul(lhs, rhs)


@rule("UniformQuantizedDotHybrid", ignores=_limits_of("rhs_"))
def hybrid_dot(
    lhs: Tensor, rhs: Tensor, scales: Tensor, zero_points: Tensor, *, rhs_quantization_axis: int
) -> Tensor:
    return _Product(_matrix_product).hybrid(lhs, rhs, scales, zero_points, rhs_quantization_axis)


def _axis_orders(serialized: bytes, rank: int) -> list[list[int]]:
    """The axes of the input, the kernel and the output, in the order that `convolve` has them."""
    if not serialized:
        spatial = list(range(2, rank))
        return [[0, *spatial, 1], [*spatial, 1, 0], [0, *spatial, 1]]
    try:
        axes = Axes.FromString(serialized)
    except DecodeError as error:
        raise InvalidArgumentError("dimension_numbers is not a valid message") from error
    kernel_features = [axes.kernel_input_feature_dimension, axes.kernel_output_feature_dimension]
    orders = [
        [axes.input_batch_dimension, *axes.input_spatial_dimensions, axes.input_feature_dimension],
        [*axes.kernel_spatial_dimensions, *kernel_features],
        [
            axes.output_batch_dimension,
            *axes.output_spatial_dimensions,
            axes.output_feature_dimension,
        ],
    ]
    if any(sorted(order) != list(range(rank)) for order in orders):
        raise InvalidArgumentError(f"dimension_numbers must name each of {rank} axes once")
    return orders


def _convolution(
    orders: list[list[int]],
    strides: Sequence[int],
    padding: str,
    explicit_padding: Sequence[int],
    dilations: tuple[Sequence[int], Sequence[int]],
    feature_group_count: int,
) -> _Product:
    lhs_order, rhs_order, output_order = orders

    def per_axis(values: Sequence[int]) -> list[int]:
        return [1, *(values or [1] * (len(lhs_order) - 2)), 1]

    def apply(lhs: Tensor, rhs: Tensor) -> Tensor:
        lhs, rhs = lhs.transpose(lhs_order), rhs.transpose(rhs_order)
        if lhs.shape[-1] != rhs.shape[-2] * feature_group_count:
            raise InvalidArgumentError("the features of lhs and rhs do not match their groups")
        gaps = [step - 1 for step in per_axis(dilations[0])[1:-1]]
        lhs = pad(lhs, [(0, 0)] * len(gaps), gaps=gaps)
        margins = [0, 0, *explicit_padding, 0, 0] if explicit_padding else []
        window = sliding_window(
            lhs.shape,
            rhs.shape[:-2],
            per_axis(strides),
            padding,
            "NHWC",
            per_axis(dilations[1]),
            margins,
        )
        return convolve(lhs, rhs, window).transpose(np.argsort(output_order).tolist())

    return _Product(apply, lhs_order[0], rhs_order[-1], output_order[0], output_order[-1])


@rule("UniformQuantizedDot", "UniformQuantizedConvolution", ignores=_limits_of("lhs_", "rhs_"))
def quantized_product(
    lhs: Tensor,
    rhs: Tensor,
    lhs_scales: Tensor,
    lhs_zeros: Tensor,
    rhs_scales: Tensor,
    rhs_zeros: Tensor,
    scales: Tensor,
    zeros: Tensor,
    *,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
    padding: str | None = None,
    window_strides: Sequence[int] = (),
    explicit_padding: Sequence[int] = (),
    lhs_dilation: Sequence[int] = (),
    rhs_dilation: Sequence[int] = (),
    feature_group_count: int = 1,
    dimension_numbers: bytes = b"",
) -> Tensor:
    product = _Product(_matrix_product)
    if padding is not None:
        orders, dilations = _axis_orders(dimension_numbers, lhs.ndim), (lhs_dilation, rhs_dilation)
        product = _convolution(
            orders, window_strides, padding, explicit_padding, dilations, feature_group_count
        )
    return product.quantized(
        (lhs, rhs, lhs_scales, lhs_zeros, rhs_scales, rhs_zeros, scales, zeros),
        (lhs_quantization_axis, rhs_quantization_axis, output_quantization_axis),
        (output_quantization_min_val, output_quantization_max_val),
    )


@rule("UniformQuantizedConvolutionHybrid", ignores=_limits_of("rhs_"))
def hybrid_convolution(
    lhs: Tensor,
    rhs: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    *,
    rhs_quantization_axis: int,
    padding: str,
    window_strides: Sequence[int],
    explicit_padding: Sequence[int],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    feature_group_count: int,
    dimension_numbers: bytes,
) -> Tensor:
    orders, dilations = _axis_orders(dimension_numbers, lhs.ndim), (lhs_dilation, rhs_dilation)
    product = _convolution(
        orders, window_strides, padding, explicit_padding, dilations, feature_group_count
    )
    return product.hybrid(lhs, rhs, scales, zero_points, rhs_quantization_axis)
