"""Makes a replayed block see the state that the forward pass saw, and leave no trace.

Every variable that the block uses, the random ops' counters included, becomes a parameter, for
which evaluation passes a stand-in. Each stateful node has a twin of the same name in the forward
pass: the variables are saved just before that twin, and restored just before the node.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf2jax.compiler.control import CONTROL, Blocks, Control
from tf2jax.compiler.program import Block, Node, Value, operands, walk
from tf2jax.dtypes import DType
from tf2jax.errors import UnimplementedError
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect, Runs


def hidden_variables(block: Block) -> dict[Variable, list[Value]]:
    """The variables that the block finds by itself, each with the values that hold it."""
    found: dict[Variable, list[Value]] = {}
    for node in walk(block.nodes):
        for value in node.inputs:
            if isinstance(value.constant, Variable):
                found.setdefault(value.constant, []).append(value)
        is_lookup = node.effect is Effect.NONE and not node.inputs and node.kernel is not None
        if is_lookup and node.op.startswith(("VarHandle", "_VarHandle", "Variable")):
            assert node.kernel is not None
            for variable, value in zip(node.kernel(), node.outputs, strict=True):
                found.setdefault(variable, []).append(value)
    return found


def substitute(block: Block, replacements: Mapping[Value, Value]) -> None:
    for node in block.nodes:
        node.inputs = [replacements.get(value, value) for value in node.inputs]
        for inner in node.blocks:
            substitute(inner, replacements)
    block.outputs = [replacements.get(value, value) for value in block.outputs]


def drop_side_effects(block: Block) -> None:
    """Leaves prints, assertions and writes to files for pruning to remove, but not to fold."""
    printed: dict[Value, Value] = {}
    for node in walk(block.nodes):
        if node.effect is not Effect.WRITES or node.kernel is None:
            continue
        if node.op == "Print":
            printed[node.outputs[0]] = printed.get(node.inputs[0], node.inputs[0])
        if node.op in ("Print", "Assert"):
            node.effect = Effect.READS
        elif node.kernel.rule.runs is Runs.HOST:
            # What it changes has no stand-in. If that matters, the error survives pruning.
            node.error = UnimplementedError("a backward pass would have to repeat its side effect")
            if not node.op.startswith(("LookupTable", "Stack")):
                node.effect = Effect.READS
    substitute(block, printed)


def rewind(block: Block, enclosing: Sequence[Block], origins: Mapping[Value, Value]) -> None:
    """`origins` gives the handle outside for each handle that is a parameter of a replay."""
    twins = [_stateful_nodes(outer) for outer in enclosing]
    saves: dict[Node, list[Node]] = {}
    nodes: list[Node] = []
    for node in block.nodes:
        if place := _find_twin(node, twins):
            depth, twin, name = place
            handles = (_root(value) for value in operands(node) if value.dtype is DType.resource)
            for handle in dict.fromkeys(handle for handle in handles if handle in origins):
                outside = origins[handle]
                for between in reversed(enclosing[depth + 1 :]):
                    outside = (
                        origins.get(outside, outside) if outside in between.params else outside
                    )
                save = Node("SaveVariable", name, [outside], blocks=[Block()], effect=Effect.READS)
                saves.setdefault(twin, []).append(save)
                inputs = [handle, save.add_output(DType.variant)]
                nodes.append(
                    Node("RestoreVariable", name, inputs, blocks=[Block()], effect=Effect.WRITES)
                )
        nodes.append(node)
    block.nodes = nodes
    for outer in enclosing:
        outer.nodes[:] = [new for node in outer.nodes for new in (*saves.get(node, ()), node)]


def _stateful_names(node: Node) -> Iterator[str]:
    if node.op == "Gradient":
        return  # It rewinds for itself.
    if node.effect is not Effect.NONE:
        yield node.name
    for block in node.blocks:
        for inner in block.nodes:
            yield from _stateful_names(inner)


def _stateful_nodes(block: Block) -> dict[str, Node]:
    """For each name of a stateful node, the first node of the block that is or contains it."""
    return {name: node for node in reversed(block.nodes) for name in _stateful_names(node)}


def _find_twin(node: Node, twins: Sequence[Mapping[str, Node]]) -> tuple[int, Node, str] | None:
    for depth in reversed(range(len(twins))):
        for name in _stateful_names(node):
            if name in twins[depth]:
                return depth, twins[depth][name], name
    return None


def _root(handle: Value) -> Value:
    """The handle before any loop or conditional passed it on."""
    while (node := handle.node) is not None and node.blocks:
        index = node.outputs.index(handle)
        handle = node.inputs[index] if node.op == "While" else node.blocks[0].outputs[index]
    return handle


def _save(node: Node, blocks: Blocks, handle: Any) -> Sequence[Any]:
    return [handle.value if isinstance(handle, Variable) else None]


def _restore(node: Node, blocks: Blocks, handle: Any, saved: Any) -> Sequence[Any]:
    if isinstance(handle, Variable):
        handle.value = saved
    return []


CONTROL["SaveVariable"] = Control(_save, _save)
CONTROL["RestoreVariable"] = Control(_restore, _restore)
