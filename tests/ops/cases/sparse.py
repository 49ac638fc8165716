"""Sparse tensors and sets."""

import numpy as np

from tests.ops.dsl import Case, Op, const, f32, i32, i64, integers, normal, strings
from tf2jax.dtypes import DType

INDICES, VALUES, SHAPE = i64([[0, 1], [0, 3], [2, 0], [2, 3]]), f32([1, -2, 3, -4]), i64([4, 4])
A = [INDICES, VALUES, SHAPE]
B = [i64([[0, 0], [0, 3], [2, 3]]), f32([5, 2, 1]), SHAPE]
WORDS = [INDICES, strings(["b", "a", "", "a"]), SHAPE]
SHUFFLED = [INDICES[[3, 1, 2, 0]], VALUES, SHAPE]
NOTHING = [np.zeros((0, 2), np.int64), f32([]), SHAPE]
OUTSIDE = [i64([[0, 4]]), f32([1]), SHAPE]
SETS = [INDICES, i32([7, 7, 2, 1]), SHAPE]
DENSE_SETS = i32([[7, 3], [1, 1], [1, 9], [0, 4]])
FLOATS, VARIANT, SHARED = (
    {"dtype": DType.float32},
    {"out_type": DType.variant},
    {"shared_name": "m"},
)


def to_dense(indices, values, dense_shape):
    return [indices, dense_shape, values, np.asarray(9, values.dtype)]


CASES = [
    Case("SparseToDense", "matrix", to_dense(*A)),
    Case("SparseToDense", "strings", [INDICES, SHAPE, WORDS[1], strings("-")]),
    Case("SparseToDense", "scalars", [i32(1), i32([3]), i32(5), i32(0)]),
    Case("SparseToDense", "unsorted", to_dense(*SHUFFLED)),
    Case("SparseToDense", "unvalidated", to_dense(*SHUFFLED), {"validate_indices": False}),
    Case("SparseToDense", "outside", to_dense(*OUTSIDE), {"validate_indices": False}),
    Case("SparseReorder", "shuffled", SHUFFLED),
    Case("SparseReorder", "nothing", NOTHING),
    Case("SparseReorder", "huge", [i64([[2**40, 1], [1, 2**40]]), i32([1, 2]), i64([2**41] * 2)]),
    Case("SparseReshape", "inferred", [INDICES, SHAPE, i64([2, -1, 2])]),
    Case("SparseReshape", "nothing", [NOTHING[0], i64([0, 4]), i64([-1])]),
    Case("SparseReshape", "wrong_count", [INDICES, SHAPE, i64([5, -1])]),
    Case("SparseSlice", "overhang", [*A, i64([0, 1]), i64([2, 9])]),
    Case("SparseSlice", "beyond", [*WORDS, i64([5, 0]), i64([1, 1])]),
    Case("SparseSliceGrad", "corner", [f32([5, 6]), INDICES, i64([0, 3]), i64([[0, 0], [2, 0]])]),
    Case("SparseSliceGrad", "foreign", [f32([5]), INDICES, i64([0, 0]), i64([[1, 1]])]),
    Case("SparseSplit", "uneven", [i64(-1), *A], {"num_split": 3}),
    Case("SparseSplit", "too_many", [i64(0), *A], {"num_split": 5}),
    Case("SparseConcat", "columns", [A[0], B[0], A[1], B[1], SHAPE, SHAPE], {"concat_dim": -1}),
    Case("SparseConcat", "clash", [A[0], B[0], A[1], B[1], SHAPE, i64([4, 5])], {"concat_dim": 0}),
    Case("SparseFillEmptyRows", "gaps", [*A, f32(9)]),
    Case("SparseFillEmptyRows", "shuffled", [*SHUFFLED, f32(9)]),
    Case(
        "SparseFillEmptyRows", "full", [i64([[0], [1]]), strings(["a", "b"]), i64([2]), strings("")]
    ),
    Case("SparseFillEmptyRows", "nothing", [*NOTHING, f32(9)]),
    Case("SparseFillEmptyRows", "bad_row", [INDICES, VALUES, i64([2, 4]), f32(9)]),
    Case("SparseFillEmptyRowsGrad", "gaps", [i64([3, 0]), normal(4)]),
    Case("SparseAdd", "keeps_zero_sums", [*A, *B, f32(0)]),
    Case("SparseAdd", "threshold", [INDICES, i32(VALUES), SHAPE, B[0], i32(B[1]), SHAPE, i32(2)]),
    Case("SparseAdd", "clash", [*A, B[0], B[1], i64([4, 5]), f32(0)]),
    Case("SparseAddGrad", "dropped", [normal(2), INDICES, B[0], i64([[0, 0], [2, 3]])]),
    Case("SparseSparseMaximum", "union", [*A, *B]),
    Case("SparseSparseMaximum", "outside", [*A, *OUTSIDE]),
    Case("SparseSparseMinimum", "union", [*A, *B]),
    Case("SparseDenseCwiseMul", "by_column", [*A, normal(4, 1)]),
    Case("SparseDenseCwiseMul", "clash", [*A, normal(3)]),
    Case("SparseDenseCwiseDiv", "by_row", [*A, normal(4)]),
    Case("SparseDenseCwiseDiv", "truncates", [INDICES, i32([7, -7, 1, 0]), SHAPE, i32(2)]),
    Case("SparseDenseCwiseDiv", "by_zero", [*A, f32([0, 1, 1, 1])]),
    Case("SparseDenseCwiseDiv", "zero_elsewhere", [*A, f32([1, 1, 0, 1])]),
    Case("SparseDenseCwiseAdd", "whole", [*SETS, integers(4, 4)]),
    Case("SparseTensorDenseAdd", "matrix", [*A, normal(4, 4)]),
    Case("SparseTensorDenseAdd", "outside", [*OUTSIDE, normal(4, 4)]),
    Case("SparseTensorDenseAdd", "clash", [*A, normal(4, 5)]),
    Case("SparseTensorDenseMatMul", "plain", [*A, normal(4, 2)]),
    Case(
        "SparseTensorDenseMatMul",
        "adjoints",
        [INDICES, normal(4, dtype=np.complex64), i64([3, 4]), normal(2, 3, dtype=np.complex64)],
        {"adjoint_a": True, "adjoint_b": True},
    ),
    Case("SparseTensorDenseMatMul", "outside", [*OUTSIDE, normal(4, 2)]),
    Case("SparseSoftmax", "rows", [INDICES, VALUES * f32([1, 1, 100, 1]), SHAPE]),
    # TensorFlow's gradient overlooks that the results were sorted.
    Case("SparseSoftmax", "shuffled", SHUFFLED, gradient=False),
    Case("SparseSoftmax", "nothing", NOTHING),
    *[
        Case(f"SparseReduce{name}", label, [*A, i32(axes)], {"keep_dims": keep_dims})
        for name in ("Sum", "Max", "SumSparse", "MaxSparse")
        for label, axes, keep_dims in (("rows", 0, True), ("all", [0, -1], False))
    ],
    Case("SparseReduceSum", "bad_axis", [*A, i32([2])]),
    Case("SparseReduceSum", "outside", [*OUTSIDE, i32([0])]),
    Case("SparseReduceSum", "negative_size", [INDICES, VALUES, i64([4, -1]), i32([1])]),
    Case("SerializeSparse", "floats", A),
    Case("SerializeManySparse", "floats", A),
    Case("SerializeManySparse", "strings", WORDS),
    Case("DeserializeSparse", "single", [Op("SerializeSparse", WORDS)], {"dtype": DType.string}),
    Case(
        "DeserializeSparse",
        "variants",
        [Op("Reshape", [Op("SerializeManySparse", A, VARIANT), const(i32([2, 2, 3]))])],
        FLOATS,
    ),
    Case("DeserializeSparse", "wrong_dtype", [Op("SerializeSparse", SETS)], FLOATS),
    Case("DeserializeSparse", "rubbish", [strings(["\xff", "", ""])], FLOATS),
    Case("DeserializeManySparse", "rows", [Op("SerializeManySparse", A)], FLOATS),
    Case(
        "TakeManySparseFromTensorsMap",
        "rows",
        [Op("AddManySparseToTensorsMap", A, SHARED)],
        FLOATS | SHARED,
    ),
    Case(
        "TakeManySparseFromTensorsMap",
        "single",
        [Op("Pack", [Op("AddSparseToTensorsMap", A, {"shared_name": "n"})])],
        FLOATS | {"shared_name": "n"},
    ),
    Case("TakeManySparseFromTensorsMap", "unknown_handle", [i64([99])], FLOATS),
    Case("SetSize", "repeats", SETS),
    Case("SetSize", "unsorted", [SHUFFLED[0], *SETS[1:]]),
    *[
        Case("DenseToSparseSetOperation", name, [DENSE_SETS, *SETS], {"set_operation": name})
        for name in ("a-b", "b-a", "intersection", "union")
    ],
    Case(
        "DenseToDenseSetOperation",
        "volumes",
        [integers(2, 2, 3, high=4), integers(2, 2, 2, high=4)],
        {"set_operation": "intersection"},
    ),
    Case("DenseToDenseSetOperation", "clash", [DENSE_SETS, i32([[1]])], {"set_operation": "union"}),
    Case("SparseToSparseSetOperation", "strings", [*WORDS, *WORDS], {"set_operation": "union"}),
    Case("SparseToSparseSetOperation", "nothing_left", [*SETS, *SETS], {"set_operation": "a-b"}),
]
