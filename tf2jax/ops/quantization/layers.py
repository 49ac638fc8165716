"""Arithmetic and network layers on codes that carry a minimum and a maximum."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.convolution import Convolution
from tf2jax.ops.image.resize import resize_bilinear, resize_grids
from tf2jax.ops.image.taps import along, take
from tf2jax.ops.joining import concat
from tf2jax.ops.layout import reshape
from tf2jax.ops.quantization.ranges import Quantized, Range, saturate, scalar
from tf2jax.ops.registry import rule
from tf2jax.ops.rounding import over, through_float32, times
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.windowing import sliding_window, spatial_entries
from tf2jax_kernels import pooling
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.products import matmul
from tf2jax_kernels.windows import Window

_ZERO = np.float32(0)


def exact_products(product: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    """A sum of products of small integers. Float64 holds it exactly, and has fast routines."""
    return product(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)


def _truncating_quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    return namespace(dividend).sign(dividend) * (abs(dividend) // divisor)


def _operand_ranges(a: Tensor, b: Tensor, bounds: Sequence[Tensor]) -> list[Range]:
    spans = [Range.of(bounds[0], bounds[1], a.dtype), Range.of(bounds[2], bounds[3], b.dtype)]
    for span in spans:
        require(span.high > span.low, "the maximum of each operand must be above its minimum")
    return spans


def _multiplied(
    product: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, *bounds: Tensor
) -> Quantized:
    if a.dtype != np.uint8 or b.dtype != np.uint8:
        raise UnimplementedError("both operands must be quint8")
    spans = _operand_ranges(a, b, bounds)
    a_zero, b_zero = (span.encode_unclamped(_ZERO) for span in spans)
    a_step, b_step = (over(span.high - span.low, span.steps) for span in spans)
    limit = times(a_step, b_step) * 2.0**31
    return product(a.astype(np.int64) - a_zero, b.astype(np.int64) - b_zero), -limit, limit


@rule("QuantizedMul")
def multiply(
    x: Tensor, y: Tensor, min_x: Tensor, max_x: Tensor, min_y: Tensor, max_y: Tensor
) -> Quantized:
    return _multiplied(namespace(x).multiply, x, y, min_x, max_x, min_y, max_y)


@rule("QuantizedMatMul", ignores=("Tactivation",))
def matrix_product(
    a: Tensor,
    b: Tensor,
    min_a: Tensor,
    max_a: Tensor,
    min_b: Tensor,
    max_b: Tensor,
    *,
    transpose_a: bool,
    transpose_b: bool,
) -> Quantized:
    check_rank(a, 2, "a")
    check_rank(b, 2, "b")
    product = partial(matmul, transpose_a=transpose_a, transpose_b=transpose_b)
    return _multiplied(partial(exact_products, product), a, b, min_a, max_a, min_b, max_b)


@rule("QuantizedConv2D")
def convolve(
    x: Tensor,
    filters: Tensor,
    min_x: Tensor,
    max_x: Tensor,
    min_filter: Tensor,
    max_filter: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
) -> Quantized:
    product = partial(exact_products, Convolution(4, strides, padding).forward)
    return _multiplied(product, x, filters, min_x, max_x, min_filter, max_filter)


def _range_with_headroom(spans: Sequence[Range], bits: int) -> Range:
    bounds = [bound for span in spans for bound in (span.low, span.high)]
    limit = abs(namespace(*bounds).stack(bounds)).max() * 2.0**bits
    return Range(-limit, limit, np.int32)


def _recode(codes: Tensor, source: Range, target: Range) -> Tensor:
    return target.encode(source.decode(codes))


def _recode_linearly(codes: Tensor, source: Range, target: Range) -> Tensor:
    """Extrapolates from the first two codes, so it rounds differently from `_recode`."""
    first, second = target.encode_unclamped(source.decode(np.arange(2)))
    return saturate(first + codes.astype(np.int64) * (second - first), target.dtype)


@rule("QuantizedAdd")
def add(
    x: Tensor, y: Tensor, min_x: Tensor, max_x: Tensor, min_y: Tensor, max_y: Tensor
) -> Quantized:
    x_span, y_span = _operand_ranges(x, y, (min_x, max_x, min_y, max_y))
    target = _range_with_headroom([x_span, y_span], 14)
    recode_x = _recode if x.size == 1 else _recode_linearly
    recode_y = _recode if y.size == 1 and x.size != 1 else _recode_linearly
    return recode_x(x, x_span, target) + recode_y(y, y_span, target), target.low, target.high


@rule("QuantizedBiasAdd")
def add_bias(
    x: Tensor, bias: Tensor, min_x: Tensor, max_x: Tensor, min_bias: Tensor, max_bias: Tensor
) -> Quantized:
    check_rank(x, 2, "input", at_least=True)
    if bias.shape != x.shape[-1:] or bias.size == 0:
        raise InvalidArgumentError(f"bias must have shape [{x.shape[-1]}], not {list(bias.shape)}")
    spans = Range.of(min_x, max_x, x.dtype), Range.of(min_bias, max_bias, bias.dtype)
    target = _range_with_headroom(spans, 17)
    x, bias = (
        target.encode_fast(spans[0].decode_fast(x)),
        target.encode_fast(spans[1].decode_fast(bias)),
    )
    return x + (bias + target.encode(_ZERO)), target.low, target.high


@rule("QuantizedRelu")
def relu(codes: Tensor, low: Tensor, high: Tensor) -> Quantized:
    span = Range.of(low, high, codes.dtype)
    return namespace(codes).maximum(codes, span.encode(_ZERO)), span.low, span.high


@rule("QuantizedRelu6")
def relu6(codes: Tensor, low: Tensor, high: Tensor) -> Quantized:
    codes, low, high = relu(codes, low, high)
    six = Range(low, high, codes.dtype).encode(np.float32(6))
    return namespace(codes).minimum(codes, six), low, high


def _keeping_range(codes: Tensor, low: Tensor, high: Tensor) -> Quantized:
    return codes, scalar(low, "the minimum"), scalar(high, "the maximum")


@rule("QuantizedReshape")
def reshape_codes(codes: Tensor, shape: Static[list[int]], low: Tensor, high: Tensor) -> Quantized:
    return _keeping_range(reshape(codes, shape), low, high)


def _pool(
    reduce: Callable[[Tensor, Window], Tensor],
    codes: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
) -> Quantized:
    check_rank(codes, 4, "input")
    sizes = spatial_entries(ksize, 4, "NHWC", "ksize")
    window = sliding_window(codes.shape, sizes, strides, padding, "NHWC", (), ())
    return _keeping_range(reduce(codes, window), low, high)


def _window_means(codes: Tensor, window: Window) -> Tensor:
    sums = pooling.sum_pool(codes.astype(np.int32), window)
    return _truncating_quotient(sums, pooling.element_counts(codes.shape, window))


def _window_maxima(codes: Tensor, window: Window) -> Tensor:
    return pooling.max_pool(codes, window, np.iinfo(codes.dtype).min)


rule("QuantizedAvgPool")(partial(_pool, _window_means))
rule("QuantizedMaxPool")(partial(_pool, _window_maxima))


@rule("QuantizedConcat")
def concatenate(
    axis: Static[int], values: Sequence[Tensor], lows: Sequence[Tensor], highs: Sequence[Tensor]
) -> Quantized:
    xp, dtype = namespace(*values), values[0].dtype
    spans = [Range.of(low, high, dtype) for low, high in zip(lows, highs, strict=True)]
    low = xp.minimum(xp.stack([span.low for span in spans]).min(), 0)
    high = xp.stack([span.high for span in spans]).max()
    if dtype.kind == "i":
        high = xp.maximum(abs(low), abs(high))
        low = -high
    parts = [
        xp.where(
            (span.low == low) & (span.high == high),
            codes,
            Range(low, high, dtype).encode_fast(span.decode_fast(codes)),
        )
        for codes, span in zip(values, spans, strict=True)
    ]
    return concat(parts, axis), low, high


@rule("QuantizedResizeBilinear")
def resize(
    codes: Tensor,
    size: Static[list[int]],
    low: Tensor,
    high: Tensor,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Quantized:
    if codes.dtype == np.float32:
        images = resize_bilinear(
            codes, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
        )
        return _keeping_range(images, low, high)
    rows, columns = resize_grids(codes, size, align_corners, half_pixel_centers)
    if tuple(size) == codes.shape[1:3]:
        return _keeping_range(codes, low, high)
    one, wide = (2**7, np.int32) if codes.dtype == np.uint8 else (2**30, np.int64)
    before, after, fraction = columns.neighbours()
    left, right = (through_float32(take(codes, index, 2), wide) for index in (before, after))
    fixed = left * one + (right - left) * along((fraction * one).astype(wide), codes, 2)
    before, after, fraction = rows.neighbours()
    top, bottom = take(fixed, before, 1), take(fixed, after, 1)
    slope = _truncating_quotient(bottom - top, one)
    fixed = top + slope * along((fraction * one).astype(wide), codes, 1)
    return _keeping_range(_truncating_quotient(fixed + one // 2, one), low, high)


@rule("QuantizedInstanceNorm")
def instance_norm(
    codes: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_range_given: bool,
    given_y_min: float,
    given_y_max: float,
    variance_epsilon: float,
    min_separation: float,
) -> Quantized:
    check_rank(codes, 4, "x")
    xp, span = namespace(codes), Range.of(low, high, codes.dtype)
    require(span.low < span.high, "x_min must be below x_max")
    if output_range_given and not given_y_min < given_y_max:
        raise InvalidArgumentError("given_y_min must be below given_y_max")

    def pixel_mean(values: Tensor) -> Tensor:
        return values.mean((1, 2), np.float64, keepdims=True).astype(np.float32)

    centred = times(over(span.high - span.low, span.steps), codes - pixel_mean(codes))
    normed = times(centred, 1 / xp.sqrt(pixel_mean(centred * centred) + variance_epsilon))
    if output_range_given:
        low, high = np.float32(given_y_min), np.float32(given_y_max)
    else:
        low, high = normed.min(), normed.max()
    high = xp.where(high - low < min_separation, low + min_separation, high)
    return Range(low, high, codes.dtype).encode_fast(normed), low, high


@rule("QuantizedBatchNormWithGlobalNormalization")
def batch_norm(
    codes: Tensor,
    low: Tensor,
    high: Tensor,
    mean: Tensor,
    mean_low: Tensor,
    mean_high: Tensor,
    variance: Tensor,
    variance_low: Tensor,
    variance_high: Tensor,
    beta: Tensor,
    beta_low: Tensor,
    beta_high: Tensor,
    gamma: Tensor,
    gamma_low: Tensor,
    gamma_high: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Quantized:
    check_rank(codes, 4, "t")

    def per_channel(values: Tensor, least: Tensor, most: Tensor) -> Tensor:
        if values.shape != codes.shape[3:]:
            raise InvalidArgumentError("m, v, beta and gamma must each have one value per channel")
        return Range.of(least, most, values.dtype).decode(values)

    variance = per_channel(variance, variance_low, variance_high)
    scale = over(np.float32(1), namespace(variance).sqrt(variance + variance_epsilon))
    if scale_after_normalization:
        scale = times(scale, per_channel(gamma, gamma_low, gamma_high))
    shift = times(per_channel(mean, mean_low, mean_high), scale)
    offset = per_channel(beta, beta_low, beta_high) - shift
    target = Range(np.float32(-(2**20)), np.float32(2**20), np.int32)
    scaled = _recode(codes, Range.of(low, high, codes.dtype), target) * target.encode(scale)
    result = _truncating_quotient(scaled, target.encode(np.float32(1))) + target.encode(offset)
    return result, target.low, target.high
