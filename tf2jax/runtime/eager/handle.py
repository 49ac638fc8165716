"""An immutable tensor on a device, which may still be being computed."""

import math
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.runtime.devices import LOCAL_TASK, Device
from tf2jax.runtime.executable import from_xla

_HOST = f"{LOCAL_TASK}/device:CPU:0"


class TensorHandle:
    """Whatever needs the value or its shape waits for it, and raises if computing it failed."""

    __slots__ = ("__weakref__", "_held", "device", "dtype")

    def __init__(self, held: Any, dtype: DType, device: Device) -> None:
        self._held = held  # a NumPy or JAX array, a resource or variant object, or a Future of one
        self.dtype = dtype
        self.device = device  # where the op that made it ran

    @property
    def value(self) -> Any:
        """The array or object itself, not a copy."""
        if type(self._held) is Future:
            self._held = self._held.result()
        return self._held

    @property
    def shape(self) -> tuple[int, ...]:
        value = self.value
        return tuple(value.shape) if hasattr(value, "__array__") else ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def backing_device_name(self) -> str:
        """Where the bytes are: host ops and shapes leave theirs in the CPU's memory."""
        is_in_place = self.device.type == "CPU" or isinstance(self.value, jax.Array)
        return self.device.name if is_in_place else _HOST

    def numpy(self) -> np.ndarray:
        """A copy in host memory."""
        return self.__array__(copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.dtype in (DType.resource, DType.variant):
            raise InvalidArgumentError(f"a {self.dtype} tensor has no NumPy value")
        try:
            view = np.asarray(self.value).view()
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __jax_array__(self) -> Any:
        if not self.dtype.is_numeric:
            raise InvalidArgumentError(f"a {self.dtype} tensor cannot be a JAX array")
        with jax.enable_x64(True):
            return jax.device_put(self.value, self.device.jax_device)

    def __dlpack__(self, **options: Any) -> Any:
        return self.__jax_array__().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.__jax_array__().__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __repr__(self) -> str:
        held, where = self._held, f"{self.device.type}:{self.device.index}"
        if type(held) is Future and (not held.done() or held.exception()):
            return f"<{self.dtype} tensor on {where}, {'failed' if held.done() else 'pending'}>"
        content = (
            np.array2string(self.__array__()) if hasattr(self.value, "__array__") else self.value
        )
        separator = "\n" if self.ndim > 1 else " "
        return f"<{self.dtype}{list(self.shape)} on {where}:{separator}{content}>"
