"""Reductions over groups of rows."""

import numpy as np

from tests.ops.dsl import Case, bf16, f16, f32, i8, i16, i32, i64, normal

TIED = f32([[1, 0], [1, 0], [-2, 3], [4, 0], [5, 2]])
SORTED, UNSORTED = i32([0, 0, 0, 2, 2]), i64([2, 2, -1, 0, 0])
PICKS = i32([3, 0, 3, 1, 3])
REDUCTIONS = ("Sum", "Prod", "Min", "Max")
COMBINERS = ("Sum", "Mean", "SqrtN")

CASES = [
    *[Case(f"Segment{name}", "gap", [TIED, SORTED]) for name in (*REDUCTIONS, "Mean")],
    *[Case(f"UnsortedSegment{name}", "gap", [TIED, UNSORTED, i32(4)]) for name in REDUCTIONS],
    *[
        Case(f"Segment{name}V2", "gap", [i32(TIED), SORTED, i32(4)], xla=True)
        for name in REDUCTIONS
    ],
    Case("SegmentMean", "truncates", [i32([-3, -4, 3, 4]), i32([0, 0, 1, 1])]),
    Case("SegmentMax", "infinite", [f32([-np.inf, 1]), i32([0, 1])], gradient=False),  # no slope
    Case("SegmentMin", "integers", [i8([3, -4]), i64([1, 1])]),
    Case("SegmentSum", "empty", [normal(0, 2), i32([])]),
    Case("SegmentSum", "unsorted", [normal(3), i32([0, 2, 1])]),
    Case("SegmentSum", "negative", [normal(2), i32([-1, 0])]),
    Case("SegmentSum", "short_ids", [normal(3), i32([0, 1])]),
    Case("UnsortedSegmentSum", "matrix_of_ids", [normal(2, 2, 3), i16([[0, 1], [1, 1]]), i64(2)]),
    Case("UnsortedSegmentSum", "scalar_id", [normal(2, dtype=np.complex64), i32(1), i32(2)]),
    Case("UnsortedSegmentSum", "too_large", [normal(2), i32([0, 2]), i32(2)]),
    Case("UnsortedSegmentSum", "negative_count", [normal(2), i32([-1, -1]), i32(-1)]),
    Case("UnsortedSegmentMax", "half", [f16([1, 2]), i32([0, 0]), i32(2)]),
    Case("UnsortedSegmentMin", "bfloat", [bf16([1, 2]), i32([0, 0]), i32(2)]),
    Case("UnsortedSegmentProd", "no_rows", [normal(0, 2), i32([]), i32(2)]),
    *[Case(f"SparseSegment{name}", "gap", [normal(4, 2), PICKS, SORTED]) for name in COMBINERS],
    *[
        Case(f"SparseSegment{name}{suffix}", "gap", [normal(rows, 2), PICKS, SORTED, i32(5)])
        for name in COMBINERS
        for suffix, rows in (("WithNumSegments", 4), ("Grad", 3), ("GradV2", 3))
    ],
    # TensorFlow leaves this gradient uninitialised.
    Case("SparseSegmentSum", "nothing", [normal(4, 2), i32([]), i32([])], gradient=False),
    Case("SparseSegmentSum", "bad_index", [normal(3, 2), PICKS, SORTED]),
    Case("SparseSegmentMeanWithNumSegments", "too_few", [normal(4), PICKS, SORTED, i32(2)]),
    Case("SparseSegmentSumWithNumSegments", "unsorted", [normal(4), PICKS, SORTED[::-1], i32(3)]),
    Case("SparseSegmentSumGrad", "bad_index", [normal(3), PICKS, SORTED, i32(3)]),
]
