"""Float ops that round to quantisation levels, with straight-through gradients."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.quantization.ranges import along_axis, symmetric_scales
from tf2jax.ops.registry import rule
from tf2jax.ops.rounding import over, round_half_away, times
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient, with_partials
from tf2jax_kernels.arrays import namespace


def _level_range(num_bits: int, narrow_range: bool) -> tuple[int, int]:
    if not 2 <= num_bits <= 16:
        raise InvalidArgumentError(f"num_bits must be between 2 and 16, but is {num_bits}")
    return int(narrow_range), 2**num_bits - 1


def _nudge(low: Tensor, high: Tensor, levels: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """The range, shifted so that zero is exactly a level, and the step between levels."""
    first, last = levels
    step = over(high - low, last - first)
    zero = round_half_away((first - over(low, step)).clip(first, last))
    return times(first - zero, step), times(last - zero, step), step


def _share(
    part: int,
    result: Tensor,
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    levels: tuple[int, int],
    **_: bool,
) -> Tensor:
    """Whether an element's gradient goes to itself (part 0), the minimum (1) or the maximum (2)."""
    start, end, _step = _nudge(low, high, levels)
    # An unset range nudges to NaN, which fails every comparison.
    inside = ((x >= start) & (x <= end)) | ((low == 0) & (high == 0))
    return (inside, x < start, x > end)[part]


@with_partials(*(partial(_share, part) for part in range(3)))
def _fake_quant(
    x: Tensor, low: Tensor, high: Tensor, *, levels: tuple[int, int], divides: bool
) -> Tensor:
    xp = namespace(x, low, high)
    start, end, step = _nudge(low, high, levels)
    per_unit = over(np.float32(levels[1] - levels[0]), high - low)
    zero = xp.floor(times(-start, per_unit) + 0.5)
    shifted = xp.maximum(xp.minimum(x, end), start) - start
    steps = over(shifted, step) if divides else times(shifted, per_unit)
    return xp.where((low == 0) & (high == 0), 0, xp.floor(steps - zero + 0.5) * step)


def _fake_quant_grads(
    grads: Tensor, x: Tensor, low: Tensor, high: Tensor, levels: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor]:
    if grads.shape != x.shape:
        raise InvalidArgumentError("gradients and inputs must have the same shape")
    own, below, above = (grads * _share(part, x, x, low, high, levels=levels) for part in range(3))
    axes = tuple(range(x.ndim - low.ndim))
    return own, below.sum(axes), above.sum(axes)


def _attr_range(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    if not low < high:
        raise InvalidArgumentError(f"min must be below max, but they are {low} and {high}")
    return np.asarray(low, np.float32), np.asarray(high, np.float32)


@rule("FakeQuantWithMinMaxArgs")
def fake_quant_args(
    x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Tensor:
    levels = _level_range(num_bits, narrow_range)
    return _fake_quant(x, *_attr_range(min, max), levels=levels, divides=False)


@rule("FakeQuantWithMinMaxArgsGradient")
def fake_quant_args_gradient(
    grads: Tensor, x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Tensor:
    levels = _level_range(num_bits, narrow_range)
    return stop_gradient(_fake_quant_grads(grads, x, *_attr_range(min, max), levels)[0])


def _check_range(x: Tensor, low: Tensor, high: Tensor, per_channel: bool) -> None:
    check_rank(x, int(per_channel), "inputs", at_least=True)
    shape = x.shape[-1:] if per_channel else ()
    if low.shape != shape or high.shape != shape:
        raise InvalidArgumentError(f"min and max must have shape {list(shape)}")


def _register_vars(op_type: str, per_channel: bool) -> None:
    @rule(op_type)
    def forward(
        x: Tensor, low: Tensor, high: Tensor, *, num_bits: int, narrow_range: bool
    ) -> Tensor:
        _check_range(x, low, high, per_channel)
        levels = _level_range(num_bits, narrow_range)
        return _fake_quant(x, low, high, levels=levels, divides=not per_channel)

    @rule(f"{op_type}Gradient")
    def backward(
        grads: Tensor, x: Tensor, low: Tensor, high: Tensor, *, num_bits: int, narrow_range: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        _check_range(x, low, high, per_channel)
        levels = _level_range(num_bits, narrow_range)
        return _fake_quant_grads(stop_gradient(grads), x, low, high, levels)


_register_vars("FakeQuantWithMinMaxVars", per_channel=False)
_register_vars("FakeQuantWithMinMaxVarsPerChannel", per_channel=True)


def _within(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (x >= low) & (x <= high)


def _round_trip(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    levels: tuple[int, int],
    range_given: bool,
    axis: int,
    round_mode: str,
) -> Tensor:
    xp = namespace(x, low, high)
    if not range_given:
        others = tuple(at for at in range(x.ndim) if at != axis)
        low = x.min(others, keepdims=True, initial=np.inf)
        high = x.max(others, keepdims=True, initial=-np.inf)
    first, last = (np.asarray(level, x.dtype) for level in levels)
    from_low, from_high = symmetric_scales(low, high, first, last)
    low_binds = from_low < from_high
    step = xp.where(low_binds, over(low, first), over(high, last))
    if range_given:
        x = xp.minimum(x, xp.where(low_binds, last * step, high))
        x = xp.maximum(x, xp.where(low_binds, low, first * step))
    scaled = times(x, xp.where(low_binds, from_low, from_high))
    return (xp.floor(scaled + 0.5) if round_mode == "HALF_UP" else xp.rint(scaled)) * step


def _quantize_and_dequantize(
    slope: Callable[[Tensor, Tensor, Tensor], Tensor],
    x: Tensor,
    low: Tensor,
    high: Tensor,
    fed_num_bits: Static[int] = 0,
    *,
    num_bits: int | None = None,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool = False,
    axis: int = -1,
    round_mode: str = "HALF_TO_EVEN",
) -> Tensor:
    bits = fed_num_bits if num_bits is None else num_bits
    if not 0 < bits < (62 if signed_input else 63):
        raise InvalidArgumentError(f"num_bits={bits} is out of range")
    half = 2 ** (bits - 1)
    levels = (narrow_range - half, half - 1) if signed_input else (0, 2 * half - 1)
    if range_given or (axis != -1 and low.ndim):
        low, high = along_axis(low, x, axis, "input_min"), along_axis(high, x, axis, "input_max")
    elif not -1 <= axis < x.ndim:
        raise InvalidArgumentError(f"axis {axis} is out of range for a tensor of rank {x.ndim}")
    if range_given:
        require(low <= high, "input_min cannot be above input_max")
    straight_through = with_partials(
        lambda result, *inputs: slope(*inputs), lambda *_: 0, lambda *_: 0
    )
    round_trip = partial(
        _round_trip, levels=levels, range_given=range_given, axis=axis, round_mode=round_mode
    )
    return straight_through(round_trip)(x, low, high)


_with_unit_slope = partial(_quantize_and_dequantize, lambda *_: 1)
rule("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", widen=True)(_with_unit_slope)
rule("QuantizeAndDequantizeV4", widen=True)(partial(_quantize_and_dequantize, _within))


@rule("QuantizeAndDequantize", widen=True)
def quantize_and_dequantize(
    x: Tensor,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> Tensor:
    low, high = np.asarray(input_min, x.dtype), np.asarray(input_max, x.dtype)
    return _with_unit_slope(
        x, low, high, num_bits, signed_input=signed_input, range_given=range_given
    )


@rule("QuantizeAndDequantizeV4Grad")
def quantize_and_dequantize_grad(
    grads: Tensor, x: Tensor, low: Tensor, high: Tensor, *, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    if grads.shape != x.shape:
        raise InvalidArgumentError("gradients and input must have the same shape")
    bounds = along_axis(low, x, axis, "input_min"), along_axis(high, x, axis, "input_max")
    return grads * _within(x, *bounds), np.zeros(low.shape), np.zeros(high.shape)
