"""Conversions between floats and the integer codes that stand for a range of them.

TensorFlow has several, which differ in the last bit or in a whole code. Each op names the one that
its kernel uses: the plain ones work in float64, and the `fast` ones in float32.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.rounding import over, round_half_away, through_float32, times
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

type Quantized = tuple[Tensor, Tensor, Tensor]
"""Codes, and the floats that the lowest and the highest code stand for."""

_HIGHEST_INT32_IN_FLOAT32 = 2**31 - 128


def along_axis(values: Tensor, x: Tensor, axis: int, name: str) -> Tensor:
    """A scalar if `axis` is -1, or else one value per slice, shaped to broadcast against `x`."""
    if not -1 <= axis < x.ndim:
        raise InvalidArgumentError(f"axis {axis} is out of range for a tensor of rank {x.ndim}")
    if axis == -1:
        return scalar(values, name)
    if values.shape != (x.shape[axis],):
        raise InvalidArgumentError(
            f"{name} must have shape [{x.shape[axis]}], but has shape {list(values.shape)}"
        )
    return values.reshape(values.shape + (1,) * (x.ndim - axis - 1))


def scalar(value: Tensor, name: str) -> Tensor:
    """Old graphs give ranges the shape [1]."""
    if value.size != 1:
        raise InvalidArgumentError(f"{name} must be a scalar, but has shape {list(value.shape)}")
    return value.reshape(())


def symmetric_scales(low: Tensor, high: Tensor, first: Any, last: Any) -> tuple[Tensor, Tensor]:
    """The codes per unit that would put `low` on the `first` code, and `high` on the `last`."""
    xp, unlimited = namespace(low, high), np.finfo(low.dtype).max
    return (
        xp.where(first * low > 0, over(first, low), unlimited),
        xp.where(last * high > 0, over(last, high), unlimited),
    )


def saturate(codes: Tensor, dtype: Any) -> Tensor:
    limits = np.iinfo(dtype)
    highest = (
        min(limits.max, _HIGHEST_INT32_IN_FLOAT32) if codes.dtype == np.float32 else limits.max
    )
    return codes.clip(limits.min, highest).astype(dtype)


class Range(NamedTuple):
    """The floats that the lowest and highest codes of an integer dtype stand for."""

    low: Tensor
    high: Tensor
    dtype: Any

    @classmethod
    def of(cls, low: Tensor, high: Tensor, dtype: Any) -> Self:
        return cls(scalar(low, "a range's minimum"), scalar(high, "a range's maximum"), dtype)

    @property
    def xp(self) -> Any:
        return namespace(self.low, self.high)

    @property
    def lowest_code(self) -> int:
        return int(np.iinfo(self.dtype).min)

    @property
    def steps(self) -> float:
        return 2.0 ** int(np.iinfo(self.dtype).bits) - 1

    @property
    def is_empty(self) -> Tensor:
        return self.low == self.high

    def width(self) -> Tensor:
        return (self.high - self.low).astype(np.float64)

    def _padded_width(self) -> Tensor:
        return times(self.width(), (self.steps + 1) / self.steps)

    def encode_unclamped(self, values: Tensor) -> Tensor:
        per_unit = over(np.float64(self.steps + 1), self._padded_width())
        start = round_half_away(times(self.low, per_unit))
        codes = round_half_away(times(values, per_unit)) - start
        return namespace(codes).where(self.is_empty, 0, codes).astype(np.int64) + self.lowest_code

    def encode(self, values: Tensor) -> Tensor:
        return saturate(self.encode_unclamped(values), self.dtype)

    def decode(self, codes: Tensor) -> Tensor:
        step = self._padded_width() / (self.steps + 1)
        offsets = times(through_float32(codes, np.float64) - self.lowest_code, step)
        values = (self._snapped_low(step.astype(np.float32)) + offsets).astype(np.float32)
        return namespace(values).where(self.is_empty, self.low, values)

    def _snapped_low(self, step: Tensor) -> Tensor:
        """The low end, moved so that zero has a code."""
        snapped = times(round_half_away(over(self.low, step)), step)
        return self.xp.where(self.is_empty, self.low, snapped)

    def encode_fast(self, values: Tensor) -> Tensor:
        per_unit = self.xp.where(self.is_empty, 0, over(np.float64(self.steps), self.width()))
        per_unit = per_unit.astype(np.float32)
        start = round_half_away(times(self.low, per_unit)) - self.lowest_code
        return saturate(round_half_away(times(values, per_unit)) - start, self.dtype)

    def decode_fast(self, codes: Tensor) -> Tensor:
        step = over(self.width(), self.steps).astype(np.float32)
        start = self._snapped_low(step) - self.lowest_code * step
        return start + times(codes.astype(np.float32), step)
