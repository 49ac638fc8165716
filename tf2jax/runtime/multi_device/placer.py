"""Gives operations their devices."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.runtime.devices import COMPOSITE, Device, choose_device
from tf2jax.runtime.multi_device.operations import COPIES, Sources, callees

_FOLLOWERS = (*COPIES, "Rank", "Shape", "ShapeN", "Size")


class Directory:
    """Resolves the names that nodes give. One that no device fits is an error if `is_strict`."""

    def __init__(
        self,
        devices: Sequence[Device],
        is_strict: bool = False,
        alone: Collection[str] = COLLECTIVES,
    ) -> None:
        self._devices, self._is_strict = devices, is_strict
        self._alone = alone  # the ops that cannot share a program
        self._confined: dict[tuple[Graph, Device], bool] = {}

    def find(self, operation: Operation, default: Device) -> Device | None:
        """What a partial name leaves open is taken from `default`, where that can be."""
        name = operation.device
        try:
            if not name or default.matches(name):
                return default if name else None
            fitting = [device for device in self._devices if device.matches(name)]
            nearby = [device for device in fitting if device.task == default.task]
            return choose_device(nearby or fitting or self._devices, name)
        except InvalidArgumentError as error:
            if self._is_strict:
                raise error.within(operation.label) from None
            return None

    def confines(self, operations: Iterable[Operation], device: Device) -> bool:
        """Whether the operations, and all that they call, can be one program on `device`."""
        for operation in operations:
            is_here = self.find(operation, device) in (None, device)
            if operation.op_type in self._alone or not is_here:
                return False
            if not self.confines_callees(operation, device):
                return False
        return True

    def confines_callees(self, operation: Operation, device: Device) -> bool:
        for body in callees(operation):
            if (key := (body.graph, device)) not in self._confined:
                self._confined[key] = True  # for as long as it may be calling itself
                self._confined[key] = self.confines(body.graph.operations, device)
            if not self._confined[key]:
                return False
        return True


class Placer:
    """A resource has the first say, then colocation, then the node's own request.

    Operations are placed in an order that has producers first.
    """

    def __init__(
        self,
        directory: Directory,
        sources: Sources,
        default: Device,
        inputs: Mapping[Output, Device],
    ) -> None:
        self._directory, self._sources, self._default = directory, sources, default
        self._tensors = dict(inputs)
        self._arguments = {
            x.operation: device for x, device in inputs.items() if sources.is_state(x)
        }
        self.devices: dict[Operation, Device] = {}

    def place(self, operations: Sequence[Operation]) -> Device:
        """One device for all of them. A call's resources do not move it, since it can be split."""
        is_call = len(operations) == 1 and bool(callees(operations[0]))
        pins = [] if is_call else self.resource_devices(operations)
        device = next(filter(None, [*pins, *map(self._requested, operations)]), None)
        first = operations[0]
        if device is None and first.op_type in _FOLLOWERS and first.inputs:
            device = self.devices.get(first.inputs[0].operation)
        self.devices.update(dict.fromkeys(operations, device or self._default))
        return device or self._default

    def resource_devices(self, operations: Sequence[Operation]) -> list[Device]:
        """Where the handles and refs are that the operations take from elsewhere."""
        own = set(operations)
        states = [x for operation in operations for x in self._sources.state_of(operation)]
        found = [self.device_of(x) for x in states if x in self._tensors or x.operation not in own]
        return [device for device in found if device.type != COMPOSITE]

    def device_of(self, tensor: Output) -> Device:
        origin = self._sources.origin(tensor)
        if origin in self._tensors:
            return self._tensors[origin]
        if (operation := origin.operation) not in self.devices:
            # A variable that asks for nothing goes where its users ask to be, in every run.
            users = [use.operation for use in origin.consumers] * self._sources.is_state(origin)
            wishes = map(self._requested, [operation, *users])
            self.devices[operation] = next(filter(None, wishes), self._default)
        return self.devices[operation]

    def note_outputs(self, operation: Operation, devices: Sequence[Device]) -> None:
        self._tensors.update(zip(operation.outputs, devices, strict=True))

    def _requested(self, operation: Operation) -> Device | None:
        group = [operation]
        for member in group:
            group += [leader for leader in _leaders(member) if leader not in group]
        for member in reversed(group):
            device = self._arguments.get(member) or self.devices.get(member)
            if device is not None and device.type != COMPOSITE:
                return device
            if device := self._directory.find(member, self._default):
                return device
        return None


def _leaders(operation: Operation) -> list[Operation]:
    """The operations that it asks to be colocated with."""
    groups = () if operation.defect else operation.attrs.get("_class", ())
    groups = groups if isinstance(groups, tuple) else ()
    texts = [name.removeprefix("loc:@") for name in groups if isinstance(name, str)]
    return [leader for text in texts if (leader := operation.graph.find_operation(text))]
