"""Tensors, shapes and dtypes: from protos and from users' values to NumPy, and back."""

import io
import math
import reprlib
import typing
from typing import Any

import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from tf2jax.formats.attr_values import Shape, attr_bytes
from tf2jax.formats.varints import read_varints, split_strings
from tf2jax.limits import MAX_CONSTANT_BYTES, MAX_RANK, check_limit, check_tensor_size
from tf2jax_protos.tensor_pb2 import DataType, TensorProto, TensorShapeProto

_REF_OFFSET = 100
_BY_NUMBER = {dtype.value + offset: dtype for dtype in DType for offset in (0, _REF_OFFSET)}
# Types whose list holds the values themselves; complex ones as pairs of reals.
_VALUE_LISTS = {
    DType.float32: ("float_val", np.float32),
    DType.float64: ("double_val", np.float64),
    DType.complex64: ("scomplex_val", np.float32),
    DType.complex128: ("dcomplex_val", np.float64),
    DType.int64: ("int64_val", np.int64),
    DType.uint32: ("uint32_val", np.uint32),
    DType.uint64: ("uint64_val", np.uint64),
    DType.bool: ("bool_val", np.bool_),
}
_NUMERIC = frozenset(dtype.numpy for dtype in DType if dtype.is_numeric)
_INT32 = np.iinfo(np.int32)
_ALIGNMENT = 64  # XLA's CPU backend copies any array that is not aligned to this.


def decode_dtype(number: int) -> DType:
    """The type with this DataType number; a reference type gives its base."""
    try:
        return _BY_NUMBER[number]
    except KeyError:
        raise InvalidArgumentError(f"{number} is not the number of a TensorFlow dtype") from None


def encode_dtype(dtype: DType) -> DataType:
    return typing.cast(DataType, dtype.value)


def decode_shape(proto: TensorShapeProto) -> Shape:
    return Shape(None if proto.unknown_rank else tuple([dim.size for dim in proto.dim]))


def encode_shape(shape: Shape) -> TensorShapeProto:
    if shape.dims is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[TensorShapeProto.Dim(size=size) for size in shape.dims])


def decode_known_shape(proto: TensorShapeProto) -> tuple[int, ...]:
    shape = decode_shape(proto)
    if shape.dims is None or not shape.is_known:
        raise InvalidArgumentError(f"a tensor's shape must be fully known, and this one is {shape}")
    check_limit(len(shape.dims), MAX_RANK, "the rank of a tensor")
    if math.prod(shape.dims) >= 2**63:
        raise InvalidArgumentError(f"the shape {shape} is malformed: its size overflows")
    return shape.dims


def encode_known_shape(shape: tuple[int, ...]) -> TensorShapeProto:
    return encode_shape(Shape(shape))


def decode_tensor(proto: TensorProto) -> np.ndarray:
    """The proto's value, which may be read-only. Strings are an object array of bytes."""
    dtype, shape = decode_dtype(proto.dtype), decode_known_shape(proto.tensor_shape)
    if dtype in (DType.resource, DType.variant):
        raise UnimplementedError(f"serialised {dtype} tensors are not supported")
    check_tensor_size(shape, dtype.numpy.itemsize, MAX_CONSTANT_BYTES)
    size = math.prod(shape)
    content = proto.tensor_content  # Each access copies.
    try:
        if content and size:
            return _decode_content(content, dtype, size).reshape(shape)
        return _fit(decode_value_list(proto, dtype), size).reshape(shape)
    except MemoryError:
        raise ResourceExhaustedError(f"no memory for a {dtype}{list(shape)} tensor") from None
    except (IndexError, ValueError) as error:
        raise InvalidArgumentError(f"malformed {dtype}{list(shape)} tensor: {error}") from None


def _decode_content(content: bytes, dtype: DType, size: int) -> np.ndarray:
    if dtype is DType.string:
        lengths, position = read_varints(content, 0, size)
        return split_strings(content, position, lengths)
    if len(content) != size * dtype.size:
        raise ValueError(f"it has {len(content)} bytes of content, not {size * dtype.size}")
    if dtype is DType.bool and content.translate(None, b"\0\1"):
        raise ValueError("it has bytes other than 0 and 1")
    return np.frombuffer(content, dtype.numpy)


def read_content(file: io.BufferedReader, offset: int, size: int) -> np.ndarray:
    """Bytes of a file, in memory that XLA can share. They are fewer if the file ends first."""
    padded = np.empty(size + _ALIGNMENT, np.uint8)
    buffer = padded[-padded.ctypes.data % _ALIGNMENT :][:size]
    file.seek(offset)
    return buffer[: file.readinto(buffer.data)]


def decode_value_list(proto: TensorProto, dtype: DType) -> np.ndarray:
    """The values in the proto's list for `dtype`, whatever its own dtype and shape say."""
    if dtype in _VALUE_LISTS:
        field, element = _VALUE_LISTS[dtype]
        return np.array(getattr(proto, field), element).view(dtype.numpy)
    if dtype is DType.string:
        return np.array(list(proto.string_val), object)
    if dtype in (DType.float16, DType.bfloat16):
        return np.array(proto.half_val, np.int32).astype(np.uint16).view(dtype.numpy)
    if dtype.is_floating:
        return np.frombuffer(proto.float8_val, dtype.numpy)
    return np.array(proto.int_val, np.int32).astype(dtype.numpy, copy=False)


def encode_value_list(array: np.ndarray, dtype: DType) -> TensorProto:
    """A proto with nothing but the list of values for `dtype`."""
    proto, flat = TensorProto(), array.ravel()
    if dtype in _VALUE_LISTS:
        field, element = _VALUE_LISTS[dtype]
        getattr(proto, field).extend(flat.view(element).tolist())
    elif dtype is DType.string:
        proto.string_val.extend(flat.tolist())
    elif dtype in (DType.float16, DType.bfloat16):
        proto.half_val.extend(flat.view(np.uint16).tolist())
    elif dtype.is_floating:
        proto.float8_val = flat.tobytes()
    else:
        proto.int_val.extend(flat.astype(np.int32).tolist())
    return proto


def _fit(values: np.ndarray, size: int) -> np.ndarray:
    """A long list is cut, a short one repeats its last value, and an empty one means zeros."""
    if len(values) >= size:
        return values[:size]
    if not len(values):
        if values.dtype != object:
            return np.zeros(size, values.dtype)
        values = np.array([b""], object)
    fitted = np.empty(size, values.dtype)
    fitted[: len(values)] = values
    fitted[len(values) :] = values[-1:]
    return fitted


def encode_tensor(array: Any, dtype: DType | None = None) -> TensorProto:
    array = as_array(array, dtype)
    dtype = dtype or as_dtype(array.dtype)
    proto = TensorProto(dtype=encode_dtype(dtype), tensor_shape=encode_known_shape(array.shape))
    if dtype is DType.string:
        proto.string_val.extend(array.ravel().tolist())
    elif dtype.is_numeric:
        proto.tensor_content = array.tobytes()
    else:
        raise UnimplementedError(f"{dtype} tensors cannot be serialised")
    return proto


def as_array(value: Any, dtype: DType | None = None, *, cast: bool = False) -> np.ndarray:
    """A user's value as a tensor, without a copy when it already is one.

    Python numbers round to a floating `dtype`, must fit any other, and default to float32 and int32
    (int64 when needed). An array keeps its dtype, so another `dtype` is an error, unless `cast` is
    set and the cast changes no integer.
    """
    if type(value) is np.ndarray:
        held = value.dtype
        if held in _NUMERIC and (dtype is None or held == dtype.numpy):
            return value
    elif not hasattr(value, "__array__") or isinstance(value, str | bytes):
        return _python_as_array(value, dtype)
    return _typed_as_array(np.asarray(value), dtype, cast)


def _typed_as_array(array: np.ndarray, dtype: DType | None, cast: bool) -> np.ndarray:
    held = as_dtype(array.dtype)
    if held is DType.string:
        if dtype in (DType.resource, DType.variant) and array.dtype == object:
            return array
        array = _as_strings(array.astype(object, copy=False))
    elif not array.dtype.isnative:
        array = array.astype(held.numpy)
    if dtype is None or held is dtype or (held.is_numeric and held.numpy == dtype.numpy):
        return array
    if cast and held.is_numeric and dtype.is_numeric:
        return _cast(array, dtype, exact=not (held.is_floating or held.is_complex))
    remedy = f"; convert it with .astype('{dtype.numpy}')" * (held.is_numeric and dtype.is_numeric)
    raise InvalidArgumentError(f"expected {dtype}, got an array of {held}{remedy}")


def _python_as_array(value: Any, dtype: DType | None) -> np.ndarray:
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, str | bytes | bytearray) or dtype is DType.string:
        # As objects, since NumPy's own string types drop trailing NULs.
        whole = bytes(value) if isinstance(value, bytearray) else value
        return _typed_as_array(np.array(whole, object), dtype, cast=False)
    try:
        array = np.array(value)
        if array.dtype == np.float64 and (dtype.is_integer if dtype else isinstance(first, int)):
            array = _restore_huge_integers(value, array, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"cannot make a tensor of {reprlib.repr(value)}: {error}"
        ) from None
    if array.dtype.kind in "OSUT" or (dtype is not None and not dtype.is_numeric):
        raise InvalidArgumentError(f"expected {dtype or 'a tensor'}, got {reprlib.repr(value)}")
    if dtype is None:
        dtype = as_dtype(array.dtype) if hasattr(first, "__array__") else _default_dtype(array)
    return array if array.dtype == dtype.numpy else _cast(array, dtype, exact=False)


def _restore_huge_integers(value: Any, rounded: np.ndarray, dtype: DType | None) -> np.ndarray:
    """NumPy rounds them when a list also holds floats, or needs both int64 and uint64."""
    if not (abs(rounded) >= 2**53).any():
        return rounded
    items = np.array(value, object)
    if dtype is None and not all(isinstance(item, int) for item in items.flat):
        return rounded
    exact = items.astype((dtype or DType.uint64).numpy)
    return exact if np.array_equal(exact, rounded) else rounded


def _default_dtype(array: np.ndarray) -> DType:
    if array.dtype == np.float64:
        return DType.float32
    if array.dtype == np.int64:
        low, high = (array.min(), array.max()) if array.ndim else (array.item(),) * 2
        return DType.int32 if low >= _INT32.min and high <= _INT32.max else DType.int64
    return as_dtype(array.dtype)


def _cast(array: np.ndarray, dtype: DType, exact: bool) -> np.ndarray:
    """Casts to an integer type must keep every value; `exact` asks the same of any other."""
    if array.dtype.kind == "c" and not dtype.is_complex:
        raise InvalidArgumentError(f"expected {dtype}, got complex numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
        if exact or not (dtype.is_floating or dtype.is_complex):
            # The round trip misses a change of sign between integers of one width.
            back = converted.real.astype(array.dtype)
            changed = (back != array) | ((converted.real < 0) != (array < 0))
            if changed.any():
                raise InvalidArgumentError(
                    f"expected {dtype}, which cannot hold the value {array[changed][0]}"
                )
    return converted


def _as_strings(array: np.ndarray) -> np.ndarray:
    items = array.ravel().tolist()
    if set(map(type, items)) <= {bytes}:
        return array
    return np.array([_as_bytes(item) for item in items], object).reshape(array.shape)


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, np.ndarray) and item.ndim == 0:
        item = item.item()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if isinstance(item, str):
        return attr_bytes(item)
    raise InvalidArgumentError(
        f"expected strings (str or bytes) in lists of equal length, got {reprlib.repr(item)}"
    )
