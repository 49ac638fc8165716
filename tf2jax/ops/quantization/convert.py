"""Into, out of and between the quantised types that carry a minimum and a maximum."""

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import require
from tf2jax.ops.quantization.ranges import (
    Quantized,
    Range,
    along_axis,
    saturate,
    symmetric_scales,
)
from tf2jax.ops.registry import rule
from tf2jax.ops.rounding import over, round_half_away, times
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace

_FRACTION_BITS = 16


def _slice_ranges(x: Tensor, low: Tensor, high: Tensor, axis: int, mode: str) -> list[Tensor]:
    if mode == "MIN_FIRST" and axis != -1:
        raise UnimplementedError("MIN_FIRST mode is not supported along an axis")
    return [along_axis(low, x, axis, "min_range"), along_axis(high, x, axis, "max_range")]


@rule("QuantizeV2")
def quantize(
    x: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> Quantized:
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise InvalidArgumentError(f"HALF_TO_EVEN rounding needs the SCALED mode, not {mode}")
    xp, limits = namespace(x), np.iinfo(T.numpy)
    low, high = map(stop_gradient, _slice_ranges(x, min_range, max_range, axis, mode))
    require(~(high < low), "max_range cannot be below min_range")
    least_width = times(xp.maximum(1, xp.maximum(abs(low), abs(high))), ensure_minimum_range)
    low = xp.minimum(low, 0)
    high = xp.maximum(xp.maximum(high, low + least_width), 0)
    span = Range(low, high, T.numpy)
    if mode == "MIN_FIRST":
        codes = span.encode_fast(x)
    elif mode == "SCALED":
        first, last = np.float32(limits.min + narrow_range), np.float32(limits.max)
        per_unit = xp.minimum(*symmetric_scales(low, high, first, last))
        low, high = over(first, per_unit), over(last, per_unit)
        snap = xp.rint if round_mode == "HALF_TO_EVEN" else round_half_away
        codes = snap(times(xp.clip(x, low, high), per_unit))
    else:
        per_unit = over(np.float64(span.steps), span.width()).astype(np.float32)
        codes = times(xp.clip(x, low, high) - low, per_unit)
        codes = round_half_away(codes + limits.min) if limits.min else xp.trunc(codes + 0.5)
    shape = () if axis == -1 else (-1,)
    return saturate(codes, T.numpy), low.reshape(shape), high.reshape(shape)


@rule("Dequantize")
def dequantize(
    codes: Tensor, min_range: Tensor, max_range: Tensor, *, mode: str, narrow_range: bool, axis: int
) -> Tensor:
    limits = np.iinfo(codes.dtype)
    low, high = _slice_ranges(codes, min_range, max_range, axis, mode)
    span = Range(stop_gradient(low), stop_gradient(high), codes.dtype)
    if mode == "MIN_FIRST":
        return span.decode_fast(codes)
    values = codes.astype(np.float32)
    if mode == "MIN_COMBINED":
        return times(values - limits.min, over(span.high - span.low, span.steps)) + span.low
    step = over(span.high, float(limits.max))
    if limits.min:
        step = span.xp.maximum(over(span.low, float(limits.min + narrow_range)), step)
    return values * step


def _requantize(codes: Tensor, source: Range, target: Range) -> Quantized:
    if (codes.dtype, target.dtype) != (np.int32, np.uint8):
        raise UnimplementedError("only qint32 can be requantised, and only to quint8")
    xp, one = namespace(codes, *source[:2], *target[:2]), 2**_FRACTION_BITS

    def per_width(value: Tensor) -> Tensor:
        return xp.where(target.is_empty, 0, over(value, target.width()))

    middle = (source.low + source.high) / 2
    per_unit = per_width(np.float64(255)).astype(np.float32)
    factor = per_width(255 * one * source.width()).astype(np.int64)
    source_start = (times(middle, per_unit) * one).astype(np.int64)
    target_start = round_half_away(per_width(target.low.astype(np.float64) * (255 * one)))
    offset = source_start - target_start.astype(np.int64) + one // 2
    fixed = ((codes.astype(np.int64) * factor) >> 32) + offset
    return saturate(fixed >> _FRACTION_BITS, np.uint8), target.low, target.high


@rule("Requantize")
def requantize(
    codes: Tensor, low: Tensor, high: Tensor, new_low: Tensor, new_high: Tensor, *, out_type: DType
) -> Quantized:
    target = Range.of(new_low, new_high, out_type.numpy)
    require(target.low <= 0, "requested_output_min cannot be positive")
    require(target.high >= target.low, "requested_output_max cannot be below requested_output_min")
    return _requantize(codes, Range.of(low, high, codes.dtype), target)


@rule("RequantizationRange")
def used_range(codes: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    span, limits = Range.of(low, high, codes.dtype), np.iinfo(codes.dtype)
    least, most = codes.min(initial=limits.max), codes.max(initial=limits.min)
    return span.xp.minimum(span.decode(least), 0), span.decode(most)


@rule("QuantizeDownAndShrinkRange")
def shrink_range(codes: Tensor, low: Tensor, high: Tensor, *, out_type: DType) -> Quantized:
    target = Range(*used_range(codes, low, high), out_type.numpy)
    return _requantize(codes, Range.of(low, high, codes.dtype), target)
