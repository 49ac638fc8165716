from math import inf, nan

import numpy as np

from tests.ops.dsl import (
    Case,
    Op,
    bf16,
    c64,
    const,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    normal,
    shape,
    strings,
    u8,
)

SIGNS = [[7, -7, 7, -7], [2, 2, -2, -2]]
MULTIPLES_OF_41 = f32(41 * np.arange(1, 9))
TIES = [f32([1, 2, 3, nan, 0]), f32([1, 3, 2, 0, nan])]
# Large enough for XLA to hand the reduction to a library that drops NaNs.
HIDES_NAN = np.where(np.arange(2**15) == 77, nan, 1).astype(np.float32)

CASES = [
    *(
        Case(op, "broadcast", [normal(2, 1), normal(3)])
        for op in ["Add", "AddV2", "Atan2", "Mul", "RealDiv", "SquaredDifference", "Sub"]
    ),
    Case("Add", "strings", [strings(["a", "b\0"]), strings("c")]),
    Case("AddV2", "keeps_64_bits", [i64(2**53), i64(1)]),
    Case("AddV2", "mismatch", [normal(2), normal(3)]),
    Case("Mul", "wraps", [u8([200, 3]), u8(2)]),
    Case("AddN", "small_integers", [i8([100, 1]), i8([100, 2]), i8([1, 3])]),
    Case("AddN", "no_broadcast", [normal(2), normal(1)]),
    Case("AccumulateNV2", "two", [f32([1, 2]), f32([3, 4])], {"shape": shape(2)}),
    Case("SquaredDifference", "complex", [c64([1 + 2j, 3j]), c64(2 - 1j)]),
    *(
        Case(op, "signs", list(i32(SIGNS)))
        for op in ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv"]
    ),
    *(
        Case(op, "float_signs", list(f32(SIGNS)))
        for op in ["FloorMod", "TruncateDiv", "TruncateMod"]
    ),
    *(Case(op, "by_zero", [i32([1, 2]), i32([1, 0])]) for op in ["Div", "FloorDiv", "Mod"]),
    Case("Div", "beyond_float64", [i64([2**62 + 1, -(2**63)]), i64([1, -1])]),
    Case("FloorDiv", "infinite", [f32([inf, -1, 1]), f32([1, 3, 0])]),
    Case("FloorDiv", "exact_by_scalar", [MULTIPLES_OF_41, f32(41)]),
    Case("FloorDiv", "exact_of_constant", [const(MULTIPLES_OF_41), f32(41)]),
    Case("Floor", "exact_by_constant", [Op("RealDiv", [MULTIPLES_OF_41, const(f32(41))])]),
    Case("DivNoNan", "zeros", [f32([1, 0, 3]), f32([0, 0, 2])]),
    Case("DivNoNan", "complex", [c64([1j, 0, 3]), c64([0, 2j, 1 + 1j])]),
    Case("MulNoNan", "zeros", [f32([inf, nan, 3]), f32([0, 0, 2])]),
    *(
        Case(op, "zeros", [f32([0, 0, 3]), f32([nan, 2, 2])])
        for op in ["Xdivy", "Xlog1py", "Xlogy"]
    ),
    Case("Pow", "floats", [f32([-2, 0, 1.5, 4]), f32([3, 2, -0.5, 0])]),
    Case("Pow", "constant_cube", [f16([-2, 0, 1.5]), const(f16(3))]),
    Case("Pow", "constant_root", [f64([0.25, 9]), const(f64(0.5))]),
    Case("Pow", "constant_adds_axes", [f32([2, 3]), const(f32([[2]]))]),
    Case("Pow", "integers_wrap", [i32([2, 3, -1, 0]), i32([70, 100, 101, 0])]),
    Case("Pow", "negative_integer", [i32([2, 2]), i32([1, -1])]),
    Case("Maximum", "ties_and_nans", TIES),
    Case("Minimum", "ties_and_nans", TIES),
    Case("Maximum", "broadcast", [bf16([[1], [4]]), bf16([1, 5])]),
    # The gradient would only make the record large.
    Case(
        "Sum", "keeps_nan_of_maximum", [Op("Maximum", [HIDES_NAN, f32(0)]), i32(0)], gradient=False
    ),
    Case("ClipByValue", "edges", [f32([-1, 0, 0.5, 1, 2, nan]), f32(0), f32(1)]),
    Case("ClipByValue", "crossed_bounds", [i32([0, 5]), i32([3, 3]), i32(1)]),
    Case("ClipByValue", "complex", [c64([5 + 5j, -1 + 0.5j]), c64(0), c64(1 + 2j)]),
    Case("NextAfter", "float64", [f64([1, 2]), f64([2, 1])]),
    Case("Cross", "batch", [normal(2, 3), normal(2, 3, seed=1)]),
    Case("Cross", "two_dimensional", [normal(2), normal(2)]),
]
