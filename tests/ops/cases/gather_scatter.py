"""Reading and writing rows and slices by index."""

import numpy as np

from tests.ops.dsl import Case, boolean, f32, i16, i32, i64, integers, normal, strings, u8

IGNORE = {"bad_indices_policy": "IGNORE"}
WORDS = strings([["a", "b"], ["c", ""]])
REPEATS = i32([[1], [2], [1]])
NO_COORDINATES = np.zeros((2, 0), np.int32)

CASES = [
    Case("Gather", "repeats", [normal(3, 2), i64([[2, 0], [2, 2]])]),
    Case("Gather", "negative", [normal(3), i32([-1])]),
    Case("GatherV2", "last_axis", [normal(2, 3), i16([2, 0]), i32(-1)]),
    Case("GatherV2", "one_string", [strings(["a", "b"]), i32(1), i32(0)]),
    Case("GatherV2", "no_indices", [normal(0, 2), i32([]), i32(0)]),
    Case("GatherV2", "from_nothing", [normal(0, 2), i32([0]), i32(0)]),
    Case("GatherV2", "empty_rows_unchecked", [normal(2, 0), i32([5]), i32(0)]),
    Case("GatherV2", "too_large", [normal(3), i64([2**32]), i32(0)]),
    Case(
        "GatherV2", "batched", [normal(2, 2, 3), i32([[0, 2], [1, 1]]), i32(2)], {"batch_dims": 1}
    ),
    Case("GatherV2", "batched_strings", [WORDS, i32([[1], [0]]), i32(1)], {"batch_dims": -1}),
    Case("GatherV2", "batch_clash", [normal(2, 3), i32([[0]]), i32(1)], {"batch_dims": 1}),
    Case("GatherNd", "slices", [normal(2, 3, 2), i32([[[1, 2]], [[1, 2]]])]),
    Case("GatherNd", "one_string", [WORDS, i64([1, 0])]),
    Case("GatherNd", "whole", [normal(2), NO_COORDINATES]),
    Case("GatherNd", "bad_column", [normal(2, 3), i32([[0, 3]])]),
    Case("GatherNd", "ignored", [integers(2, 3, low=1), i32([[0, 3], [1, 1], [-1, 0]])], IGNORE),
    Case("GatherNd", "too_deep", [normal(2), i32([[0, 0]])]),
    Case("ScatterNd", "repeats", [REPEATS, normal(3, 2), i32([3, 2])]),
    Case("ScatterNd", "booleans", [REPEATS, boolean([True, False, False]), i32([3])]),
    Case("ScatterNd", "strings", [REPEATS, strings(["a", "b", "c"]), i32([3])]),
    Case("ScatterNd", "nothing", [np.zeros((0, 1), np.int32), f32([]), i32([2])]),
    Case("ScatterNd", "whole", [NO_COORDINATES, normal(2, 3), i32([3])]),
    Case("ScatterNd", "ignored", [i32([[0, 3], [1, 1]]), i32([5, 6]), i32([2, 3])], IGNORE),
    Case("ScatterNd", "bad_column", [i32([[0, 3]]), f32([1]), i32([2, 3])]),
    Case("ScatterNd", "wrong_updates", [REPEATS, normal(2), i32([3])]),
    *[
        Case(op, "repeats", [normal(4, 2), REPEATS, normal(3, 2)])
        for op in (
            "TensorScatterUpdate",
            "TensorScatterAdd",
            "TensorScatterSub",
            "ScatterNdNonAliasingAdd",
        )
    ],
    Case("TensorScatterUpdate", "strings", [WORDS, i32([[1, 1]]), strings(["d"])]),
    Case("TensorScatterUpdate", "negative", [normal(2), i32([[-1]]), f32([1])]),
    Case("TensorScatterSub", "unsigned", [u8([9, 9, 9]), REPEATS, u8([1, 2, 3])]),
    Case("TensorScatterMax", "ties", [f32([0, 1, 5]), REPEATS, f32([1, 2, 1])]),
    Case("TensorScatterMin", "ties", [f32([0, 3, 1]), REPEATS, f32([1, 2, 1])]),
    # There is no slope at NaN.
    Case(
        "TensorScatterMax",
        "nan",
        [f32([1, np.nan]), i32([[0], [1]]), f32([np.nan, 3])],
        gradient=False,
    ),
    Case("TensorScatterAdd", "vector_of_indices", [normal(3), i32([1]), normal(1)]),
    Case("InplaceUpdate", "wraps", [normal(3, 2), i32([-1, 3]), normal(2, 2)]),
    Case("InplaceAdd", "repeats", [normal(3, 2), i32([1, 1]), normal(2, 2)]),
    Case("InplaceSub", "vector", [i32([1, 2]), i32([1]), i32([5])]),
]
