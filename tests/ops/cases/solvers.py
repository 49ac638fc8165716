import numpy as np

from tests.ops.dsl import Case, f32, f64, normal

MATRICES, RHS = normal(2, 3, 3, dtype=np.float64), normal(2, 3, 2, dtype=np.float64)
COMPLEX, COMPLEX_RHS = normal(3, 3, dtype=np.complex128), normal(3, 1, dtype=np.complex128)
SINGULAR, ONES = f32([[1, 1], [1, 1]]), f32([[1], [1]])
SINGULAR_DIAGONALS = f32([[1, 0], [1, 1], [0, 1]])
ADJOINT = {"adjoint": True}

CASES = [
    *(Case(op, "batch", [MATRICES]) for op in ["MatrixInverse", "BatchMatrixInverse"]),
    Case("MatrixInverse", "singular", [SINGULAR]),
    Case("MatrixInverse", "empty", [normal(0, 2, 2)]),
    Case("MatrixSolve", "adjoint", [COMPLEX, COMPLEX_RHS], ADJOINT),
    Case("MatrixSolve", "singular", [SINGULAR, ONES]),
    Case("MatrixSolve", "no_broadcast", [MATRICES[:1], RHS]),
    *(
        Case(op, "batch", [MATRICES, RHS])
        for op in ["BatchMatrixSolve", "BatchMatrixTriangularSolve"]
    ),
    Case("MatrixTriangularSolve", "broadcast_upper", [MATRICES[0], RHS], {"lower": False}),
    Case("MatrixTriangularSolve", "adjoint", [COMPLEX, COMPLEX_RHS], ADJOINT),
    Case("MatrixSolveLs", "tall", [RHS, MATRICES, f64(0.5)]),
    Case("MatrixSolveLs", "wide", [RHS.mT, RHS[:, :2], f64(0)]),
    Case("MatrixSolveLs", "minimum_norm", [SINGULAR, ONES, f64(5)], {"fast": False}),
    Case("MatrixSolveLs", "rank_deficient", [f32([[1, 0], [0, 0]]), ONES, f64(0)]),
    Case("BatchMatrixSolveLs", "tall", [RHS, MATRICES, f64(0)]),
    *(
        Case(
            "BandedTriangularSolve",
            f"lower_{lower}_adjoint_{adjoint}",
            [COMPLEX[:2], COMPLEX_RHS],
            {"lower": lower, "adjoint": adjoint},
        )
        for lower, adjoint in [(True, False), (True, True), (False, True)]
    ),
    Case("BandedTriangularSolve", "broadcast_upper", [MATRICES[0], RHS], {"lower": False}),
    Case("BandedTriangularSolve", "singular", [f32([[0, 1]]), ONES]),
    Case("TridiagonalMatMul", "batch", [*np.split(MATRICES, 3, 1), RHS]),
    Case("TridiagonalSolve", "pivots", [normal(2, 3, 6, dtype=np.float64), f64(normal(2, 6, 2))]),
    Case("TridiagonalSolve", "no_pivots", [MATRICES, RHS], {"partial_pivoting": False}),
    Case("TridiagonalSolve", "one_equation", [f32([[7], [2], [7]]), f32([[1, 3]])]),
    # A singular system has no gradient.
    Case("TridiagonalSolve", "singular", [SINGULAR_DIAGONALS, ONES], gradient=False),
    Case(
        "TridiagonalSolve",
        "perturbed",
        [SINGULAR_DIAGONALS, f32([[1], [2]])],
        {"perturb_singular": True},
        gradient=False,
    ),
]
