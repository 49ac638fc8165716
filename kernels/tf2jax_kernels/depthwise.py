"""Depthwise convolution as a sum of shifted slices, with derivatives that suit XLA's CPU backend.

Weights are [taps, channels].
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax_kernels.arrays import Array, namespace
from tf2jax_kernels.windows import Window, pad, spread_out, taps


def sum_of_taps(x: Array, weights: Array, window: Window) -> Array:
    """Scales each tap of each channel, and adds the taps up."""
    return (_traced if _may_loop(x, weights) else _sum_of_taps)(x, weights, window)


def weight_gradient(x: Array, y: Array, window: Window) -> Array:
    """The gradient of `sum_of_taps` for its weights, given the gradient `y` of its output."""
    xp = namespace(x, y)
    if x.ndim != 4 or not _may_loop(x, y):
        return xp.stack([(tap * y).reshape(-1, y.shape[-1]).sum(0) for tap in taps(x, window)])
    # For a reduction XLA would first copy every tap, so this adds up one output row at a time.
    padded, (batch, height, width, channels) = pad(x, window.padding), y.shape
    (down, across), (span, _) = window.strides, window.spans
    starts = range(0, window.spans[1], window.dilations[1])

    # Without the checkpoint, a transpose of the loop would store the taps of all the rows.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def products(index: Array, gradient: Array) -> Array:
        image, row = jnp.divmod(index, height)
        corner, sizes = (image, row * down, 0 * row, 0 * row), (1, span, *padded.shape[2:])
        rows = lax.dynamic_slice(padded, corner, sizes, allow_negative_indices=False)[0]
        rows = lax.slice_in_dim(rows, 0, span, window.dilations[0])
        shifted = [
            lax.slice_in_dim(rows, at, at + (width - 1) * across + 1, across, 1) for at in starts
        ]
        return jnp.stack(shifted, 1) * gradient[None, None]

    zeros = jnp.zeros((*window.sizes, width, channels), y.dtype)
    steps = jnp.arange(batch * height, dtype=np.int32), y.reshape(-1, width, channels)
    total, _ = lax.scan(lambda total, step: (total + products(*step), None), zeros, steps)
    return total.sum(2).reshape(-1, channels)


def _may_loop(*arrays: Array) -> bool:
    """A loop over the batch cannot be split among the devices of a mesh."""
    return namespace(*arrays) is jnp and jax.sharding.get_abstract_mesh().empty


def _sum_of_taps(x: Array, weights: Array, window: Window) -> Array:
    rows = weights.reshape(len(weights), *[1] * (x.ndim - 1), -1)
    return functools.reduce(operator.iadd, map(operator.mul, taps(x, window), rows))


def _with_derivatives(x: Array, weights: Array, window: Window) -> Array:
    """Each derivative is the transpose of a fast gradient, which reverse mode then gets back."""

    def by_input(change: Array, y: Array, x: Array, weights: Array) -> Array:
        def gradient(y: Array) -> Array:
            spread, back = spread_out(y, window, x.shape)
            return _sum_of_taps(spread, weights[::-1], back)

        return jax.linear_transpose(gradient, y)(change)[0]

    def by_weights(change: Array, y: Array, x: Array, weights: Array) -> Array:
        return jax.linear_transpose(lambda y: weight_gradient(x, y, window), y)(change)[0]

    differentiable = jax.custom_jvp(functools.partial(_sum_of_taps, window=window))
    differentiable.defjvps(by_input, by_weights)
    return differentiable(x, weights)


# Layers of one shape are traced only once.
_traced = jax.jit(_with_derivatives, static_argnums=2)
