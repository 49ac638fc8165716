"""Shapes, arithmetic on them, and ops that pass their input on."""

import numpy as np

from tests.ops.dsl import Case, Op, const, f32, i32, i64, integers, normal, shape, strings, variable
from tf2jax.dtypes import DType

LIST = Op("TensorListFromTensor", [normal(2, 3), const(i32([3]))])
LONG_FORMATS = {"src_format": "NDHWC", "dst_format": "NCDHW"}

CASES = [
    *[
        Case(op, "floats", [normal(2, 3)])
        for op in ("Shape", "Size", "Rank", "StopGradient", "Snapshot", "DeepCopy", "Copy")
    ],
    Case("CopyHost", "floats", [normal(2)]),
    Case("GuaranteeConst", "floats", [normal(2)]),
    # TensorFlow differentiates it only under the names that its debugger gives.
    Case("DebugGradientIdentity", "floats", [normal(2)], gradient=False),
    Case("PreventGradient", "integers", [i32([1, 2])], {"message": "why"}),
    Case("Shape", "scalar", [f32(1)], {"out_type": DType.int64}),
    Case("Shape", "strings", [strings([["a", "b"]])]),
    Case("Shape", "handle", [variable(normal(2, 3))]),
    Case("Size", "variant", [LIST]),
    Case("ShapeN", "mixed_ranks", [normal(2, 0), normal(3), f32(1)]),
    Case("EnsureShape", "fits", [normal(2, 3)], {"shape": shape(-1, 3)}),
    Case("EnsureShape", "misfits", [normal(2, 3)], {"shape": shape(-1, 2)}),
    Case("ToBool", "zero", [f32(0)]),
    Case("ToBool", "nan", [f32(np.nan)]),
    Case("ToBool", "vector_of_zeros", [i32([0])]),
    Case("ToBool", "empty", [i32([])]),
    Case("ToBool", "empty_string", [strings("")]),
    Case("BroadcastArgs", "ranks_differ", [i32([2, 1, 0]), i32([3, 1])]),
    Case("BroadcastArgs", "scalars", [i64([]), i64([])]),
    Case("BroadcastArgs", "clash", [i32([2]), i32([3])]),
    Case("BroadcastGradientArgs", "shared_ones", [i32([2, 1, 1]), i32([1, 3])]),
    Case("BroadcastGradientArgs", "equal", [i32([1, 2]), i32([1, 2])]),
    Case("BroadcastGradientArgs", "equal_once_padded", [i32([1, 2]), i32([2])]),
    Case("BroadcastGradientArgs", "only_ones", [i32([1, 1]), i32([])]),
    Case("BroadcastGradientArgs", "clash", [i32([2]), i32([3])]),
    Case("ConcatOffset", "last_axis", [i32(-1), i32([2, 3]), i32([2, 0]), i32([2, 5])]),
    Case("ConcatOffset", "clash", [i32(0), i32([2, 3]), i32([2, 4])]),
    Case("InvertPermutation", "cycle", [i64([2, 0, 3, 1])]),
    Case("InvertPermutation", "empty", [i32([])]),
    Case("InvertPermutation", "repeat", [i32([0, 0, 1])]),
    Case("InvertPermutation", "negative", [i32([0, -1])]),
    Case("UnravelIndex", "vector", [i32([0, 7, 23]), i32([2, 3, 4])]),
    Case("UnravelIndex", "scalar", [i64(5), i64([2, 3])]),
    Case("UnravelIndex", "too_large", [i32([6]), i32([2, 3])]),
    Case("UnravelIndex", "zero_dim", [i32([0]), i32([2, 0])]),
    Case("DataFormatDimMap", "negative", [i32([[0, 1], [-1, -2]])]),
    Case("DataFormatDimMap", "volumes", [i64([1, 4, -5])], LONG_FORMATS),
    Case("DataFormatDimMap", "bad_format", [i32(1)], {"dst_format": "NHWW"}),
    Case("DataFormatVecPermute", "pairs", [integers(4, 2)]),
    Case("DataFormatVecPermute", "spatial", [i32([4, 9])], {"dst_format": "WHNC"}),
    Case("DataFormatVecPermute", "spatial_volumes", [i32([4, 9, 2])], LONG_FORMATS),
    Case("DataFormatVecPermute", "bad_length", [i32([1, 2, 3])]),
]
