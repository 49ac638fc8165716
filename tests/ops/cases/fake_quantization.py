import numpy as np

from tests.ops.dsl import Case, f32, f64, i32, normal

X, GRADS = 2 * normal(4, 3), normal(4, 3, seed=1)
HALF_STEPS = f32(np.arange(-20, 20) + 0.5) * f32(0.1)
LOWS, HIGHS = f32([-1, 0, 0.5]), f32([1.5, 0, 2])
NARROW = {"num_bits": 4, "narrow_range": True}
GIVEN = {"range_given": True}

CASES = [
    Case("FakeQuantWithMinMaxArgs", "nudged", [X], {"min": -1.1, "max": 2.0}),
    Case("FakeQuantWithMinMaxArgs", "ties", [HALF_STEPS], {"min": -12.8, "max": 12.7}),
    Case("FakeQuantWithMinMaxArgs", "empty_range", [X], {"min": 1.0, "max": 1.0}),
    Case(
        "FakeQuantWithMinMaxArgsGradient", "narrow", [GRADS, X], {"min": -1.0, "max": 1.0} | NARROW
    ),
    Case("FakeQuantWithMinMaxVars", "narrow", [X, f32(-1), f32(2)], NARROW),
    Case("FakeQuantWithMinMaxVars", "ties", [HALF_STEPS, f32(-12.8), f32(12.7)]),
    Case("FakeQuantWithMinMaxVars", "unset", [X, f32(0), f32(0)]),
    Case("FakeQuantWithMinMaxVars", "too_many_bits", [X, f32(-1), f32(1)], {"num_bits": 17}),
    Case("FakeQuantWithMinMaxVarsGradient", "clipped", [GRADS, X, f32(-1), f32(1)]),
    Case("FakeQuantWithMinMaxVarsPerChannel", "one_unset", [X, LOWS, HIGHS]),
    Case("FakeQuantWithMinMaxVarsPerChannel", "wrong_depth", [X, LOWS[:1], HIGHS[:1]]),
    Case("FakeQuantWithMinMaxVarsPerChannelGradient", "one_unset", [GRADS, X, LOWS, HIGHS]),
    Case("QuantizeAndDequantize", "given", [X], GIVEN | {"input_min": -1.0, "input_max": 2.0}),
    Case("QuantizeAndDequantizeV2", "measured", [X, f32(0), f32(0)]),
    Case("QuantizeAndDequantizeV2", "zeros", [0 * X, f32(0), f32(0)]),
    Case("QuantizeAndDequantizeV2", "to_even", [HALF_STEPS, f32(-12.8), f32(12.7)], GIVEN),
    Case(
        "QuantizeAndDequantizeV2",
        "half_up",
        [HALF_STEPS, f32(-12.8), f32(12.7)],
        GIVEN | {"round_mode": "HALF_UP"},
    ),
    Case(
        "QuantizeAndDequantizeV2",
        "measured_axis",
        [X, f32([0] * 4), f32([0] * 4)],
        {"axis": 0} | NARROW,
    ),
    Case("QuantizeAndDequantizeV2", "reversed", [X, f32(1), f32(-1)], GIVEN),
    Case(
        "QuantizeAndDequantizeV3",
        "unsigned",
        [f64(X), f64(0), f64(2), i32(3)],
        {"signed_input": False},
    ),
    Case("QuantizeAndDequantizeV4", "clips_gradient", [X, f32(-1), f32(2)], GIVEN),
    Case("QuantizeAndDequantizeV4", "measured", [X, f32(-1), f32(1)]),
    # TensorFlow 2.22.1 refuses a given range per channel, which its documentation describes.
    Case(
        "QuantizeAndDequantizeV4",
        "axis",
        [f32([[0.6, 0.6], [9, -9]]), f32([-4, -2]), f32([3, 1.5])],
        GIVEN | {"axis": 1, "num_bits": 3},
        want=[f32([[1, 0.5], [3, -2]])],
    ),
    Case("QuantizeAndDequantizeV4Grad", "axis", [GRADS, X, LOWS, HIGHS], {"axis": 1}),
]
