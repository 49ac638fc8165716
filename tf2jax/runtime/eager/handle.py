"""An immutable tensor on a device, which may still be being computed."""

import math
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.resources import Variable
from tf2jax.runtime.devices import COMPOSITE, Device
from tf2jax.runtime.eager.backends import DeviceValue
from tf2jax.runtime.eager.operators import Operators
from tf2jax.runtime.executable import from_xla

if TYPE_CHECKING:
    from tf2jax.runtime.eager.context import Context


class TensorHandle(Operators):
    """Whatever needs the value or its shape waits for it, and raises if computing it failed."""

    __slots__ = ("__weakref__", "_held", "context", "device", "dtype")

    def __init__(self, held: Any, dtype: DType, device: Device, context: "Context") -> None:
        # A NumPy or JAX array, a resource or variant object, a DeviceValue, or a Future of one.
        self._held = held
        self.dtype = dtype
        self.device = device  # where the op that made it ran
        self.context = context

    @property
    def value(self) -> Any:
        """The array or object itself, which must be left unchanged; `numpy` gives a copy."""
        if type(self._held) is Future:
            self._held = self._held.result()
        return self._held

    @property
    def shape(self) -> tuple[int, ...]:
        value = self.value
        return tuple(value.shape) if hasattr(value, "__array__") else ()

    @property
    def is_packed(self) -> bool:
        return self.device.type == COMPOSITE

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        if None in (shape := self.shape):
            raise InvalidArgumentError(f"a tensor of shape {list(shape)} has no one size")
        return math.prod(shape)

    def dim(self, index: int) -> int:
        if not 0 <= index < self.ndim:
            raise InvalidArgumentError(f"a tensor of rank {self.ndim} has no dimension {index}")
        return self.shape[index]

    @property
    def backing_device_name(self) -> str:
        """Where the bytes are: host ops and shapes leave theirs in the CPU's memory."""
        is_in_place = self.device.type == "CPU" or isinstance(self.value, jax.Array | DeviceValue)
        return (self.device if is_in_place else self.context.host_device).name

    def block_until_ready(self) -> "TensorHandle":
        try:
            if isinstance(self.value, jax.Array):
                self.value.block_until_ready()
            elif self.device.backend is not None:
                self.value.wait()
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        return self

    def copy_to_device(self, device: str | Device) -> "TensorHandle":
        return self.context.copy_to_device(self, device)

    def __copy__(self) -> "TensorHandle":
        return TensorHandle(self._held, self.dtype, self.device, self.context)

    def numpy(self) -> np.ndarray:
        """A copy in host memory."""
        return self.__array__(copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.dtype in (DType.resource, DType.variant):
            raise InvalidArgumentError(f"a {self.dtype} tensor has no NumPy value")
        if self.device.backend is not None:
            return self.copy_to_device(self.context.host_device).__array__(dtype, copy)
        try:
            view = np.asarray(self.value).view()
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __jax_array__(self) -> Any:
        """A copy, since whoever gets it may donate it."""
        return self._on_device(copy=True)

    def to_dlpack(self, *, copy: bool = True) -> Any:
        """A capsule. Without `copy` it may share this tensor's memory, so it is only to be read."""
        return self.__dlpack__(copy=copy)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        try:
            return self._on_device(copy is not False).__dlpack__(**options)
        except (jax.errors.JaxRuntimeError, TypeError) as error:
            raise InvalidArgumentError(f"DLPack cannot carry this tensor: {error}") from error

    def __dlpack_device__(self) -> Any:
        return self._on_device(copy=False).__dlpack_device__()

    def _on_device(self, copy: bool) -> Any:
        if not self.dtype.is_numeric:
            raise InvalidArgumentError(
                f"only numeric tensors leave for JAX or DLPack, not {self.dtype}"
            )
        if self.device.backend is not None:
            return self.copy_to_device(self.context.host_device)._on_device(copy)
        # XLA may adopt a NumPy array's memory, whatever it is told.
        value = self.numpy() if copy and not isinstance(self.value, jax.Array) else self.value
        with jax.enable_x64(True):
            return jax.device_put(value, self.device.jax_device, may_alias=not copy)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __complex__(self) -> complex:
        return complex(self.__array__())

    def snapshot(self) -> "TensorHandle":
        """For a variable, a copy that later assignments leave alone. Anything else is as it is."""
        if self.dtype is DType.resource and isinstance(self.value, Variable | DeviceValue):
            return TensorHandle(self.value.snapshot(), self.dtype, self.device, self.context)
        return self

    def summarize(self) -> str:
        """The content as text."""
        if isinstance(value := self.value, DeviceValue):
            return value.summarize()
        return np.array2string(self.__array__()) if hasattr(value, "__array__") else str(value)

    def __repr__(self) -> str:
        held, where = self._held, f"{self.device.type}:{self.device.index}"
        if type(held) is Future and (not held.done() or held.exception()):
            return f"<{self.dtype} tensor on {where}, {'failed' if held.done() else 'pending'}>"
        if self.device.backend is not None:
            return f"<{self.dtype} tensor on {self.device.name}: {self.summarize()}>"
        separator = "\n" if self.ndim > 1 else " "
        return f"<{self.dtype}{list(self.shape)} on {where}:{separator}{self.summarize()}>"
