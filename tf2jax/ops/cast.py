"""Conversions between element types."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import UnimplementedError
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import with_partials
from tf2jax.ops.unary import make_complex
from tf2jax_kernels.arrays import namespace

_WHOLE = (DType.int32, DType.int64, DType.bool)
_COMMON = (DType.int64, DType.int32, DType.float32)


@rule("Cast")
def cast(x: Tensor, *, SrcT: DType, DstT: DType, Truncate: bool = False) -> Tensor:
    if SrcT is DstT:
        return x
    if SrcT in _WHOLE and DstT in _COMMON:
        return x.astype(DstT.numpy)
    if not (SrcT.is_numeric and DstT.is_numeric):
        raise UnimplementedError(
            f"cannot cast {SrcT} to {DstT}; AsString and StringToNumber convert text"
        )
    if SrcT.is_complex and not DstT.is_complex:
        x = x.real
    if DstT is DType.bool:
        return x != 0
    if SrcT.is_floating or SrcT.is_complex:
        if not (DstT.is_floating or DstT.is_complex):
            return float_to_integer(x, DstT.numpy)
        # TensorFlow truncates to bfloat16 only from float32, and otherwise rounds.
        if Truncate and (DstT is not DType.bfloat16 or SrcT is DType.float32):
            x = _truncate(x, kept_bits=jnp.finfo(DstT.numpy).nmant)
    if namespace(x) is np and SrcT.size == 1 and SrcT.numpy.kind not in "biu":
        x = x.astype(np.float32)  # NumPy has no direct casts among the narrowest types
    return x.astype(DstT.numpy)


def float_to_integer(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Rounds towards zero as scalar x86 code does, whereas XLA would saturate.

    NaN and values that do not fit a 32-bit register (64-bit for the types that need one) become its
    lowest value, and the result then wraps into `dtype`.
    """
    xp = namespace(x)
    if x.dtype.itemsize < 4:
        x = x.astype(np.float32)
    register = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    lowest = -(2.0 ** (8 * register.itemsize - 1))
    if dtype == np.uint64:
        x = xp.where((x >= -lowest) & (x < -2 * lowest), x + 2 * lowest, x)
    return xp.where(abs(x) < -lowest, x, lowest).astype(register).astype(dtype)


@with_partials(lambda _, x, kept_bits: 1)
def _truncate(x: Tensor, *, kept_bits: int) -> Tensor:
    """Clears the low bits of the mantissa."""
    dropped = jnp.finfo(x.dtype).nmant - kept_bits
    if dropped <= 0:
        return x
    if x.dtype.kind == "c":
        return make_complex(*(_truncate(part, kept_bits=kept_bits) for part in (x.real, x.imag)))
    xp = namespace(x)
    bits = x.view(f"u{x.dtype.itemsize}")
    return xp.where(xp.isnan(x), x, (bits >> dropped << dropped).view(x.dtype))
