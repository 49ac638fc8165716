from tests.ops.dsl import Case, Op, f32, i32, i64, normal, ref_variable, shape, strings, variable
from tf2jax.dtypes import float32, string

FLOAT = {"dtype": float32}
BLANK = Op("VarHandleOp", attrs={"dtype": float32, "shape": shape(2), "shared_name": "blank"})
FORMS = [("", ref_variable), ("Resource", variable)]
TABLE = normal(4, 3)

CASES = [
    Case("ResourceGather", "rows", [variable(TABLE), i64([[3, 0], [0, 1]])], FLOAT),
    Case(
        "ResourceGather",
        "batched",
        [variable(normal(2, 3, 2)), i32([[2, 0], [1, 1]])],
        FLOAT | {"batch_dims": 1},
    ),
    Case("ResourceGather", "strings", [variable(strings(["a", "b"])), i32(1)], {"dtype": string}),
    Case("ResourceGather", "out_of_range", [variable(TABLE), i32([4])], FLOAT),
    Case("ResourceGather", "unassigned", [BLANK, i32([0])], FLOAT),
    Case("ResourceGatherNd", "cells", [variable(TABLE), i32([[3, 0], [0, 2]])], FLOAT),
    *(
        Case(f"{form}Scatter{how}", "repeats", [make(TABLE), i32([2, 0, 2]), normal(3, 3)])
        for form, make in FORMS
        for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
    ),
    *(
        Case(
            f"{form}ScatterNd{how}",
            "repeats",
            [make(TABLE), i64([[2, 1], [0, 0], [2, 1]]), normal(3)],
        )
        for form, make in FORMS
        for how in ("Update", "Add", "Sub", "Min", "Max")
    ),
    Case("ResourceScatterAdd", "scalar_update", [variable(TABLE), i32([[1], [3]]), f32(2)]),
    Case("ResourceScatterAdd", "nothing", [variable(TABLE), i32([]), normal(0, 3)]),
    Case("ResourceScatterAdd", "negative_index", [variable(TABLE), i32([-1]), normal(1, 3)]),
    Case("ResourceScatterAdd", "unassigned", [BLANK, i32([0]), normal(1)]),
    Case("ScatterAdd", "wrong_shape", [ref_variable(TABLE), i32([1]), normal(1, 2)]),
    Case(
        "ResourceScatterUpdate",
        "strings",
        [variable(strings(["a", "b"])), i32([1]), strings(["c"])],
    ),
    Case(
        "ResourceScatterDiv",
        "truncates",
        [variable(i32([-100, 7])), i32([0, 1, 0]), i32([3, -2, 2])],
    ),
    Case("ResourceScatterDiv", "by_zero", [variable(i32([1, 7])), i32([0]), i32([0])]),
    Case("ResourceScatterNdAdd", "out_of_range", [variable(TABLE), i32([[4]]), normal(1, 3)]),
    Case(
        "ResourceScatterNdAdd",
        "ignored_index",
        [variable(TABLE), i32([[4], [1]]), normal(2, 3)],
        {"bad_indices_policy": "IGNORE"},
    ),
    *(
        Case(
            f"{form}StridedSliceAssign",
            "backwards",
            [make(TABLE), i32([3, 1]), i32([0, 2]), i32([-2, 1]), normal(2)],
            {"shrink_axis_mask": 2},
        )
        for form, make in FORMS
    ),
]
