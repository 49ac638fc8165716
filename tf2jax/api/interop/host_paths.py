"""Refuses a computation that XLA cannot run whole, and says where to cut the graph instead."""

from collections.abc import Collection, Iterable

from tf2jax.compiler.program import Block, Node, Value, operands, walk
from tf2jax.errors import UnimplementedError
from tf2jax.graph.graph import Graph

_MOST_NAMED = 3


def host_error(graph: Graph, block: Block, host: Collection[Node]) -> UnimplementedError:
    nodes = [node for node in block.nodes if node in host]
    lines = [f"a JAX function cannot hold {_describe(nodes)}, which XLA cannot compile"]
    feeds, fetches = _last_results(block, host), _first_operands(block, host)
    if names := _names(graph, feeds):
        lines.append(f"To start after that, feed {names} instead, with inputs= or --feed")
    if names := _names(graph, fetches):
        lines.append(f"To stop before that, fetch {names} instead, with outputs= or --fetch")
    if len(lines) == 1:
        lines.append(
            "No tensor of the main graph leads around that: choose other outputs, "
            "or save the numeric part of the model as a signature of its own"
        )
    return UnimplementedError("\n".join(lines))


def _describe(nodes: list[Node]) -> str:
    kinds = list({node.op: node for node in reversed(nodes)}.values())[::-1][:_MOST_NAMED]
    more = len(nodes) - len(kinds)
    return ", ".join(node.describe() for node in kinds) + f" and {more} more" * bool(more)


def _last_results(block: Block, host: Collection[Node]) -> list[Value]:
    """The host's results from which XLA can compute the outputs; none if those are not enough."""
    needed, results = set(block.outputs), []
    for node in reversed(block.nodes):
        used = [value for value in node.outputs if value in needed]
        if node in host:
            results += used[::-1]
        elif used:
            needed.update(operands(node))
    return results[::-1] if set(results).isdisjoint(block.outputs) else []


def _first_operands(block: Block, host: Collection[Node]) -> list[Value]:
    """What XLA computes for the host before anything comes back from there."""
    late: set[Value] = set()
    found: dict[Value, None] = {}
    for node in block.nodes:
        if node in host:
            found |= {value: None for value in operands(node) if value.node and value not in late}
        if node in host or not late.isdisjoint(operands(node)):
            late.update(value for inner in walk([node]) for value in inner.outputs)
    return list(found)


def _names(graph: Graph, values: Iterable[Value]) -> str:
    """Empty if one of them is not numeric, or lies in a function, where it has no name."""
    names = []
    for value in values:
        node = value.node
        if node is None or not value.dtype.is_numeric or not graph.find_operation(node.name):
            return ""
        # Pruning and restructuring renumber the outputs of control flow.
        names.append(f"an output of {node.name!r}" if node.blocks else repr(tensor_name(value)))
    return ", ".join(names)


def tensor_name(value: Value) -> str:
    assert value.node is not None
    return f"{value.node.name}:{value.node.outputs.index(value)}"
