"""Chooses and orders the operations that a run needs, and finds TF1's loops and conds among them.

A TF1 loop counts as one unit. Every tensor has a guard: the branches that must have been taken for
it to be alive. A Switch adds to the guard, and a Merge keeps what its inputs' guards share.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.graph import Operation, Output

SWITCH = ("Switch", "RefSwitch")
SWITCH_N = "_SwitchN"
MERGE = ("Merge", "RefMerge")
ENTER = ("Enter", "RefEnter")
EXIT = ("Exit", "RefExit")
NEXT = ("NextIteration", "RefNextIteration")


@dataclass(frozen=True)
class Equals:
    """A predicate that no tensor holds: a many-way Switch is a chain of these."""

    index: Output
    branch: int


type Predicate = Output | Equals
type Guard = tuple[tuple[Predicate, bool], ...]


@dataclass(eq=False)
class Loop:
    """A TF1 frame, reduced to the loop variables that the run needs."""

    condition: Operation
    switches: list[Operation]
    exits: list[Operation]
    merges: list[Operation] = field(default_factory=list)
    enters: list[Operation] = field(default_factory=list)
    awaited: list[Operation] = field(default_factory=list)  # outside, by operations inside

    @property
    def name(self) -> str:
        return self.condition.name

    @property
    def inputs(self) -> list[Output]:
        return [enter.inputs[0] for enter in self.enters]

    @property
    def control_inputs(self) -> list[Operation]:
        return [control for enter in self.enters for control in enter.control_inputs] + self.awaited

    @property
    def outputs(self) -> list[Output]:
        return [exit.outputs[0] for exit in self.exits]


type Unit = Operation | Loop


def ancestors(
    tensors: Iterable[Output], targets: Iterable[Operation], given: Collection[Output]
) -> dict[Operation, None]:
    """The operations behind the tensors and targets, stopping at the `given` tensors."""
    found: dict[Operation, None] = {}
    stack = [*(tensor.operation for tensor in tensors if tensor not in given), *targets]
    while stack:
        operation = stack.pop()
        if operation not in found:
            found[operation] = None
            stack += [tensor.operation for tensor in operation.inputs if tensor not in given]
            stack += operation.control_inputs
    return found


def loop_ends(merge: Operation) -> tuple[Operation, Operation] | None:
    """A loop variable's Enter and NextIteration; None for the Merge of a cond."""
    sources = sorted(
        (tensor.operation for tensor in merge.inputs), key=lambda op: op.op_type in NEXT
    )
    if len(sources) == 2 and sources[0].op_type in ENTER and sources[1].op_type in NEXT:
        return sources[0], sources[1]
    return None


def _entered_control(control: Operation) -> Operation | None:
    """The Enter behind an Identity, which is how a node in a loop waits for one outside."""
    if control.op_type != "Identity" or control.defect:
        return None
    enter = control.inputs[0].operation
    if enter.op_type not in ENTER or enter.defect or not enter.attrs["is_constant"]:
        return None
    return None if enter.inputs[0].operation.op_type in (*SWITCH, SWITCH_N) else enter


def _inner_controls(unit: Unit) -> Iterator[Operation]:
    """The control inputs, less the waits that the enclosing loop takes upon itself."""
    for control in unit.control_inputs:
        yield from control.control_inputs if _entered_control(control) else [control]


def _check_sound(operation: Operation) -> None:
    """A loop's shape cannot be read from a malformed part of its frame."""
    if operation.op_type in (*SWITCH, *MERGE, *ENTER, *NEXT, "LoopCond") and operation.defect:
        raise operation.defect


class Loops:
    """The loops among some operations, found by their Exit nodes."""

    def __init__(self, needed: Collection[Operation], given: Collection[Output]) -> None:
        self._given = given
        self._switches: dict[Operation, list[Operation]] = defaultdict(list)
        self._exits: dict[Operation, list[Operation]] = defaultdict(list)
        self._found: dict[Operation, Loop] = {}
        for operation in needed:
            if operation.op_type in SWITCH and len(operation.inputs) == 2:
                self._switches[operation.inputs[1].operation].append(operation)
            elif operation.op_type in EXIT and operation.inputs:
                self._exits[operation.inputs[0].operation].append(operation)

    def unit(self, operation: Operation) -> Unit:
        if operation.op_type not in EXIT or operation.defect is not None:
            return operation
        switch = operation.inputs[0].operation
        _check_sound(switch)
        if switch.op_type not in SWITCH or switch.inputs[1].operation.op_type != "LoopCond":
            raise InvalidArgumentError(
                f"Exit node {operation.name!r} does not follow a loop Switch"
            )
        condition = switch.inputs[1].operation
        if condition not in self._found:
            self._explore(condition)
        return self._found[condition]

    def _explore(self, condition: Operation) -> None:
        switches = self._switches[condition]
        exits = [exit for switch in switches for exit in self._exits[switch]]
        loop = self._found[condition] = Loop(condition, switches, exits)
        seen: set[Unit] = set()
        stack = list(switches)
        while stack:
            unit = self.unit(stack.pop())
            if unit in seen:
                continue
            seen.add(unit)
            if isinstance(unit, Operation):
                _check_sound(unit)
                if unit.op_type in ENTER:
                    loop.enters.append(unit)
                    continue
                if unit.op_type in MERGE and loop_ends(unit):
                    loop.merges.append(unit)
            stack += [tensor.operation for tensor in unit.inputs if tensor not in self._given]
            stack += _inner_controls(unit)
            for enter in filter(None, map(_entered_control, unit.control_inputs)):
                loop.awaited += enter.control_inputs
                loop.awaited += [x.operation for x in enter.inputs if x not in self._given]


class Schedule:
    """The units between `given` tensors and the roots of one block, in the order to lower them."""

    def __init__(
        self,
        loops: Loops,
        given: Collection[Output],
        done: Collection[Operation],
        roots: Iterable[Operation],
    ) -> None:
        self._loops, self._given, self._done = loops, given, done
        self._sources: dict[Unit, list[Unit]] = {}
        self._guards: dict[Unit, Guard] = {}
        self._ignored: list[tuple[Unit, Unit]] = []  # control edges, each with its waiter first
        units = self._units(roots)
        while (order := self._post_order(units)) is None:
            units += [awaited for _, awaited in self._ignored]
        self.units = order
        switches = (*SWITCH, SWITCH_N)
        if any(isinstance(unit, Operation) and unit.op_type in switches for unit in self.units):
            for unit in self.units:
                self._guards[unit] = self._infer_guard(unit)
            self._gather_branches()

    def guard(self, unit: Unit) -> Guard:
        return self._guards.get(unit, ())

    def tensor_guard(self, tensor: Output) -> Guard:
        if not self._guards or tensor in self._given:
            return ()
        operation = tensor.operation
        guard = self.guard(self._loops.unit(operation))
        if operation.op_type == SWITCH_N and operation.defect is None:
            tests = self.branch_tests(operation)[: tensor.index + 1]
            return _union([guard, tuple((test, test.branch == tensor.index) for test in tests)])
        if operation.op_type not in SWITCH or operation.defect is not None:
            return guard
        return _union([guard, ((self._origin(operation.inputs[1]), tensor.index == 1),)])

    def branch_tests(self, switch: Operation) -> list[Equals]:
        """The last output of a many-way Switch needs no test: it takes every other index."""
        index = self._origin(switch.inputs[1])
        return [Equals(index, branch) for branch in range(len(switch.outputs) - 1)]

    def _units(self, operations: Iterable[Operation]) -> list[Unit]:
        return [self._loops.unit(op) for op in operations if op not in self._done]

    def _controls(self, unit: Unit) -> list[Unit]:
        controls = self._units(_inner_controls(unit))
        return [control for control in controls if (unit, control) not in self._ignored]

    def _producers(self, unit: Unit) -> list[Unit]:
        return self._units(tensor.operation for tensor in unit.inputs if tensor not in self._given)

    def _post_order(self, roots: list[Unit]) -> list[Unit] | None:
        """None if it met a cycle, and broke it."""
        self._sources.clear()
        order: dict[Unit, None] = {}
        stack: list[tuple[Unit | None, Iterator[Unit]]] = [(None, iter(roots))]
        while stack:
            source = next(stack[-1][1], None)
            if source is None:
                if (finished := stack.pop()[0]) is not None:
                    order[finished] = None
            elif source not in self._sources:
                self._sources[source] = self._producers(source) + self._controls(source)
                stack.append((source, iter(self._sources[source])))
            elif source not in order:
                path = [unit for unit, _ in stack if unit is not None]
                self._break_cycle(path[path.index(source) :])
                return None
        return list(order)

    def _break_cycle(self, cycle: list[Unit]) -> None:
        """Lets a loop start without waiting for its own results.

        Gradients add a counter to the forward loop. If they are built under a control dependency on
        the loss, it waits for the loss, and TensorFlow runs it behind the others.
        """
        start = next((at for at, unit in enumerate(cycle) if isinstance(unit, Loop)), None)
        edges = [] if start is None else itertools.pairwise([*cycle[start:], *cycle[: start + 1]])
        for waiter, awaited in edges:
            if awaited not in self._producers(waiter):
                self._ignored.append((waiter, awaited))
                return
        raise InvalidArgumentError(
            f"node {cycle[0].name!r} is inside a loop or depends on itself; "
            "only a loop's results can be used outside it"
        )

    def _origin(self, predicate: Output) -> Output:
        """The tensor that a predicate is a copy of, so that equal predicates compare equal."""
        while predicate not in self._given and predicate.operation.inputs:
            if predicate.operation.op_type not in ("Identity", *SWITCH):
                break
            predicate = predicate.operation.inputs[0]
        return predicate

    def _infer_guard(self, unit: Unit) -> Guard:
        if isinstance(unit, Operation) and unit.op_type == "ControlTrigger":
            return ()  # It fires even after dead nodes.
        guards = [self.tensor_guard(tensor) for tensor in unit.inputs]
        if isinstance(unit, Operation) and unit.op_type in MERGE and guards:
            live = [guard for guard in guards if not is_impossible(guard)] or guards[:1]
            return tuple(term for term in live[0] if all(term in guard for guard in live))
        return _union(guards + [self.guard(source) for source in self._controls(unit)])

    def _gather_branches(self) -> None:
        """Delays each guarded unit until its Merge, so that a cond's nodes are adjacent."""
        place = {unit: position for position, unit in enumerate(self.units)}
        first_use: dict[Unit, int] = {}
        for unit in reversed(self.units):
            if self.guard(unit):
                place[unit] = first_use.get(unit, place[unit])
            for source in self._sources[unit]:
                first_use[source] = min(first_use.get(source, place[unit]), place[unit])
        self.units.sort(key=place.__getitem__)


def is_impossible(guard: Guard) -> bool:
    return any((predicate, not taken) in guard for predicate, taken in guard)


def _union(guards: list[Guard]) -> Guard:
    """Outer conditions stay first, since an inner predicate may exist only under them."""
    return tuple(dict.fromkeys(term for g in sorted(guards, key=len, reverse=True) for term in g))
