"""Evaluates the tensors whose values do not depend on any feed or state."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tf2jax.compiler.shapes.dims import UNKNOWN, Dims, is_known, product
from tf2jax.errors import Error
from tf2jax.graph.node_defs import in_dependency_order
from tf2jax.graph.op_def import CONSTANT_OPS
from tf2jax.graph.operation import Operation, Output

_FORWARDS = ("Identity", "IdentityN")
_MEASURES = ("Rank", "Shape", "ShapeN", "Size")
# Ops that only move elements, so they can carry unknown ones: the inputs that hold the elements.
_MOVES = {
    "Cast": slice(None),
    "Concat": slice(1, None),
    "ConcatV2": slice(-1),
    "ExpandDims": slice(1),
    "GatherV2": slice(1),
    "Pack": slice(None),
    "Reshape": slice(1),
    "Slice": slice(1),
    "Squeeze": slice(1),
    "StridedSlice": slice(1),
    "Unpack": slice(1),
}


class Value(NamedTuple):
    """A tensor's value. Where `holes` is not zero, as in the shape of a batch, it is unknown."""

    array: np.ndarray
    holes: np.ndarray | None = None

    @property
    def is_complete(self) -> bool:
        return self.holes is None or not self.holes.any()

    def elements(self) -> list[int | None]:
        holes = np.zeros(self.array.shape) if self.holes is None else self.holes
        return [
            None if hole else int(x) for x, hole in zip(self.array.flat, holes.flat, strict=True)
        ]


class Constants:
    """Remembers what it evaluates, and skips tensors that may have more than `limit` elements."""

    def __init__(self, dims_of: Callable[[Output], Dims], limit: int | None = None) -> None:
        self._dims_of = dims_of
        self._limit = limit
        self._values: dict[Operation, list[Value | None]] = {}

    def evaluate(self, tensor: Output) -> Value | None:
        for operation in in_dependency_order(tensor.operation, self._needs, self._values):
            try:
                self._values[operation] = self._compute(operation)
            except Error:
                # The error belongs to the run, if the node ever runs.
                self._values[operation] = []
        return self._lookup(tensor)

    def forget(self, operation: Operation) -> None:
        self._values.pop(operation, None)

    def _lookup(self, tensor: Output) -> Value | None:
        values = self._values.get(tensor.operation, [])
        return values[tensor.index] if tensor.index < len(values) else None

    def _needs(self, operation: Operation) -> Iterable[Operation]:
        if operation.op_type in _MEASURES or not self._is_candidate(operation):
            return ()
        return [tensor.operation for tensor in operation.inputs]

    def _is_candidate(self, operation: Operation) -> bool:
        if operation.op_def is None or operation.op_def.is_stateful or operation.defect:
            return False
        if operation.op_type.startswith("Placeholder"):
            return False
        return self._limit is None or all(
            dims is not None and 0 <= product(dims) <= self._limit
            for dims in map(self._dims_of, operation.outputs)
        )

    def _compute(self, operation: Operation) -> list[Value | None]:
        if not self._is_candidate(operation):
            return []
        if operation.op_type in CONSTANT_OPS:
            return [Value(operation.attrs["value"].array)]
        if operation.op_type in _MEASURES:
            return [self._measure(operation, index) for index in range(len(operation.outputs))]
        inputs = [self._lookup(tensor) for tensor in operation.inputs]
        if operation.op_type in _FORWARDS:
            return inputs
        complete = [value.array for value in inputs if value is not None and value.is_complete]
        if len(complete) == len(inputs):
            return [Value(array) for array in _run(operation, complete)]
        return self._move(operation, inputs) if operation.op_type in _MOVES else []

    def _measure(self, operation: Operation, index: int) -> Value | None:
        dims, dtype = self._dims_of(operation.inputs[index]), operation.outputs[index].dtype
        if dims is None or dtype is None:
            return None
        exact = np.array({"Rank": len(dims), "Size": product(dims)}.get(operation.op_type, dims))
        array = exact.astype(dtype.numpy)
        return Value(array, ((exact == UNKNOWN) | (exact != array)).astype(dtype.numpy))

    def _move(self, operation: Operation, inputs: list[Value | None]) -> list[Value | None]:
        """Runs the op twice: on the values, and on the marks of which are unknown."""
        moved = range(len(inputs))[_MOVES[operation.op_type]]
        if all(inputs[index] is None for index in moved):
            return []
        arrays, holes = [], []
        for index, (tensor, value) in enumerate(zip(operation.inputs, inputs, strict=True)):
            dims, dtype = self._dims_of(tensor), tensor.dtype
            if dtype is None or not dtype.is_integer:
                return []
            if value is None and index in moved and self._limit and is_known(dims):
                value = Value(np.zeros(dims or (), dtype.numpy), np.ones(dims or (), dtype.numpy))
            if value is None or not (index in moved or value.is_complete):
                return []
            marks = np.zeros_like(value.array) if value.holes is None else value.holes
            arrays.append(value.array)
            holes.append(marks if index in moved else value.array)
        results = zip(_run(operation, arrays), _run(operation, holes), strict=True)
        return [Value(array, marks) for array, marks in results]


def _run(operation: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    # Loading JAX and the rules takes a second, and most graphs are built without them.
    from tf2jax.compiler.shapes.rule_evaluation import evaluate_rule

    return evaluate_rule(operation, inputs)
