"""Which ops and inputs have a gradient. The gradients themselves are JAX's, of the op rules."""

import functools
import json
from collections.abc import Collection
from importlib import resources

from tf2jax.graph.op_registry import is_custom

_ALL = "all"
# TensorFlow works out the gradients of these from the function that they call.
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "SymbolicGradient")


@functools.cache
def _facts() -> dict[str, str | list[int]]:
    """TensorFlow's gradient registry: for each op in it, the inputs whose gradient is null."""
    text = resources.files("tf2jax.ops").joinpath("gradient_facts.json").read_text()
    return {**json.loads(text), **{op_type: [] for op_type in _CALLS}}


def has_gradient(op_type: str) -> bool:
    """Whether a gradient may be asked for through the op, even if the answer is null."""
    return op_type in _facts() or is_custom(op_type)


def is_differentiable(op_type: str) -> bool:
    """Whether a gradient flows through the op to at least one of its inputs."""
    return has_gradient(op_type) and _facts().get(op_type) != _ALL


def null_inputs(op_type: str, input_count: int) -> Collection[int]:
    """The positions of the inputs that get a null gradient whatever their dtype."""
    nulls = _facts().get(op_type, [])
    return range(input_count) if isinstance(nulls, str) else nulls
