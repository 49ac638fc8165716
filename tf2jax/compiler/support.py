"""Reports everything that stops a block from running, at once and before anything compiles."""

from collections import defaultdict
from collections.abc import Iterable

from tf2jax.compiler.program import Block, Node, operands, walk
from tf2jax.errors import Error, UnimplementedError
from tf2jax.ops.rules import Effect

_FED_FROM_OUTSIDE = ("PyFunc", "Iterator", "Dataset", "Queue", "Reader")


def check_runnable(block: Block) -> None:
    faulty = [node for node in walk(block.nodes) if node.error is not None]
    unsupported = [node for node in faulty if isinstance(node.error, UnimplementedError)]
    if unsupported:
        raise UnimplementedError(_report(block, unsupported))
    for node in faulty:
        assert node.error is not None
        raise node.error.within(node.describe())


def defer_branch_faults(block: Block) -> None:
    """Raises if the block cannot run whichever branches it takes.

    A branch that cannot run, such as a training step that calls Python, fails only when taken.
    """
    if _always_fails(block.nodes):
        check_runnable(block)
    for node in block.nodes:
        for inner in node.blocks:
            try:
                defer_branch_faults(inner)
            except Error as error:
                _replace_branch(node, inner, error)


def _replace_branch(conditional: Node, branch: Block, error: Error) -> None:
    failure = Node("branch", conditional.name, [], error=error, effect=Effect.WRITES)
    # An unknown op's outputs have no dtype, so a branch that runs supplies them.
    model = next(block for block in conditional.blocks if not _always_fails(block.nodes))
    for output, value in zip(conditional.outputs, model.outputs, strict=True):
        output.dtype = value.dtype
    branch.nodes = [failure]
    branch.outputs = [failure.add_output(value.dtype) for value in model.outputs]


def _always_fails(nodes: Iterable[Node]) -> bool:
    for node in nodes:
        if node.op in ("If", "Case", "While") and node.blocks:
            quantifier = any if node.op == "While" else all
            if quantifier(_always_fails(inner.nodes) for inner in node.blocks):
                return True
        elif any(inner.error is not None for inner in walk([node])):
            return True
    return False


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
