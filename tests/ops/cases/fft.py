import numpy as np

from tests.ops.dsl import Case, c64, f32, i32, normal
from tf2jax.dtypes import DType

SIGNAL, SPECTRUM = normal(2, 3, 4), normal(2, 3, 3, dtype=np.complex64)
LENGTHS = {"": [4], "2D": [3, 4], "3D": [2, 3, 4]}
# TensorFlow has the ND transforms only on GPUs, so their answers follow from the definition.
COLUMN, COLUMN_SPECTRUM = [[1], [2], [0], [0]], [[3], [1 - 2j], [-1], [1 + 2j]]
FOUR_DOWN = [i32([4]), i32([-2])]

CASES = [
    *(Case(f"{op}{rank}", "batch", [SPECTRUM]) for op in ["FFT", "IFFT"] for rank in LENGTHS),
    *(Case(f"RFFT{rank}", "whole", [SIGNAL, i32(size)]) for rank, size in LENGTHS.items()),
    *(Case(f"IRFFT{rank}", "whole", [SPECTRUM, i32(size)]) for rank, size in LENGTHS.items()),
    Case("FFT", "empty", [c64(normal(2, 0))]),
    Case("IRFFT", "odd", [np.complex128(SPECTRUM), i32([5])], {"Treal": DType.float64}),
    # TensorFlow's gradient has the cropped shape.
    Case("RFFT2D", "crops", [SIGNAL, i32([2, 3])], gradient=False),
    Case("RFFT", "does_not_pad", [SIGNAL, i32([8])]),
    Case("FFTND", "pads", [c64(COLUMN[:2]), *FOUR_DOWN], want=[c64(COLUMN_SPECTRUM)]),
    Case("IFFTND", "columns", [c64(COLUMN_SPECTRUM), *FOUR_DOWN], want=[c64(COLUMN)]),
    Case("RFFTND", "columns", [f32(COLUMN), *FOUR_DOWN], want=[c64(COLUMN_SPECTRUM[:3])]),
    Case("IRFFTND", "columns", [c64(COLUMN_SPECTRUM[:3]), *FOUR_DOWN], want=[f32(COLUMN)]),
]
