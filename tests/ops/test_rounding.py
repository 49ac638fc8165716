"""Compiled arithmetic must round like NumPy's, which neither fuses nor reorders."""

import jax
import numpy as np
import pytest

from tests.ops.dsl import f32, normal
from tf2jax.ops.rounding import over, round_half_away, times


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: times(x, y) + x,
        lambda x, y: over(x, 41),
        lambda x, y: over(x, y[0]),
        lambda x, y: over(over(x, y), y[0]),
    ],
)
def test_compiling_changes_no_bit(formula):
    x, y = normal(1000), normal(1000, seed=1)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(formula)(x, y), formula(x, y))


@pytest.mark.parametrize("function", [round_half_away, jax.jit(round_half_away)])
def test_only_exact_halves_round_away_from_zero(function):
    values = f32([0.5, -0.5, 2.5, -2.5, 0.49999997, 1.4999999, 2**23 + 1])
    np.testing.assert_array_equal(function(values), [1, -1, 3, -3, 0, 1, 2**23 + 1])
