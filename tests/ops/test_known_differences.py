"""What docs/ops.md promises on inputs where TensorFlow's own result is an accident."""

import numpy as np
import pytest

from tests.ops.dsl import Case, f32, i32, i64
from tests.ops.test_cases import check_case

CASES = [
    Case(
        "SparseReduceMax",
        "nan",
        [i64([[0], [1], [2]]), f32([1, np.nan, 2]), i64([3]), i32(0)],
        want=[f32(np.nan)],
    ),
    Case(
        "SparseAdd",
        "unsorted",
        [i64([[2], [0]]), f32([1, 2]), i64([3]), i64([[0], [1]]), f32([4, 8]), i64([3]), f32(0)],
        want=[i64([[0], [1], [2]]), f32([6, 8, 1]), i64([3])],
    ),
    Case(
        "SparseSegmentSumGrad",
        "no_indices",
        [f32([1, 2]), i32([]), i32([]), i32(3)],
        want=[f32([0, 0, 0])],
    ),
    Case("Unique", "zeros", [f32([0.0, 1, -0.0])], want=[f32([0, 1]), i32([0, 1, 0])]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_documented_result(case, mode):
    check_case(case, {})
