"""Appends nodes to nested blocks, and turns TF1's guarded nodes into conditionals."""

import contextlib
from collections.abc import Iterator, Sequence

from tf2jax.compiler.program import DEAD, Block, Node, Value


class Builder:
    """A value defined in an arm of `branch` stays usable after it: `use` routes it out."""

    def __init__(self, block: Block) -> None:
        self._open = [block]
        self._home: dict[Value, Block] = {}
        self._arms: dict[Block, tuple[Node, Block]] = {}
        self._exported: dict[Value, Value] = {}

    @property
    def open_blocks(self) -> list[Block]:
        """The current block and those around it, outermost first."""
        return list(self._open)

    @property
    def last(self) -> Node | None:
        nodes = self._open[-1].nodes
        return nodes[-1] if nodes else None

    def append(self, node: Node) -> Node:
        node.inputs = [self.use(value) for value in node.inputs]
        self._open[-1].nodes.append(node)
        if self._open[-1] in self._arms:
            self._home.update(dict.fromkeys(node.outputs, self._open[-1]))
        return node

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self._open.append(block)
        try:
            yield
        finally:
            self._open.pop()

    def branch(self, name: str, predicate: Value, inputs: Sequence[Value]) -> Node:
        """An If on `predicate`: the last node if it is one and `inputs` do not come from it."""
        predicate = self.use(predicate)
        if (last := self.last) is not None:
            is_branch = bool(last.blocks) and last.blocks[0] in self._arms
            if is_branch and last.inputs == [predicate] and all(v.node is not last for v in inputs):
                return last
        node = self.append(Node("If", name, [predicate], blocks=[Block(), Block()]))
        self._arms.update(dict.fromkeys(node.blocks, (node, self._open[-1])))
        return node

    def join(self, branch: Node, results: Sequence[Value]) -> Value:
        """A new output of `branch`, given its value in each arm."""
        for arm, result in zip(branch.blocks, results, strict=True):
            arm.outputs.append(result)
        output = branch.add_output(results[0].dtype)
        self._home[output] = self._arms[branch.blocks[0]][1]
        return output

    def use(self, value: Value) -> Value:
        """The value as the current block sees it."""
        while (home := self._home.get(value)) in self._arms and home not in self._open:
            if value not in self._exported:
                branch = self._arms[home][0]
                dead = Value(value.dtype, constant=DEAD)
                results = [value if arm is home else dead for arm in branch.blocks]
                self._exported[value] = self.join(branch, results)
            value = self._exported[value]
        return value
