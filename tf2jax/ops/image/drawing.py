"""Drawing the outlines of boxes on images."""

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient, updated
from tf2jax_kernels.arrays import namespace

_DEFAULT_COLORS = [
    (1, 1, 0, 1),  # yellow
    (0, 0, 1, 1),  # blue
    (1, 0, 0, 1),  # red
    (0, 1, 0, 1),  # lime
    (0.5, 0, 0.5, 1),  # purple
    (0.5, 0.5, 0, 1),  # olive
    (0.5, 0, 0, 1),  # maroon
    (0, 0, 0.5, 1),  # navy
    (0, 1, 1, 1),  # aqua
    (1, 0, 1, 1),  # fuchsia
]


def _last_box_on_lines(across: Tensor, along: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """For each pixel, the last box with a line through it that runs along the last axis, or -1.

    `across` and `along` are [image, box, 2]: each box's first and last pixel on the two axes.
    """
    xp = namespace(across)
    count, height, width = shape
    steps = np.arange(width)
    covered = (steps >= along[..., :1]) & (steps <= along[..., 1:])
    visible = (across >= 0) & (across < height) & (across[..., :1] <= across[..., 1:])
    numbers = np.arange(across.shape[1], dtype=np.int32)[:, None, None]
    lines = xp.where(visible[..., None] & covered[:, :, None], numbers, -1)
    index = (np.arange(count)[:, None, None], across.clip(0, height - 1))
    return updated(xp.full(shape, -1, np.int32), index, lines, "max")


@rule("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_bounding_boxes(images: Tensor, boxes: Tensor, colors: Tensor = None) -> Tensor:
    check_rank(images, 4, "images")
    count, height, width, depth = images.shape
    if depth not in (1, 3, 4):
        raise InvalidArgumentError(f"images must have 1, 3 or 4 channels, not {depth}")
    if boxes.ndim != 3 or boxes.shape[::2] != (count, 4):
        raise InvalidArgumentError(
            f"boxes must have shape [{count}, boxes, 4], but has shape {list(boxes.shape)}"
        )
    if colors is not None and (colors.ndim != 2 or colors.shape[1] < depth):
        raise InvalidArgumentError(f"colors must be a matrix with at least {depth} columns")
    if colors is None or colors.size == 0:
        colors = np.array([(1,)] if depth == 1 else _DEFAULT_COLORS, np.float32)
    images = stop_gradient(images)
    if images.size == 0:
        return images
    xp = namespace(images, boxes)
    rows = (boxes[..., 0::2] * (height - 1)).astype(np.int64)
    columns = (boxes[..., 1::2] * (width - 1)).astype(np.int64)
    last_box = xp.maximum(
        _last_box_on_lines(rows, columns, (count, height, width)),
        _last_box_on_lines(columns, rows, (count, width, height)).mT,
    )
    ink = xp.take(stop_gradient(colors)[:, :depth].astype(images.dtype), last_box % len(colors), 0)
    return xp.where(last_box[..., None] >= 0, ink, images)
