"""Drops ops that return their input. They cost XLA nothing, but each takes a call on the host."""

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.compiler.simplify import Simplifier


def drop_cast(graph: Simplifier, node: Node) -> list[Value] | None:
    return node.inputs if node.inputs[0].dtype is node.outputs[0].dtype else None


def drop_whole_slice(graph: Simplifier, node: Node) -> list[Value] | None:
    """`x[()]`, which indexing a ragged tensor ends with."""
    value, *bounds = node.inputs
    is_empty = all(np.shape(bound.constant) == (0,) for bound in bounds)
    return [value] if is_empty and not node.attrs["ellipsis_mask"] else None
