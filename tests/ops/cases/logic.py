from math import nan

from tests.ops.dsl import Case, boolean, f32, i8, i32, normal, strings, u16, u64

LENIENT = {"incompatible_shape_error": False}

CASES = [
    *(
        Case(op, "nans", [f32([[1], [nan]]), f32([0, 1, 2, nan])])
        for op in ["Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual"]
    ),
    Case("Equal", "strings", [strings(["a", "a\0"]), strings("a")]),
    Case("Equal", "mismatch", [i32([1, 2]), i32([1, 2, 3])]),
    Case("Equal", "mismatch_allowed", [i32([1, 2]), i32([1, 2, 3])], LENIENT),
    Case("NotEqual", "padding", [strings([["a", ""], ["\0", "b"]]).T, strings("")]),
    Case("NotEqual", "mismatch_allowed", [i32([1, 2]), i32([1, 2, 3])], LENIENT),
    Case("ApproximateEqual", "boundary", [f32([1, 1, 1]), f32([1.5, 1.2, 2])], {"tolerance": 0.5}),
    *(
        Case(op, "table", [boolean([[0], [1]]), boolean([0, 1])])
        for op in ["LogicalAnd", "LogicalOr"]
    ),
    Case("LogicalNot", "table", [boolean([0, 1])]),
    *(
        Case(op, "signed", [i8([-3, 12]), i8(10)])
        for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    ),
    Case("Invert", "unsigned", [u64([0, 5])]),
    Case("LeftShift", "clamps_count", [i32([1, 1, -1]), i32([-1, 40, 2])]),
    Case("RightShift", "clamps_count", [i8([8, -8, 8]), i8([-1, 40, 2])]),
    Case("RightShift", "unsigned", [u16([65535]), u16([1, 16])]),
    Case("PopulationCount", "negative", [i32([-1, 0, 7])]),
    Case("Select", "rows", [boolean([1, 0]), normal(2, 2), normal(2, 2, seed=1)]),
    Case("Select", "no_broadcast", [boolean([1, 0, 1]), normal(2, 3), normal(2, 3)]),
    Case("SelectV2", "columns", [boolean([1, 0]), normal(2, 2), f32(5)]),
    Case("SelectV2", "strings", [boolean([1, 0]), strings("a\0"), strings(["b", "c"])]),
]
