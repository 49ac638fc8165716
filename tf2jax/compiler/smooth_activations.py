"""Recognises GELU and swish, however an exporter spells them.

The nodes are run on sample points. Only ops without kinks are admitted, so a function that agrees
at all of the points cannot differ between them.
"""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tf2jax.compiler.program import Node, Value
from tf2jax.dtypes import DType

_SMOOTH = frozenset(
    "Add AddV2 Div Erf Erfc Exp Mul Neg Pow RealDiv Sigmoid Square Sub Tanh".split()  # noqa: SIM905
)
_MOST_NODES = 12
_POINTS = np.array([*np.linspace(-7, 7.1, 96), -40, -15, 15, 40, 1e4], np.float32)


@functools.cache
def _known() -> dict[str, np.ndarray]:
    x = _POINTS.astype(np.float64)
    return {
        "GELU_ERF": x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
        "GELU_TANH": x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        "SWISH": x / (1 + np.exp(-x)),
    }


def smooth_activation(
    start: Value, readers: Mapping[Value, Sequence[Node | None]]
) -> tuple[str, list[Node]] | None:
    """oneDNN's name for the function that alone reads `start`, and its nodes.

    A reader of None stands for the block's outputs.
    """
    samples = {start: _POINTS}
    nodes: list[Node] = []
    while len(nodes) < _MOST_NODES:
        waiting = [node for value in samples for node in readers[value] if node not in nodes]
        node = next((node for node in waiting if node and _can_sample(node, samples)), None)
        if node is None or node.kernel is None:
            return None
        nodes.append(node)
        [samples[node.outputs[0]]] = node.kernel(*(samples.get(x, x.constant) for x in node.inputs))
        if all(other is node for other in waiting):
            for name, wanted in _known().items():
                if np.allclose(samples[node.outputs[0]], wanted, rtol=1e-6, atol=1e-6):
                    return name, nodes
    return None


def _can_sample(node: Node, samples: Mapping[Value, np.ndarray]) -> bool:
    return node.op in _SMOOTH and all(
        value in samples
        or (value.dtype is DType.float32 and np.shape(value.constant) == () and value.is_constant)
        for value in node.inputs
    )
