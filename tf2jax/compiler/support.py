"""Reports everything that stops a block from running, at once and before anything compiles."""

from collections import defaultdict

from tf2jax.compiler.program import Block, Node, operands, walk
from tf2jax.errors import UnimplementedError

_FED_FROM_OUTSIDE = ("PyFunc", "Iterator", "Dataset", "Queue", "Reader")


def check_runnable(block: Block) -> None:
    faulty = [node for node in walk(block.nodes) if node.error is not None]
    unsupported = [node for node in faulty if isinstance(node.error, UnimplementedError)]
    if unsupported:
        raise UnimplementedError(_report(block, unsupported))
    for node in faulty:
        assert node.error is not None
        raise node.error.within(node.describe())


def _report(block: Block, unsupported: list[Node]) -> str:
    groups: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in unsupported:
        groups[node.op, str(node.error)].append(node)
    lines = [
        f"{nodes[0].describe()}{f' and {len(nodes) - 1} more' * (len(nodes) > 1)}: {reason}"
        for (_, reason), nodes in groups.items()
    ]
    used = {value for node in block.nodes if node.error is None for value in operands(node)}
    used.update(block.outputs)
    feeds = [
        f"'{node.name}:{index}'"
        for node in unsupported
        if any(word in node.op for word in _FED_FROM_OUTSIDE)
        for index, value in enumerate(node.outputs)
        if value in used
    ]
    if feeds:
        lines.append(
            f"Python callbacks, tf.data and queues do not run here; feed {', '.join(feeds)} instead"
        )
    return "\n".join(lines)
