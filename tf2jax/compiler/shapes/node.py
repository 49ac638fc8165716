"""What a shape function sees, and the table of shape functions."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tf2jax.compiler.shapes.dims import UNKNOWN, Dims, is_known, unknown, with_rank
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.operation import Operation

if TYPE_CHECKING:
    from tf2jax.compiler.shapes.inference import ShapeInference

# Inference evaluates no tensor larger than this: shapes, axes and paddings are all small.
SMALL = 256


class Node:
    """An operation with what is known about its inputs, which are numbered flat."""

    def __init__(self, inference: "ShapeInference", operation: Operation, shapes: list[Dims]):
        self.inference = inference
        self.operation = operation
        self.attrs = operation.attrs
        self.shapes = shapes

    def value(self, index: int) -> np.ndarray | None:
        """An input's value, if it is small and wholly known."""
        value = self.inference.small_constants.evaluate(self.operation.inputs[index])
        return value.array if value is not None and value.is_complete else None

    def scalar(self, index: int) -> int | None:
        value = self.value(index)
        if value is not None and value.size != 1:
            raise InvalidArgumentError(f"{self.operation.inputs[index].name} must be a scalar")
        return None if value is None else int(value.item())

    def size(self, index: int) -> int:
        """A scalar input that is the size of an axis."""
        size = self.scalar(index)
        return UNKNOWN if size is None else _checked_size(size)

    def ints(self, index: int) -> list[int | None] | None:
        """An input's elements, with None for the unknown ones; None if their count is unknown."""
        value = self.inference.small_constants.evaluate(self.operation.inputs[index])
        if value is not None:
            return value.elements()
        dims = self.shapes[index]
        if dims is None or not is_known(dims) or (count := int(np.prod(dims))) > SMALL:
            return None
        return [None] * count

    def known_ints(self, index: int) -> list[int] | None:
        value = self.value(index)
        return None if value is None else list(value.ravel().tolist())

    def as_shape(self, index: int) -> Dims:
        """The shape that a vector input spells out."""
        with_rank(self.shapes[index] or None, 1)
        sizes = self.ints(index)
        if sizes is None:
            return None
        return tuple(UNKNOWN if size is None else _checked_size(size) for size in sizes)

    def like_rank_of(self, index: int) -> Dims:
        dims = self.shapes[index]
        return unknown(None if dims is None else len(dims))

    def handle_shape(self, index: int) -> Dims:
        """The shape of the variable behind a resource input."""
        data = self.inference.handle_data(self.operation.inputs[index])
        return data[0].shape.dims if data else None


def _checked_size(size: int) -> int:
    if size < 0:
        raise InvalidArgumentError(f"a size cannot be negative, but one is {size}")
    return size


# A list has one entry per output; any other result is the shape of every output.
type ShapeFunction = Callable[[Node], Dims | list[Dims]]

SHAPE_FUNCTIONS: dict[str, ShapeFunction] = {}


def shape_function[F: ShapeFunction](op_types: str) -> Callable[[F], F]:
    """Registers a function for the ops named, with spaces between, in `op_types`."""

    def register(function: F) -> F:
        SHAPE_FUNCTIONS.update(dict.fromkeys(op_types.split(), function))
        return function

    return register
