import numpy as np

from tests.ops.dsl import Case, f16, f32, i32, i64, integers, normal, u8, uniform

IMAGES = normal(2, 4, 5, 2)
BYTES = integers(1, 4, 5, 1, high=256, dtype=np.uint8)
BOXES = f32([[0.1, 0.2, 0.8, 0.9], [0.9, 1.3, -0.2, 0.1], [0, 0, 1, 1]])
INDEX = i32([1, 0, 1])
NEAREST = {"method": "nearest"}
TRANSFORMS = f32(
    [[0.9, -0.4, 1.3, 0.5, 1.1, -2.2, 0.01, 0.02], [2.3, 0, -7.4, 0.2, 3.1, 1.2, 0, 0]]
)
BILINEAR = {"interpolation": "BILINEAR"}
OUTLINES = f32([[[0.2, 0.2, 0.8, 0.9], [-0.5, 0.5, 0.6, 1.5], [0.9, 0, 0.1, 1], [2, 2, 3, 3]]])
OBJECTS = f32([[[0.1, 0.1, 0.4, 0.3], [0.5, 0.5, 0.9, 1]]])
SEEDS = {"seed": 3, "seed2": 4}


def noise_stays_in_range(inputs, outputs):
    [glimpse], [image] = outputs[0], inputs[0]
    np.testing.assert_array_equal(glimpse[:2, :2], image[2:, 3:])
    assert image.min() <= glimpse.min() and glimpse.max() <= image.max()
    assert len(np.unique(glimpse[2:])) > 8


CASES = [
    Case(
        "CropAndResize",
        "bilinear",
        [IMAGES, BOXES, INDEX, i32([3, 4])],
        {"extrapolation_value": 7.0},
    ),
    Case("CropAndResize", "nearest", [IMAGES, BOXES, INDEX, i32([3, 4])], NEAREST),
    Case("CropAndResize", "one_pixel", [IMAGES, BOXES, INDEX, i32([1, 1])]),
    Case("CropAndResize", "uint8", [BYTES, BOXES, INDEX * 0, i32([2, 2])]),
    # Whether the last row is inside the image depends on the last bit of its position.
    Case(
        "CropAndResize",
        "boxes_ending_on_the_edge",
        [
            np.ones((1, 24, 1, 1), np.float32),
            uniform(24, 1) * f32([1, 0, 0, 0]) + f32([0, 0, 1, 1]),
            np.zeros(24, np.int32),
            i32([7, 1]),
        ],
        gradient=False,  # the image is flat
    ),
    Case("CropAndResize", "no_boxes", [IMAGES, BOXES[:0], INDEX[:0], i32([2, 2])]),
    Case("CropAndResize", "bad_index", [IMAGES, BOXES, INDEX + 1, i32([2, 2])]),
    Case("CropAndResize", "nan_box", [IMAGES, BOXES * np.nan, INDEX, i32([2, 2])]),
    *(
        Case(
            "CropAndResizeGradImage",
            method,
            [normal(3, 2, 3, 2), BOXES, INDEX, i32(IMAGES.shape)],
            {"T": np.float32, "method": method},
        )
        for method in ("bilinear", "nearest")
    ),
    Case("CropAndResizeGradBoxes", "bilinear", [normal(3, 2, 3, 2), IMAGES, BOXES, INDEX]),
    *(
        Case(
            op,
            f"centered_{centered}_normalized_{normalized}",
            [IMAGES, i32([3, 2]), f32([[0.3, -0.6], [1.2, 0.9]])],
            {
                "centered": centered,
                "normalized": normalized,
                "uniform_noise": False,
                "noise": "zero",
            },
        )
        for op in ("ExtractGlimpse", "ExtractGlimpseV2")
        for centered in (False, True)
        for normalized in (False, True)
    ),
    *(
        Case(
            "ExtractGlimpseV2",
            noise,
            [IMAGES[:1], i32([4, 4]), f32([[2, 3]])],
            {"centered": False, "normalized": False, "uniform_noise": False, "noise": noise},
            verify=noise_stays_in_range,
        )
        for noise in ("uniform", "gaussian")
    ),
    Case("ExtractGlimpseV2", "two_noises", [IMAGES, i32([1, 1]), normal(2, 2)], {"noise": "zero"}),
    *(
        Case(
            "ImageProjectiveTransformV3",
            f"{interpolation}_{fill_mode}".lower(),
            [IMAGES[..., :1], TRANSFORMS, i32([5, 6]), f32(3)],
            {"interpolation": interpolation, "fill_mode": fill_mode},
        )
        for interpolation in ("NEAREST", "BILINEAR")
        for fill_mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ),
    Case(
        "ImageProjectiveTransformV3",
        "no_rows_to_reflect",
        [normal(1, 0, 3, 1), TRANSFORMS[:1], i32([2, 2]), f32(7)],
        BILINEAR | {"fill_mode": "REFLECT"},
    ),
    Case("ImageProjectiveTransformV2", "shared", [IMAGES, TRANSFORMS[:1], i32([4, 5])], BILINEAR),
    Case("ImageProjectiveTransformV2", "uint8", [BYTES, TRANSFORMS[:1], i32([4, 5])], BILINEAR),
    Case(
        "ImageProjectiveTransformV3",
        "horizon",
        [i32(BYTES), f32([[1, 0, 0, 0, 1, 0, -1, 0]]), i32([2, 3]), f32(9)],
        BILINEAR,
    ),
    Case("DrawBoundingBoxes", "color", [normal(1, 6, 5, 3), OUTLINES]),
    Case("DrawBoundingBoxes", "gray", [normal(1, 6, 5, 1), OUTLINES]),
    Case(
        "DrawBoundingBoxesV2",
        "colors_repeat",
        [f16(normal(2, 4, 4, 1)), uniform(2, 5, 4), normal(2, 4)],
    ),
    Case("DrawBoundingBoxesV2", "two_channels", [IMAGES, uniform(2, 1, 4), normal(1, 4)]),
    *(
        Case(
            "StatelessSampleDistortedBoundingBox",
            f"seed_{seed}",
            [i32([40, 50, 3]), OBJECTS, f32(0.9), i64([seed, 2])],
        )
        for seed in range(3)
    ),
    Case(
        "StatelessSampleDistortedBoundingBox",
        "gives_up",
        [u8([9, 9, 3]), OBJECTS[:, :0], f32(1), i32([1, 2])],
        {"area_range": [0.1, 0.2], "use_image_if_no_bounding_boxes": True},
    ),
    Case("SampleDistortedBoundingBox", "seeded", [i32([30, 20, 3]), OBJECTS], SEEDS),
    Case("SampleDistortedBoundingBoxV2", "seeded", [i64([30, 70, 3]), OBJECTS, f32(0.5)], SEEDS),
    Case("SampleDistortedBoundingBoxV2", "no_boxes", [i32([3, 3, 3]), OBJECTS[:, :0], f32(0.5)]),
    Case("RandomCrop", "seeded", [normal(7, 9, 1), i64([2, 3])], SEEDS),
]
