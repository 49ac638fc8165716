import numpy as np

from tests.ops.dsl import Case, f16, f32, f64, integers, normal, uniform

IMAGE = uniform(2, 2, 3, 3)
TIES = f32(
    [[[0, 0, 0], [1, 1, 1], [1, 1, 0.2], [0.2, 1, 1], [1, 0.2, 1], [1, 0, 0], [0.3, 0.3, 1]]]
)

CASES = [
    Case("RGBToHSV", "colors", [IMAGE]),
    Case("RGBToHSV", "ties", [TIES]),
    Case("RGBToHSV", "negative", [normal(12, 3, dtype=np.float64)]),
    Case("RGBToHSV", "four_channels", [normal(2, 4)]),
    Case("HSVToRGB", "colors", [f64(IMAGE)]),
    Case("HSVToRGB", "half", [f16(TIES)]),
    Case("AdjustHue", "forward", [IMAGE, f32(0.3)]),
    Case("AdjustHue", "back_on_ties", [TIES, f32(-1.4)]),
    Case("AdjustHue", "negative", [normal(2, 4, 3), f32(0.6)]),
    Case("AdjustSaturation", "weaker", [IMAGE, f32(0.4)]),
    Case("AdjustSaturation", "saturates", [TIES, f32(3)]),
    Case("AdjustSaturation", "negative", [normal(2, 6, 3), f32(0.5)]),
    Case("AdjustContrastv2", "per_image", [normal(2, 3, 2, 2), f32(1.7)]),
    Case("AdjustContrastv2", "vector_factor", [IMAGE, f32([1, 2])]),
    Case("AdjustContrast", "clamps", [integers(3, 2, 2, dtype=np.uint8), f32(2), f32(0), f32(9)]),
]
