"""Histograms."""

from tests.ops.dsl import Case, f32, i32, i64

BINARY = {"binary_output": True}
COUNTED = {"binary_output": False}
VALUES, WEIGHTS, NONE = i32([1, 1, 4, 0]), f32([0.5, 2, 3, 0]), f32([])
INDICES, SHAPE = i64([[0, 0], [0, 2], [2, 0], [2, 1]]), i64([3, 3])
SPLITS = i64([0, 2, 2, 4])

CASES = [
    Case("Bincount", "drops_large", [VALUES, i32(3), i64([])]),
    Case("Bincount", "weighted_matrix", [VALUES.reshape(2, 2), i32(5), WEIGHTS.reshape(2, 2)]),
    Case("Bincount", "flat_weights", [VALUES.reshape(2, 2), i32(5), WEIGHTS]),
    Case("Bincount", "no_bins", [VALUES, i32(0), NONE]),
    Case("Bincount", "negative", [i32([-1]), i32(3), NONE]),
    Case("Bincount", "negative_size", [VALUES, i32(-1), NONE]),
    Case("DenseBincount", "rows", [VALUES.reshape(2, 2), i32(3), WEIGHTS.reshape(2, 2)]),
    Case("DenseBincount", "binary", [i64(VALUES), i64(5), NONE], BINARY),
    Case("DenseBincount", "scalar", [i32(1), i32(3), NONE]),
    Case("DenseBincount", "short_weights", [VALUES, i32(3), f32([1])]),
    Case("SparseBincount", "rows", [INDICES, VALUES, SHAPE, i32(3), WEIGHTS]),
    Case(
        "SparseBincount", "vector", [i64([[0], [2]]), i32([1, 1]), i64([3]), i32(2), NONE], BINARY
    ),
    Case("RaggedBincount", "rows", [SPLITS, VALUES, i32(3), WEIGHTS]),
    Case("RaggedBincount", "bad_splits", [i64([0, 3]), VALUES, i32(3), NONE]),
    Case("DenseCountSparseOutput", "weighted", [VALUES, WEIGHTS], COUNTED | {"minlength": 7}),
    Case("DenseCountSparseOutput", "rows", [VALUES.reshape(2, 2), NONE], BINARY | {"maxlength": 3}),
    Case("DenseCountSparseOutput", "no_bins", [VALUES, NONE], COUNTED | {"maxlength": 0}),
    Case("DenseCountSparseOutput", "empty", [i32([]), NONE], COUNTED),
    Case("DenseCountSparseOutput", "negative", [i32([-1]), NONE], COUNTED),
    Case("RaggedCountSparseOutput", "rows", [SPLITS, VALUES, i64([])], COUNTED),
    Case("SparseCountSparseOutput", "rows", [INDICES, VALUES, SHAPE, WEIGHTS], COUNTED),
    Case(
        "SparseCountSparseOutput", "vector", [i64([[0], [2]]), i32([1, 1]), i64([3]), NONE], COUNTED
    ),
]
