"""Makes one node of attention: product, scales and masks, Softmax, product.

Ranks are unknown here, so the node keeps the graph's own steps in their order, and means exactly
what they do. Its kernel sees the shapes, and chooses a form from them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.compiler.simplify import Simplifier
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.op_def import ArgDef, AttrDef, OpDef
from tf2jax.ops.checks import check_rank
from tf2jax.ops.rules import FusedRule
from tf2jax.ops.signature import Tensor
from tf2jax_kernels import attention, flash_attention

PRODUCTS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")
_ARITHMETIC = {
    "Add": "add",
    "AddV2": "add",
    "Div": "divide",
    "Mul": "multiply",
    "RealDiv": "divide",
    "Sub": "subtract",
}
_MOST_STEPS = 8


def _run(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    operands: Sequence[Tensor],
    *,
    transposed: Sequence[bool],
    broadcasts: Sequence[bool],
    before: Sequence[str],
    after: Sequence[str],
) -> Tensor:
    for name, tensor in ("the queries", query), ("the keys", key), ("the values", value):
        check_rank(tensor, 2, name, at_least=True)
    query, key, value = (
        x.mT if flag else x for x, flag in zip((query, key, value), transposed, strict=True)
    )
    remaining = iter(operands)
    steps = [
        attention.Step(kind, next(remaining), next(remaining) if kind in ("keep", "drop") else None)
        for kind in (*before, *after)
    ]
    form = flash_attention if flash_attention.suits(query, key, value, steps) else attention
    result = form.attend(query, key, value, steps[: len(before)], steps[len(before) :])
    for may_differ, x, y in zip(broadcasts, (query, result), (key, value), strict=True):
        if not may_differ and x.shape[:-2] != y.shape[:-2]:
            raise InvalidArgumentError(
                f"the batch axes of shapes {list(x.shape)} and {list(y.shape)} differ"
            )
    return result


_ATTRS = {
    "T": "type",
    "Toperands": "list(type)",
    "transposed": "list(bool)",
    "broadcasts": "list(bool)",
    "before": "list(string)",
    "after": "list(string)",
}
ATTENTION = FusedRule.of(
    OpDef(
        "_Attention",
        (
            *(ArgDef(name, type_attr="T") for name in ("query", "key", "value")),
            ArgDef("operands", type_list_attr="Toperands"),
        ),
        (ArgDef("output", type_attr="T"),),
        {name: AttrDef(name, kind) for name, kind in _ATTRS.items()},
    ),
    _run,
)


class _Matrices(NamedTuple):
    """A batch of matrices: `value` with its axes in `order`, and then perhaps transposed."""

    value: Value
    is_transposed: bool = False
    order: tuple[int, ...] = ()

    def transposed(self) -> "_Matrices":
        return self._replace(is_transposed=not self.is_transposed)


class _Product(NamedTuple):
    """`left @ right`, with its axes then put in `order`."""

    left: _Matrices
    right: _Matrices
    broadcasts: bool
    order: tuple[int, ...] = ()


class _Step(NamedTuple):
    kind: str
    operands: list[Value]


def fuse_attention(graph: Simplifier, node: Node) -> list[Value] | None:
    if len(node.inputs) != 2 or not node.outputs[0].dtype.is_floating:
        return None
    for at, weights in enumerate(node.inputs):
        softmax = _trace_back(weights, _logits, lambda value: graph.uses(value) == 1)
        # The scores may have other readers: GPT-2 sizes its mask by them. XLA drops such work.
        scores = _trace_back(softmax[0], _scores) if softmax else None
        second = _product(node, weights_at=at) if scores else None
        if softmax and scores and second:
            return _fuse(graph, node, scores[0], scores[1], softmax[1], second)
    return None


def _fuse(
    graph: Simplifier,
    root: Node,
    first: _Product,
    before: list[_Step],
    after: list[_Step],
    second: _Product,
) -> list[Value] | None:
    parts = first.left, first.right.transposed(), second.right
    if any(part.value.fixed is not None for part in parts):
        return None  # A product with weights has forms of its own.
    result = graph.add(
        root,
        ATTENTION,
        *(_permuted(graph, root, part.value, part.order) for part in parts),
        *(operand for step in before + after for operand in step.operands),
        transposed=[part.is_transposed for part in parts],
        broadcasts=[first.broadcasts, second.broadcasts],
        before=[step.kind for step in before],
        after=[step.kind for step in after],
    )
    return [_permuted(graph, root, result, second.order)]


def _permuted(graph: Simplifier, root: Node, value: Value, order: tuple[int, ...]) -> Value:
    if list(order) == sorted(order):
        return value
    return graph.add(root, "Transpose", value, Value(DType.int32, constant=np.array(order, "i4")))


def _trace_back[Source](
    value: Value,
    recognise: Callable[[Node], Source | None],
    may_fuse: Callable[[Value], bool] = lambda value: True,
    depth: int = _MOST_STEPS,
) -> tuple[Source, list[_Step]] | None:
    """What `value` comes from by elementwise steps, and those steps."""
    node = value.node
    if node is None or node.kernel is None or not depth or not may_fuse(value):
        return None
    if (source := recognise(node)) is not None:
        return source, []
    for earlier, steps in _readings(node):
        if found := _trace_back(earlier, recognise, may_fuse, depth - 1):
            return found[0], found[1] + steps
    return None


def _readings(node: Node) -> list[tuple[Value, list[_Step]]]:
    """Each input that may be the scores, with the steps that the node then is."""
    if kind := _ARITHMETIC.get(node.op):
        orders = [node.inputs, node.inputs[::-1]] if kind in ("add", "multiply") else [node.inputs]
        return [(x, [_Step(kind, [operand])]) for x, operand in orders]
    if node.op != "SelectV2":
        return []
    mask, x, y = node.inputs
    # Keras starts from ones_like(scores), which would make its masks as large as they are.
    masks = [term for term in _conjuncts(mask) if not _is_true_like(term, x)] or [mask]
    return [(x, [_Step("keep", [term, y]) for term in masks]), (y, [_Step("drop", [mask, x])])]


def _conjuncts(mask: Value, depth: int = 2) -> list[Value]:
    if not depth or mask.node is None or mask.node.op != "LogicalAnd":
        return [mask]
    return [term for side in mask.node.inputs for term in _conjuncts(side, depth - 1)]


def _is_true_like(mask: Value, scores: Value) -> bool:
    if mask.node is None or mask.node.op != "Fill":
        return False
    shape, fill = mask.node.inputs
    measured = shape.node.inputs if shape.node and shape.node.op == "Shape" else []
    return measured == [scores] and np.array_equal(fill.constant, True)


def _logits(node: Node) -> Value | None:
    return node.inputs[0] if node.op == "Softmax" else None


def _scores(node: Node) -> _Product | None:
    """The first product. Keras 3 multiplies keys by queries, and transposes the result."""
    if node.op != "Transpose":
        return _product(node)
    inner, order = node.inputs[0].node, node.inputs[1].constant
    if inner is None or np.ndim(order) != 1:
        return None
    rank = len(order)
    is_swap = order.tolist() == [*range(rank - 2), rank - 1, rank - 2]
    if not is_swap or (product := _product(inner)) is None:
        return None
    return product._replace(left=product.right.transposed(), right=product.left.transposed())


def _product(node: Node, weights_at: int | None = None) -> _Product | None:
    """The node as a matrix product whose result, or else the input `weights_at`, is as it lies."""
    if node.op not in PRODUCTS or node.kernel is None or len(node.inputs) != 2:
        return None
    if any(value.dtype is not node.outputs[0].dtype for value in node.inputs):
        return None
    if node.op == "Einsum":
        return _einsum_product(node, weights_at)
    left, right = map(_Matrices, node.inputs, (node.attrs["adj_x"], node.attrs["adj_y"]))
    if weights_at == 1 or (weights_at == 0 and left.is_transposed):
        return None
    return _Product(left, right, node.op != "BatchMatMul")


def _einsum_product(node: Node, weights_at: int | None) -> _Product | None:
    sides, _, output = node.attrs["equation"].replace("...", ".").partition("->")
    terms, inputs = sides.split(","), node.inputs
    if len(terms) != 2 or len(output) < 2:
        return None
    # The operand that has the rows goes on the left.
    if weights_at == 1 or (weights_at is None and output[-2] not in terms[0]):
        terms, inputs = terms[::-1], inputs[::-1]
    leader = output if weights_at is None else terms[0]
    batch, row = leader[:-2], leader[-2:-1]
    inner = "".join(set(terms[0]) - set(output))
    column = "".join(set(output) - set(terms[0]))
    found = [*terms, output]
    wanted = [batch + row + inner, batch + inner + column, batch + row + column]
    labels = batch + row + inner + column
    if not len(row) == len(inner) == len(column) == 1 or len(set(labels)) != len(labels):
        return None
    if list(map(sorted, found)) != list(map(sorted, wanted)):
        return None
    # Features stay last where the graph has them last.
    is_transposed = terms[1].index(inner) > terms[1].index(column)
    if is_transposed:
        wanted[1] = batch + column + inner
    if "." in labels and (batch != "." or found != wanted):
        return None
    left = _Matrices(inputs[0], False, tuple(map(terms[0].index, wanted[0])))
    right = _Matrices(inputs[1], is_transposed, tuple(map(terms[1].index, wanted[1])))
    return _Product(left, right, batch == ".", tuple(map(wanted[2].index, output)))
