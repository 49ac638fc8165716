"""Finds JAX devices by the names that users and TensorFlow give them."""

import re
from dataclasses import dataclass
from typing import Any

import jax

from tf2jax.errors import InvalidArgumentError

type JaxDevice = Any  # jax.Device is not a valid annotation for a type checker

LOCAL_TASK = "/job:localhost/replica:0/task:0"
_NAME = re.compile(
    r"(?:/job:(?P<job>\w+|\*))?(?:/replica:(?P<replica>\d+|\*))?(?:/task:(?P<task>\d+|\*))?"
    r"(?:(?:/device:|/|^)(?P<type>[a-z]\w*)(?::(?P<index>\d+|\*))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Device:
    """A logical device. Several CPUs may share one XLA device, whose number is process-wide."""

    type: str
    index: int
    jax_device: JaxDevice

    @property
    def name(self) -> str:
        return f"{LOCAL_TASK}/device:{self.type}:{self.index}"

    @property
    def memory_bytes(self) -> int:
        """0 where the platform does not say, as for the CPU."""
        return int((self.jax_device.memory_stats() or {}).get("bytes_limit", 0))

    @property
    def incarnation(self) -> int:
        """Tells this device from one of the same name in another session."""
        return id(self)

    def __repr__(self) -> str:
        return f"<device {self.name}>"

    def matches(self, name: str) -> bool:
        """Whether a full or partial name, such as "/device:CPU:0" or "gpu", fits this device."""
        parts = _NAME.fullmatch(name)
        if parts is None:
            raise InvalidArgumentError(f"{name!r} is not a device name like 'GPU:0'")
        own = {"job": "localhost", "replica": 0, "task": 0, "type": self.type, "index": self.index}
        return all(
            wanted in (None, "*") or wanted.lower().replace("cuda", "gpu") == str(own[key]).lower()
            for key, wanted in parts.groupdict().items()
        )


def local_devices(counts: dict[str, int] | None = None) -> list[Device]:
    """CPUs first. `counts` sets the number of CPUs and limits that of other types."""
    counts = counts or {}
    cpus = jax.local_devices(backend="cpu")
    devices = [Device("CPU", i, cpus[i % len(cpus)]) for i in range(counts.get("CPU", len(cpus)))]
    if (kind := jax.default_backend().upper()) != "CPU":
        found = jax.local_devices()[: counts.get(kind)]
        devices += [Device(kind, index, device) for index, device in enumerate(found)]
    return devices


def choose_device(devices: list[Device], wanted: str | Device | JaxDevice | None) -> Device:
    """The best of the devices that fit `wanted`: an accelerator if there is one."""
    if isinstance(wanted, Device):
        wanted = wanted.name
    fitting = [
        device
        for device in devices
        if wanted is None
        or (device.matches(wanted) if isinstance(wanted, str) else device.jax_device == wanted)
    ]
    if not fitting:
        choices = ", ".join(f"{device.type}:{device.index}" for device in devices)
        raise InvalidArgumentError(f"there is no device {wanted!r}; the choices are {choices}")
    return min(fitting, key=lambda device: device.type == "CPU")
