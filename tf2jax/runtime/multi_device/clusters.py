"""Groups the operations that no cut may separate, and puts the groups in order.

Most operations stand alone. A TF1 loop or conditional stays whole, since a dead tensor cannot
cross devices, and so does whatever shares state that only one program can see. Anything on a path
between two operations of a cluster joins it, so the clusters have no cycle.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from tf2jax.compiler.schedule import SWITCH, SWITCH_N, Loop, Loops, Schedule, Unit, ancestors
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Operation, Output
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.ops.rules import Effect
from tf2jax.runtime.multi_device.operations import Sources, effect

type _Edge = tuple[Operation, Operation]


@dataclass(eq=False)
class Cluster:
    operations: list[Operation] = field(default_factory=list)
    after: set["Cluster"] = field(default_factory=set)


class Clustering:
    """`clusters` keep the order that one device would run them in, as far as collectives allow."""

    def __init__(self, body: FunctionBody, sources: Sources, done: Collection[Operation]) -> None:
        self._sources, given = sources, sources.given
        roots = [*(y.operation for y in body.outputs if y not in given), *body.control_outputs]
        loops = Loops(ancestors(body.outputs, body.control_outputs, given), given)
        self._schedule = Schedule(loops, given, done, roots)
        self._units: dict[Operation, Unit] = {
            operation: unit
            for unit in self._schedule.units
            for operation in (self._members(unit) if isinstance(unit, Loop) else [unit])
            if operation not in done and not sources.is_repeatable(operation)
        }
        self._positions = {operation: at for at, operation in enumerate(self._units)}
        self.effects = {operation: effect(operation) for operation in self._units}
        self.clusters = self._in_order(self._join())

    def is_in_loop(self, operation: Operation) -> bool:
        unit = self._units[operation]
        return isinstance(unit, Loop) and operation not in unit.exits

    def is_conditional(self, operation: Operation) -> bool:
        return bool(self._schedule.guard(self._units[operation]))

    def is_guarded(self, tensor: Output) -> bool:
        return bool(self._schedule.tensor_guard(tensor))

    def replayed_by(self, operation: Operation) -> list[Operation]:
        """The forward operations with state that a gradient node computes again."""
        if (
            operation.op_type != "SymbolicGradient"
            or operation.defect
            or "_node" not in operation.attrs
        ):
            return []
        graph, names = operation.graph, [operation.attrs.get("_forward", "")]
        if not names[0] and (function := graph.library.find(operation.attrs["f"].name)):
            names = [twin.name for twin in function.instantiate().graph.operations]
        elif operation.attrs["f"].name in ("ReadVariableOp", "ResourceGather", "ResourceGatherNd"):
            return []  # Their gradients do not depend on the variable's value.
        twins = [twin for name in names if (twin := graph.find_operation(name))]
        twins = [twin for twin in twins if twin in self._units]
        return [twin for twin in twins if self.effects[twin] or self._sources.state_of(twin)]

    def _members(self, loop: Loop) -> list[Operation]:
        found, pending = dict.fromkeys(loop.enters), list(loop.exits)
        while pending:
            if (operation := pending.pop()) not in found:
                found[operation] = None
                pending += self._producers(operation)
        return list(found)

    def _producers(self, operation: Operation) -> list[Operation]:
        inputs = [x.operation for x in operation.inputs if x not in self._sources.given]
        return inputs + operation.control_inputs

    def _bonds(self, operation: Operation) -> Iterator[Operation]:
        """Operations that must be in the same part as this one."""
        sources, schedule, unit = self._sources, self._schedule, self._units[operation]
        if isinstance(unit, Loop):
            yield unit.condition
        if unit is operation or operation in getattr(unit, "enters", ()):
            yield from (x.operation for x in operation.inputs if schedule.tensor_guard(x))
            controls = [each for each in operation.control_inputs if each in self._units]
            yield from filter(self.is_conditional, controls)
        if operation.op_type in (*SWITCH, SWITCH_N) and not operation.defect:
            predicate = operation.inputs[1]  # Lowering must see which are copies of one tensor.
            while predicate not in sources.given and _is_copy(copy := predicate.operation):
                yield copy
                predicate = copy.inputs[0]
        for tensor in operation.inputs:
            if tensor in sources.given:
                continue
            origin, producer = sources.origin(tensor), tensor.operation
            if origin.is_ref and sources.is_state(origin) and not sources.is_repeated(origin):
                yield producer
            elif producer.op_type.startswith("TensorArray") and producer.op_def is not None:
                # Lowering keeps an array's content in its flow, whatever that tensor's dtype says.
                names = [arg.name for arg in producer.op_def.outputs]
                if any(name.startswith("flow") or name.endswith("handle") for name in names):
                    yield producer
        for twin in self.replayed_by(operation):
            if not self._is_plain_read(twin) or self._is_written_between(twin, operation):
                yield twin

    def _is_plain_read(self, operation: Operation) -> bool:
        is_read = operation.op_type in ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
        return is_read or self.effects[operation] is Effect.NONE

    def _is_written_between(self, first: Operation, last: Operation) -> bool:
        span, state = range(self._positions[first], self._positions[last]), self._sources.state_of
        return any(
            own is Effect.WRITES
            and self._positions[other] in span
            and not set(state(other)).isdisjoint(state(first))
            for other, own in self.effects.items()
        )

    def _join(self) -> dict[Operation, Cluster]:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        units, count = self._units, len(self._units)
        edges = [(source, op) for op in units for source in self._producers(op) if source in units]
        bonds = [(other, op) for op in units for other in self._bonds(op) if other in units]
        pairs: list[_Edge] = [*edges, *bonds, *((op, other) for other, op in bonds)]
        ends = np.array([[self._positions[op] for op in pair] for pair in pairs], int)
        matrix = coo_array((np.ones(len(pairs)), tuple(ends.reshape(-1, 2).T)), (count, count))
        labels = connected_components(matrix, connection="strong")[1] if count else ()
        by_label: dict[int, Cluster] = defaultdict(Cluster)
        homes = {op: by_label[label] for op, label in zip(units, labels, strict=True)}
        for operation, cluster in homes.items():
            cluster.operations.append(operation)
        for source, operation in edges:
            if homes[source] is not homes[operation]:
                homes[operation].after.add(homes[source])
        return homes

    def _in_order(self, homes: dict[Operation, Cluster]) -> list[Cluster]:
        """All that precedes a round of collectives comes before all that follows it. Otherwise
        keeping two uses of a variable in order could make one member wait for another's result."""
        clusters = list(dict.fromkeys(homes.values()))
        followers: dict[Cluster, list[Cluster]] = defaultdict(list)
        waiting = {cluster: len(cluster.after) for cluster in clusters}
        rounds = dict.fromkeys(clusters, 0)
        for cluster in clusters:
            for source in cluster.after:
                followers[source].append(cluster)

        def entry(cluster: Cluster) -> tuple[int, int, Cluster]:
            return rounds[cluster], self._positions[cluster.operations[-1]], cluster

        ready, order = sorted(entry(each) for each in clusters if not each.after), []
        while ready:
            number, _, cluster = heapq.heappop(ready)
            order.append(cluster)
            number += cluster.operations[0].op_type in COLLECTIVES
            for follower in followers[cluster]:
                rounds[follower] = max(rounds[follower], number)
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, entry(follower))
        return order


def _is_copy(operation: Operation) -> bool:
    return operation.op_type == "Identity" and not operation.defect
