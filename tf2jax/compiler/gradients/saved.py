"""Lowers a graph so that JAX differentiates it by the gradients that its author chose.

A SavedModel keeps each `tf.custom_gradient` as a library function, which the attr
`_gradient_op_type` of a node leads to. That function takes a gradient for each of the node's
outputs, and then the variables, constants and tensors of the forward pass that it captured.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tf2jax.compiler.gradients.replay import Replay, is_inexact
from tf2jax.compiler.lowering import STRUCTURAL, Lowering
from tf2jax.compiler.program import Block, Node, Value, effect_of, operands, walk
from tf2jax.compiler.scope import Scope, Site
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.ops.resources import ResourceStore
from tf2jax.ops.rules import Effect
from tf2jax_protos.model_pb2 import SavedObjectGraph

# Ops that are linear in their first input, in either one of two, and in all inputs together.
_LINEAR_IN_FIRST = """
    BroadcastTo ExpandDims Mean Neg RealDiv Reshape Slice Squeeze StridedSlice Sum Tile Transpose
""".split()  # noqa: SIM905
_PRODUCTS = ("BatchMatMulV2", "MatMul", "Mul")
_SUMS = ("Add", "AddN", "AddV2", "Sub")
_SELECTIONS = ("Select", "SelectV2")


class _Pending(NamedTuple):
    """An AttachGradient node whose block waits for the tensors that its function captured."""

    site: Site
    function: str
    node: Node
    parent: Block
    inputs: list[Value]
    outputs: list[Value]
    captured: dict[int, Value]  # by the id of the saved object


class SavedGradients(Replay):
    """`unsaved` names the nodes with a custom gradient that the file does not hold."""

    def __init__(
        self, graph: Graph, objects: SavedObjectGraph, block: Block, resources: ResourceStore
    ) -> None:
        super().__init__(Lowering(block, graph.library, resources))
        self._graph, self._objects, self._block = graph, objects, block
        self._functions = {op: name for name, op in self.library.registered_gradients.items()}
        self._pending: list[_Pending] = []
        self._bound: dict[int, Value] = {}
        self._captured: dict[str, dict[int, str]] = {}
        for number, saved in enumerate(objects.nodes):
            if saved.HasField("captured_tensor"):
                tensor = saved.captured_tensor
                self._captured.setdefault(tensor.concrete_function, {})[number] = tensor.name
        self.unsaved: list[str] = []

    def lower(
        self, given: Mapping[Output, Value], fetches: Sequence[Output], targets: Sequence[Operation]
    ) -> list[Value]:
        outputs = Scope(self, dict(given)).lower(fetches, targets)
        for pending in self._pending:  # A gradient's own custom gradients lengthen the list.
            self._lower_backward(pending)
        for node in walk(self._block.nodes):
            if node.op == "AttachGradient":
                _check_pure(node)
                node.attrs = {"is_linear": _is_linear(node.blocks[0])}
        _check_order(self._block)
        return outputs

    def apply(self, site: Site, inputs: list[Value]) -> list[Value]:
        outputs = super().apply(site, inputs)
        label = site.attrs.get("_gradient_op_type")
        # On a call or a loop, the attr only stands for the gradient that TensorFlow works out.
        if label is None or (site.op in STRUCTURAL and not site.op.startswith("Identity")):
            return outputs
        label = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        inputs, results = [self.read(x, site.name) for x in inputs], [*filter(is_inexact, outputs)]
        if label == site.op or not results or self.library.find(site.op) is not None:
            return outputs
        backward = Block([Value(value.dtype) for value in results])
        node = Node("AttachGradient", site.name, results, blocks=[backward], source=site.source)
        if label in self._functions:
            parent = self.builder.open_blocks[-1]
            self._pending.append(
                _Pending(site, self._functions[label], node, parent, inputs, outputs, {})
            )
        elif label == "Identity" and len(inputs) == len(outputs) == 1 and is_inexact(inputs[0]):
            node.inputs += inputs
            backward.outputs += backward.params
        else:
            self.unsaved.append(site.name)
            return outputs
        self.builder.append(node)
        return [node.add_output(y.dtype) if is_inexact(y) else y for y in outputs]

    def inline(
        self, site: Site, reference: FunctionRef, body: FunctionBody, inputs: Sequence[Value]
    ) -> list[Value]:
        for number, value in zip(self._bound_ids(reference.name)[::-1], inputs[::-1], strict=False):
            self._bound.setdefault(number, value)
        names = self._captured.get(reference.name, {})
        wanted = {number: body.graph.output_by_name(name) for number, name in names.items()}
        # Fetched first, and in the order of their making, they precede the nodes that need them.
        places = {operation: at for at, operation in enumerate(body.graph.operations)}
        numbers = sorted(wanted, key=lambda number: places[wanted[number].operation])
        first = len(self._pending)
        body = body._replace(outputs=[*map(wanted.__getitem__, numbers), *body.outputs])
        values = super().inline(site, reference, body, inputs)
        for pending in self._pending[first:]:
            pending.captured.update(zip(numbers, values, strict=False))
        return values[len(numbers) :]

    def _bound_ids(self, function: str) -> list[int]:
        saved = self._objects.concrete_functions.get(function)
        return list(saved.bound_inputs) if saved is not None else []

    def _lower_backward(self, pending: _Pending) -> None:
        site, function, node, parent, inputs, outputs, _ = pending
        [backward] = node.blocks
        with self.builder.inside(backward):
            given = iter(backward.params)
            seeds = [
                next(given) if is_inexact(y) else self.op("ZerosLike", site.name, y)
                for y in outputs
            ]
            captured = [self._capture(pending, number) for number in self._bound_ids(function)]
            inner = Site(function, f"{site.name}/{function}", None, {}, ())
            found = self.call(inner, FunctionRef(function), [*seeds, *captured])
        sources = self._sources(function, inputs)
        if len(sources) != len(found):
            raise InvalidArgumentError(f"gradient {function!r} does not fit {node.describe()}")
        for source, gradient in zip(sources, found, strict=True):
            if is_inexact(source):
                node.inputs.append(source)
                backward.outputs.append(gradient)
        # The backward pass is traced later, when variables are out of reach.
        reads = [n for n in backward.nodes if n.op == "ReadVariableOp" and n.inputs[0] in captured]
        backward.nodes = [n for n in backward.nodes if n not in reads]
        at = parent.nodes.index(node)
        parent.nodes[at:at] = reads

    def _capture(self, pending: _Pending, number: int) -> Value:
        if value := pending.captured.get(number) or self._bound.get(number):
            return value
        if 0 <= number < len(self._objects.nodes):
            saved = self._objects.nodes[number]
            if saved.HasField("constant"):
                constant = self._graph.output_by_name(saved.constant.operation)
                return Scope(self, {}).lower([constant])[0]
        raise UnimplementedError(
            f"the gradient of {pending.node.describe()} uses something that the forward pass lacks"
        )

    def _sources(self, function: str, inputs: list[Value]) -> list[Value]:
        """The inputs for which the function does not return None."""
        saved = self._objects.concrete_functions.get(function)
        nest = saved.output_signature if saved is not None else None
        if nest is None or not (results := nest.list_value.values or nest.tuple_value.values):
            return inputs
        return [x for x, dx in zip(inputs, results, strict=False) if not dx.HasField("none_value")]


def _check_pure(node: Node) -> None:
    handles = any(value.dtype in (DType.resource, DType.variant) for value in operands(node))
    if handles or effect_of(node) is Effect.READS:
        raise UnimplementedError(
            f"the gradient of {node.describe()} has random ops, assignments or lists of its own"
        )


def _check_order(block: Block) -> None:
    done: set[Node] = set()
    for node in walk(block.nodes):
        is_attached = node.op == "AttachGradient"
        if is_attached and any(x.node and x.node not in done for x in operands(node)):
            raise UnimplementedError(f"the gradient of {node.describe()} uses a later tensor")
        done.add(node)


def _is_linear(block: Block) -> bool:
    """Whether its ops show the block to be linear in its parameters, as a true derivative is."""
    linear = set(block.params)

    def is_term(value: Value) -> bool:
        is_zero = value.node.op == "ZerosLike" if value.node else _is_zero_constant(value)
        return value in linear or is_zero

    for node in block.nodes:
        if linear.isdisjoint(operands(node)) or node.op in ("Shape", "ZerosLike"):
            continue
        varies = [value in linear for value in node.inputs]
        if node.op in _LINEAR_IN_FIRST:
            holds = not any(varies[1:])
        elif node.op in _PRODUCTS:
            holds = sum(varies) == 1
        else:
            terms = node.inputs[node.op in _SELECTIONS :]
            holds = node.op in (*_SUMS, *_SELECTIONS) and all(map(is_term, terms))
        if not holds:
            return False
        linear.update(node.outputs)
    return all(map(is_term, block.outputs))


def _is_zero_constant(value: Value) -> bool:
    return value.fixed is not None and not value.fixed.any()
