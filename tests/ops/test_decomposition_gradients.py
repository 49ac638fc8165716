"""Compiled derivatives of decompositions, against what they must be."""

import jax
import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tf2jax.ops.decompositions import determinant


@pytest.mark.parametrize("scale", [1, 1e25, 1e-25, 1 + 2j])
def test_a_determinants_derivative_is_the_cofactors(scale):
    values = [[[0, 1], [0, 0]], [[0, 0], [0, 0]], [[1, 2], [2, 4]], [[1, 2], [3, 4]]]
    dtype = np.complex64 if isinstance(scale, complex) else np.float32
    matrices = np.array(values, dtype) * scale
    total = jax.grad(lambda x: determinant(x).sum(), holomorphic=dtype is np.complex64)
    cofactors = matrices[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    np.testing.assert_allclose(jax.jit(total)(matrices) / scale, cofactors / scale, atol=1e-5)


@pytest.mark.parametrize("matrix", [[[1, 0], [0, 1]], [[1, 2], [2, 4]]])
def test_a_determinants_second_derivative(matrix):
    found = jax.jit(jax.hessian(determinant))(np.float32(matrix)).reshape(4, 4)
    np.testing.assert_allclose(found, np.diag([1, -1, -1, 1])[::-1], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (5, 3)])
def test_singular_vectors_when_xla_fuses_the_gaps_between_squares(shape, dtype):
    def loss(matrix):
        u, _, v_adjoint = np.linalg.svd(matrix, full_matrices=False)
        return (u @ v_adjoint * weights).sum()

    matrix, weights = np.random.default_rng(0).normal(size=(2, *shape))
    g = Terse(tf2jax.Graph())
    _, u, v = g.Svd(x := g.input(dtype=dtype))
    y = g.Mul(g.BatchMatMulV2(u, v, adj_y=True), weights.astype(dtype))
    session = tf2jax.Session(g.graph, "cpu")
    [found] = session.run(g.graph.add_gradients([y], [x]), {x: matrix.astype(dtype)})
    steps = np.eye(matrix.size).reshape(-1, *shape) * 1e-6
    wanted = [(loss(matrix + step) - loss(matrix - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(found.ravel(), wanted, atol=1e-4)
