"""Cuts a graph into steps that each run on one device.

A step is a part (a graph of its own, which compiles as one), a collective, or a call or control
flow node whose functions span devices, and have layouts in turn. Parts are as large as they can be
without making a cycle, and without making anything wait for a collective that it did not depend on.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tf2jax.compiler.lowering import function_effects
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.ops.rules import Effect
from tf2jax.runtime.devices import Device
from tf2jax.runtime.multi_device.clusters import Cluster, Clustering
from tf2jax.runtime.multi_device.operations import CASES, IFS, WHILES, Sources, callees, membership
from tf2jax.runtime.multi_device.parts import Extraction
from tf2jax.runtime.multi_device.placer import Directory, Placer

_UNLISTED = ("Const", "Identity", "NoOp", "Placeholder")  # Lowering leaves no node for them.


@dataclass(eq=False)
class Step:
    """It has a `body` if it is a part, and otherwise an `operation`. Tensors are numbered."""

    device: Device
    after: set["Step"] = field(default_factory=set)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    body: FunctionBody | None = None
    operation: Operation | None = None
    inner: list["Layout"] = field(default_factory=list)


@dataclass(eq=False)
class Layout:
    """The inputs are the first tensors. `prefix` goes before the names of the nodes."""

    prefix: str
    steps: list[Step]
    outputs: list[int]
    output_devices: list[Device]
    placement: Mapping[Operation, Device] = field(default_factory=dict)

    @property
    def only_device(self) -> Device | None:
        """The device, if the whole graph may just as well run there as it is."""
        if len(self.steps) != 1 or self.steps[0].body is None:
            return None
        [step] = self.steps
        return step.device if all(each == step.device for each in self.output_devices) else None

    def device_names(self) -> dict[Operation, str]:
        return {operation: device.name for operation, device in self.placement.items()}

    def op_types(self) -> Iterator[str]:
        for step in self.steps:
            for layout in step.inner:
                yield from layout.op_types()
            operations = [step.operation] if step.body is None else step.body.graph.operations
            yield from (op.op_type for op in operations if op and op.op_type not in _UNLISTED)


def lay_out_function(
    body: FunctionBody,
    input_devices: Sequence[Device],
    device: Device,
    directory: Directory,
    prefix: str,
    callers: Collection[Graph] = (),
) -> Layout:
    body = body._replace(control_outputs=function_effects(body))
    inputs = dict(zip(body.inputs, input_devices, strict=True))
    is_near = all(place == device for x, place in inputs.items() if x.dtype is DType.resource)
    if is_near and directory.confines(body.graph.operations, device):
        return _whole(body, device, prefix)
    sources = Sources(inputs, is_session=False)
    placer = Placer(directory, sources, device, inputs)
    return _Cutter(body, sources, placer, directory, prefix, {*callers, body.graph}).cut({}, ())


def lay_out_run(
    run: FunctionBody,
    dtypes: Sequence[DType],
    done: Collection[Operation],
    device: Device,
    directory: Directory,
) -> Layout:
    """For a session: `run` holds the feeds, fetches and targets, and `done` needs no running."""
    inputs = dict.fromkeys(run.inputs, device)
    if directory.confines(ancestors(run.outputs, run.control_outputs, inputs), device):
        return _whole(run, device, "")
    sources = Sources(inputs, is_session=True)
    cutter = _Cutter(run, sources, Placer(directory, sources, device, inputs), directory, "", ())
    return cutter.cut(dict(zip(run.inputs, dtypes, strict=True)), done)


def _whole(body: FunctionBody, device: Device, prefix: str) -> Layout:
    inputs = list(range(len(body.inputs)))
    outputs = [len(inputs) + at for at in range(len(body.outputs))]
    step = Step(device, set(), inputs, outputs, body)
    return Layout(prefix, [step], outputs, [device] * len(outputs))


@dataclass(eq=False)
class _Draft:
    step: Step
    stage: int
    blockers: frozenset[Step]  # the steps before it that may wait for a collective's other members
    operations: list[Operation] = field(default_factory=list)
    exports: dict[Output, int] = field(default_factory=dict)


class _Cutter:
    def __init__(
        self,
        body: FunctionBody,
        sources: Sources,
        placer: Placer,
        directory: Directory,
        prefix: str,
        callers: Collection[Graph],
    ) -> None:
        self._body, self._sources, self._placer = body, sources, placer
        self._directory, self._prefix, self._callers = directory, prefix, callers
        self._numbers = itertools.count(len(body.inputs))
        self._arguments = {tensor: at for at, tensor in enumerate(body.inputs)}
        self._drafts: dict[Step, _Draft] = {}
        self._open: dict[tuple[Device, int, frozenset[Step]], _Draft] = {}
        self._homes: dict[Operation, _Draft] = {}
        self._members: dict[Hashable, Step] = {}  # the latest collective in each place of a group
        # Handles may be aliases, so all the state of a device counts as one.
        self._last_write: dict[Device, Step] = {}
        self._reads: dict[Device, set[Step]] = defaultdict(set)

    def cut(self, dtypes: Mapping[Output, DType], done: Collection[Operation]) -> Layout:
        self._clustering = Clustering(self._body, self._sources, done)
        for cluster in self._clustering.clusters:
            self._add(cluster)
        everything = set(self._drafts)
        outputs = [self._result(tensor, everything) for tensor in self._body.outputs]
        devices = list(map(self._placer.device_of, self._body.outputs))
        self._awaited = {*self._body.control_outputs}
        self._awaited.update(each for op in self._homes for each in op.control_inputs)
        drafts = sorted(self._drafts.values(), key=lambda draft: draft.stage)
        for draft in reversed(drafts):  # What a part imports, earlier ones must export.
            if draft.step.operation is None:
                self._extract(draft, dtypes)
        steps = _without_idle([draft.step for draft in drafts])
        return Layout(self._prefix, steps, outputs, devices, self._placer.devices)

    def _add(self, cluster: Cluster) -> None:
        operations, placer = cluster.operations, self._placer
        device, first = placer.place(operations), operations[0]
        after = {self._homes[source.operations[0]].step for source in cluster.after}
        is_collective = len(operations) == 1 and first.op_type in COLLECTIVES and not first.defect
        inner = self._inner_layouts(first, device) if len(operations) == 1 else []
        effect, states = self._state_used(operations, device, is_collective)
        for state in states:
            after.update([self._last_write[state]] if state in self._last_write else ())
            after.update(self._reads[state] if effect is Effect.WRITES else ())
        if is_collective or inner:
            draft = self._lone_step(first, device, after, inner)
        else:
            draft = self._part(device, after)
            draft.operations += operations
        if is_collective and (place := membership(first)) is not None:
            self._claim((device, place), draft)
        self._homes.update(dict.fromkeys(operations, draft))
        for state in states:
            if effect is Effect.WRITES:
                self._last_write[state], self._reads[state] = draft.step, set()
            else:
                self._reads[state].add(draft.step)

    def _claim(self, place: Hashable, draft: _Draft) -> None:
        """Two that could run at once might meet each other, or each other's counterparts."""
        earlier = self._members.get(place, draft.step)
        if earlier not in draft.blockers:
            pair = earlier.operation, draft.step.operation
            names = " and ".join(repr(operation.name) for operation in pair if operation)
            raise InvalidArgumentError(
                f"collectives {names} have the same device and keys, and neither waits for the "
                "other; give each an instance_key of its own, or add a control input"
            )
        self._members[place] = draft.step

    def _state_used(
        self, operations: list[Operation], device: Device, is_collective: bool
    ) -> tuple[Effect, set[Device]]:
        states = [x for operation in operations for x in self._sources.state_of(operation)]
        if is_collective:  # It never reads its ordering tokens.
            return Effect.READS, {self._placer.device_of(x) for x in states if x.is_ref}
        twins = [twin for op in operations for twin in self._clustering.replayed_by(op)]
        devices = set(self._placer.resource_devices([*operations, *twins]))
        effect = max(self._clustering.effects[operation] for operation in operations)
        if not devices and (states or effect is Effect.WRITES):
            devices.add(device)
        return effect, devices

    def _inner_layouts(self, operation: Operation, device: Device) -> list[Layout]:
        """Nothing if the node calls no function, or if what it calls can stay on its device."""
        bodies = callees(operation)
        arguments = operation.inputs[operation.op_type in (*IFS, *CASES) :]
        if not bodies or any(body.graph in self._callers for body in bodies):
            return []
        if not _fits(operation, bodies, arguments):
            return []  # Lowering reports it.
        places = [
            self._placer.device_of(x) if x.dtype is DType.resource else device for x in arguments
        ]
        if set(places) <= {device} and self._directory.confines_callees(operation, device):
            return []
        prefix = f"{self._prefix}{operation.name}/"
        return [
            lay_out_function(body, places, device, self._directory, prefix, self._callers)
            for body in bodies
        ]

    def _lone_step(
        self, operation: Operation, device: Device, after: set[Step], inner: list[Layout]
    ) -> _Draft:
        step = Step(device, set(after), operation=operation, inner=inner)
        for tensor in map(self._sources.origin, operation.inputs):
            if self._sources.is_repeated(tensor):
                part = self._part(self._supplier(tensor, device), after)
                step.after.add(part.step)
                step.inputs.append(self._export(part, tensor))
            else:
                step.inputs.append(self._number(tensor))
        stage, blockers = self._position(None, step.after)
        draft = self._drafts[step] = _Draft(step, stage, blockers | {step})
        step.outputs = [self._export(draft, tensor) for tensor in operation.outputs]
        if inner:
            self._placer.note_outputs(operation, inner[-1].output_devices)
        return draft

    def _supplier(self, tensor: Output, user: Device) -> Device:
        return self._placer.device_of(tensor) if self._sources.is_state(tensor) else user

    def _part(self, device: Device, after: set[Step]) -> _Draft:
        key = device, *self._position(device, after)
        if (draft := self._open.get(key)) is None:
            draft = self._open[key] = _Draft(Step(device), *key[1:])
            self._drafts[draft.step] = draft
        draft.step.after |= after - {draft.step}
        return draft

    def _position(
        self, device: Device | None, after: Iterable[Step]
    ) -> tuple[int, frozenset[Step]]:
        earlier = [self._drafts[step] for step in after]
        blockers = frozenset[Step]().union(*(draft.blockers for draft in earlier))
        stages = []
        for draft in earlier:
            can_join = device and self._open.get((device, draft.stage, blockers)) is draft
            stages.append(draft.stage + (not can_join))
        return max(stages, default=0), blockers

    def _export(self, draft: _Draft, tensor: Output) -> int:
        if tensor not in draft.exports:
            draft.exports[tensor] = next(self._numbers)
        return draft.exports[tensor]

    def _number(self, tensor: Output) -> int:
        if tensor in self._arguments:
            return self._arguments[tensor]
        return self._export(self._homes[tensor.operation], tensor)

    def _result(self, tensor: Output, everything: set[Step]) -> int:
        """As on one device, a ref is read when all else is done."""
        origin = self._sources.origin(tensor)
        if tensor.operation in self._homes and self._clustering.is_guarded(tensor):
            return self._number(tensor)
        if not self._sources.is_repeated(origin):
            return self._number(origin)
        part = self._part(self._placer.device_of(origin), everything if origin.is_ref else set())
        return self._export(part, origin)

    def _extract(self, draft: _Draft, dtypes: Mapping[Output, DType]) -> None:
        clustering, sources = self._clustering, self._sources
        outer = [op for op in draft.operations if not clustering.is_in_loop(op)]
        effects = {op: clustering.effects[op] for op in draft.operations}
        reads_ref = {op for op in outer if any(x.is_ref for x in sources.state_of(op))}
        ordered = [op for op in outer if effects[op] or op in reads_ref]
        order: list[tuple[Operation, Operation]] = []
        if Effect.WRITES in effects.values():
            last = None
            for operation in ordered:
                order += [(last, operation)] if last else []
                last = last if clustering.is_conditional(operation) else operation
        targets = [
            op
            for op in outer
            if effects[op] is Effect.WRITES
            or (order and op in ordered)
            or (op in self._awaited and op.op_type != "NoOp")
        ]
        extraction = Extraction(self._body.graph.library, draft.operations, sources, dtypes)
        step = draft.step
        step.body = extraction.finish(list(draft.exports), targets, order)
        step.inputs = list(map(self._number, extraction.imports))
        step.outputs = list(draft.exports.values())


def _fits(operation: Operation, bodies: list[FunctionBody], arguments: list[Output]) -> bool:
    def dtypes(tensors: Sequence[Output]) -> list[DType | None]:
        return [tensor.dtype for tensor in tensors]

    is_loop = operation.op_type in WHILES
    return (
        all(dtypes(body.inputs) == dtypes(arguments) for body in bodies)
        and all(dtypes(body.outputs) == dtypes(operation.outputs) for body in bodies[is_loop:])
        and (not is_loop or len(bodies[0].outputs) == 1)
    )


def _without_idle(steps: list[Step]) -> list[Step]:
    """Drops the parts that only pass control edges on."""
    idle = {s for s in steps if s.body is not None and not s.outputs and not s.body.control_outputs}
    for step in steps:
        step.after = {
            kept for each in step.after for kept in (each.after if each in idle else [each])
        }
    return [step for step in steps if step not in idle]
