"""Ragged tensors."""

from tests.ops.dsl import Case, Op, const, f32, i32, i64, normal, strings
from tf2jax.dtypes import DType

OUTER, INNER, VALUES = i64([0, 2, 2, 3]), i64([0, 1, 1, 4]), normal(4)
NESTED = [OUTER, INNER, VALUES]


def kinds(*names):
    return {"row_partition_types": list(names)}


def encoded(*parts, batched):
    return Op("RaggedTensorToVariant", parts, {"batched_input": batched})


def ranks(inner, outer):
    return {"input_ragged_rank": inner, "output_ragged_rank": outer, "Tvalues": DType.float32}


CASES = [
    Case("RaggedRange", "both_ways", [i32([0, 5, 3, 2]), i32([5, 0, 3, 0]), i32([2, -2, 1, 1])]),
    Case("RaggedRange", "floats", [f32(0), f32([1, 0.3]), f32(0.25)], {"Tsplits": DType.int32}),
    Case("RaggedRange", "unit_steps", [i64([2, 5, -1]), i64([4, 3, 1]), i64(1)]),
    Case("RaggedRange", "wide", [i32(-(2**31) + 1), i32(2**31 - 1), i32(2**30)]),
    Case("RaggedRange", "zero_delta", [i32(0), i32(1), i32(0)]),
    Case("RaggedRange", "clash", [i32([0]), i32([1, 2]), i32(1)]),
    Case("RaggedGather", "nested", [*NESTED, i32([2, 0, 2])], {"OUTPUT_RAGGED_RANK": 2}),
    Case(
        "RaggedGather", "matrix", [INNER, normal(4, 2), i64([[2], [0]])], {"OUTPUT_RAGGED_RANK": 2}
    ),
    Case(
        "RaggedGather",
        "strings",
        [i32([0, 1, 2]), strings(["a", "b"]), i32([1])],
        {"OUTPUT_RAGGED_RANK": 1},
    ),
    Case("RaggedGather", "bad_index", [*NESTED, i32([3])], {"OUTPUT_RAGGED_RANK": 2}),
    Case("RaggedTensorToSparse", "nested", NESTED),
    Case("RaggedTensorToSparse", "dense_axes", [INNER, normal(4, 2)]),
    Case("RaggedTensorToSparse", "no_rows", [i64([0]), strings([])]),
    Case("RaggedTensorToSparse", "bad_splits", [OUTER, VALUES]),
    Case(
        "RaggedTensorToTensor",
        "nested",
        [const(i64(-1)), VALUES, f32(9), OUTER, INNER],
        kinds("ROW_SPLITS", "ROW_SPLITS"),
    ),
    Case(
        "RaggedTensorToTensor",
        "cropped_and_padded",
        [i64([4, 2, -1]), normal(4, 2), f32([8, 9]), INNER],
        kinds("ROW_SPLITS"),
    ),
    Case(
        "RaggedTensorToTensor",
        "row_ids",
        [i32([2, -1]), strings(["a", "b", "c"]), strings("-"), i32(4), i32([0, 2, 2])],
        kinds("FIRST_DIM_SIZE", "VALUE_ROWIDS"),
    ),
    Case(
        "RaggedTensorToTensor",
        "no_rows",
        [const(i64(-1)), f32([]), f32(0), i64([0])],
        kinds("ROW_SPLITS"),
    ),
    Case(
        "RaggedTensorToTensor",
        "other_dense_size",
        [i64([3, 3, 3]), normal(4, 2), f32(0), INNER],
        kinds("ROW_SPLITS"),
    ),
    Case(
        "RaggedTensorToTensor", "bad_rank", [i64([3]), VALUES, f32(0), INNER], kinds("ROW_SPLITS")
    ),
    Case("RaggedFillEmptyRows", "gaps", [i64([2, 0, 2, 0]), VALUES, i64(4), f32(9)]),
    Case("RaggedFillEmptyRowsGrad", "gaps", [i64([3, 0]), VALUES]),
    Case("RaggedTensorFromVariant", "whole", [encoded(*NESTED, batched=False)], ranks(2, 2)),
    Case("RaggedTensorFromVariant", "rows", [encoded(*NESTED, batched=True)], ranks(-1, 2)),
    Case(
        "RaggedTensorFromVariant", "dense_rows", [encoded(INNER, VALUES, batched=True)], ranks(0, 1)
    ),
    Case(
        "RaggedTensorFromVariant",
        "no_rows",
        [encoded(i64([0]), f32([]), batched=True)],
        ranks(0, 1),
    ),
    Case(
        "RaggedTensorFromVariant",
        "matrix",
        [Op("Reshape", [encoded(*NESTED, batched=True), const(i32([1, 3]))])],
        ranks(1, 3),
    ),
    Case(
        "RaggedTensorFromVariant",
        "packed",
        [Op("Pack", [encoded(*NESTED, batched=False)] * 2)],
        ranks(2, 3),
    ),
    Case("RaggedTensorFromVariant", "wrong_rank", [encoded(*NESTED, batched=True)], ranks(2, 3)),
    Case(
        "RaggedTensorToVariantGradient",
        "rows",
        [encoded(INNER, normal(4, 2), batched=True), INNER, i32([4, 2])],
        {"Tvalues": DType.float32},
    ),
]
