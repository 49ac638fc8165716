"""Slices. Fed bounds are traced where the size allows it; constant ones never are."""

from tests.ops.dsl import Case, const, f32, i16, i32, i64, normal, strings

X = normal(3, 4, 2)


def bounds(begin, end, strides):
    return [i32(begin), i32(end), i32(strides)]


def masks(**bits):
    return {f"{name}_mask": value for name, value in bits.items()}


# name: (bounds, masks, the shape of the slice of X)
SLICES = {
    "clamped": (bounds([-9, 1], [2, 9], [1, 2]), {}, (2, 2, 2)),
    "backwards": (bounds([2, 0], [-9, 0], [-1, -3]), masks(begin=2, end=2), (3, 2, 2)),
    "empty": (bounds([2], [1], [1]), {}, (0, 4, 2)),
    "row": (bounds([-1], [0], [1]), masks(shrink_axis=1), (4, 2)),
    "column": (bounds([0, 2], [0, 3], [1, 1]), masks(begin=1, end=1, shrink_axis=2), (3, 2)),
    "column_of_strided": (
        bounds([0, 2], [0, 3], [-2, 1]),
        masks(begin=1, end=1, shrink_axis=2),
        (2, 2),
    ),
    "ellipsis": (
        bounds([0, 0, 1], [0, 0, 2], [1, 1, 1]),
        masks(new_axis=1, ellipsis=2, shrink_axis=4),
        (1, 3, 4),
    ),
    "index_out_of_range": (bounds([3], [4], [1]), masks(shrink_axis=1), (4, 2)),
}

CASES = [
    Case("Slice", "fixed_size", [X, i32([1, 2, 0]), i32([2, 1, 2])]),
    Case("Slice", "to_the_end", [X, i64([1, 4, 0]), i64([-1, -1, 1])]),
    Case("Slice", "constant", [X, const(i32([0, 1, 1])), const(i32([-1, 2, 1]))]),
    Case("Slice", "strings", [strings(["a", "b"]), i32([1]), i32([1])]),
    Case("Slice", "scalar", [f32(1), i32([]), i32([])]),
    Case("Slice", "overhang", [X, i32([2, 0, 0]), i32([2, 1, 1])]),
    Case("Slice", "negative_begin", [X, i32([-1, 0, 0]), i32([1, 1, 1])]),
    *[Case("StridedSlice", name, [X, *at], bits) for name, (at, bits, _) in SLICES.items()],
    *[
        Case("StridedSliceGrad", name, [i32(X.shape), *at, normal(*size)], bits)
        for name, (at, bits, size) in SLICES.items()
    ],
    *[
        Case("TensorStridedSliceUpdate", name, [X, *at, normal(*size)], bits)
        for name, (at, bits, size) in SLICES.items()
    ],
    Case(
        "StridedSlice",
        "string",
        [strings(["a", "b"]), *bounds([1], [2], [1])],
        masks(shrink_axis=1),
    ),
    Case("StridedSlice", "narrow_index", [X, i16([-2]), i16([0]), i16([1])], masks(shrink_axis=1)),
    Case("StridedSlice", "new_axis_of_scalar", [f32(1), *bounds([0], [0], [1])], masks(new_axis=1)),
    Case("StridedSlice", "zero_stride", [X, *bounds([0], [1], [0])]),
    Case("StridedSlice", "index_backwards", [X, *bounds([1], [0], [-1])], masks(shrink_axis=1)),
    Case(
        "StridedSlice", "masked_index", [X, *bounds([1], [2], [1])], masks(begin=1, shrink_axis=1)
    ),
    Case("StridedSlice", "two_ellipses", [X, *bounds([0, 0], [0, 0], [1, 1])], masks(ellipsis=3)),
    Case("StridedSlice", "too_many", [normal(2), *bounds([0, 0], [1, 1], [1, 1])]),
    Case("StridedSliceGrad", "wrong_shape", [i32([4]), *bounds([0], [2], [1]), normal(3)]),
    Case("TensorStridedSliceUpdate", "broadcast", [X, *bounds([0], [2], [1]), normal(4, 1)]),
    Case("TensorStridedSliceUpdate", "clash", [X, *bounds([0], [2], [1]), normal(3)]),
    Case(
        "TensorStridedSliceUpdate",
        "strings",
        [strings(["a", "b"]), *bounds([1], [2], [1]), strings("c")],
        masks(shrink_axis=1),
    ),
]
