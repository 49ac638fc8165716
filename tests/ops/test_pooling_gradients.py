"""Compiled code finds a pool's gradient by other means than NumPy does, and must agree with it."""

import functools

import jax
import numpy as np
import pytest

from tf2jax.ops import pooling


@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [(2, 2, "VALID"), (2, 3, "SAME"), (3, 2, "SAME"), (4, 1, "SAME"), (7, 1, "VALID")],
)
def test_gradients_agree_on_ties_nans_and_infinities(size, stride, padding):
    random = np.random.default_rng(0)
    x = random.choice(np.float32([-np.inf, -np.inf, np.nan, 0, 1]), (2, 7, 8, 16))
    attrs = {"ksize": [1, size, size, 1], "strides": [1, stride, stride, 1], "padding": padding}
    attrs["data_format"] = "NHWC"
    grad = random.uniform(1, 2, pooling.max_pool(x, **attrs).shape).astype(np.float32)
    for function, arguments in (
        (functools.partial(pooling.max_pool_grad, **attrs), (x, grad, grad)),
        (functools.partial(pooling.average_pool_grad, list(x.shape), **attrs), (grad,)),
    ):
        np.testing.assert_allclose(jax.jit(function)(*arguments), function(*arguments), rtol=1e-5)
