from tests.ops.dsl import Case, boolean, f32, i32, i64, integers, normal

ANY = i32(-1)
PAD = f32(9)

CASES = [
    Case("Diag", "matrix", [normal(2, 2)]),
    Case("DiagPart", "rank_four", [normal(2, 3, 2, 3)]),
    Case("DiagPart", "not_square", [normal(2, 3)]),
    *(Case(op, "batch", [normal(2, 2)]) for op in ["MatrixDiag", "BatchMatrixDiag"]),
    # TensorFlow's gradients of these two assume V3's alignment, not their own.
    Case("MatrixDiagV2", "band", [normal(3, 3), i32([-1, 1]), ANY, ANY, PAD], gradient=False),
    Case("MatrixDiagPartV2", "band", [normal(3, 4), i32([-2, 2]), PAD], gradient=False),
    Case("MatrixDiagV3", "tall", [normal(2), i32(1), i32(4), ANY, PAD]),
    Case("MatrixDiagV3", "wide_band", [normal(2, 3, 2), i32([-1, 1]), i32(2), i32(4), PAD]),
    # TensorFlow cannot read an empty diagonal back for the gradient.
    Case("MatrixDiagV3", "empty", [normal(2, 0), i32(1), ANY, ANY, PAD], gradient=False),
    Case("MatrixDiagV3", "too_large", [normal(2), i32(1), i32(4), i32(4), PAD]),
    *(Case(op, "wide", [normal(2, 2, 3)]) for op in ["MatrixDiagPart", "BatchMatrixDiagPart"]),
    *(
        Case("MatrixDiagPartV3", align, [integers(4, 3), i32([-2, 1]), ANY], {"align": align})
        for align in ["LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]
    ),
    Case("MatrixDiagPartV3", "outside", [normal(2, 2), i32(2), PAD]),
    *(
        Case(op, "tall", [normal(3, 2), normal(2)])
        for op in ["MatrixSetDiag", "BatchMatrixSetDiag"]
    ),
    Case("MatrixSetDiagV2", "below", [normal(3, 4), normal(2), i32(-1)]),
    Case("MatrixSetDiagV3", "band", [normal(2, 3, 3), normal(2, 3, 3, seed=1), i32([0, 2])]),
    Case("MatrixSetDiagV3", "empty", [normal(2, 0), normal(0), i32(0)]),
    Case("MatrixBandPart", "band", [normal(3, 4), i64(1), i64(0)]),
    Case("MatrixBandPart", "flags", [boolean(normal(3, 3)), i32(0), ANY]),
    Case("MatrixBandPart", "too_wide", [normal(2, 2), i64(3), i64(0)]),
    Case("BatchMatrixBandPart", "lower", [normal(2, 2, 2), i64(-1), i64(0)]),
]
