"""Lowers the operations of one graph, function body or TF1 loop, following their schedule."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from tf2jax.compiler.program import DEAD, Block, Node, Value
from tf2jax.compiler.schedule import (
    MERGE,
    SWITCH,
    SWITCH_N,
    Guard,
    Loop,
    Loops,
    Predicate,
    Schedule,
    ancestors,
    is_impossible,
    loop_ends,
)
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Attrs
from tf2jax.graph.graph import Operation, Output
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.op_registry import op_def
from tf2jax.ops.rules import Effect

if TYPE_CHECKING:
    from tf2jax.compiler.lowering import Lowering


@dataclass(frozen=True, slots=True)
class Site:
    """One use of an op: a graph's operation, or an eager call."""

    op: str
    name: str
    op_def: OpDef | None
    attrs: Attrs
    output_dtypes: Sequence[DType]
    source: str | None = None
    defect: Error | None = None

    @classmethod
    def of_operation(cls, operation: Operation, prefix: str) -> Self:
        # An unknown op's outputs have no dtype; the op is refused before that matters.
        dtypes = [tensor.dtype or DType.variant for tensor in operation.outputs]
        attrs = {} if operation.defect else operation.attrs
        name, source, defect = prefix + operation.name, operation.source, operation.defect
        return cls(operation.op_type, name, operation.op_def, attrs, dtypes, source, defect)

    @classmethod
    def of_op(cls, op: str, name: str, attrs: Attrs, input_dtypes: Sequence[DType]) -> Self:
        definition = op_def(op)
        attrs = definition.complete_attrs(attrs, input_dtypes)
        return cls(op, name, definition, attrs, definition.output_dtypes(attrs))


class Scope:
    """`given` holds the tensors whose values come from outside, and `done` needs no running."""

    def __init__(
        self,
        lowering: "Lowering",
        given: dict[Output, Value],
        prefix: str = "",
        done: Collection[Operation] = (),
        loops: Loops | None = None,
    ) -> None:
        self._lowering, self._builder = lowering, lowering.builder
        self._given = given
        self._values: dict[Predicate, Value] = dict(given.items())
        self._prefix, self._loops = prefix, loops
        placeholders = (t.operation for t in given if t.operation.op_type.startswith("Placeholder"))
        self._done = {*done, *placeholders}

    def lower(self, fetches: Sequence[Output], targets: Sequence[Operation] = ()) -> list[Value]:
        if self._loops is None:
            needed = ancestors(fetches, targets, self._given)
            self._lowering.survey(needed)
            self._loops = Loops(needed, self._given)
        roots = [tensor.operation for tensor in fetches if tensor not in self._given]
        self._schedule = Schedule(self._loops, self._given, self._done, [*roots, *targets])
        awaited = {
            *targets,
            *(control for unit in self._schedule.units for control in unit.control_inputs),
        }
        for unit in self._schedule.units:
            guard = self._schedule.guard(unit)
            inputs = list(map(self._value, unit.inputs))
            if is_impossible(guard):
                outputs = [Value(t.dtype or DType.variant, constant=DEAD) for t in unit.outputs]
            elif isinstance(unit, Loop):
                with self._under(guard, unit.name, inputs):
                    outputs = self._loop(unit)
            else:
                outputs = self._operation(unit, guard, inputs, unit in awaited)
            for tensor, value in zip(unit.outputs, outputs, strict=False):
                self._values.setdefault(tensor, value)
        return [self._fetch(tensor) for tensor in fetches]

    def _value(self, tensor: Output) -> Value:
        if tensor not in self._values:
            raise InvalidArgumentError(f"{tensor.name!r} has no value inside the loop that uses it")
        return self._values[tensor]

    def _operation(
        self, operation: Operation, guard: Guard, inputs: list[Value], awaited: bool
    ) -> list[Value]:
        site = Site.of_operation(operation, self._prefix)
        if site.defect is None and site.op in SWITCH:
            return [inputs[0]] * 2
        if site.defect is None and site.op == SWITCH_N:
            self._test_index(site.name, operation)
            return [inputs[0]] * len(operation.outputs)
        if site.defect is None and site.op in ("Identity", "Const"):
            guard = ()  # They emit nothing, so they must not split a conditional in two.
        with self._under(guard, site.name, inputs):
            if site.defect is None and site.op in MERGE:
                guards = map(self._schedule.tensor_guard, operation.inputs)
                live = {at: g for at, g in enumerate(guards) if not is_impossible(g)}
                return self._merge(site, inputs, live, guard)
            outputs = self._lowering.apply(site, inputs)
            if awaited and (last := self._builder.last) and last.error and last.name == site.name:
                last.effect = Effect.WRITES  # We cannot tell that skipping it would be harmless.
            return outputs

    def _test_index(self, name: str, switch: Operation) -> None:
        for test in self._schedule.branch_tests(switch):
            if test not in self._values:
                branch = Value(DType.int32, constant=np.asarray(test.branch, np.int32))
                inputs = [self._values[test.index], branch]
                with self._under(self._schedule.tensor_guard(test.index), name, inputs):
                    site = Site.of_op("Equal", name, {}, [DType.int32] * 2)
                    [self._values[test]] = self._lowering.apply(site, inputs)

    @contextlib.contextmanager
    def _under(self, guard: Guard, name: str, inputs: Iterable[Value]) -> Iterator[None]:
        with contextlib.ExitStack() as arms:
            needs = [*inputs, *(self._values[predicate] for predicate, _ in guard)]
            for predicate, taken in guard:
                branch = self._branch(name, predicate, needs)
                arms.enter_context(self._builder.inside(branch.blocks[not taken]))
            yield

    def _branch(self, name: str, predicate: Predicate, needs: Sequence[Value]) -> Node:
        return self._builder.branch(name, self._lowering.read(self._values[predicate], name), needs)

    def _merge(
        self, site: Site, inputs: list[Value], live: dict[int, Guard], active: Guard
    ) -> list[Value]:
        """Selects, by nested conditionals, the input whose guard holds."""
        for index, guard in live.items():
            if set(guard) <= set(active):
                value = inputs[index]
                if site.op == "Merge":
                    value = self._lowering.read(value, site.name)
                position = Value(DType.int32, constant=np.asarray(index, np.int32))
                return [self._builder.use(value), position]
        for predicate, _ in next(iter(live.values())):
            terms = [(predicate, True), (predicate, False)]
            sides = [{at: g for at, g in live.items() if term in g} for term in terms]
            if all(sides) and sum(map(len, sides)) == len(live):
                predicates = [self._values[p] for guard in live.values() for p, _ in guard]
                branch = self._branch(site.name, predicate, [*inputs, *predicates])
                results = []
                for arm, term, side in zip(branch.blocks, terms, sides, strict=True):
                    with self._builder.inside(arm):
                        results.append(self._merge(site, inputs, side, (*active, term)))
                return [
                    self._lowering.copy_kind(self._builder.join(branch, pair), pair[0])
                    for pair in zip(*results, strict=True)
                ]
        error = UnimplementedError("its inputs do not come from the two sides of a Switch")
        return self._lowering.fail(site, [], error)

    def _loop(self, loop: Loop) -> list[Value]:
        lowering, name = self._lowering, self._prefix + loop.name
        entered = {enter: self._values[enter.inputs[0]] for enter in loop.enters}
        ends = [pair for merge in loop.merges if (pair := loop_ends(merge))]
        if any(switch.inputs[0].operation not in loop.merges for switch in loop.switches):
            raise InvalidArgumentError(f"a Switch of loop {name!r} does not follow a loop variable")
        initial = [
            entered[enter] if enter.op_type == "RefEnter" else lowering.read(entered[enter], name)
            for enter, _ in ends
        ]
        frame = [*loop.enters, *loop.merges]

        def block(results: list[Output], is_body: bool) -> Block:
            params = [lowering.copy_kind(Value(value.dtype), value) for value in initial]
            given = {enter.outputs[0]: value for enter, value in entered.items()}
            given |= {m.outputs[0]: param for m, param in zip(loop.merges, params, strict=True)}
            switches = loop.switches * is_body
            given |= {switch.outputs[1]: given[switch.inputs[0]] for switch in switches}
            result = Block(params)
            with self._builder.inside(result):
                scope = Scope(lowering, given, self._prefix, [*frame, *switches], self._loops)
                result.outputs = scope.lower(results)
            return result

        condition = block([loop.condition.outputs[0]], is_body=False)
        body = block([last.outputs[0] for _, last in ends], is_body=True)
        site = Site("While", name, None, {}, (), loop.condition.source)
        results = lowering.control(site, "While", initial, [condition, body])
        final = {
            merge: lowering.copy_kind(result, start)
            for merge, result, start in zip(loop.merges, results, initial, strict=True)
        }
        return [final[exit.inputs[0].operation.inputs[0].operation] for exit in loop.exits]

    def _fetch(self, tensor: Output) -> Value:
        guard, name = self._schedule.tensor_guard(tensor), self._prefix + tensor.operation.name
        for depth, (predicate, taken) in enumerate(guard):
            with self._under((*guard[:depth], (predicate, not taken)), name, []):
                message = f"{tensor.name!r} lies on a branch that was not taken".encode()
                inputs = [
                    Value(DType.bool, constant=np.asarray(False)),
                    Value(DType.string, constant=np.asarray(message, object)),
                ]
                dtypes = [value.dtype for value in inputs]
                self._lowering.apply(Site.of_op("Assert", name, {}, dtypes), inputs)
        value = self._value(tensor)
        if tensor.operation.op_type != "RefNextIteration":
            value = self._lowering.read(value, name)
        return self._builder.use(value)
