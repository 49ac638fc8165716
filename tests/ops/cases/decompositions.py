from math import nan

import numpy as np

from tests.ops.dsl import Case, Op, c128, f32, f64, normal
from tf2jax.dtypes import DType

SQUARE = normal(2, 3, 3, dtype=np.float64)
COMPLEX = normal(3, 3, dtype=np.complex128)
# Rounded, since the last bits of a product depend on the processor.
POSITIVE_DEFINITE = (SQUARE @ SQUARE.mT + np.eye(3)).round(3)
# Only the lower triangle counts.
LOWER = POSITIVE_DEFINITE + np.triu(SQUARE, 1)
SINGULAR = f64([[1, 2, 0], [2, 4, 0], [0, 1, 1]])
TO_COMPLEX = {"Tout": DType.complex128}


def _close(got, want):
    np.testing.assert_allclose(got, want, atol=1e-10)


def is_svd(inputs, outputs):
    s, u, v = outputs
    rank = s.shape[-1]
    _close(u[..., :rank] * s[..., None, :] @ v[..., :rank].mT.conj(), inputs[0])
    for basis in (u, v):
        _close(basis.mT.conj() @ basis - np.eye(basis.shape[-1]), 0)


def is_eigensystem(inputs, outputs):
    values, vectors = (
        outputs if len(outputs) == 2 else (outputs[0][..., 0, :], outputs[0][..., 1:, :])
    )
    _close(inputs[0] @ vectors, vectors * values[..., None, :])
    _close(abs(np.linalg.det(vectors)) > 1e-3, True)
    _close(np.linalg.norm(vectors, axis=-2), 1)


def squared(name, op, output):
    """The square of a vector does not depend on its sign, and so has a definite gradient."""
    return Case("Square", name, [op[output]])


CASES = [
    *(Case(op, "lower_triangle", [LOWER]) for op in ["Cholesky", "BatchCholesky"]),
    Case("Cholesky", "complex", [(COMPLEX @ COMPLEX.T.conj()).round(3)]),
    Case("Cholesky", "not_square", [normal(2, 3)]),
    *(Case(op, "batch", [LOWER, SQUARE]) for op in ["CholeskyGrad", "BatchCholeskyGrad"]),
    Case("Lu", "pivots", [SQUARE], {"output_idx_type": DType.int64}),
    Case("Lu", "singular", [SINGULAR]),
    Case("Qr", "tall", [normal(4, 2, dtype=np.float64)]),
    Case("Qr", "wide", [normal(2, 2, 4, dtype=np.float64)]),
    Case("Qr", "no_columns", [normal(2, 0)], {"full_matrices": True}),
    Case("Svd", "complex_wide", [COMPLEX[:2]], {"full_matrices": True}, verify=is_svd),
    Case("Svd", "values_only", [SQUARE], {"compute_uv": False}, outputs=[0]),
    Case("Svd", "repeated_values", [np.eye(2)], outputs=[0]),
    Case("Svd", "nan", [f32([[nan, 1], [2, 3]])], outputs=[0]),
    Case("BatchSvd", "batch", [SQUARE], verify=is_svd),
    squared("left_singular_vectors", Op("Svd", [SQUARE[0, :, :2]], {"full_matrices": True}), 1),
    squared("right_singular_vectors", Op("Svd", [SQUARE[:, :2]]), 2),
    Case("SelfAdjointEigV2", "lower_triangle", [LOWER], {"compute_v": False}, outputs=[0]),
    Case("SelfAdjointEigV2", "complex", [COMPLEX + COMPLEX.T.conj()], verify=is_eigensystem),
    Case("SelfAdjointEigV2", "nan", [f32([[nan, 1], [2, 3]])]),
    squared("eigenvectors", Op("SelfAdjointEigV2", [LOWER]), 1),
    *(
        Case(op, "batch", [POSITIVE_DEFINITE], verify=is_eigensystem)
        for op in ["SelfAdjointEig", "BatchSelfAdjointEig", "BatchSelfAdjointEigV2"]
    ),
    Case("Eig", "real", [SQUARE], TO_COMPLEX, verify=is_eigensystem),
    Case(
        "ComplexAbs",
        "of_eigenvectors",
        [Op("Eig", [COMPLEX], TO_COMPLEX)[1]],
        {"Tout": DType.float64},
    ),
    *(Case(op, "batch", [SQUARE]) for op in ["MatrixDeterminant", "BatchMatrixDeterminant"]),
    Case("MatrixDeterminant", "singular", [SINGULAR]),
    Case("MatrixDeterminant", "empty", [normal(2, 0, 0)]),
    Case("LogMatrixDeterminant", "batch", [SQUARE]),
    Case("LogMatrixDeterminant", "huge", [f64([[0, 1e300], [1e300, 0]])]),
    Case("LogMatrixDeterminant", "complex", [COMPLEX]),
    Case("LogMatrixDeterminant", "singular", [SINGULAR]),
    Case("MatrixExponential", "batch", [3 * SQUARE]),
    Case("MatrixSquareRoot", "batch", [LOWER]),
    Case("MatrixSquareRoot", "no_real_root", [f32([[-1, 0], [0, 4]])]),
    Case("MatrixLogarithm", "complex", [np.stack([COMPLEX, c128(np.diag([-1, 2, 300]))])]),
]
