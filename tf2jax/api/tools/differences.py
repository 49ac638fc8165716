"""How far one tensor is from its reference."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.formats.tensors import as_array

_RTOL_BY_BITS = {64: 1e-7, 32: 1e-4}
RTOL_BY_PRECISION = {"float16": 1e-2, "bfloat16": 5e-2}
_RTOL_OF_NARROWER = 0.25


@dataclass(frozen=True)
class Tolerance:
    """A value passes within `atol + rtol * |reference|`; None is chosen for each tensor.

    The default `atol` is `rtol` times the reference's root mean square, since a sum that cancels
    is only as exact as its terms. `least_rtol` allows for a precision below the dtype's own.
    """

    rtol: float | None = None
    atol: float | None = None
    least_rtol: float = 0.0

    def settle(self, dtype: DType, magnitudes: np.ndarray) -> tuple[float, float]:
        if not (dtype.is_floating or dtype.is_complex):
            return 0.0, 0.0
        info = ml_dtypes.finfo(dtype.numpy)
        own = RTOL_BY_PRECISION.get(dtype.name) or _RTOL_BY_BITS.get(info.bits, _RTOL_OF_NARROWER)
        rtol = max(own, self.least_rtol) if self.rtol is None else self.rtol
        if self.atol is not None:
            return rtol, self.atol
        sizes = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
        if not sizes.size:
            return rtol, rtol * float(info.eps) ** 0.5
        # A few huge values, such as an attention mask's, must not excuse errors in the others.
        typical = np.minimum(sizes, 10 * max(1, np.quantile(sizes, 0.5, method="lower")))
        return rtol, rtol * float(np.sqrt(np.mean(typical**2)))


@dataclass(frozen=True)
class Difference:
    """The errors are None for strings, and where `problem` says that the forms differ."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    mismatches: int = 0
    max_error: float | None = None
    relative_error: float | None = None  # max_error over the reference's largest magnitude
    rtol: float = 0.0
    atol: float = 0.0
    worst: str | None = None  # the position and the two values
    problem: str | None = None

    @property
    def passed(self) -> bool:
        return not self.mismatches and self.problem is None


@np.errstate(all="ignore")
def compare(name: str, value: Any, reference: Any, tolerance: Tolerance) -> Difference:
    """NaN equals NaN. The reference may be of another width than the value, but not kind."""
    got, want = as_array(value), as_array(reference)
    dtype, wanted = as_dtype(got.dtype), as_dtype(want.dtype)
    heading = name, dtype.name, got.shape
    if got.shape != want.shape or _kind(dtype) != _kind(wanted):
        return Difference(*heading, problem=f"the reference is {wanted} {list(want.shape)}")
    if not got.size:
        return Difference(*heading)
    if dtype is DType.string:
        wrong = np.asarray(got != want)
        return Difference(*heading, int(wrong.sum()), worst=_describe(wrong, wrong, got, want))
    wide = np.complex128 if dtype.is_complex else np.float64
    ours, theirs = got.astype(wide), want.astype(wide)
    magnitudes = np.asarray(np.abs(theirs))
    rtol, atol = tolerance.settle(dtype, magnitudes)
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    errors = np.where(is_same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))
    if dtype.is_floating or dtype.is_complex:
        wrong = np.isinf(errors) | (errors > atol + rtol * magnitudes)
    else:
        wrong = got != want  # float64 cannot tell large integers apart.
        errors = np.maximum(errors, wrong)
    largest = magnitudes.max(initial=0, where=np.isfinite(magnitudes))
    max_error = float(errors.max())
    relative = max_error / float(largest) if largest else None
    worst = _describe(wrong, errors, got, want)
    return Difference(*heading, int(wrong.sum()), max_error, relative, rtol, atol, worst)


def _kind(dtype: DType) -> tuple[bool, bool, bool]:
    return dtype.is_numeric, dtype.is_floating, dtype.is_complex


def _describe(wrong: Any, errors: Any, got: np.ndarray, want: np.ndarray) -> str | None:
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), got.shape)
    place = f"at {[int(index) for index in at]} " if at else ""
    return f"{place}got {got[at]!s:.60}, expected {want[at]!s:.60}"
