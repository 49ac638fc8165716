"""Where and how programs run: a device, a precision, and the weights held on that device."""

import weakref
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.passes import Setting
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.platforms import lacked_dtypes
from tf2jax.ops.resources import ResourceStore, Variable
from tf2jax.runtime.devices import Device
from tf2jax.runtime.huge_pages import HugePages
from tf2jax.runtime.workspace import Workspaces
from tf2jax_kernels import unmeasured
from tf2jax_kernels.ahead import Step, follow
from tf2jax_kernels.target import PRECISIONS, Target
from tf2jax_protos.config_pb2 import ConfigProto


@dataclass(frozen=True)
class Weight:
    source: Any  # kept alive, since its id is part of the key
    on_device: jax.Array


class Engine:
    """`devices` and `config` are those of its session or context, for passes to see."""

    def __init__(
        self,
        device: Device,
        precision: str,
        resources: ResourceStore,
        devices: Sequence[Device] = (),
        config: ConfigProto | None = None,
    ) -> None:
        if precision not in PRECISIONS:
            raise InvalidArgumentError(
                f"there is no precision {precision!r}; the choices are {', '.join(PRECISIONS)}"
            )
        if unknown := unmeasured.requested().difference(unmeasured.PATHS):
            raise InvalidArgumentError(
                f"{unmeasured.VARIABLE} names {min(unknown)!r}; "
                f"the choices are all, {', '.join(unmeasured.PATHS)}"
            )
        self.device = device
        self.batch_sharding: jax.sharding.NamedSharding | None = None
        self.sharding: jax.sharding.Sharding = jax.sharding.make_single_device_sharding(
            device.jax_device
        )
        self.target = Target(device.type.lower(), precision)
        self._lacked = {np.dtype(object), *(d.numpy for d in lacked_dtypes(self.target.platform))}
        self.resources = resources
        names = [each.name for each in devices or [device]]
        self.setting = Setting(device.name, names, config or ConfigProto())
        self.is_closed = False
        self.workspaces = Workspaces(self.sharding)
        self._pages = HugePages()
        self._weights: weakref.WeakValueDictionary[Hashable, Weight]
        self._weights = weakref.WeakValueDictionary()

    def split_batches(self, devices: Sequence[Device]) -> None:
        """Has programs split their batch over these devices, each of which holds the weights."""
        if len(kinds := {device.type for device in devices}) > 1:
            raise InvalidArgumentError(
                f"a batch is split over one type of device, not {sorted(kinds)}"
            )
        distinct = list(dict.fromkeys(device.jax_device for device in devices))
        if len(distinct) > 1:
            mesh = jax.sharding.Mesh(np.array(distinct), ("batch",))
            self.sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
            self.batch_sharding = jax.sharding.NamedSharding(
                mesh, jax.sharding.PartitionSpec("batch")
            )

    def shardings_for(
        self, arguments: Sequence[Any], weights: Collection[int]
    ) -> list[jax.sharding.Sharding]:
        """Of a batch that comes from the host, each device is sent only its share."""
        fed = [
            x
            for at, x in enumerate(arguments)
            if type(x) is np.ndarray and x.ndim and at not in weights
        ]
        if self.batch_sharding is None or not fed:
            return [self.sharding] * len(arguments)
        batch = len(max(fed, key=np.size))
        split = {
            id(x) for x in fed if len(x) == batch and not batch % self.batch_sharding.mesh.size
        }
        return [self.batch_sharding if id(x) in split else self.sharding for x in arguments]

    def holds(self, dtype: np.dtype) -> bool:
        """Whether the device keeps such arrays exactly. Only host ops read the others."""
        return dtype not in self._lacked

    def place(self, array: np.ndarray | jax.Array) -> jax.Array:
        """An array that never changes, on the device. On a CPU the two may share memory."""
        if isinstance(array, jax.Array) and array.sharding == self.sharding:
            return array
        with jax.enable_x64(True):
            placed: jax.Array = jax.device_put(array, self.sharding)
        return placed

    def place_weight(self, array: np.ndarray | jax.Array) -> jax.Array:
        """`place`, for an array that many calls will read."""
        if self.target.platform == "cpu" and isinstance(array, np.ndarray):
            array = self._pages.copy(array)
        return self.place(array)

    def take(self, value: Any) -> Any:
        """Any value, fit to be an argument here: another device's array is copied."""
        return self.place(value) if isinstance(value, jax.Array) else value

    def weight(self, source: Any, steps: tuple[Step, ...] = ()) -> Weight:
        """Places a function of a fixed array once, for all who hold on to the result."""
        key = id(source), steps
        if (weight := self._weights.get(key)) is None:
            placed = self.place_weight(follow(steps, np.asarray(source)))
            weight = self._weights[key] = Weight(source, placed)
        return weight

    def settle(self, variable: Variable) -> None:
        """Moves a value that the host wrote to the device, where it then stays."""
        with self.resources.update_lock:
            if type(variable.value) is np.ndarray and self.holds(variable.value.dtype):
                variable.value = self.place_weight(variable.value)

    def close(self) -> None:
        self.is_closed = True
        self.resources.clear()
        self.workspaces.clear()
