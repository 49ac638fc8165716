"""The devices of an eager context: local, remote, custom and composite."""

import abc
import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from tf2jax.errors import AlreadyExistsError, Error, InvalidArgumentError
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.devices import COMPOSITE, Device, JaxDevice, choose_device, local_devices
from tf2jax.runtime.eager.backends import CustomDevice, DeviceBackend
from tf2jax.runtime.eager.packed import Composite
from tf2jax.runtime.engine import Engine
from tf2jax_protos.config_pb2 import ConfigProto


class _Registration:
    """Unlike a finalizer, it does not keep alive a context that the backend refers to."""

    def __init__(self, backend: CustomDevice) -> None:
        self._backend = backend

    def __del__(self) -> None:
        self._backend.delete()


class DeviceTable(abc.ABC):
    """As in TensorFlow, each device has its own named resources and random sequences."""

    def __init__(
        self, device: str | Device | JaxDevice | None, precision: str, config: ConfigProto
    ) -> None:
        self.config, self.precision = config, precision
        self.soft_placement = config.allow_soft_placement
        self._stores: dict[tuple[str, int], ResourceStore] = defaultdict(ResourceStore)
        self._engines: dict[Device, Engine] = {}
        self._custom: dict[str, Device] = {}
        self._composites: dict[tuple[str, ...], Device] = {}
        self._adopt(local_devices(dict(config.device_count)))
        self.device = choose_device(self._devices, device)
        self.resources: ResourceStore = self._engines[self.device].resources
        self._registrations: list[_Registration] = []

    @property
    def task(self) -> str:
        """This process's own job, replica and task."""
        return self._devices[0].task

    @property
    def host_device(self) -> Device:
        """This task's first CPU."""
        return self._devices[0]

    def list_devices(self) -> list[Device]:
        """This task's devices, then those of other tasks. Custom devices are left out."""
        return list(self._devices)

    def set_logical_cpu_devices(self, count: int) -> None:
        """Adds CPU devices until there are `count`. Handles may be on any, so none is removed."""
        cpus = [device for device in self._engines if device.type == "CPU"]
        if count < len(cpus):
            raise InvalidArgumentError(f"there are {len(cpus)} CPUs already, and none can go")
        added = local_devices({"CPU": count}, self.task)[len(cpus) : count]
        self._adopt([*cpus, *added, *self._devices[len(cpus) :]])
        self._forget_placements()

    def set_devices(self, task: str, remote: Sequence[Device] = ()) -> None:
        """Names this process `task`, and replaces the devices of other tasks.

        A new name makes the old one unknown, though the handles of local tensors stay valid.
        """
        local = {
            device: device if device.task == task else dataclasses.replace(device, task=task)
            for device in self._engines
        }
        self._adopt([*local.values(), *remote])
        known = [*self._devices, *self._custom.values()]
        kept = [device for device in known if device.name == self.device.name]
        self.device = local.get(self.device) or (kept or [choose_device(self._devices, None)])[0]
        self._forget_placements()

    def register_custom_device(self, name: str, backend: CustomDevice) -> Device:
        """`name` is a full name, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0"."""
        if not isinstance(backend, CustomDevice):
            raise InvalidArgumentError(f"expected a CustomDevice, not {type(backend).__name__}")
        try:
            device = Device.from_name(name, backend)
            if device.name in self._custom or device.name in [d.name for d in self._devices]:
                raise AlreadyExistsError(f"there is a device {device.name} already")
        except Error:
            backend.delete()
            raise
        self._custom[device.name] = device
        self._devices_by_name.clear()
        self._registrations.append(_Registration(backend))
        return device

    def is_custom_device(self, name: str) -> bool:
        return name in self._custom

    def find_device(self, name: str | Device) -> Device:
        """The device that ops placed on a full or partial name run on."""
        if found := self._devices_by_name.get(name):
            return found
        wanted = name
        if isinstance(name, Device) and name.backend is None:  # It may bear an old task's name.
            wanted = dataclasses.replace(name, task=self.task)
        try:
            found = choose_device([*self._devices, *self._custom.values()], wanted)
        except InvalidArgumentError:
            if isinstance(name, str):
                self.device.matches(name)  # A malformed name is an error even so.
                if self.soft_placement:
                    return self.device
            raise
        return self._devices_by_name.setdefault(name, found)

    def engine_on(self, device: Device) -> Engine:
        return self._engines[device]

    def _composite_device(self, members: Sequence[Device]) -> Device:
        fresh = Device(COMPOSITE, len(self._composites), None, self.task, Composite())
        return self._composites.setdefault(tuple(device.name for device in members), fresh)

    def _backends(self) -> list[DeviceBackend]:
        devices = [*self._devices, *self._custom.values()]
        return list(dict.fromkeys(d.backend for d in devices if d.backend is not None))

    def _adopt(self, devices: list[Device]) -> None:
        self._engines = {
            device: self._engines.get(device)
            or Engine(
                device, self.precision, self._stores[device.type, device.index], (), self.config
            )
            for device in devices
            if device.backend is None
        }
        names = [device.name for device in devices]
        for engine in self._engines.values():
            engine.setting = engine.setting._replace(devices=names)
        self._devices = devices
        self._devices_by_name: dict[str | Device, Device] = {}

    @abc.abstractmethod
    def _forget_placements(self) -> None:
        """Drops whatever was prepared for the former devices."""
