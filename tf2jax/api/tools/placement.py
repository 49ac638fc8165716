"""Says where each node of a run would execute, by planning the run without compiling it."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tf2jax.api.model import Model
from tf2jax.compiler.partition import Demotions, RegionSpec, partition
from tf2jax.compiler.pipeline import lower_graph, optimize, resolve
from tf2jax.compiler.program import Block, Node, closed_blocks, walk
from tf2jax.dtypes import DType
from tf2jax.errors import Error
from tf2jax.graph.graph import Operation, Output


@dataclass(frozen=True)
class Place:
    """`region` counts from 1. A node without one is on the host, or else has a `problem`."""

    name: str
    op: str
    region: int | None = None
    problem: str | None = None


def lower(
    model: Model,
    feeds: Collection[Output],
    fetches: Sequence[Output],
    targets: Sequence[Operation],
) -> Block:
    # The output of an unknown op has no dtype until it is fed.
    dtypes = {tensor: tensor.dtype or DType.float32 for tensor in feeds}
    return lower_graph(model.graph.library, dtypes, fetches, targets, model.session.resources)


def place(model: Model, block: Block) -> list[Place]:
    """Optimises the block in place. Nodes that are folded or fused away get no place."""
    try:
        resolve(block, model.session.resources)  # A run would put off the faults of branches.
        optimize(block, model.session.resources)
    except Error:
        if not any(node.error for node in walk(block.nodes)):
            raise
    faulty = frozenset(node for node in walk(block.nodes) if node.error)
    for value in (value for node in faulty for value in node.outputs):
        # An unknown op's outputs pass for variants, which would pull their readers to the host.
        if value.dtype is DType.variant:
            value.dtype = DType.float32
    platform = model.session.device.type.lower()
    return list(_places(block, platform, Demotions(host=faulty), itertools.count(1)))


def _places(
    block: Block, platform: str, demotions: Demotions, numbers: Iterator[int]
) -> Iterator[Place]:
    step: Node | RegionSpec
    for step in partition(block, platform, demotions):
        if isinstance(step, RegionSpec):
            number = next(numbers)
            yield from (Place(node.name, node.op, number) for node in walk(step.block.nodes))
            continue
        yield Place(step.name, step.op, problem=step.error.message if step.error else None)
        for inner in closed_blocks(step):
            yield from _places(inner, platform, demotions, numbers)
