"""Choosing random crops. Each op draws the same numbers as TensorFlow, in the same order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tf2jax.errors import FailedPreconditionError, InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.random.philox import Philox
from tf2jax.ops.random.seeded import SEEDED, reserve
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace

_BLOCKS_AT_A_TIME = 32

type Sample = tuple[np.ndarray, np.ndarray, np.ndarray]


class _Crop(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


def _words(stream: Philox) -> Iterator[int]:
    stream = Philox(*map(np.asarray, stream))
    while True:
        yield from np.stack(stream.first_blocks(_BLOCKS_AT_A_TIME), 1).ravel().tolist()
        stream = stream.skip(_BLOCKS_AT_A_TIME)


def _try_crop(
    words: Iterator[int], height: int, width: int, ratios: np.ndarray, areas: np.ndarray
) -> _Crop | None:
    """One attempt at a crop whose aspect ratio and area in pixels lie in the given ranges."""
    ratio = np.float32(next(words) % 2**23 / 2**23) * (ratios[1] - ratios[0]) + ratios[0]
    if areas[0] > areas[1] or 0 in (height, width):
        return None

    def width_for(rows: int) -> int:
        return int(np.rint(rows * ratio))

    rows, most_rows = (int(value) for value in np.rint(np.sqrt(areas / ratio)))
    if width_for(most_rows) > width:
        most_rows = int((width + 0.5 - 1e-7) / float(ratio))
        most_rows -= width_for(most_rows) > width
    most_rows = min(most_rows, height)
    rows = rows + next(words) % (most_rows - rows + 1) if rows < most_rows else most_rows
    if rows * width_for(rows) < areas[0]:
        rows += 1
    if rows * width_for(rows) > areas[1]:
        rows -= 1
    columns = width_for(rows)
    if not (areas[0] <= rows * columns <= areas[1] and 0 < rows <= height and 0 < columns <= width):
        return None
    top = next(words) % (height - rows) if rows < height else 0
    left = next(words) % (width - columns) if columns < width else 0
    return _Crop(top, left, top + rows, left + columns)


def _covers_an_object(crop: _Crop, objects: np.ndarray, fraction: float) -> bool:
    areas = (objects[:, 2:] - objects[:, :2]).prod(1).astype(np.float32)
    shared = np.minimum(objects[:, 2:], crop[2:]) - np.maximum(objects[:, :2], crop[:2])
    covered = shared.clip(0).prod(1).astype(np.float32) / np.maximum(areas, 1)
    return bool(((areas >= 1) & (covered >= fraction)).any())


def _positive_range(values: Sequence[float], name: str, most: float = np.inf) -> np.ndarray:
    if len(values) != 2 or not all(0 < value <= most for value in values):
        raise InvalidArgumentError(f"{name} must be two numbers in (0, {most}], not {values}")
    return np.array(values, np.float32)


@host_rule("StatelessSampleDistortedBoundingBox")
def sample_box(
    image_size: Static[list[int]],
    boxes: Static[np.ndarray],
    min_object_covered: Static[float],
    seed: Tensor | Philox,
    *,
    aspect_ratio_range: Sequence[float],
    area_range: Sequence[float],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
) -> Sample:
    ratios = _positive_range(aspect_ratio_range, "aspect_ratio_range")
    areas = _positive_range(area_range, "area_range", 1)
    if len(image_size) != 3 or min(image_size[:2]) < 0:
        raise InvalidArgumentError(f"image_size must be [height, width, depth], not {image_size}")
    if max_attempts <= 0 or not min_object_covered >= 0:
        raise InvalidArgumentError("max_attempts must be positive, min_object_covered not negative")
    if boxes.shape[2:] != (4,) or not ((boxes >= 0) & (boxes <= 1)).all():
        raise InvalidArgumentError(
            "bounding_boxes must be [batch, boxes, 4], with values in [0, 1]"
        )
    if boxes.size == 0 and not use_image_if_no_bounding_boxes:
        raise InvalidArgumentError("there are no boxes; set use_image_if_no_bounding_boxes")
    height, width, _ = image_size
    whole = _Crop(0, 0, height, width)
    extent = np.array([height, width] * 2, np.float32)
    objects = (boxes.reshape(-1, 4) * extent).astype(np.int64) if boxes.size else np.array([whole])
    words = _words(seed if isinstance(seed, Philox) else Philox.from_seed(seed))
    attempts = (
        _try_crop(words, height, width, ratios, areas * width * height) for _ in range(max_attempts)
    )
    crop = next(
        (
            crop
            for crop in attempts
            if crop and _covers_an_object(crop, objects, min_object_covered)
        ),
        whole,
    )
    return (
        np.array([crop.top, crop.left, 0]),
        np.array([crop.bottom - crop.top, crop.right - crop.left, -1]),
        (np.array(crop, np.float32) / extent).reshape(1, 1, 4),
    )


@host_rule("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", **SEEDED)
def sample_box_from_state(
    image_size: Static[list[int]],
    boxes: Static[np.ndarray],
    fed_min_object_covered: Static[float] = np.nan,
    *,
    min_object_covered: float | None = None,
    aspect_ratio_range: Sequence[float],
    area_range: Sequence[float],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
    state: Variable,
) -> Sample:
    return sample_box(
        image_size,
        boxes,
        fed_min_object_covered if min_object_covered is None else min_object_covered,
        reserve(state, max(max_attempts, 0)),
        aspect_ratio_range=aspect_ratio_range,
        area_range=area_range,
        max_attempts=max_attempts,
        use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
    )


@rule("RandomCrop", **SEEDED)
def random_crop(image: Tensor, size: Static[list[int]], *, state: Variable) -> Tensor:
    check_rank(image, 3, "image")
    if len(size) != 2 or min(size) < 0:
        raise InvalidArgumentError(f"size must be a height and a width, not {size}")
    spare_rows, spare_columns = image.shape[0] - size[0], image.shape[1] - size[1]
    if min(spare_rows, spare_columns) < 0:
        raise FailedPreconditionError(f"a crop of {size} does not fit in {list(image.shape)}")
    words = reserve(state, 1).first_blocks(1)
    # An axis with nothing to spare draws no number.
    left = words[0] % (spare_columns + 1)
    top = words[spare_columns > 0] % (spare_rows + 1)
    image = namespace(image, top).asarray(stop_gradient(image))
    return image[top + np.arange(size[0])][:, left + np.arange(size[1])]
