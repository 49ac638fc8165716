"""Finds which outputs of a block depend on which parameters in a way that has a gradient."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tf2jax.compiler.lowering import STRUCTURAL
from tf2jax.compiler.program import Block, Node, Value
from tf2jax.dtypes import DType
from tf2jax.errors import NotFoundError
from tf2jax.graph.op_registry import find_op_def
from tf2jax.ops.gradients import has_gradient, null_inputs

TRAINABLE = frozenset(
    {DType.variant, DType.resource, *(d for d in DType if d.is_floating or d.is_complex)}
)


class _Path(NamedTuple):
    source: int
    obstacle: Node | None = None  # a node on the way whose op has no gradient


class Dependence:
    """Sources are positions among `params`, and targets among the block's outputs."""

    def __init__(self, block: Block, params: Sequence[Value]) -> None:
        self.gradient_dtypes = [param.dtype for param in params]  # a variable's is its value's
        self._paths: dict[Value, frozenset[_Path]] = {
            param: frozenset([_Path(index)])
            for index, param in enumerate(params)
            if param.dtype in TRAINABLE
        }
        self._follow(block)
        self._reach = [self._into([output]) for output in block.outputs]
        self._paths.clear()

    def connected(self, sources: Collection[int], targets: Iterable[int]) -> list[int]:
        """The sources whose gradient is not null. Raises if an op on the way has no gradient."""
        paths = [path for at in targets for path in self._reach[at] if path.source in sources]
        for path in paths:
            if path.obstacle is not None:
                raise NotFoundError(
                    f"{path.obstacle.describe()} has no gradient; "
                    "put StopGradient in front of it, or give it a custom gradient"
                )
        return sorted({path.source for path in paths})

    def _into(self, values: Iterable[Value]) -> frozenset[_Path]:
        return frozenset().union(*(self._paths.get(value, ()) for value in values))

    def _extend(self, value: Value, paths: frozenset[_Path]) -> bool:
        """Whether any of the paths is new."""
        known = self._paths.get(value, frozenset())
        if value.dtype not in TRAINABLE or paths <= known:
            return False
        self._paths[value] = known | paths
        return True

    def _join(self, values: Sequence[Value], origins: Sequence[Value]) -> bool:
        pairs = zip(values, origins, strict=False)
        return sum(self._extend(value, self._into([origin])) for value, origin in pairs) > 0

    def _follow(self, block: Block) -> None:
        for node in block.nodes:
            if not node.blocks:
                self._follow_op(node)
            elif node.op == "While":
                self._follow_loop(node)
            elif node.op == "Gradient":
                [replay] = node.blocks
                self._join(replay.params, node.inputs)
                self._follow(replay)
                self._spread(node, [*replay.outputs, *node.inputs[len(replay.params) :]])
            elif node.op == "AttachGradient":
                self._spread(node, node.inputs[len(node.outputs) :])
            else:
                for branch in node.blocks:
                    self._follow(branch)
                    self._join(node.outputs, branch.outputs)

    def _follow_loop(self, loop: Node) -> None:
        body = loop.blocks[1]
        self._join(body.params, loop.inputs)
        self._follow(body)
        while self._join(body.params, body.outputs):
            self._follow(body)
        self._join(loop.outputs, body.params)

    def _follow_op(self, node: Node) -> None:
        nulls = null_inputs(node.op, len(node.inputs))
        inputs = [value for at, value in enumerate(node.inputs) if at not in nulls]
        # A call that failed to lower has an error of its own to report.
        if has_gradient(node.op) or node.op in STRUCTURAL or find_op_def(node.op) is None:
            self._spread(node, inputs)
            for path in self._into(value for value in inputs if value.dtype is DType.resource):
                if node.outputs and node.outputs[0].dtype.is_numeric:
                    self.gradient_dtypes[path.source] = node.outputs[0].dtype
        else:
            paths = frozenset(_Path(path.source, node) for path in self._into(inputs))
            for output in node.outputs:
                self._extend(output, paths)

    def _spread(self, node: Node, inputs: Sequence[Value]) -> None:
        paths = self._into(inputs)
        for output in node.outputs:
            self._extend(output, paths)
