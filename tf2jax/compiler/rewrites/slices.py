"""Separates the fixed parts of a slice from the parts that change inside a loop.

A slice's bounds are packed into vectors, and one traced entry hides all the others from the rule.
Without these rewrites `x[i, :4]` would have an unknown size, and its loop would run from the host.
"""

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.compiler.simplify import Simplifier


def index_before_slicing(graph: Simplifier, node: Node) -> list[Value] | None:
    """`x[i, a:b]` becomes `x[i, :][a:b]`."""
    x, begin, end, strides = node.inputs
    begins, ends, steps = map(_entries, (begin, end, strides))
    if not len(begins) == len(ends) == len(steps) or all(v.is_constant for v in begins):
        return None
    masks = {name: value for name, value in node.attrs.items() if name.endswith("_mask")}
    whole = masks["ellipsis_mask"] | masks["new_axis_mask"]
    indexed = masks["shrink_axis_mask"] & ~whole
    kept = [entry for entry in range(len(begins)) if not indexed >> entry & 1]
    bounded = ~(masks["begin_mask"] & masks["end_mask"] | whole)
    if len(kept) == len(begins) or not any(bounded >> entry & 1 for entry in kept):
        return None

    def pack(values: list[Value]) -> Value:
        return graph.add(node, "Pack", *values)

    def compact(mask: int) -> int:
        return sum((mask >> entry & 1) << bit for bit, entry in enumerate(kept))

    opened = sum(1 << entry for entry in kept)
    unit_steps = [_like(step, 1) if entry in kept else step for entry, step in enumerate(steps)]
    first = masks | {"begin_mask": opened, "end_mask": opened}
    picked = graph.add(node, "StridedSlice", x, begin, end, pack(unit_steps), **first)
    sliced = graph.add(
        node,
        "StridedSlice",
        picked,
        pack([begins[entry] for entry in kept]),
        pack([ends[entry] for entry in kept]),
        pack([_like(strides, 1) if whole >> entry & 1 else steps[entry] for entry in kept]),
        begin_mask=compact(masks["begin_mask"] | whole),
        end_mask=compact(masks["end_mask"] | whole),
        ellipsis_mask=compact(masks["ellipsis_mask"]),
    )
    return [sliced]


def measure_whole_axes(graph: Simplifier, node: Node) -> list[Value] | None:
    """In a Slice, a size of -1 from a begin of 0 becomes the size of the axis."""
    x, begin, size = node.inputs
    begins, sizes = _entries(begin), _entries(size)
    if begin.is_constant or len(begins) != len(sizes):
        return None
    whole = [
        axis for axis, v in enumerate(sizes) if v.constant == -1 and begins[axis].constant == 0
    ]
    if not whole:
        return None
    shape = graph.add(node, "Shape", x, out_type=size.dtype)
    for axis in whole:
        sizes[axis] = graph.add(node, "Gather", shape, _like(size, axis))
    return [graph.add(node, "Slice", x, begin, graph.add(node, "Pack", *sizes))]


def _entries(vector: Value) -> list[Value]:
    """The scalars that make up a vector, or none if they cannot be told apart."""
    if vector.is_constant and vector.constant.ndim == 1:
        return [_like(vector, entry) for entry in vector.constant]
    if vector.node is None or vector.node.op != "Pack":
        return []
    parts = vector.node.inputs
    return [] if any(part.is_constant and part.constant.ndim for part in parts) else list(parts)


def _like(value: Value, number: int) -> Value:
    return Value(value.dtype, constant=np.asarray(number, value.dtype.numpy))
