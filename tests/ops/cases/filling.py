"""Tensors made of one or two values."""

import numpy as np

from tests.ops.dsl import (
    Case,
    Op,
    boolean,
    c64,
    const,
    f32,
    i8,
    i32,
    i64,
    integers,
    normal,
    strings,
    u8,
)
from tf2jax.dtypes import DType

LIST = Op("TensorListFromTensor", [normal(2, 3), const(i32([3]))])

CASES = [
    Case("Fill", "matrix", [i32([2, 3]), f32(1.5)]),
    Case("Fill", "scalar", [i64([]), i8(3)]),
    Case("Fill", "strings", [i32([2]), strings("a\0")]),
    Case("Fill", "negative", [i32([-1]), f32(1)]),
    Case("Fill", "vector_value", [i32([2]), f32([1, 2])]),
    Case("Empty", "initialised", [i32([2, 3])], {"dtype": DType.float16, "init": True}),
    Case("Empty", "strings", [i32([2])], {"dtype": DType.string, "init": True}),
    Case("ZerosLike", "floats", [f32([np.nan, 1])]),
    Case("ZerosLike", "strings", [strings(["a", "b"])]),
    Case(
        "TensorListStack",
        "of_zeros_like",
        [Op("ZerosLike", [LIST]), const(i32([3]))],
        {"element_dtype": DType.float32},
    ),
    Case("OnesLike", "complex", [c64([2j])]),
    Case("OnesLike", "booleans", [boolean([False])]),
    Case("OneHot", "out_of_range", [i64([0, -1, 2, 3]), i32(3), f32(5), f32(np.nan)]),
    Case("OneHot", "middle_axis", [integers(2, 2, high=3), i32(3), i8(1), i8(0)], {"axis": 1}),
    Case("OneHot", "deeper_than_index_type", [u8([1]), i32(260), boolean(True), boolean(False)]),
    Case("OneHot", "strings", [i32(1), i32(2), strings("on"), strings("off")]),
    Case("OneHot", "no_depth", [i32([1]), i32(0), f32(1), f32(0)]),
    Case("OneHot", "negative_depth", [i32([1]), i32(-1), f32(1), f32(0)]),
    Case("OneHot", "bad_axis", [i32([1]), i32(2), f32(1), f32(0)], {"axis": -2}),
]
