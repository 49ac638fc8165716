import jax
import pytest

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.passthrough import prevent_gradient, stop


def test_stop_gradient_cuts_only_its_own_path():
    assert jax.grad(lambda x: x * stop(x))(3.0) == 3.0


def test_prevent_gradient_gives_its_reason():
    with pytest.raises(InvalidArgumentError, match="fused kernel"):
        jax.grad(lambda x: prevent_gradient(x, message="fused kernel"))(3.0)
