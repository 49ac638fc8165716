import numpy as np

from tests.ops.dsl import Case, f16, f32, i32, normal, uniform


def boxes(*shape, size=0.4):
    corners = uniform(*shape, 2, low=-0.1, high=0.8)
    return np.concatenate(
        [corners, corners + uniform(*shape, 2, low=size / 2, high=size, seed=1)], -1
    )


BOXES, SCORES = boxes(30), uniform(30)
ODD = f32([[0, 0, 1, 1], [1, 1, 0, 0.1], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 0.5], [5, 5, 6, 6]])
PADDED = {"pad_to_max_output_size": True}
NO_FLOOR = f32(-np.inf)

CASES = [
    Case("NonMaxSuppression", "attr_threshold", [BOXES, SCORES, i32(20)], {"iou_threshold": 0.2}),
    Case("NonMaxSuppressionV2", "limited", [BOXES, SCORES, i32(3), f32(0.3)]),
    Case("NonMaxSuppressionV2", "flipped_empty_and_tied", [ODD, f32([1] * 6), i32(9), f32(0.5)]),
    Case("NonMaxSuppressionV2", "bad_threshold", [BOXES, SCORES, i32(3), f32(1.5)]),
    Case("NonMaxSuppressionV3", "score_threshold", [BOXES, SCORES, i32(30), f32(0.1), f32(0.4)]),
    Case("NonMaxSuppressionV3", "half", [f16(BOXES), f16(SCORES), i32(30), f16(0.2), f16(0)]),
    Case("NonMaxSuppressionV3", "no_boxes", [BOXES[:0], SCORES[:0], i32(3), f32(0.5), f32(0)]),
    Case(
        "NonMaxSuppressionV3",
        "many_blocks",
        [boxes(2500, size=0.12), uniform(2500), i32(2**31 - 1), f32(0.1), f32(0)],
    ),
    Case("NonMaxSuppressionV4", "unpadded", [BOXES, SCORES, i32(30), f32(0.1), f32(0)]),
    Case("NonMaxSuppressionV4", "padded", [BOXES, SCORES, i32(35), f32(0.1), f32(0)], PADDED),
    Case(
        "NonMaxSuppressionV4", "padded_odd", [ODD, f32([1] * 6), i32(6), f32(0.5), f32(0)], PADDED
    ),
    Case("NonMaxSuppressionV4", "negative_limit", [BOXES, SCORES, i32(-1), f32(0.1), f32(0)]),
    Case("NonMaxSuppressionV5", "hard", [BOXES, SCORES, i32(9), f32(0.2), f32(0), f32(0)], PADDED),
    Case("NonMaxSuppressionV5", "soft", [BOXES, SCORES, i32(30), f32(0.2), f32(0.3), f32(0.1)]),
    Case(
        "NonMaxSuppressionV5",
        "soft_negative_scores",
        [BOXES, normal(30), i32(32), f32(0.5), NO_FLOOR, f32(0.2)],
        PADDED,
    ),
    Case(
        "NonMaxSuppressionWithOverlaps",
        "asymmetric",
        [uniform(12, 12), uniform(12), i32(9), f32(0.7), f32(0.1)],
    ),
    Case(
        "CombinedNonMaxSuppression",
        "shared_boxes",
        [boxes(2, 12, 1), uniform(2, 12, 3), i32(3), i32(11), f32(0.2), f32(0.3)],
    ),
    Case(
        "CombinedNonMaxSuppression",
        "boxes_per_class",
        [boxes(1, 12, 2), uniform(1, 12, 2), i32(4), i32(20), f32(0.1), NO_FLOOR],
        {"pad_per_class": True, "clip_boxes": False},
    ),
    Case(
        "CombinedNonMaxSuppression",
        "no_boxes",
        [boxes(1, 0, 1), uniform(1, 0, 2), i32(2), i32(3), f32(0.5), f32(0)],
    ),
]
