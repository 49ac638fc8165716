"""Takes tensors from other libraries through DLPack."""

import ctypes
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax_kernels.arrays import Array

_CPU = 1
_NUMPY_TYPE_CODES = (0, 1, 2, 5, 6)  # int, uint, float, complex and bool
# Where the DLTensor lies in each kind of capsule.
_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


class _Producer(NamedTuple):
    """NumPy and JAX take only objects, while the C API and TensorFlow pass bare capsules."""

    capsule: Any
    device: tuple[int, int]

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def read_dlpack(source: Any) -> Array:
    """An array on the memory of a capsule, or of an object that has `__dlpack__`."""
    is_object = hasattr(source, "__dlpack__")
    try:
        # A read-only NumPy array comes only in the newer capsule, which JAX does not read.
        options = {"max_version": (1, 0)} if isinstance(source, np.ndarray) else {}
        capsule = source.__dlpack__(**options) if is_object else source
        tensor = _header(capsule)
        _check_layout(tensor)
        producer: Any = _Producer(capsule, (tensor.device_type, tensor.device_id))
        if tensor.device_type == _CPU and tensor.type_code in _NUMPY_TYPE_CODES:
            return np.from_dlpack(producer)
        with jax.enable_x64(True):
            # Given the object itself, JAX can also order the two sides' streams.
            return jax.dlpack.from_dlpack(source if is_object else producer)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InvalidArgumentError(f"DLPack cannot carry this tensor: {error}") from error


def _header(capsule: Any) -> _DLTensor:
    for name, offset in _OFFSETS.items():
        if _is_capsule(capsule, name):
            return _DLTensor.from_address(_capsule_pointer(capsule, name) + offset)
    raise InvalidArgumentError(
        f"expected an unused DLPack capsule or an object with __dlpack__, not {capsule!r:.100}"
    )


def _check_layout(tensor: _DLTensor) -> None:
    if not tensor.ndim or not tensor.strides:
        return
    shape, strides = tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if size > 1 and stride != expected and all(shape):
            raise InvalidArgumentError(
                f"a DLPack tensor must be compact and row-major, but shape {shape} has strides "
                f"{strides}; make it contiguous first"
            )
        expected *= size
