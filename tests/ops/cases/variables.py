import time

import numpy as np

from tests.ops.dsl import (
    Case,
    Op,
    boolean,
    c64,
    const,
    f16,
    f32,
    f64,
    i32,
    i64,
    normal,
    ref_variable,
    shape,
    strings,
    variable,
)
from tf2jax.dtypes import float32, int32, int64

FLOAT = {"dtype": float32}
BLANK = Op("VarHandleOp", attrs={"dtype": float32, "shape": shape(2), "shared_name": "blank"})
BLANK_REF = Op("VariableV2", attrs={"dtype": float32, "shape": shape(2)})
LEGACY_REF = Op("Variable", attrs={"dtype": float32, "shape": shape(2)})
TEMPORARY = Op("TemporaryVariable", attrs={"dtype": float32, "shape": shape(2), "var_name": "t"})
PAIR = Op(
    "_VarHandlesOp",
    attrs={
        "containers": ["", ""],
        "shared_names": ["a", "b"],
        "N": 2,
        "dtypes": [float32, int32],
        "shapes": [shape(2), shape()],
    },
)


def reassigned(name, **attrs):
    handle = Op("VarHandleOp", attrs={"dtype": float32, "shape": shape(-1), "shared_name": "any"})
    first = Op("AssignVariableOp", [handle, normal(2)])
    second = Op("AssignVariableOp", [handle, normal(3)], attrs, [first])
    return Case("ReadVariableOp", name, [handle], FLOAT, [second])


def is_now(inputs, outputs):
    assert abs(outputs[0] - time.time()) < 60


CASES = [
    Case("ReadVariableOp", "plain", [variable(normal(2, 3))], FLOAT),
    Case("ReadVariableOp", "unassigned", [BLANK], FLOAT),
    Case("ReadVariableOp", "wrong_dtype", [variable(i32([1]))], FLOAT),
    Case(
        "ReadVariableOp",
        "shared",
        [BLANK],
        FLOAT,
        [Op("DisableCopyOnRead", [BLANK], after=[Op("AssignVariableOp", [BLANK, normal(2)])])],
    ),
    Case(
        "_ReadVariablesOp",
        "pair",
        [PAIR[0], PAIR[1]],
        {"dtypes": [float32, int32]},
        [Op("AssignVariableOp", [PAIR[0], normal(2)]), Op("AssignVariableOp", [PAIR[1], i32(3)])],
    ),
    reassigned("new_shape", validate_shape=False),
    reassigned("new_shape_refused", validate_shape=True),
    Case("AssignVariableOp", "strings", [variable(strings(["a"])), strings(["b"])]),
    Case("AssignVariableOp", "wrong_dtype", [variable(normal(2)), i32([1, 2])]),
    Case("AssignAddVariableOp", "scalar", [variable(i64(2**53)), i64(1)]),
    Case("AssignAddVariableOp", "no_broadcast", [variable(normal(2)), f32(1)]),
    Case("AssignAddVariableOp", "unassigned", [BLANK, normal(2)]),
    Case("AssignSubVariableOp", "complex", [variable(c64([1 + 2j])), c64([3j])]),
    Case("VarIsInitializedOp", "yes", [variable(normal(2))]),
    Case("VarIsInitializedOp", "no", [BLANK]),
    Case(
        "VarIsInitializedOp",
        "destroyed",
        [BLANK],
        after=[
            Op("DestroyResourceOp", [BLANK], after=[Op("AssignVariableOp", [BLANK, normal(2)])])
        ],
    ),
    Case("DestroyResourceOp", "missing", [BLANK], {"ignore_lookup_error": False}),
    Case("IsVariableInitialized", "yes", [ref_variable(normal(2))]),
    Case("IsVariableInitialized", "no", [BLANK_REF]),
    Case("VariableShape", "matrix", [variable(normal(2, 3))], {"out_type": int64}),
    Case("VariableShape", "unassigned", [BLANK]),
    Case("Assign", "first", [LEGACY_REF, normal(2)]),
    Case("Assign", "first_with_wrong_shape", [BLANK_REF, normal(3)]),
    Case("Assign", "wrong_shape", [ref_variable(normal(2)), normal(3)]),
    Case("Assign", "unchecked", [ref_variable(normal(2)), normal(3)], {"validate_shape": False}),
    Case("AssignAdd", "half", [ref_variable(f16([1, 2])), f16([0.5, 4])], {"use_locking": True}),
    Case("AssignAdd", "unassigned", [BLANK_REF, normal(2)]),
    Case("AssignSub", "plain", [ref_variable(i32([5, 6])), i32([1, 9])]),
    Case("CountUpTo", "below", [ref_variable(i32(2))], {"limit": 3}),
    Case("CountUpTo", "reached", [ref_variable(i32(3))], {"limit": 3}),
    Case("ResourceCountUpTo", "below", [variable(i64(2))], {"limit": 3, "T": int64}),
    Case(
        "DestroyTemporaryVariable",
        "accumulated",
        [Op("AssignAdd", [Op("Assign", [TEMPORARY, normal(2)]), normal(2, seed=1)])],
        {"var_name": "t"},
    ),
    Case("Identity", "asserted", [f32(1)], after=[Op("Assert", [boolean(True), normal(2)])]),
    Case("Assert", "false", [boolean(False), const(strings("why")), normal(5)]),
    Case("Assert", "vector", [boolean([True, True]), f32(1)]),
    Case("CheckNumerics", "finite", [normal(3)], {"message": "x"}),
    Case("CheckNumerics", "nan", [f16([1, np.nan])], {"message": "x"}),
    Case("CheckNumericsV2", "finite", [f64([1e308])], {"message": "x"}),
    Case("CheckNumericsV2", "infinite", [f32([-np.inf])], {"message": "x"}),
    Case("Print", "passes_through", [normal(2), const(strings("a")), i32([1])], {"first_n": 0}),
    Case("Identity", "printed", [f32(1)], after=[Op("PrintV2", [strings("")], {"end": ""})]),
    Case("PrintV2", "unknown_stream", [strings("a")], {"output_stream": "nowhere"}),
    Case("Timestamp", "now", verify=is_now),
]
