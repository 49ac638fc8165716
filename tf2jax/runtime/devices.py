"""Finds JAX devices by the names that users and TensorFlow give them."""

import functools
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax

from tf2jax.errors import InvalidArgumentError

if TYPE_CHECKING:
    from tf2jax.runtime.eager.backends import DeviceBackend

type JaxDevice = Any  # jax.Device is not a valid annotation for a type checker

LOCAL_TASK = "/job:localhost/replica:0/task:0"
COMPOSITE = "COMPOSITE"  # the type of a packed handle's device
_NAME = re.compile(
    r"(?:/job:(?P<job>\w+|\*))?(?:/replica:(?P<replica>\d+|\*))?(?:/task:(?P<task>\d+|\*))?"
    r"(?:(?:/device:|/|^)(?P<type>[a-z]\w*)(?::(?P<index>\d+|\*))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Device:
    """A logical device. Several CPUs may share one XLA device, whose number is process-wide.

    A device of another task, or a custom one, has a `backend` in place of a `jax_device`.
    """

    type: str
    index: int
    jax_device: JaxDevice
    task: str = LOCAL_TASK
    backend: "DeviceBackend | None" = None
    # Tells this device from an earlier one of the same name. Seeding `random` leaves it random.
    incarnation: int = field(default_factory=lambda: secrets.randbits(63) | 1, compare=False)

    @classmethod
    def from_name(cls, name: str, backend: "DeviceBackend") -> "Device":
        parts = parse_name(name)
        if len(parts) < 5:
            raise InvalidArgumentError(
                f"{name!r} is not a full device name like '{LOCAL_TASK}/device:CUSTOM:0'"
            )
        task = task_name(parts["job"], int(parts["task"]), int(parts["replica"]))
        return cls(parts["type"], int(parts["index"]), None, task, backend)

    @functools.cached_property
    def name(self) -> str:
        return f"{self.task}/device:{self.type}:{self.index}"

    @property
    def memory_bytes(self) -> int:
        """0 where the platform does not say, as for the CPU."""
        statistics = self.jax_device.memory_stats() if self.backend is None else None
        return int((statistics or {}).get("bytes_limit", 0))

    def __repr__(self) -> str:
        return f"<device {self.name}>"

    def matches(self, name: str) -> bool:
        """Whether a full or partial name, such as "/device:CPU:0" or "gpu", fits this device."""
        return parse_name(name).items() <= parse_name(self.name).items()


def task_name(job: str, task: int, replica: int = 0) -> str:
    return f"/job:{job}/replica:{replica}/task:{task}"


@functools.lru_cache(maxsize=1024)
def parse_name(name: str) -> Mapping[str, str]:
    """Whichever of job, replica, task, type and index the name gives."""
    found = _NAME.fullmatch(name)
    if found is None:
        raise InvalidArgumentError(f"{name!r} is not a device name like 'GPU:0'")
    parts = {key: part for key, part in found.groupdict().items() if part not in (None, "*")}
    if "type" in parts:
        parts["type"] = parts["type"].upper().replace("CUDA", "GPU")
    return parts


def local_devices(counts: dict[str, int] | None = None, task: str = LOCAL_TASK) -> list[Device]:
    """CPUs first. `counts` sets the number of CPUs and limits that of other types."""
    counts = counts or {}
    cpus = jax.local_devices(backend="cpu")
    count = counts.get("CPU", len(cpus))
    devices = [Device("CPU", index, cpus[index % len(cpus)], task) for index in range(count)]
    if (kind := jax.default_backend().upper()) != "CPU":
        found = jax.local_devices()[: counts.get(kind)]
        devices += [Device(kind, index, device, task) for index, device in enumerate(found)]
    return devices


def choose_device(devices: Sequence[Device], wanted: str | Device | JaxDevice | None) -> Device:
    """The best of the devices that fit `wanted`: a local one, and then an accelerator."""
    if isinstance(wanted, Device):
        wanted = wanted.name
    fitting = [
        device
        for device in devices
        if wanted is None
        or (device.matches(wanted) if isinstance(wanted, str) else device.jax_device == wanted)
    ]
    if not fitting:
        choices = ", ".join(short_names(devices))
        raise InvalidArgumentError(f"there is no device {wanted!r}; the choices are {choices}")
    return min(fitting, key=lambda device: (device.backend is not None, device.type == "CPU"))


def rank_order(device: Device) -> tuple[str, int, int, str, int]:
    """The key by which TensorFlow sorts the members of a collective."""
    parts = parse_name(device.name)
    return parts["job"], int(parts["replica"]), int(parts["task"]), device.type, device.index


def short_names(devices: Sequence[Device]) -> list[str]:
    """Like "CPU:0" if the devices are all of one task, and otherwise their full names."""
    is_one_task = len({device.task for device in devices}) == 1
    return [f"{device.type}:{device.index}" if is_one_task else device.name for device in devices]
