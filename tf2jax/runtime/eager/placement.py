"""Chooses an eager op's device, and brings its inputs there."""

import enum
import functools
import logging
from typing import Any

import jax
import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.tensors import as_array
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.backends import PACK, CustomDevice, Invocation
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax_kernels.arrays import is_traced

_MAX_SHARED_LIST = 8

_logger = logging.getLogger("tf2jax")


class Literal(TensorHandle):
    """An input that was given as an array or a Python value, and so is at home on any device."""

    __slots__ = ()


class PlacementPolicy(enum.Enum):
    """What happens to an input that is on another device than its op."""

    EXPLICIT = 0  # an error
    WARN = 1  # copied, with a logged warning
    SILENT = 2  # copied
    SILENT_FOR_INT32 = 3  # copied if it is int32, and an error otherwise

    def bring(self, call: Invocation) -> list[TensorHandle]:
        """The inputs, on the call's device."""
        inputs: list[TensorHandle] = []
        try:
            for handle in call.inputs:
                if handle.device is not call.device:
                    if type(handle) is not Literal and not handle.is_packed:
                        self._check_copy(call.op, handle, call.device)
                    handle = call.context.copy_to_device(handle, call.device)
                inputs.append(handle)
        except InvalidArgumentError as error:
            raise error.within(f"input {len(inputs)} of {call.op}") from None
        return inputs

    def _check_copy(self, op: str, handle: TensorHandle, device: Device) -> None:
        if self is PlacementPolicy.SILENT or handle.device.name == device.name:
            return
        if self is PlacementPolicy.WARN:
            source = handle.device.name
            _logger.warning("copying an input of %s from %s to %s", op, source, device.name)
        elif self is PlacementPolicy.EXPLICIT or handle.dtype is not DType.int32:
            raise InvalidArgumentError(
                f"it is on {handle.device.name}, but the op runs on {device.name}; "
                "copy it with copy_to_device, or choose PlacementPolicy.SILENT"
            )


def pin(call: Invocation, may_span: bool) -> Invocation:
    """The call on the device that its inputs demand. As in TensorFlow, a resource has the first
    say, the caller the second, and a tensor on a custom device the third.

    What `may_span` devices, as a function may, goes to its resources only if nothing else decides.
    """
    if call.op == PACK and isinstance(call.device.backend, CustomDevice):
        return call  # Its inputs belong on other devices.
    custom = [x.device for x in call.inputs if isinstance(x.device.backend, CustomDevice)]
    for other in custom:
        if other != custom[0]:
            raise InvalidArgumentError(
                f"{call.op} has inputs on two custom devices, {custom[0].name} and {other.name}"
            )
    homes = [x.device for x in call.inputs if x.dtype is DType.resource and not x.is_packed]
    if custom and custom[0] in homes:
        return call._replace(device=custom[0])
    if homes and not isinstance(call.device.backend, CustomDevice):
        if not may_span or not (call.is_placed or len(set(homes)) > 1):
            return call._replace(device=call.context.find_device(homes[0]))
    elif custom and not call.is_placed:
        backend, pinned = custom[0].backend, call._replace(device=custom[0])
        if isinstance(backend, CustomDevice) and backend.pins(pinned):
            return pinned
    return call


def placed(value: Any, device: Device, *, copy: bool = False) -> Any:
    """A numeric value in the device's memory. NumPy arrays are already in a CPU's."""
    is_array = isinstance(value, np.ndarray) and value.dtype != object
    if isinstance(value, jax.Array) or (is_array and device.type != "CPU"):
        with jax.enable_x64(True):
            return jax.device_put(value, device.jax_device, may_alias=not copy)
    return value


def snapshot(value: Any, dtype: DType | None, device: Device) -> tuple[Any, DType]:
    """A caller's value as an array that the caller can neither change nor donate, and its dtype.

    Host values stay on the host, since the op may need them there and XLA copies them if not.
    """
    kind = type(value)
    if kind is int or (kind is float and value):  # The two zeros would share a key.
        return _literal(dtype, False, value)
    if (kind is list or kind is tuple) and len(value) <= _MAX_SHARED_LIST:
        for item in value:
            if type(item) is not int:
                break
        else:
            return _literal(dtype, True, *value)
    if kind is np.ndarray or not isinstance(value, jax.Array):
        array = np.array(as_array(value, dtype))
        return array, dtype or as_dtype(array.dtype)
    if is_traced(value):
        raise InvalidArgumentError(
            "eager ops cannot take JAX's tracers; use a model's to_jax under jit, grad or vmap"
        )
    if dtype is not None and dtype.numpy != value.dtype:
        as_array(value, dtype)  # It raises, with the remedy.
    return placed(value, device, copy=True), dtype or as_dtype(value.dtype)


@functools.lru_cache(maxsize=1024, typed=True)
def _literal(dtype: DType | None, is_list: bool, *items: float) -> tuple[np.ndarray, DType]:
    """Axes, shapes and factors recur, and checking them costs more than a small op."""
    array = as_array(items if is_list else items[0], dtype)
    return array, dtype or as_dtype(array.dtype)
