"""Where and how programs run: a device, a precision, and the weights held on that device."""

import weakref

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.devices import Device
from tf2jax_kernels.target import PRECISIONS, Target


class Engine:
    def __init__(self, device: Device, precision: str, resources: ResourceStore) -> None:
        if precision not in PRECISIONS:
            raise InvalidArgumentError(
                f"there is no precision {precision!r}; the choices are {', '.join(PRECISIONS)}"
            )
        self.device = device
        self.sharding = jax.sharding.SingleDeviceSharding(device.jax_device)
        self.target = Target(device.type.lower(), precision)
        self.resources = resources
        self.is_closed = False
        self._resident: dict[int, tuple[weakref.ref[np.ndarray], jax.Array]] = {}

    def resident(self, array: np.ndarray) -> jax.Array:
        """The device's copy of an array that never changes, made once and shared by all plans."""
        key, copies = id(array), self._resident
        if key not in copies:
            with jax.enable_x64(True):
                # A copy that aliased the array would keep it, and so this entry, alive for ever.
                copy = jax.device_put(array, self.sharding, may_alias=False)
            copies[key] = weakref.ref(array, lambda _: copies.pop(key, None)), copy
        return copies[key][1]

    def close(self) -> None:
        self.is_closed = True
        self.resources.clear()
        self._resident.clear()
