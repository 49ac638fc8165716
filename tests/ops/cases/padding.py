"""Padding, and moving spatial blocks."""

import numpy as np

from tests.ops.dsl import Case, boolean, f32, i32, i64, integers, normal, strings

REFLECT, SYMMETRIC = {"mode": "REFLECT"}, {"mode": "SYMMETRIC"}
BLOCK = {"block_size": 2}

CASES = [
    Case("Pad", "matrix", [normal(2, 2), i32([[1, 0], [0, 2]])]),
    Case("Pad", "strings", [strings(["a"]), i64([[1, 1]])]),
    Case("Pad", "scalar", [f32(1), np.zeros((0, 2), np.int32)]),
    Case("Pad", "negative", [normal(2), i32([[-1, 0]])]),
    Case("PadV2", "empty", [normal(0, 2), i32([[1, 0], [0, 1]]), f32(7)]),
    Case("PadV2", "booleans", [boolean([False]), i32([[1, 2]]), boolean(True)]),
    Case("MirrorPad", "reflect", [normal(2, 3), i32([[1, 0], [2, 2]])], REFLECT),
    Case("MirrorPad", "symmetric", [normal(2, 3), i32([[2, 1], [0, 3]])], SYMMETRIC),
    Case("MirrorPad", "strings", [strings(["a", "b"]), i32([[1, 1]])], REFLECT),
    Case("MirrorPad", "reflect_empty", [normal(0, 2), i32([[0, 0], [1, 1]])], REFLECT),
    Case("MirrorPad", "symmetric_empty", [normal(0, 2), i32([[0, 0], [1, 1]])], SYMMETRIC),
    Case("MirrorPad", "too_wide", [normal(2), i32([[2, 0]])], REFLECT),
    Case("MirrorPadGrad", "reflect", [normal(3, 7), i32([[1, 0], [2, 2]])], REFLECT),
    Case("MirrorPadGrad", "symmetric", [normal(5, 6), i32([[2, 1], [0, 3]])], SYMMETRIC),
    Case("MirrorPadGrad", "too_wide", [normal(3), i32([[1, 1]])], REFLECT),
    Case("SpaceToBatchND", "padded", [normal(2, 3, 2, 1), i32([2, 3]), i32([[1, 0], [0, 1]])]),
    Case("SpaceToBatchND", "uneven", [normal(1, 3), i32([2]), i32([[0, 0]])]),
    Case("BatchToSpaceND", "cropped", [normal(12, 2, 1), i32([2, 3]), i32([[1, 0], [0, 1]])]),
    Case("BatchToSpaceND", "overcropped", [normal(2, 1), i32([2]), i32([[2, 1]])]),
    Case("SpaceToBatch", "padded", [normal(1, 3, 2, 2), i32([[0, 1], [0, 0]])], BLOCK),
    Case("BatchToSpace", "cropped", [normal(4, 2, 1, 2), i32([[0, 1], [0, 0]])], BLOCK),
    Case("SpaceToDepth", "channels_last", [normal(1, 2, 4, 2)], BLOCK),
    Case("SpaceToDepth", "uneven", [normal(1, 3, 2, 1)], BLOCK),
    Case("DepthToSpace", "channels_last", [normal(1, 1, 2, 8)], BLOCK),
    Case("DepthToSpace", "uneven", [normal(1, 1, 1, 6)], BLOCK),
    *[
        Case(op, layout, [integers(*size, high=99)], BLOCK | {"data_format": layout}, xla=True)
        for op, layout, size in [
            ("SpaceToDepth", "NCHW", (1, 2, 2, 4)),
            ("DepthToSpace", "NCHW", (1, 8, 1, 2)),
            ("SpaceToDepth", "NCHW_VECT_C", (1, 2, 2, 2, 4)),
            ("DepthToSpace", "NCHW_VECT_C", (1, 8, 1, 1, 4)),
        ]
    ],
]
