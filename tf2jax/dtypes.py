"""TensorFlow's element types, and the NumPy dtypes that hold them."""

import builtins
import enum
import functools
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the narrow types)
import numpy as np

from tf2jax.errors import InvalidArgumentError


class DType(enum.Enum):
    """An element type; the value is its number in TensorFlow's DataType enum."""

    float32 = 1
    float64 = 2
    int32 = 3
    uint8 = 4
    int16 = 5
    int8 = 6
    string = 7
    complex64 = 8
    int64 = 9
    bool = 10
    qint8 = 11
    quint8 = 12
    qint32 = 13
    bfloat16 = 14
    qint16 = 15
    quint16 = 16
    uint16 = 17
    complex128 = 18
    float16 = 19
    resource = 20
    variant = 21
    uint32 = 22
    uint64 = 23
    float8_e5m2 = 24
    float8_e4m3fn = 25
    float8_e4m3fnuz = 26
    float8_e4m3b11fnuz = 27
    float8_e5m2fnuz = 28
    int4 = 29
    uint4 = 30
    int2 = 31
    uint2 = 32
    float4_e2m1fn = 33

    # Enum hashes the name in Python, which shows in the cost of an eager op.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    @functools.cached_property
    def is_numeric(self) -> builtins.bool:
        """Whether XLA can hold it: everything but string, resource and variant."""
        return self.name not in ("string", "resource", "variant")

    @functools.cached_property
    def is_quantized(self) -> builtins.bool:
        return self.name.startswith("q")

    @functools.cached_property
    def is_floating(self) -> builtins.bool:
        return "float" in self.name

    @functools.cached_property
    def is_complex(self) -> builtins.bool:
        return "complex" in self.name

    @functools.cached_property
    def is_integer(self) -> builtins.bool:
        return "int" in self.name and not self.is_quantized

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """The storage type: plain integers for quantised types, objects for strings."""
        return np.dtype(self.name.removeprefix("q") if self.is_numeric else object)

    @property
    def size(self) -> int:
        """Bytes per element; 0 where that varies."""
        return self.numpy.itemsize if self.is_numeric else 0


_BY_NUMPY = {dtype.numpy: dtype for dtype in DType if dtype.is_numeric and not dtype.is_quantized}


def as_dtype(value: Any) -> DType:
    """Accepts a DType, its name or number, or anything that NumPy takes as a dtype."""
    if isinstance(value, np.dtype) and value in _BY_NUMPY:
        return _BY_NUMPY[value]
    if isinstance(value, str) and value in DType.__members__:
        return DType[value]
    try:
        if isinstance(value, DType | int | None):
            return DType(value)
        dtype = np.dtype(value)
        return DType.string if dtype.kind in "OSUT" else _BY_NUMPY[dtype.newbyteorder("=")]
    except (KeyError, TypeError, ValueError):
        raise InvalidArgumentError(f"{value!r} is not a TensorFlow dtype") from None


float32 = DType.float32
float64 = DType.float64
int32 = DType.int32
uint8 = DType.uint8
int16 = DType.int16
int8 = DType.int8
string = DType.string
complex64 = DType.complex64
int64 = DType.int64
bool = DType.bool
qint8 = DType.qint8
quint8 = DType.quint8
qint32 = DType.qint32
bfloat16 = DType.bfloat16
qint16 = DType.qint16
quint16 = DType.quint16
uint16 = DType.uint16
complex128 = DType.complex128
float16 = DType.float16
resource = DType.resource
variant = DType.variant
uint32 = DType.uint32
uint64 = DType.uint64
float8_e5m2 = DType.float8_e5m2
float8_e4m3fn = DType.float8_e4m3fn
float8_e4m3fnuz = DType.float8_e4m3fnuz
float8_e4m3b11fnuz = DType.float8_e4m3b11fnuz
float8_e5m2fnuz = DType.float8_e5m2fnuz
int4 = DType.int4
uint4 = DType.uint4
int2 = DType.int2
uint2 = DType.uint2
float4_e2m1fn = DType.float4_e2m1fn
