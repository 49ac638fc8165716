"""Circular functions and their inverses.

XLA's CPU backend calls the C library for these one element at a time. Large float32 tensors
therefore use branch-free arithmetic that it vectorises, accurate to a few units in the last place.
"""

# Derivatives refer to functions that are decorated further down, which mypy cannot follow.
# mypy: disable-error-code="has-type"

import math

import jax.numpy as jnp
import numpy as np

from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import on_xla_cpu, with_partials
from tf2jax_kernels.arrays import namespace

# Below this size, the longer program costs more to compile than it saves.
_MIN_VECTORISED_SIZE = 4096
# 2 / pi times 2**196, and 1 / pi as a sum of pieces that multiply any float32 exactly in float64.
_TWO_OVER_PI = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041F
_INVERSE_PI = [math.ldexp(_TWO_OVER_PI & (2**28 - 1) << at, -197) for at in range(168, -1, -28)]


def _vectorises(*tensors: Tensor) -> bool:
    is_large = max(x.size for x in tensors) >= _MIN_VECTORISED_SIZE
    return is_large and tensors[0].dtype == np.float32 and on_xla_cpu(*tensors)


def _sine(x: Tensor, phase: float) -> Tensor:
    """sin(x + 2 pi phase)."""
    x = x.astype(np.float64)
    products = [x * (piece / 2) for piece in _INVERSE_PI]
    turns = sum((product - jnp.rint(product) for product in products), phase)
    halves = jnp.rint(2 * turns)
    is_even = halves == 2 * jnp.rint(halves / 2)
    angle = (turns - halves / 2) * jnp.where(is_even, math.pi, -math.pi)
    # A Pade approximant of the half angle's tangent. Ending on a division also stops XLA from
    # recomputing all this for each element that the result is broadcast to.
    square = angle * angle
    rise, run = angle * (945 + square * (square - 105)), 945 + square * (15 * square - 420)
    return (2 * rise * run).astype(np.float32) / (rise * rise + run * run).astype(np.float32)


@with_partials(lambda _, x: _vectorised_cos(x))
def _vectorised_sin(x: Tensor) -> Tensor:
    return _sine(x, 0.0)


@with_partials(lambda _, x: -_vectorised_sin(x))
def _vectorised_cos(x: Tensor) -> Tensor:
    return _sine(x, 0.25)


@with_partials(lambda _, y, x: x / (x * x + y * y), lambda _, y, x: -y / (x * x + y * y))
def _vectorised_atan2(y: Tensor, x: Tensor) -> Tensor:
    steep = abs(y) > abs(x)
    small, large = jnp.where(steep, abs(x), abs(y)), jnp.where(steep, abs(y), abs(x))
    slope = jnp.where(small == large, jnp.sign(small), small / large)
    # Turning back by 45 degrees keeps the Taylor series short.
    turned = slope > math.tan(math.pi / 8)
    slope = jnp.where(turned, (slope - 1) / (slope + 1), slope)
    series: Tensor = 0.0
    for odd in range(17, 0, -2):
        series = 1 / odd - slope * slope * series
    angle = jnp.where(turned, slope * series + math.pi / 4, slope * series)
    angle = jnp.where(steep, math.pi / 2 - angle, angle)
    return jnp.copysign(jnp.where(jnp.signbit(x), math.pi - angle, angle), y)


def _other_side(x: Tensor) -> Tensor:
    return jnp.sqrt((1 - x) * (1 + x))


@with_partials(lambda _, x: 1 / _other_side(x))
def _vectorised_asin(x: Tensor) -> Tensor:
    return _vectorised_atan2(x, _other_side(x))


@with_partials(lambda _, x: -1 / _other_side(x))
def _vectorised_acos(x: Tensor) -> Tensor:
    return _vectorised_atan2(_other_side(x), x)


@with_partials(lambda _, x: 1 / (1 + x * x))
def _vectorised_atan(x: Tensor) -> Tensor:
    return _vectorised_atan2(x, jnp.ones((), x.dtype))


@rule("Sin", widen=True)
def sin(x: Tensor) -> Tensor:
    return _vectorised_sin(x) if _vectorises(x) else namespace(x).sin(x)


@rule("Cos", widen=True)
def cos(x: Tensor) -> Tensor:
    return _vectorised_cos(x) if _vectorises(x) else namespace(x).cos(x)


@rule("Tan", widen=True)
def tan(x: Tensor) -> Tensor:
    return sin(x) / cos(x) if _vectorises(x) else namespace(x).tan(x)


@rule("Asin", widen=True)
def asin(x: Tensor) -> Tensor:
    return _vectorised_asin(x) if _vectorises(x) else namespace(x).arcsin(x)


@rule("Acos", widen=True)
def acos(x: Tensor) -> Tensor:
    return _vectorised_acos(x) if _vectorises(x) else namespace(x).arccos(x)


@rule("Atan", widen=True)
def atan(x: Tensor) -> Tensor:
    return _vectorised_atan(x) if _vectorises(x) else namespace(x).arctan(x)


@rule("Atan2", widen=True)
def atan2(y: Tensor, x: Tensor) -> Tensor:
    return _vectorised_atan2(y, x) if _vectorises(y, x) else namespace(y, x).arctan2(y, x)


@rule("Angle")
def angle(z: Tensor) -> Tensor:
    return atan2(z.imag, z.real)
