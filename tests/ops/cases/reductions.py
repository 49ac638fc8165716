from math import inf, nan

import numpy as np

from tests.ops.dsl import Case, boolean, c64, f16, f32, i8, i32, i64, integers, normal, u8
from tf2jax.dtypes import DType

KEEP = {"keep_dims": True}
TIES = f32([[1, 3, 3], [0, 0, 2]])
# Large enough for XLA to hand the reduction to a library that drops NaNs.
LARGE = f32(integers(4, 2**13, high=1000))
LARGE[1, 77] = nan

CASES = [
    Case("Sum", "two_axes", [normal(2, 3, 2), i64([-1, 0])], KEEP),
    Case("Sum", "no_axes", [normal(2), i32([])]),
    Case("Sum", "wraps", [i8([100, 100]), i32(0)]),
    Case("Sum", "repeated_axis", [normal(2, 2), i32([1, -1])]),
    Case("Sum", "axis_of_scalar", [f32(1), i32(0)]),
    Case("Mean", "half", [f16(normal(2, 3)), i32(1)]),
    Case("Mean", "truncates", [i8([[100, 101], [-3, -4]]), i32(1)]),
    Case("Mean", "empty", [normal(0, 2), i32(0)]),
    Case("Mean", "empty_integers", [i32([]), i32(0)]),
    Case("Prod", "zeros", [f32([[0, 2, 3], [0, 0, 4], [1, 2, 3]]), i32(1)]),
    Case("Max", "ties", [TIES, i32(1)], KEEP),
    Case("Min", "ties", [TIES, i32(1)]),
    Case("Max", "empty", [normal(2, 0), i32(1)]),
    Case("Min", "empty_integers", [u8([]), i32(0)]),
    # The gradient of a NaN extreme is undefined.
    *(Case(op, "large_with_nan", [LARGE, i32(1)], gradient=False) for op in ["Max", "Min"]),
    *(Case(op, "rows", [boolean([[1, 1], [0, 1], [0, 0]]), i32(1)]) for op in ["All", "Any"]),
    Case("EuclideanNorm", "flat_at_zero", [f32([[0, 0], [3, -4]]), i32(1)]),
    Case("EuclideanNorm", "integers", [i32([-1, 3]), i32(0)]),
    # TensorFlow's gradient lets the imaginary part of a real result act on the input.
    Case("EuclideanNorm", "complex", [c64([3j, 4]), i32(0)], gradient=False),
    Case("L2Loss", "matrix", [normal(2, 3)]),
    Case("ArgMax", "first_of_ties", [TIES, i32(-1)], {"output_type": DType.int32}),
    Case("ArgMax", "skips_nans", [f32([[nan, 1, 0], [nan, -inf, -inf]]), i32(1)]),
    Case("ArgMax", "large", [LARGE, i32(1)]),
    Case("ArgMax", "empty", [normal(2, 0), i32(1)]),
    Case("ArgMin", "lowest_integer", [i8([0, -128, -128]), i32(0)]),
    Case("ArgMin", "large_integers", [integers(2**12, 2, high=200, dtype=np.uint8), i32(0)]),
]
