import numpy as np

from tests.ops.dsl import Case, f32, i32, integers, normal, quantized, u8
from tf2jax.dtypes import as_dtype, qint8, qint32, quint8
from tf2jax_protos.quantization_pb2 import UniformQuantizedConvolutionDimensionNumbersAttr


def codes(*shape, dtype="quint8", bound=None, seed=0):
    limits = np.iinfo(as_dtype(dtype).numpy)
    low, high = (-bound, bound) if bound else (limits.min, limits.max)
    return quantized(integers(*shape, low=low, high=high, dtype=np.int64, seed=seed), dtype)


def limits(*prefixes, bits=8):
    ends = {"min": -(2 ** (bits - 1)), "max": 2 ** (bits - 1) - 1}
    return {f"{prefix}quantization_{end}_val": ends[end] for prefix in prefixes for end in ends}


X = np.concatenate([2 * normal(4, 3), f32(np.arange(-6, 6).reshape(4, 3) + 0.5) / 10])
RANGE, OTHER = [f32(-1.3), f32(7.1)], [f32(-0.61), f32(0.4)]
CHANNEL_RANGES = [f32([-1, -2, 0]), f32([3, 1, 0])]
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
TYPES = ("quint8", "qint8", "qint16", "quint16", "qint32")
IMAGES, SUMS = codes(2, 4, 5, 2), codes(40, dtype="qint32", bound=10**8)
POOL = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}

AFFINE, CHANNEL_AFFINE = [f32(0.037), i32(3)], [f32([0.1, 0.023, 1.7]), i32([0, -5, 9])]
WEIGHTS = codes(4, 3, dtype="qint8")
QUANTIZED_PRODUCT = {"Tout": qint32} | limits("lhs_", "rhs_") | limits("output_", bits=32)
HYBRID = {"Tout": np.float32} | limits("rhs_")
CHANNELS_LAST = UniformQuantizedConvolutionDimensionNumbersAttr(
    input_feature_dimension=3,
    input_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    output_feature_dimension=3,
    output_spatial_dimensions=[1, 2],
).SerializeToString()

CASES = [
    *(
        Case(
            "QuantizeV2",
            f"{mode}_{dtype}",
            [X, f32(-12.8), f32(12.7)],
            {"T": as_dtype(dtype), "mode": mode},
        )
        for mode in MODES
        for dtype in TYPES
        if (mode, dtype) != ("MIN_FIRST", "quint8")
    ),
    # oneDNN takes over the next three where it can, and rounds otherwise. These are the answers
    # of TensorFlow's own kernels.
    Case(
        "QuantizeV2",
        "MIN_FIRST_quint8",
        [f32([-2.5, 0.5, 1.4, 300]), f32(-128), f32(127)],
        {"T": quint8, "mode": "MIN_FIRST"},
        want=[u8([125, 129, 129, 255]), f32(-128), f32(127)],
    ),
    Case(
        "QuantizedAvgPool",
        "truncates",
        [quantized(np.reshape([1, 2, 2, 9], (1, 1, 4, 1)), quint8), *RANGE],
        POOL,
        want=[u8([[[[1], [5]]]]), *RANGE],
    ),
    Case(
        "Dequantize",
        "SCALED_qint32",
        [quantized([-(2**31), 2**29], qint32), f32(-8), f32(1)],
        {"mode": "SCALED"},
        want=[f32([-8, 2])],
    ),
    Case(
        "QuantizeV2",
        "axis_to_even",
        [X, *CHANNEL_RANGES],
        {
            "T": qint8,
            "mode": "SCALED",
            "axis": 1,
            "narrow_range": True,
            "round_mode": "HALF_TO_EVEN",
        },
    ),
    Case("QuantizeV2", "axis", [X, *CHANNEL_RANGES], {"T": quint8, "axis": 1}),
    Case("QuantizeV2", "widens_to_zero", [X, f32(1), f32(1)], {"T": quint8, "mode": "MIN_FIRST"}),
    Case("QuantizeV2", "reversed", [X, f32(1), f32(0)], {"T": quint8}),
    *(
        Case("Dequantize", f"{mode}_{dtype}", [codes(9, dtype=dtype), *RANGE], {"mode": mode})
        for mode in MODES
        for dtype in ("quint8", "qint8", "qint32")
        if (mode, dtype) != ("SCALED", "qint32")
    ),
    Case(
        "Dequantize",
        "axis",
        [WEIGHTS, *CHANNEL_RANGES],
        {"mode": "SCALED", "axis": 1, "narrow_range": True},
    ),
    Case("Dequantize", "empty_range", [codes(3), f32(2), f32(2)], {"mode": "MIN_FIRST"}),
    Case("Requantize", "narrower", [SUMS, f32(-20), f32(21), *OTHER], {"out_type": quint8}),
    Case("Requantize", "positive_minimum", [SUMS, *RANGE, f32(1), f32(2)], {"out_type": quint8}),
    Case("RequantizationRange", "wide_codes", [codes(9, dtype="qint32", seed=1), *RANGE]),
    Case("RequantizationRange", "used", [SUMS, f32(-20), f32(20)]),
    Case("QuantizeDownAndShrinkRange", "used", [SUMS, f32(-20), f32(20)], {"out_type": quint8}),
    Case(
        "QuantizedMatMul",
        "transposed",
        [codes(3, 50), codes(2, 50), *RANGE, *OTHER],
        {"transpose_b": True},
    ),
    Case("QuantizedMatMul", "empty_range", [codes(1, 1), codes(1, 1), f32(0), f32(0), *OTHER]),
    *(
        Case(
            "QuantizedConv2D",
            padding,
            [IMAGES, codes(3, 2, 2, 3), *RANGE, *OTHER],
            {"strides": [1, 2, 2, 1], "padding": padding},
        )
        for padding in ("SAME", "VALID")
    ),
    Case("QuantizedMul", "row", [codes(3, 4), codes(4), *RANGE, *OTHER]),
    Case("QuantizedAdd", "row", [codes(3, 4), codes(4), *RANGE, *OTHER]),
    Case("QuantizedAdd", "scalar_left", [codes(), codes(9), *RANGE, *OTHER]),
    Case("QuantizedAdd", "scalar_right", [codes(9), codes(1), *RANGE, *OTHER]),
    Case("QuantizedBiasAdd", "images", [IMAGES, codes(2), *RANGE, *OTHER], {"out_type": qint32}),
    Case("QuantizedRelu", "bytes", [codes(12), *OTHER]),
    Case("QuantizedRelu6", "bytes", [codes(30), *RANGE]),
    Case("QuantizedRelu6", "words", [codes(12, dtype="qint32"), *RANGE], {"out_type": qint32}),
    Case("QuantizedMaxPool", "same", [IMAGES, *RANGE], POOL),
    Case("QuantizedReshape", "inferred", [codes(6), i32([-1, 2]), *RANGE]),
    *(
        Case(
            "QuantizedConcat",
            dtype,
            [
                i32(1),
                codes(2, 3, dtype=dtype),
                codes(2, 5, dtype=dtype),
                RANGE[0],
                OTHER[0],
                RANGE[1],
                OTHER[1],
            ],
            {"N": 2},
        )
        for dtype in ("quint8", "qint32")
    ),
    Case("QuantizedResizeBilinear", "bytes", [IMAGES, i32([5, 3]), *RANGE]),
    Case(
        "QuantizedResizeBilinear",
        "words",
        [codes(1, 3, 3, 1, dtype="qint32"), i32([4, 7]), *RANGE],
        {"half_pixel_centers": True},
    ),
    Case("QuantizedResizeBilinear", "floats", [normal(1, 2, 3, 1), i32([3, 2]), *RANGE]),
    Case("QuantizedInstanceNorm", "measured", [IMAGES, *RANGE]),
    Case(
        "QuantizedInstanceNorm",
        "given",
        [IMAGES, *RANGE],
        {"output_range_given": True, "given_y_min": -1.0, "given_y_max": 2.0},
    ),
    Case(
        "QuantizedBatchNormWithGlobalNormalization",
        "scaled",
        [
            *(IMAGES, *RANGE, codes(2), *OTHER, codes(2, seed=1), f32(0), f32(2)),
            *(codes(2, seed=2), *OTHER, codes(2, seed=3), *RANGE),
        ],
        {"out_type": qint32, "variance_epsilon": 0.001, "scale_after_normalization": True},
    ),
    Case("UniformQuantize", "ties", [X, f32(0.1), i32(120)], {"Tout": qint8} | limits("")),
    Case(
        "UniformQuantize",
        "axis",
        [X, *CHANNEL_AFFINE],
        {"Tout": qint8, "quantization_axis": 1} | limits(""),
    ),
    Case(
        "UniformDequantize",
        "axis",
        [WEIGHTS, *CHANNEL_AFFINE],
        {"Tout": np.float32, "quantization_axis": 1} | limits(""),
    ),
    Case(
        "UniformRequantize",
        "to_axis",
        [codes(4, 3, dtype="qint32", bound=400), *AFFINE, *CHANNEL_AFFINE],
        {"Tout": qint8, "output_quantization_axis": 1}
        | limits("input_", bits=32)
        | limits("output_"),
    ),
    Case(
        "UniformQuantizedClipByValue",
        "axis",
        [
            codes(4, 3, dtype="qint32", bound=9),
            quantized([-1, -5, 0], qint32),
            quantized([1, 5, 9], qint32),
            *CHANNEL_AFFINE,
        ],
        {"quantization_axis": 1} | limits("", bits=32),
    ),
    Case(
        "UniformQuantizedAdd",
        "bias",
        [
            codes(4, 3, dtype="qint32", bound=999),
            codes(3, dtype="qint32", bound=99),
            *CHANNEL_AFFINE,
            *CHANNEL_AFFINE,
            f32([0.3, 0.5, 0.7]),
            i32([1, 2, 3]),
        ],
        {"lhs_quantization_axis": 1, "rhs_quantization_axis": 0, "output_quantization_axis": 1}
        | limits("lhs_", "rhs_", "output_", bits=32),
    ),
    Case(
        "UniformQuantizedDot",
        "per_channel",
        [codes(2, 4, dtype="qint8"), WEIGHTS, *AFFINE, *CHANNEL_AFFINE, *AFFINE],
        QUANTIZED_PRODUCT | {"rhs_quantization_axis": 1},
    ),
    Case(
        "UniformQuantizedDotHybrid",
        "with_a_zero_row",
        [normal(3, 4) * f32([[1], [0], [9]]), WEIGHTS, *CHANNEL_AFFINE],
        HYBRID | {"rhs_quantization_axis": 1},
    ),
    Case(
        "UniformQuantizedConvolution",
        "dilated",
        [
            codes(2, 2, 3, 4, dtype="qint8"),
            codes(3, 2, 2, 2, dtype="qint8"),
            *AFFINE,
            *CHANNEL_AFFINE,
            *CHANNEL_AFFINE,
        ],
        QUANTIZED_PRODUCT
        | {
            "padding": "EXPLICIT",
            "explicit_padding": [1, 0, 2, 1],
            "lhs_dilation": [2, 1],
            "rhs_dilation": [1, 2],
            "rhs_quantization_axis": 0,
            "output_quantization_axis": 1,
        },
    ),
    Case(
        "UniformQuantizedConvolutionHybrid",
        "grouped_channels_last",
        [normal(2, 4, 5, 4), codes(2, 3, 2, 2, dtype="qint8"), *AFFINE],
        HYBRID
        | {
            "padding": "SAME",
            "window_strides": [2, 1],
            "feature_group_count": 2,
            "dimension_numbers": CHANNELS_LAST,
        },
    ),
]
