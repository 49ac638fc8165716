import numpy as np
import pytest

from tests.kernels.test_convolution import compiled, relative_error
from tests.ops.dsl import normal
from tf2jax_kernels.products import einsum, matmul


@pytest.mark.parametrize("product", [matmul, lambda a, b: einsum("...k,kn->...n", a, b)])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_reduced_precision_rounds_operands_and_adds_in_float32(product, precision):
    a, b = normal(2, 16, 512), normal(512, 24)
    got = compiled(product, precision=precision)(a, b)
    assert got.dtype == np.float32
    rounded = a.astype(precision).astype(float) @ b.astype(precision).astype(float)
    assert relative_error(got, rounded) < 1e-5
