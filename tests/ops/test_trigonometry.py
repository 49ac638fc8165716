"""The vectorised forms, which only large float32 tensors reach, against float64 NumPy."""

import jax
import numpy as np
import pytest

from tf2jax.ops import trigonometry

SPECIAL = [0, -0.0, 1, -1, np.pi, np.pi / 2, np.inf, -np.inf, np.nan]
MAGNITUDES = np.concatenate([np.geomspace(1e-30, 3e38, 3000), np.linspace(0.001, 7, 3000)])
VALUES = np.concatenate([SPECIAL, MAGNITUDES, -MAGNITUDES]).astype(np.float32)
# Name, NumPy's function, and its derivative.
FUNCTIONS = [
    ("sin", np.sin, np.cos),
    ("cos", np.cos, lambda x: -np.sin(x)),
    ("tan", np.tan, lambda x: np.cos(x) ** -2),
    ("asin", np.arcsin, lambda x: 1 / np.sqrt(1 - x * x)),
    ("acos", np.arccos, lambda x: -1 / np.sqrt(1 - x * x)),
    ("atan", np.arctan, lambda x: 1 / (1 + x * x)),
]


@pytest.fixture(autouse=True)
def as_rules_run():
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("name", "exact", "slope"), FUNCTIONS, ids=[row[0] for row in FUNCTIONS])
def test_is_within_a_few_last_places(name, exact, slope):
    function = getattr(trigonometry, name)
    got, got_slope = jax.jit(lambda x: jax.jvp(function, (x,), (np.ones_like(VALUES),)))(VALUES)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, exact(np.float64(VALUES)), rtol=5e-7)
    np.testing.assert_allclose(got_slope, slope(np.float64(VALUES)), rtol=2e-6, atol=1e-37)


def test_atan2_finds_every_quadrant():
    sample = np.concatenate([VALUES[: len(SPECIAL)], VALUES[::97]])
    y, x = np.meshgrid(sample, sample)
    want = np.arctan2(np.float64(y), np.float64(x))
    np.testing.assert_allclose(jax.jit(trigonometry.atan2)(y, x), want, rtol=5e-7, atol=1e-37)
