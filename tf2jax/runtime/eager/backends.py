"""How a device that is not one of this process's XLA devices executes ops and holds tensors."""

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tf2jax.errors import UnimplementedError
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.cancellation import CancellationManager

if TYPE_CHECKING:
    from tf2jax.runtime.eager.context import Context
    from tf2jax.runtime.eager.handle import TensorHandle

PACK, UNPACK = "TPUReplicatedInput", "TPUReplicatedOutput"


class DeviceValue(abc.ABC):
    """What a handle on such a device holds. It is collected when its last handle goes."""

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[Any, ...]:
        """Asked for only when it is needed. None is an unknown size; a resource is a scalar."""

    def summarize(self) -> str:
        """The content, for the handle's repr."""
        return "..."

    def wait(self) -> None:  # noqa: B027
        """Returns once the value has been computed, and raises if that failed."""

    def snapshot(self) -> "DeviceValue":
        """For a variable under a tape: a copy that later assignments leave alone."""
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise UnimplementedError("this tensor has no array; use its handle's numpy()")


class Invocation(NamedTuple):
    """One call of an op, or of a function in `context.library`."""

    context: "Context"
    op: str
    inputs: list["TensorHandle"]
    attrs: Mapping[str, Any]  # as the caller gave them, so those that inputs imply may be absent
    device: Device
    is_placed: bool  # whether the device was asked for, as opposed to following from an input
    cancellation: CancellationManager | None

    def execute_on(
        self, device: str | Device, inputs: Sequence["TensorHandle"]
    ) -> list["TensorHandle"]:
        """The same op on another device. Tapes do not see it, having seen this call."""
        return type(self.context).execute(
            self.context, self.op, inputs, self.attrs, device=device, cancellation=self.cancellation
        )


class DeviceBackend(abc.ABC):
    """Every method is called on the caller's thread, whatever the executor."""

    @abc.abstractmethod
    def execute(self, call: Invocation) -> list["TensorHandle"]:
        """The outputs, on any devices."""

    @abc.abstractmethod
    def copy_in(self, handle: "TensorHandle", device: Device) -> "TensorHandle":
        """A tensor of some other device, on this backend's `device`."""

    @abc.abstractmethod
    def copy_out(self, handle: "TensorHandle", device: Device) -> "TensorHandle":
        """One of this backend's tensors, on a `device` that is not its own."""

    def wait(self) -> None:  # noqa: B027
        """Waits for pending calls, then clears and raises their first failure."""

    def clear_caches(self) -> None:  # noqa: B027
        """Does for its devices what `Context.clear_caches` does for the local ones."""


class CustomDevice(DeviceBackend):
    """A device that a user registers. Its ops get their inputs from wherever they are, uncopied."""

    def pack_handles(self, handles: Sequence["TensorHandle"], device: Device) -> "TensorHandle":
        """What `Context.create_packed_handle` gives for tensors of this device."""
        raise UnimplementedError(f"{device.name} cannot pack tensors")

    def pins(self, call: Invocation) -> bool:
        """Whether an unplaced op comes here for having an input here; if not, that is copied."""
        return True

    def delete(self) -> None:
        """Called once: when the context goes, or when registering fails."""
