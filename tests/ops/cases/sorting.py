from math import inf, nan

import numpy as np

from tests.ops.dsl import Case, f32, f64, i32, i64, integers, normal, u8
from tf2jax.dtypes import DType

TIES = f32([[1, 3, 3, 2], [-0.0, 0, -0.0, -1]])
LONG_ROWS = f32(np.sort(integers(2, 37, high=20)))
QUERIES = f32([[nan, -1, 5, 19], [inf, 0, 7, 7.5]])
SCORES = f32([[1, 2, 2, 3], [1, 2, 2, 3], [9, 1, inf, 0], [1, 2, 3, 4]])

CASES = [
    Case("TopKV2", "ties", [TIES, i32(3)]),
    Case("TopKV2", "one_skips_nan", [f32([1, nan, 3]), i32(1)], {"index_type": DType.int64}),
    Case("TopKV2", "none", [normal(2, 3), i32(0)]),
    Case("TopKV2", "unsigned", [u8([0, 255, 7, 7]), i32(4)]),
    Case("TopKV2", "few_integers", [integers(2, 40, low=-3, high=9, dtype=np.int64), i32(5)]),
    Case("TopKV2", "long_rows_with_ties", [f32(integers(2, 2, 300, high=99)), i32(7)]),
    Case("TopKV2", "long_row_mostly_masked", [f32([-inf] * 1100 + [1, 2]), i32(4)]),
    Case("TopKV2", "too_many", [normal(2), i32(3)]),
    # TensorFlow's kernel for this retired op no longer loads.
    Case("TopK", "ties", [TIES[0]], {"k": 2}, want=[f32([3, 3]), i32([1, 2])]),
    Case("ApproxTopK", "largest", [normal(2, 5)], {"k": 2}),
    Case(
        "ApproxTopK",
        "smallest_in_columns",
        [normal(4, 2)],
        {"k": 2, "reduction_dimension": 0, "is_max_k": False},
        xla=True,
    ),
    Case("NthElement", "ties", [TIES, i32(1)], {"reverse": True}),
    Case("NthElement", "integers", [integers(2, 7), i32(1)]),
    Case("InTopKV2", "ties_and_doubts", [SCORES, i64([1, 0, 0, 4]), i64(2)]),
    Case("InTopK", "ties_and_doubts", [SCORES, i32([2, 3, 1, -1])], {"k": 2}),
    *(Case(op, "long_rows", [LONG_ROWS, QUERIES]) for op in ["LowerBound", "UpperBound"]),
    Case("LowerBound", "short", [i64([[1, 2, 2]]), i64([[2, 3]])], {"out_type": DType.int64}),
    Case("UpperBound", "empty", [normal(2, 0), QUERIES]),
    Case("Bucketize", "edges", [f32([nan, 1, -inf, 0.1])], {"boundaries": [0.1, 1.0, 2.0]}),
    Case("Bucketize", "float64", [f64([0.1])], {"boundaries": [0.1]}),
    Case("Bucketize", "unsorted", [i32([1])], {"boundaries": [2.0, 1.0]}),
    Case("HistogramFixedWidth", "outliers", [f32([-inf, 1, 2, 5, inf]), f32([0, 5]), i32(5)]),
    Case("HistogramFixedWidth", "edges", [f64(np.arange(11) / 10), f64([0, 1]), i32(10)]),
    Case("HistogramFixedWidth", "nan", [f32([nan]), f32([0, 5]), i32(5)]),
    Case("IsotonicRegression", "ties", [f32([[1, 3, 2, 2, 0, 0], [3, 3, 1, 2, 5, 9]])]),
]
