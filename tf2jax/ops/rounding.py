"""Arithmetic that rounds as TensorFlow's kernels do, for results that feed a floor or a comparison.

XLA fuses a product into the sum that follows it, and turns a division into a product with the
reciprocal. Either moves the last bit, which is enough to pick another pixel or quantisation level.
"""

import jax.numpy as jnp
import numpy as np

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


def through_float32(value: Tensor, dtype: type) -> Tensor:
    """The cast of a qint32 to a wider type, which in TensorFlow keeps only 24 bits."""
    return _settled(value.astype(np.float32)).astype(dtype)


def round_half_away(value: Tensor) -> Tensor:
    """C's `round`."""
    xp = namespace(value)
    # Adding a full half would carry the largest float below a half up to one.
    almost_half = np.nextafter(*np.array([0.5, 0], value.dtype))
    return xp.trunc(value + xp.copysign(almost_half, value))
