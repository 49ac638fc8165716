"""One handle for like tensors on several devices, of which each op takes its own device's."""

from collections.abc import Sequence

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.backends import DeviceBackend, DeviceValue, Invocation
from tf2jax.runtime.eager.handle import TensorHandle


class Packed(DeviceValue):
    def __init__(self, components: Sequence[TensorHandle]) -> None:
        first = components[0]
        for each in components:
            if each.is_packed:
                raise InvalidArgumentError("a packed tensor cannot be packed again")
            if each.dtype is not first.dtype or each.shape != first.shape:
                raise InvalidArgumentError(
                    f"packed tensors must be alike, but one is {first.dtype}{list(first.shape)} "
                    f"and another {each.dtype}{list(each.shape)}"
                )
        self.components = list(components)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components[0].shape

    def summarize(self) -> str:
        return f"packed from {', '.join(each.device.name for each in self.components)}"

    def wait(self) -> None:
        for each in self.components:
            each.block_until_ready()

    def snapshot(self) -> "Packed":
        return Packed([each.snapshot() for each in self.components])

    def component_on(self, device: Device) -> TensorHandle:
        for each in self.components:
            if each.device.name == device.name:
                return each
        raise InvalidArgumentError(f"it is {self.summarize()}, so it has no part on {device.name}")


class Composite(DeviceBackend):
    """The backend of the COMPOSITE devices, of which there is one for each list of devices."""

    def execute(self, call: Invocation) -> list[TensorHandle]:
        raise InvalidArgumentError(f"no op runs on {call.device.name}; choose one of its devices")

    def copy_in(self, handle: TensorHandle, device: Device) -> TensorHandle:
        raise UnimplementedError(f"nothing is copied to {device.name}; use create_packed_handle")

    def copy_out(self, handle: TensorHandle, device: Device) -> TensorHandle:
        packed: Packed = handle.value
        return packed.component_on(device)
