from math import inf, nan

from tests.ops.dsl import Case, bf16, boolean, c64, c128, f16, f32, f64, i64
from tf2jax.dtypes import DType


def cast(name, value, dtype, **attrs):
    return Case("Cast", name, [value], {"DstT": dtype, **attrs})


# Arrays stay short, since TensorFlow's vectorised loops overflow unlike its scalar ones.
CASES = [
    cast("overflows_int32", f32([nan, inf, 3e9]), DType.int32),
    cast("overflows_int64", f64([nan, 1e19, -2.9]), DType.int64),
    cast("wraps_uint8", f32([-1.5, 300, 255.9]), DType.uint8),
    cast("wraps_uint32", f64([-300, 3e9, 5e9]), DType.uint32),
    cast("top_bit_of_uint64", f64([1e19, -1, 3e19]), DType.uint64),
    cast("half_to_int16", f16([-2.5, 300]), DType.int16),
    cast("narrows_integers", i64([2**40 + 3, -129]), DType.int8),
    cast("to_bool", f32([0, -0.0, nan, 0.1]), DType.bool),
    cast("from_bool", boolean([0, 1]), DType.bfloat16),
    cast("complex_to_bool", c64([1j, 1]), DType.bool),
    cast("complex_to_real", c64([1 + 2j]), DType.float64),
    cast("real_to_complex", bf16([1.5]), DType.complex64),
    cast("rounds", f32([1.0077, 1.9999]), DType.bfloat16),
    cast("truncates", f32([1.0077, 1.9999, nan]), DType.bfloat16, Truncate=True),
    cast("truncates_complex", c128([1.1 + 2.7j]), DType.complex64, Truncate=True),
    cast("to_string", f32([1]), DType.string),
]
