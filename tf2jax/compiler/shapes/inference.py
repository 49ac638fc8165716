"""Infers each node's shapes once, when they are first asked for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax.compiler.calls import CALLS, called_body
from tf2jax.compiler.shapes import array_ops, block_ops, flow_ops, math_ops, nn_ops  # noqa: F401
from tf2jax.compiler.shapes.constants import Constants
from tf2jax.compiler.shapes.dims import Dims, is_known, merge
from tf2jax.compiler.shapes.node import SHAPE_FUNCTIONS, SMALL, Node
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import AttrPlaceholder, Shape
from tf2jax.graph.node_defs import in_dependency_order, is_back_edge
from tf2jax.graph.operation import Operation, Output

_PASS_HANDLES = ("Enter", "Exit", "Identity", "Switch")
_MAX_CALL_DEPTH = 32


class ShapeAndType(NamedTuple):
    """What a resource or variant tensor holds."""

    shape: Shape
    dtype: DType


class ShapeInference:
    """What is known about the tensors of one graph. Tell it about edits with `forget`.

    A node whose inputs do not fit has unknown shapes as far as other nodes are concerned; only
    asking about the node itself raises.
    """

    def __init__(self, caller: "ShapeInference | None" = None) -> None:
        self.small_constants = Constants(self._dims, SMALL)
        self._inferred: dict[Operation, list[Dims] | Error] = {}
        self._promised: dict[Output, Dims] = {}
        self._handles: dict[Output, list[ShapeAndType]] = {}
        self._depth: int = caller._depth + 1 if caller else 0
        # Traced rules and function calls, by their attrs and input shapes.
        self._cache: dict[Any, list[Dims] | None] = caller._cache if caller else {}

    def shape(self, tensor: Output) -> Shape:
        result = self._result(tensor.operation)
        if isinstance(result, Error):
            raise result.within(tensor.operation.label)
        return Shape(self._dims(tensor))

    def shape_or_unknown(self, tensor: Output) -> Shape:
        self._result(tensor.operation)
        return Shape(self._dims(tensor))

    def check_new(self, operation: Operation) -> None:
        """Raises if the node's inputs do not fit, and then keeps no trace of it."""
        result = self._result(operation)
        if isinstance(result, Error):
            del self._inferred[operation]
            raise result

    def promise(self, tensor: Output, shape: Shape) -> None:
        """Adds to what is known about a tensor, and so about those computed from it."""
        merge(self.shape_or_unknown(tensor).dims, shape.dims)
        self._promised[tensor] = merge(self._promised.get(tensor), shape.dims)
        self.forget(tensor.operation)

    def constant(self, tensor: Output) -> np.ndarray | None:
        """The tensor's value, unless it depends on a feed or on state."""
        self._result(tensor.operation)
        value = Constants(self._dims).evaluate(tensor)
        return value.array.copy() if value is not None and value.is_complete else None

    def handle_data(self, tensor: Output) -> list[ShapeAndType]:
        seen = set()
        while tensor not in self._handles and tensor not in seen:
            seen.add(tensor)
            operation = tensor.operation
            if operation.defect or _is_unbound(operation):
                break
            if operation.op_type == "VarHandleOp":
                return [ShapeAndType(operation.attrs["shape"], operation.attrs["dtype"])]
            if operation.op_type in _PASS_HANDLES:
                tensor = operation.inputs[0]
        return list(self._handles.get(tensor, ()))

    def set_handle_data(self, tensor: Output, data: Sequence[ShapeAndType]) -> None:
        self._handles[tensor] = list(data)
        self.forget(tensor.operation)

    def forget(self, operation: Operation) -> None:
        """Drops what was inferred for a node and for those that depend on it."""
        pending = [operation]
        while pending:
            operation = pending.pop()
            if self._inferred.pop(operation, None) is not None:
                self.small_constants.forget(operation)
                pending += [use.operation for x in operation.outputs for use in x.consumers]

    def _dims(self, tensor: Output) -> Dims:
        result = self._inferred.get(tensor.operation)
        if isinstance(result, list) and tensor.index < len(result):
            return result[tensor.index]
        return self._promised.get(tensor)

    def _result(self, root: Operation) -> list[Dims] | Error:
        for operation in in_dependency_order(root, _producers, self._inferred):
            shapes = [
                None if is_back_edge(tensor.operation, operation) else self._dims(tensor)
                for tensor in operation.inputs
            ]
            try:
                self._inferred[operation] = self._infer(Node(self, operation, shapes))
            except Error as error:
                inputs = ", ".join(repr(Shape(dims)) for dims in shapes)
                message = f"{error.message} (input shapes: {inputs})" if shapes else error.message
                self._inferred[operation] = type(error)(message)
        return self._inferred[root]

    def _infer(self, node: Node) -> list[Dims]:
        outputs = node.operation.outputs
        result = self._compute(node)
        shapes = list(result) if isinstance(result, list) else [result] * len(outputs)
        if "_output_shapes" in node.attrs:
            shapes = _with_recorded_shapes(shapes, node.attrs["_output_shapes"])
        if self._promised:
            shapes = [merge(s, self._promised.get(x)) for s, x in zip(shapes, outputs, strict=True)]
        return shapes

    def _compute(self, node: Node) -> Dims | list[Dims]:
        operation = node.operation
        if operation.op_def is None or not operation.outputs or operation.defect:
            return None
        if _is_unbound(operation):
            return None
        if operation.op_type in CALLS or operation.op_type in operation.graph.library:
            return self._call(node)
        if operation.op_type in SHAPE_FUNCTIONS:
            return SHAPE_FUNCTIONS[operation.op_type](node)
        if not all(map(is_known, node.shapes)):
            return None
        # Loading JAX and the rules takes a second, and most graphs are built without them.
        from tf2jax.compiler.shapes.rule_evaluation import trace_shapes

        return trace_shapes(node, self._cache)

    def _call(self, node: Node) -> list[Dims] | None:
        operation = node.operation
        body = called_body(operation) if self._depth < _MAX_CALL_DEPTH else None
        if body is None:
            return None
        if (len(body.inputs), len(body.outputs)) != (len(node.shapes), len(operation.outputs)):
            name = operation.attrs["f"].name if operation.op_type in CALLS else operation.op_type
            raise InvalidArgumentError(f"the call does not fit the signature of {name!r}")
        handles = [tuple(self.handle_data(tensor)) for tensor in operation.inputs]
        key = body.graph, tuple(node.shapes), tuple(handles)
        if key not in self._cache:
            self._cache[key] = None  # What a recursive call finds.
            inner = ShapeInference(self)
            # A call's own shapes win over those that the function was traced with.
            for argument, dims, data in zip(body.inputs, node.shapes, handles, strict=True):
                inner._inferred[argument.operation] = [dims]
                inner._handles[argument] = list(data)
            self._cache[key] = [inner.shape_or_unknown(tensor).dims for tensor in body.outputs]
        return self._cache[key]


def _producers(operation: Operation) -> list[Operation]:
    return [x.operation for x in operation.inputs if not is_back_edge(x.operation, operation)]


def _is_unbound(operation: Operation) -> bool:
    """Whether it has an attr that only the caller of a function can fill."""
    names = operation.op_def.attrs if operation.op_def else ()
    return any(isinstance(operation.attrs[name], AttrPlaceholder) for name in names)


def _with_recorded_shapes(shapes: list[Dims], recorded: Any) -> list[Dims]:
    """Adds the shapes that the graph's writer noted, unless they have gone stale."""
    try:
        return [merge(dims, shape.dims) for dims, shape in zip(shapes, recorded, strict=True)]
    except (AttributeError, Error, TypeError, ValueError):
        return shapes
