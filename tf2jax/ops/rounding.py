"""Arithmetic that rounds as TensorFlow's kernels do, for results that feed a floor or a comparison.

XLA fuses a product into the sum that follows it, and turns a division into a product with the
reciprocal. Either moves the last bit, which is enough to pick another pixel or quantisation level.
"""

import jax.numpy as jnp

from tf2jax.ops.arithmetic import divide
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import is_traced, namespace


def _settled(value: Tensor) -> Tensor:
    # A select changes no value, but neither XLA nor LLVM rewrites across it.
    return jnp.where(value != value, jnp.inf - jnp.abs(value), value) if is_traced(value) else value


def times(x: Tensor, y: Tensor) -> Tensor:
    """x * y, rounded before anything else uses it."""
    return _settled(x * y)


def over(x: Tensor, y: Tensor) -> Tensor:
    """x / y as one correctly rounded division."""
    if not is_traced(x, y):
        return x / y
    return _settled(divide(jnp.asarray(x, jnp.result_type(x, y)), y))


def round_half_away(value: Tensor) -> Tensor:
    """C's `round`."""
    xp = namespace(value)
    whole = xp.trunc(value)
    return xp.where(xp.abs(value - whole) >= 0.5, whole + xp.sign(value), whole)
