"""Picking elements by value, and dealing rows out and in."""

import numpy as np

from tests.ops.dsl import Case, boolean, c64, f32, i32, i64, integers, normal, strings
from tf2jax.dtypes import DType

ROWS = f32([[1, 2], [0, np.nan], [1, 2], [-0.0, 2], [0, 2], [0, np.nan]])
TWO = {"num_partitions": 2}

CASES = [
    Case("Where", "volume", [integers(2, 3, 2, high=2).astype(bool)]),
    Case("Where", "floats", [f32([0, np.nan, -0.0, 2])]),
    Case("Where", "complex", [c64([1j, 0])]),
    Case("Where", "scalar", [boolean(True)]),
    Case("Where", "empty", [normal(2, 0)]),
    Case("Unique", "first_seen_order", [i64([5, 2, 5, -1, 2])], {"out_idx": DType.int64}),
    Case("Unique", "nans_and_zeros", [f32([np.nan, -0.0, np.nan, 0])]),
    Case("Unique", "strings", [strings(["b", "", "b", "\0"])]),
    Case("Unique", "empty", [f32([])]),
    Case("Unique", "matrix", [normal(2, 2)]),
    Case("UniqueV2", "rows", [ROWS, i32([0])]),
    Case("UniqueV2", "empty_rows", [normal(3, 0), i32([0])]),
    Case("UniqueV2", "no_rows", [normal(0, 3), i32([0])]),
    Case("UniqueWithCounts", "booleans", [boolean([True, False, True])]),
    Case("UniqueWithCountsV2", "columns", [strings([["a", "b", "a"], ["c", "c", "c"]]), i64([-1])]),
    Case("UniqueWithCountsV2", "no_axis", [i32([3, 3, 1]), i32([])]),
    Case("ListDiff", "keeps_repeats", [f32([3, 1, 3, 2, np.nan]), f32([2, 7, np.nan])]),
    Case("ListDiff", "strings", [strings(["a", "b"]), strings(["a"])]),
    Case("DynamicPartition", "rows", [normal(4, 2), i32([2, 0, 2, 0])], {"num_partitions": 3}),
    Case("DynamicPartition", "scalar", [strings(["a", "b"]), i32(1)], TWO),
    Case("DynamicPartition", "out_of_range", [normal(2), i32([0, 2])], TWO),
    Case("DynamicStitch", "permutation", [i32([2, 0]), i32(1), normal(2, 2), normal(2)]),
    Case("DynamicStitch", "last_wins", [i32([0, 1]), i32([1]), normal(2), normal(1)]),
    Case("DynamicStitch", "strings", [i32([[1], [0]]), strings([["a"], ["b"]])]),
    Case("DynamicStitch", "empty", [i32([]), normal(0, 2)]),
    Case("DynamicStitch", "negative", [i32([-1, 0]), normal(2)]),
    Case("ParallelDynamicStitch", "permutation", [i32([2, 0]), i32([1]), normal(2), normal(1)]),
]
