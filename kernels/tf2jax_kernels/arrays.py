"""Lets one routine run on NumPy or JAX, whichever its arguments are."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# The two libraries share an interface but no base type, so a checker cannot follow either.
type Array = Any

# These are quicker to rule out than `isinstance` is.
_UNTRACED = frozenset([np.ndarray, np.bool_, np.float32, bool, int, float, list, type(None)])


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any argument is a JAX array or tracer, otherwise `numpy`."""
    for array in arrays:
        if type(array) not in _UNTRACED and isinstance(array, jax.Array):
            return jnp
    return np


def namespace_for_sizes(*sizes: Any) -> Any:
    """`numpy`, unless one of these sizes is a symbol of `jax.export`, which only JAX can use."""
    return jnp if any(map(jax.export.is_symbolic_dim, sizes)) else np


def is_within(size: Any, least: int, most: float = math.inf) -> bool:
    """For choosing a special form by size: false for a symbol of `jax.export`."""
    return not jax.export.is_symbolic_dim(size) and bool(least <= size <= most)


def is_traced(*arrays: Array) -> bool:
    return not _UNTRACED.issuperset(map(type, arrays)) and any(
        isinstance(array, jax.core.Tracer) for array in arrays
    )
