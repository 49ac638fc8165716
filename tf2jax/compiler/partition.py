"""Cuts a block into as few XLA regions as possible, with host nodes between them.

Stages alternate: even ones run on the host and odd ones are regions. Each node takes the earliest
stage that follows its operands and the effects before it. An input that must be known at compile
time, yet is computed from data, has to come from an earlier stage than the node that needs it.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tf2jax.compiler.counted_loops import counters
from tf2jax.compiler.program import (
    RECURSION,
    Block,
    Node,
    Value,
    effect_of,
    free_values,
    operands,
    walk,
)
from tf2jax.dtypes import DType
from tf2jax.ops.platforms import needs_cpu
from tf2jax.ops.rules import Effect, Runs
from tf2jax.ops.signature import Role

MAX_CPU_REGION_NODES = 2000  # not counting arithmetic on shapes; BERT-large fits


@dataclass(frozen=True)
class RegionSpec:
    """`block` is closed: constants are among its parameters."""

    block: Block
    concrete: set[Value]  # needed while tracing; such parameters join the cache key
    follows_data: bool  # an earlier stage may give it new shapes at every call


@dataclass(frozen=True)
class Demotions:
    """What tracing has shown: nodes whose Known inputs must be static, and nodes for the host."""

    static: frozenset[Node] = field(default_factory=frozenset)
    host: frozenset[Node] = field(default_factory=frozenset)

    def plus(self, node: Node) -> "Demotions":
        if node.kernel and Role.KNOWN in node.kernel.roles and node not in self.static:
            return Demotions(self.static | {node}, self.host)
        return Demotions(self.static, self.host | {node})


def partition(block: Block, platform: str, demotions: Demotions) -> list[Node | RegionSpec]:
    return _Partitioner(block, platform, demotions).steps()


class _Partitioner:
    def __init__(self, block: Block, platform: str, demotions: Demotions) -> None:
        self._block, self._platform, self._demotions = block, platform, demotions
        # What tracing computes in NumPy: values that follow from shapes and constants.
        self._known = {p for p in block.params if p.weight is not None and p.dtype.is_integer}
        for node in walk(block.nodes):
            if self._runs_on_numpy(node) and all(map(self._is_known, _value_inputs(node))):
                self._known.update(node.outputs)

    def steps(self) -> list[Node | RegionSpec]:
        stages = self._assign_stages()
        used_later = set(self._block.outputs)
        steps: list[Node | RegionSpec] = []
        for stage in sorted(stages, reverse=True):
            nodes = stages[stage]
            if stage % 2:
                for piece in reversed(self._pieces(nodes)):
                    steps.append(self._region(piece, used_later, stage > min(stages)))
                    used_later.update(value for node in piece for value in operands(node))
            else:
                steps += reversed(nodes)
                used_later.update(value for node in nodes for value in operands(node))
        return steps[::-1]

    def _pieces(self, nodes: list[Node]) -> list[list[Node]]:
        """XLA's CPU compiler takes time and memory that grow with the square of a region's size."""
        costly = [at for at, node in enumerate(nodes) if self._known.isdisjoint(node.outputs)]
        if len(costly) <= MAX_CPU_REGION_NODES or self._platform != "cpu":
            return [nodes]
        step = MAX_CPU_REGION_NODES // 4
        cuts = [0, *costly[step::step], len(nodes)]
        return [nodes[start:end] for start, end in itertools.pairwise(cuts)]

    def _assign_stages(self) -> dict[int, list[Node]]:
        host = self._host_nodes()
        ready: dict[Value, int] = {}
        stages: dict[int, list[Node]] = defaultdict(list)
        last_write = last_effect = 0
        for node in self._block.nodes:
            effect = effect_of(node)
            stage = (0, last_write, last_effect)[effect]
            stage = max([stage, *(ready.get(value, 0) for value in operands(node))])
            if node not in host:
                late = [value for value in self._static_operands(node) if not self._is_known(value)]
                stage = max([stage, *(ready.get(value, 0) + 1 for value in late)])
            stage += stage % 2 == (node in host)
            stages[stage].append(node)
            ready.update(dict.fromkeys(node.outputs, stage))
            if effect is not Effect.NONE:
                last_effect = max(last_effect, stage)
            if effect is Effect.WRITES:
                last_write = stage
        return stages

    def _host_nodes(self) -> set[Node]:
        nodes = self._block.nodes
        host = {node for node in nodes if self._needs_host(node)}
        # A list that lives on the host changes size as it goes, and would keep regions recompiling.
        edges = [*self._block.params, *(v for n in host for v in (*operands(n), *n.outputs))]
        if _has_variant(edges):
            host.update(n for n in nodes if not n.blocks and _has_variant([*n.inputs, *n.outputs]))
        return host

    def _needs_host(self, node: Node) -> bool:
        if node in self._demotions.host or node.error is not None or node.op == RECURSION:
            return True
        for value in node.outputs:
            if value.dtype in (DType.string, DType.resource):
                return True
        if node.kernel is None:
            return (
                any(value.dtype is DType.string for value in node.inputs)
                or any(self._needs_host(inner) for block in node.blocks for inner in block.nodes)
                or not self._static_operands(node) <= set(operands(node))
            )
        on_device = _inputs_with(node, (Role.TENSOR, Role.KNOWN, Role.SHAPE_ONLY))
        dtypes = [value.dtype for value in (*on_device, *node.outputs)]
        if needs_cpu(node.kernel.rule, self._platform, dtypes):
            return True
        return any(
            value.dtype is DType.string and (role is Role.TENSOR or not value.is_constant)
            for role, value in zip(node.kernel.roles, node.inputs, strict=True)
        )

    def _is_known(self, value: Value) -> bool:
        return value.is_constant or value in self._known

    def _runs_on_numpy(self, node: Node) -> bool:
        kernel = node.kernel
        is_pure = node.effect is Effect.NONE
        return is_pure and kernel is not None and kernel.rule.runs is Runs.ANYWHERE

    def _static_operands(self, node: Node) -> set[Value]:
        """What the node needs at compile time; a value from its own blocks cannot be had."""
        if node.kernel is not None:
            roles = (Role.STATIC, Role.KNOWN) if node in self._demotions.static else (Role.STATIC,)
            return set(_inputs_with(node, roles))
        needed: set[Value] = set()
        if node.op == "Gradient":  # JAX can reverse a loop only if it knows its length.
            loops = [inner for inner in node.blocks[0].nodes if inner.op == "While"]
            needed = {v for loop in loops for v in _helpful_inputs(loop) if not self._is_known(v)}
        for block in node.blocks:
            for inner in reversed(block.nodes):
                if self._runs_on_numpy(inner) and not needed.isdisjoint(inner.outputs):
                    needed.difference_update(inner.outputs)
                    needed.update(_value_inputs(inner))
                needed |= self._static_operands(inner)
        return needed

    def _region(self, nodes: list[Node], used_later: set[Value], follows_data: bool) -> RegionSpec:
        block = Block([], nodes, [v for node in nodes for v in node.outputs if v in used_later])
        block.params = free_values(block)
        params = set(block.params)
        concrete: set[Value] = set()
        for node in reversed(list(walk(nodes))):
            if node.kernel is not None:
                concrete |= self._static_operands(node)
                if not concrete.isdisjoint(node.outputs):
                    concrete.update(_value_inputs(node))
            elif node.op == "Gradient":
                concrete |= self._static_operands(node)
            concrete.update(filter(self._is_known, _helpful_inputs(node)))
            if node.op == "If" and node.inputs[0] in params and node.inputs[0].dtype is DType.bool:
                concrete.add(node.inputs[0])  # A flag has two values, so compile for each.
        return RegionSpec(block, concrete, follows_data)


def _inputs_with(node: Node, roles: Collection[Role]) -> Iterator[Value]:
    assert node.kernel is not None
    return (v for role, v in zip(node.kernel.roles, node.inputs, strict=True) if role in roles)


def _value_inputs(node: Node) -> Iterator[Value]:
    return _inputs_with(node, (Role.TENSOR, Role.STATIC, Role.KNOWN))


def _helpful_inputs(node: Node) -> Iterable[Value]:
    """The inputs that give better code if they are known at compile time."""
    if node.kernel is not None:
        return _inputs_with(node, (Role.KNOWN,))
    if node.op == "While":
        return [value for counter in counters(node) for value in (counter.start, counter.limit)]
    return node.inputs if node.op in ("If", "Case") else ()


def _has_variant(values: Sequence[Value]) -> bool:
    return any(value.dtype is DType.variant for value in values)
