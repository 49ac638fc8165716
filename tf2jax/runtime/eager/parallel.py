"""A custom device that runs each op once on each of its components."""

import copy
import functools
import itertools
import threading
from collections.abc import Hashable, Sequence
from typing import Any, Self

from tf2jax.compiler.passes import apply_part_passes, apply_passes
from tf2jax.compiler.pipeline import lower_call, lower_function
from tf2jax.dtypes import DType
from tf2jax.errors import InternalError, InvalidArgumentError, UnimplementedError
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.runtime.devices import Device, rank_order, short_names
from tf2jax.runtime.eager.backends import PACK, UNPACK, CustomDevice, DeviceValue, Invocation
from tf2jax.runtime.eager.calls import MAX_CALLS, SMALL, freeze, resolve_call
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.placement import Literal
from tf2jax.runtime.multi_device.placer import Directory
from tf2jax.runtime.multi_device.rendezvous import at_position
from tf2jax.runtime.multi_device.sharded import ShardedProgram
from tf2jax.runtime.multi_device.teams import in_team, run_steps


class ParallelValue(DeviceValue):
    def __init__(self, components: Sequence[TensorHandle], labels: Sequence[str]) -> None:
        self.components, self._labels = components, labels

    @property
    def shape(self) -> tuple[int | None, ...]:
        shapes = [each.shape for each in self.components]
        if len(set(map(len, shapes))) > 1:
            raise UnimplementedError(f"components of shapes {shapes} have no shape in common")
        return tuple(
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)
        )

    def summarize(self) -> str:
        pairs = zip(self._labels, self.components, strict=True)
        return "{" + ", ".join(f'"{label}": {each.summarize()}' for label, each in pairs) + "}"

    def wait(self) -> None:
        for each in self.components:
            each.block_until_ready()

    def snapshot(self) -> "ParallelValue":
        return ParallelValue([each.snapshot() for each in self.components], self._labels)


class _Scope(threading.local):
    depth = 0


class ParallelDevice(CustomDevice):
    """Registers itself with `context`. Components may repeat, be remote, or be parallel in turn.

    An op must be placed on it, by `device=parallel.name`, or by being inside `with parallel:` and
    having one of its tensors as an input.
    """

    def __init__(
        self, context: Context, components: Sequence[str | Device], name: str | None = None
    ) -> None:
        if isinstance(components, str) or not components:
            raise InvalidArgumentError("a parallel device needs a list of one or more devices")
        self.context = context
        self.components = [context.find_device(each) for each in components]
        self._labels = short_names(self.components)
        self.repeats_a_device = len(set(self.components)) < len(self.components)
        self._scope = _Scope()
        self._programs: dict[Hashable, ShardedProgram | None] = {}
        self._version = 0
        names = (f"{context.task}/device:CUSTOM:{index}" for index in itertools.count())
        name = name or next(itertools.filterfalse(context.is_custom_device, names))
        self.device = context.register_custom_device(name, self)
        self.name = self.device.name

    def __repr__(self) -> str:
        return f"<ParallelDevice {self.name} of {', '.join(self._labels)}>"

    def __enter__(self) -> Self:
        self._scope.depth += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.depth -= 1

    def pack(self, values: Sequence[Any]) -> TensorHandle:
        """One tensor of this device, from a tensor or array for each component."""
        return self.context.execute(PACK, values, {"N": len(values)}, device=self.name)[0]

    def unpack(self, tensor: TensorHandle) -> list[TensorHandle]:
        attrs = {"num_replicas": len(self.components)}
        return self.context.execute(UNPACK, [tensor], attrs, device=self.name)

    def copy_in(self, handle: TensorHandle, device: Device) -> TensorHandle:
        raise UnimplementedError(f"nothing is copied to {self.name}; pack a tensor per component")

    def copy_out(self, handle: TensorHandle, device: Device) -> TensorHandle:
        raise UnimplementedError(f"nothing is copied from {self.name}; unpack the tensor")

    def clear_caches(self) -> None:
        self._programs = {}

    def execute(self, call: Invocation) -> list[TensorHandle]:
        if not (call.is_placed or self._scope.depth):
            raise InternalError(
                f"{call.op} has an input on {self.name}, but is not placed there; give it that "
                "device, execute it inside `with parallel:`, or unpack its inputs"
            )
        if call.op == PACK:
            return [self._pack(call)]
        if call.op == UNPACK:
            return self._unpack(call)
        calls = self.split(call)
        results = self._run_sharded(calls) or self._run_each(calls)
        return [self.join(outputs) for outputs in zip(*results, strict=True)]

    def split(self, call: Invocation) -> list[Invocation]:
        """The call of each component. All get the inputs that were given as Python values."""
        count = len(self.components)
        columns = [[x] * count if type(x) is Literal else self._parts(call, x) for x in call.inputs]
        return [
            call._replace(
                inputs=[column[at] for column in columns],
                device=self.context.find_device(component),
                is_placed=True,
            )
            for at, component in enumerate(self.components)
        ]

    def join(self, components: Sequence[TensorHandle]) -> TensorHandle:
        dtypes = [each.dtype for each in components]
        if len(set(dtypes)) > 1:
            raise InternalError(f"the components of a tensor need one dtype, but have {dtypes}")
        value = ParallelValue(components, self._labels)
        return TensorHandle(value, dtypes[0], self.device, self.context)

    def _parts(self, call: Invocation, tensor: TensorHandle) -> Sequence[TensorHandle]:
        if tensor.device is not self.device:
            raise InvalidArgumentError(
                f"{call.op} is placed on {self.name}, but an input is on {tensor.device.name}; "
                "pack a tensor for each component"
            )
        value: ParallelValue = tensor.value
        return value.components

    def _pack(self, call: Invocation) -> TensorHandle:
        self._check_count(call, len(call.inputs))
        components = []
        for tensor, device in zip(call.inputs, self.components, strict=True):
            if tensor.device is self.device:
                raise InvalidArgumentError(f"a tensor of {self.name} cannot be packed for it again")
            stays = tensor.dtype is DType.resource
            components.append(tensor if stays else self.context.copy_to_device(tensor, device))
        return self.join(components)

    def _unpack(self, call: Invocation) -> list[TensorHandle]:
        self._check_count(call, call.attrs.get("num_replicas"))
        if len(call.inputs) != 1:
            raise InvalidArgumentError(f"{UNPACK} takes one input, not {len(call.inputs)}")
        return [copy.copy(each) for each in self._parts(call, call.inputs[0])]

    def _check_count(self, call: Invocation, count: int | None) -> None:
        if count != len(self.components):
            raise InvalidArgumentError(
                f"{self.name} has {len(self.components)} components, but {call.op} has {count}"
            )

    def _run_each(self, calls: list[Invocation]) -> list[list[TensorHandle]]:
        context = self.context
        # A plain op waits for no other, and XLA returns before it has finished.
        if not context.may_span(calls[0].op) and not any(call.device.backend for call in calls):
            return [call.execute_on(call.device, call.inputs) for call in calls]
        results: list[list[TensorHandle]] = [[] for _ in calls]

        def run(index: int, call: Invocation) -> None:
            with context.synchronously(), at_position(index):
                results[index] = call.execute_on(call.device, call.inputs)

        context.executor.wait()
        with in_team(is_closed=True):
            run_steps(
                [functools.partial(run, *pair) for pair in enumerate(calls)], [()] * len(calls)
            )
        return results

    def _run_sharded(self, calls: list[Invocation]) -> list[list[TensorHandle]] | None:
        """None if the call is better left to the components, or cannot be one program."""
        first, context = calls[0], self.context
        if not self._is_worth_sharding(first) or any(call.device.backend for call in calls):
            return None
        if any(
            x.device is not call.device and type(x) is not Literal
            for call in calls
            for x in call.inputs
        ):
            return None
        if first.cancellation is not None and first.cancellation.is_cancelled:
            return None
        ranked = sorted(range(len(calls)), key=lambda at: rank_order(calls[at].device))
        if (program := self._program([calls[at] for at in ranked])) is None:
            return None
        context.executor.wait()
        results = program([[x.value for x in calls[at].inputs] for at in ranked])
        return results and [
            [
                TensorHandle(y, dtype, call.device, context)
                for y, dtype in zip(results[ranked.index(at)], program.dtypes, strict=True)
            ]
            for at, call in enumerate(calls)
        ]

    def _is_worth_sharding(self, call: Invocation) -> bool:
        if call.op in COLLECTIVES:
            tensors = [x for x in call.inputs[:1] if x.device.backend is None]
            return any(x.size > SMALL or call.device.type != "CPU" for x in tensors)
        if call.op == "SymbolicGradient":
            return getattr(call.attrs.get("f"), "name", None) in self.context.library
        return self.context.may_span(call.op)

    def _program(self, calls: list[Invocation]) -> ShardedProgram | None:
        call, library = calls[0], self.context.library
        if self._version != library.removals or len(self._programs) >= MAX_CALLS:
            self._programs, self._version = {}, library.removals
        dtypes = [tensor.dtype for tensor in call.inputs]
        key = call.op, freeze(call.attrs), call.device, *dtypes
        if key not in self._programs:
            self._programs[key] = self._prepare(call, [each.device for each in calls])
        return self._programs[key]

    def _prepare(self, call: Invocation, devices: list[Device]) -> ShardedProgram | None:
        context, dtypes = self.context, [tensor.dtype for tensor in call.inputs]
        is_distinct = len({device.jax_device for device in devices}) == len(devices) > 1
        if not is_distinct or len({device.type for device in devices}) > 1:
            return None
        engines = list(map(context.engine_on, devices))
        library = context.library
        site, reference, body = resolve_call(context.op_def(call.op), call.attrs, dtypes, library)
        if body is None:
            return ShardedProgram.of(functools.partial(lower_call, library, site, dtypes), engines)
        directory, setting = Directory(context.list_devices(), alone=()), engines[0].setting
        if not all(directory.confines(body.graph.operations, device) for device in devices):
            return None
        body = apply_passes(body, setting, reference.name)
        if not directory.confines(body.graph.operations, devices[0]):
            return None
        body = apply_part_passes(body, setting, reference.name)
        lower = functools.partial(lower_function, site, reference, body, dtypes)
        return ShardedProgram.of(lower, engines)
