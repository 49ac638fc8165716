import numpy as np

from tests.ops.dsl import Case, f16, f32, i32, integers, normal

GRIDS = {"legacy": {}, "corners": {"align_corners": True}, "centres": {"half_pixel_centers": True}}
SIZES = {"up": (7, 9), "down": (2, 3), "mixed": (1, 11)}
FILTERS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()  # noqa: SIM905
IMAGE = normal(1, 5, 4, 2)
BYTES = integers(2, 3, 3, 1, high=256, dtype=np.uint8)

CASES = [
    *(
        Case(op, f"{grid}_{name}", [IMAGE, i32(size)], attrs)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for (grid, attrs), (name, size) in zip(GRIDS.items(), SIZES.items(), strict=True)
    ),
    *(
        Case(op, f"{grid}_uint8", [BYTES, i32([5, 2])], attrs)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for grid, attrs in GRIDS.items()
    ),
    Case("ResizeBilinear", "same_size_keeps_inf", [f32([[[[np.inf], [1]]]]), i32([1, 2])]),
    Case("ResizeBilinear", "half", [f16(IMAGE), i32([3, 3])]),
    Case("ResizeBilinear", "no_images", [normal(0, 2, 2, 1), i32([3, 3])]),
    Case("ResizeBilinear", "zero_size", [IMAGE, i32([0, 3])]),
    Case("ResizeBilinear", "no_pixels", [normal(1, 0, 2, 1), i32([3, 3])]),
    Case("ResizeBilinear", "both_grids", [IMAGE, i32([3, 3])], GRIDS["corners"] | GRIDS["centres"]),
    *(Case("ResizeArea", name, [IMAGE, i32(size)]) for name, size in SIZES.items()),
    Case("ResizeArea", "corners", [BYTES, i32([2, 5])], GRIDS["corners"]),
    Case("ResizeArea", "many_taps", [normal(1, 23, 2, 1), i32([2, 1])]),
    *(
        Case(op, grid, [normal(1, *size, 2), source], attrs)
        for op, source in (
            ("ResizeBilinearGrad", IMAGE),
            ("ResizeBicubicGrad", IMAGE),
            ("ResizeNearestNeighborGrad", i32([5, 4])),
        )
        for (grid, attrs), size in zip(GRIDS.items(), SIZES.values(), strict=True)
    ),
    Case("ResizeBilinearGrad", "no_channels", [normal(1, 2, 2, 0), IMAGE[..., :0]]),
    Case("ScaleAndTranslateGrad", "no_rows", [normal(1, 0, 2, 2), IMAGE, f32([1, 1]), f32([0, 0])]),
    Case("ResizeNearestNeighborGrad", "uint8_wraps", [BYTES, i32([1, 2])]),
    *(
        Case(
            "ScaleAndTranslate",
            kernel,
            [normal(1, 9, 4, 1), i32([4, 6]), f32([0.4, 1.5]), f32([0.3, -1])],
            {"kernel_type": kernel, "antialias": kernel != "lanczos5"},
        )
        for kernel in FILTERS
    ),
    Case("ScaleAndTranslate", "uint8", [BYTES, i32([2, 4]), f32([1, 1]), f32([0, 0.5])]),
    Case("ScaleAndTranslate", "zero_scale", [IMAGE, i32([2, 2]), f32([0, 1]), f32([0, 0])]),
    Case(
        "ScaleAndTranslateGrad", "shifted", [normal(1, 3, 7, 2), IMAGE, f32([0.5, 2]), f32([1, 0])]
    ),
]
