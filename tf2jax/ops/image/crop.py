"""Cutting windows out of images: CropAndResize and glimpses."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError, OutOfRangeError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.image.resize import check_size
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.rounding import over, round_half_away, times
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import on_xla_cpu, stop_gradient
from tf2jax_kernels.arrays import is_traced, namespace

_ELEMENTS_IN_CACHE = 2**16


def read_pixels(images: Tensor, batch: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`images[batch, rows, columns]` for coordinates that broadcast, clamped to the image."""
    xp = namespace(images, batch, rows, columns)
    count, height, width, depth = images.shape
    index_type = np.int32 if xp is jnp and images.size < 2**31 else np.int64
    rows = xp.clip(rows, 0, height - 1).astype(index_type)
    columns = xp.clip(columns, 0, width - 1).astype(index_type)
    index = (batch.astype(index_type) * height + rows) * width + columns
    if count * height * width == 0:
        return xp.zeros((*index.shape, depth), images.dtype)
    return xp.take(images.reshape(count * height * width, depth), index, 0, mode="clip")


def _sample_positions(start: Tensor, end: Tensor, count: int, size: int) -> Tensor:
    if count == 1:
        return times(0.5 * (start + end), size - 1)[:, None]
    step = over(times(end - start, size - 1), count - 1)
    steps = np.arange(count, dtype=np.float32)
    return times(start, size - 1)[:, None] + times(steps, step[:, None])


def _crop(
    image: Tensor,
    boxes: Tensor,
    box_index: Tensor,
    size: tuple[int, ...],
    method: str,
    fill: float = 0.0,
) -> Tensor:
    xp = namespace(image, boxes, box_index)
    _, height, width, depth = image.shape
    rows = _sample_positions(boxes[:, 0], boxes[:, 2], size[0], height)[:, :, None]
    columns = _sample_positions(boxes[:, 1], boxes[:, 3], size[1], width)[:, None, :]

    def read(y: Tensor, x: Tensor) -> Tensor:
        pixels = read_pixels(image, box_index[:, None, None], y, x)
        return pixels.astype(np.float32, copy=False)

    if method == "nearest":
        crops = read(round_half_away(rows), round_half_away(columns))
    else:
        top, left = xp.floor(rows), xp.floor(columns)
        # NumPy is several times slower when its inner loop spans only the channels.
        across = (columns - left)[..., None].repeat(depth if xp is np else 1, -1)

        def read_row(y: Tensor) -> Tensor:
            start = read(y, left)
            return start + (read(y, xp.ceil(columns)) - start) * across

        upper = read_row(top)
        crops = upper + (read_row(xp.ceil(rows)) - upper) * (rows - top)[..., None]
    inside = ((rows >= 0) & (rows <= height - 1)) & ((columns >= 0) & (columns <= width - 1))
    if xp is np:
        crops[~inside] = fill
        return crops
    return xp.where(inside[..., None], crops, np.float32(fill))


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def _crop_nearest(
    image: Tensor, boxes: Tensor, box_index: Tensor, size: tuple[int, ...], fill: float
) -> Tensor:
    return _crop(image, boxes, box_index, size, "nearest", fill)


@_crop_nearest.defjvp
def _crop_nearest_jvp(
    size: tuple[int, ...], fill: float, primals: tuple[Tensor, ...], tangents: tuple[Tensor, ...]
) -> tuple[Tensor, Tensor]:
    # TensorFlow gives the boxes the bilinear gradient whatever the method.
    image, boxes, box_index = primals
    bilinear = partial(_crop, image, box_index=box_index, size=size, method="bilinear")
    change = jax.jvp(bilinear, (boxes,), (tangents[1],))[1]
    change += _crop(tangents[0], boxes, box_index, size, "nearest")
    return _crop_nearest(image, boxes, box_index, size, fill), change


def _checked_boxes(
    image_shape: tuple[int, ...], boxes: Tensor, box_index: Tensor
) -> tuple[Tensor, Tensor]:
    if len(image_shape) != 4:
        raise InvalidArgumentError(f"the image must have rank 4, not shape {list(image_shape)}")
    check_size(image_shape[1:3], "the image's size")
    if boxes.size == 0 and box_index.size == 0:
        return boxes.reshape(0, 4), box_index.reshape(0)
    check_rank(box_index, 1, "box_ind")
    if boxes.shape != (box_index.shape[0], 4):
        raise InvalidArgumentError(
            f"boxes must have shape [{len(box_index)}, 4], but has shape {list(boxes.shape)}"
        )
    require(
        (box_index >= 0) & (box_index < image_shape[0]),
        f"box_ind has values outside [0, {image_shape[0]})",
        OutOfRangeError,
    )
    return boxes, box_index


@rule("CropAndResize")
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_index: Tensor,
    crop_size: Static[list[int]],
    *,
    method: str,
    extrapolation_value: float,
) -> Tensor:
    boxes, box_index = _checked_boxes(image.shape, boxes, box_index)
    check_size(crop_size, "crop_size")
    require(namespace(boxes).isfinite(boxes), "boxes has a coordinate that is not finite")
    size = tuple(crop_size)
    if method == "nearest" and is_traced(image, boxes):
        return _crop_nearest(image.astype(np.float32), boxes, box_index, size, extrapolation_value)
    crop = partial(_crop, size=size, method=method, fill=extrapolation_value)
    count = len(boxes) if namespace(image) is np else 0
    parts = min(count, count * size[0] * size[1] * image.shape[3] // _ELEMENTS_IN_CACHE)
    if parts < 2:
        return crop(image, boxes, box_index)
    batches = zip(np.array_split(boxes, parts), np.array_split(box_index, parts), strict=True)
    image = np.ascontiguousarray(image)
    return np.concatenate([crop(image, *batch) for batch in batches])


def _crop_size_of(grads: Tensor) -> tuple[int, ...]:
    check_rank(grads, 4, "grads")
    check_size(grads.shape[1:3], "the size of grads")
    return tuple(grads.shape[1:3])


@jax_rule("CropAndResizeGradImage")
def crop_and_resize_grad_image(
    grads: Tensor, boxes: Tensor, box_index: Tensor, image_size: Static[list[int]], *, method: str
) -> Tensor:
    boxes, box_index = _checked_boxes(tuple(image_size), boxes, box_index)
    size, (_, height, width, depth) = _crop_size_of(grads), image_size
    if grads.shape != (len(boxes), *size, depth):
        raise InvalidArgumentError(f"grads has shape {list(grads.shape)}, which fits no such crops")
    if grads.size == 0 or 0 in image_size:
        return jnp.zeros(image_size, np.float32)
    rows, down = _neighbours(
        _sample_positions(boxes[:, 0], boxes[:, 2], size[0], height), height, method
    )
    columns, across = _neighbours(
        _sample_positions(boxes[:, 1], boxes[:, 3], size[1], width), width, method
    )

    # The axes are the box, the sample's row, a neighbour, the sample's column and a neighbour.
    parts = (
        box_index[:, None, None, None, None],
        rows[..., None, None],
        columns[:, None, None],
        grads[:, :, None, :, None],
        down[..., None, None, None],
        across[:, None, None, ..., None],
    )

    def add(total: Tensor, parts: tuple[Tensor, ...]) -> Tensor:
        *place, grads, down, across = parts
        return total.at[*place].add(grads * down * across, mode="drop")

    zeros = jnp.zeros_like(grads, np.float32, image_size)
    if not on_xla_cpu(zeros):
        return add(zeros, parts)
    # Box by box, the terms stay in the cache.
    return jax.lax.scan(lambda total, box: (add(total, box), None), zeros, parts)[0]


def _neighbours(positions: Tensor, size: int, method: str) -> tuple[Tensor, Tensor]:
    """The pixels that each sample reads, or `size` outside the image, and their shares in it."""
    if method == "nearest":
        pixels, shares = [round_half_away(positions)], [jnp.ones_like(positions)]
    else:
        pixels = [jnp.floor(positions), jnp.ceil(positions)]
        shares = [1 - (positions - pixels[0]), positions - pixels[0]]
    inside = ((positions >= 0) & (positions <= size - 1))[..., None]
    return jnp.where(inside, jnp.stack(pixels, -1), size).astype(np.int32), jnp.stack(shares, -1)


@jax_rule("CropAndResizeGradBoxes")
def crop_and_resize_grad_boxes(
    grads: Tensor, image: Tensor, boxes: Tensor, box_index: Tensor, *, method: str
) -> Tensor:
    boxes, box_index = _checked_boxes(image.shape, boxes, box_index)
    crop = partial(_crop, image, box_index=box_index, size=_crop_size_of(grads), method=method)
    return jax.vjp(crop, boxes)[1](grads)[0]


def _glimpse_filler(images: Tensor, shape: tuple[int, ...], noise: str) -> Tensor:
    """What shows beyond the image's edge. The op has no seed, so the pattern is a fixed one."""
    if noise == "zero" or images.size == 0:
        return np.float32(0)
    random = np.random.default_rng(0)
    axes = (1, 2, 3) if noise == "uniform" else (1, 2)
    low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
    if noise == "uniform":
        return low + (high - low) * random.random(shape, np.float32)
    spread = images.std(axes, keepdims=True) * random.standard_normal(shape, np.float32)
    return (images.mean(axes, keepdims=True) + spread).clip(low, high)


def _extract_glimpse(
    always_centred_on_offset: bool,
    images: Tensor,
    size: Static[list[int]],
    offsets: Tensor,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
) -> Tensor:
    check_rank(images, 4, "input")
    if len(size) != 2 or min(size) < 0 or offsets.shape != (len(images), 2):
        raise InvalidArgumentError("size must be a height and a width, with one offset per image")
    noise = noise or ("uniform" if uniform_noise else "gaussian")
    if noise not in (["uniform"] if uniform_noise else ["uniform", "gaussian", "zero"]):
        raise InvalidArgumentError(f"noise={noise!r} is not valid with {uniform_noise=}")
    extent = np.array(images.shape[1:3], np.float32)
    corners = times(offsets, extent) if normalized else offsets
    if centered:
        corners = (corners / 2 if normalized or always_centred_on_offset else corners) + extent / 2
    if always_centred_on_offset or (normalized and centered):
        corners = corners - np.array(size, np.float32) / 2
    xp = namespace(images, offsets)
    corners = xp.trunc(corners)
    rows = corners[:, 0, None, None] + np.arange(size[0], dtype=np.float32)[:, None]
    columns = corners[:, 1, None, None] + np.arange(size[1], dtype=np.float32)
    inside = (rows >= 0) & (rows < extent[0]) & (columns >= 0) & (columns < extent[1])
    glimpses = read_pixels(images, np.arange(len(images))[:, None, None], rows, columns)
    filler = _glimpse_filler(images, glimpses.shape[1:], noise)
    glimpses = xp.where(inside[..., None], glimpses, filler)
    return stop_gradient(glimpses)


rule("ExtractGlimpse")(partial(_extract_glimpse, True))
rule("ExtractGlimpseV2")(partial(_extract_glimpse, False))
