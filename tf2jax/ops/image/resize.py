"""Resizing NHWC images, and the gradient ops that go with it."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.image.taps import Grid, Taps, along, filter_taps, take
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax_kernels.arrays import is_traced


def check_size(size: Sequence[int], name: str = "size") -> None:
    if len(size) != 2 or min(size) <= 0:
        raise InvalidArgumentError(f"{name} must be a positive height and width, not {list(size)}")


def resize_grids(
    images: Tensor,
    size: Sequence[int],
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> tuple[Grid, Grid]:
    """The grids of the rows and of the columns."""
    check_rank(images, 4, "images")
    if 0 in images.shape[1:]:
        raise InvalidArgumentError(f"images of shape {list(images.shape)} have no pixels")
    return _grids(images.shape[1:3], size, align_corners, half_pixel_centers)


def _grids(
    source: Sequence[int], size: Sequence[int], align_corners: bool, half_pixel_centers: bool
) -> tuple[Grid, Grid]:
    if align_corners and half_pixel_centers:
        raise InvalidArgumentError("align_corners and half_pixel_centers cannot both be set")
    check_size(size)
    return (
        Grid(source[0], size[0], align_corners, half_pixel_centers),
        Grid(source[1], size[1], align_corners, half_pixel_centers),
    )


def _resample(images: Tensor, rows: Taps, columns: Taps) -> Tensor:
    # Gathering columns costs more than gathering rows, so it gets the smaller height.
    passes = [partial(rows.apply, axis=1), partial(columns.apply, axis=2)]
    first, second = passes[::-1] if len(rows.indices) > rows.source_size else passes
    halfway = first(images)
    # Otherwise XLA repeats the first pass for every tap of the second.
    return second(jax.lax.optimization_barrier(halfway) if is_traced(halfway) else halfway)


def _resample_back(grads: Tensor, rows: Taps, columns: Taps) -> Tensor:
    return _resample(grads, rows.transposed(), columns.transposed())


def _lerp(images: Tensor, grid: Grid, axis: int) -> Tensor:
    before, after, fraction = grid.neighbours()
    start = take(images, before, axis).astype(np.float32, copy=False)
    return start + (take(images, after, axis).astype(np.float32, copy=False) - start) * along(
        fraction, images, axis
    )


@rule("ResizeBilinear")
def resize_bilinear(
    images: Tensor, size: Static[list[int]], *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    rows, columns = resize_grids(images, size, align_corners, half_pixel_centers)
    if tuple(size) == images.shape[1:3]:
        return images
    # Columns come first, as in TensorFlow: a later cast to uint8 would show the last bit.
    if 2 * rows.size >= rows.source_size:
        return _lerp(_lerp(images, columns, 2), rows, 1)
    before, after, fraction = rows.neighbours()
    top, bottom = (_lerp(take(images, index, 1), columns, 2) for index in (before, after))
    return top + (bottom - top) * along(fraction, images, 1)


@rule("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    images: Tensor, size: Static[list[int]], *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    rows, columns = resize_grids(images, size, align_corners, half_pixel_centers)
    if rows.size > rows.source_size:
        return take(take(images, columns.nearest(), 2), rows.nearest(), 1)
    return take(take(images, rows.nearest(), 1), columns.nearest(), 2)


@rule("ResizeBicubic")
def resize_bicubic(
    images: Tensor, size: Static[list[int]], *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    grids = resize_grids(images, size, align_corners, half_pixel_centers)
    return _resample(images.astype(np.float32), *map(Grid.cubic_taps, grids))


@rule("ResizeArea")
def resize_area(images: Tensor, size: Static[list[int]], *, align_corners: bool) -> Tensor:
    grids = resize_grids(images, size, align_corners)
    return _resample(images.astype(np.float32), *map(Grid.area_taps, grids))


def _resize_grad(
    taps: Callable[[Grid], Taps],
    grads: Tensor,
    original_image: ShapeOnly[Tensor],
    *,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Tensor:
    check_rank(grads, 4, "grads")
    check_rank(original_image, 4, "original_image")
    check_size(original_image.shape[1:3], "the size of original_image")
    grids = _grids(original_image.shape[1:3], grads.shape[1:3], align_corners, half_pixel_centers)
    if original_image.dtype == np.float64:
        grads = grads.astype(np.float64)
    return _resample_back(grads, *map(taps, grids))


rule("ResizeBilinearGrad")(partial(_resize_grad, Grid.linear_taps))
rule("ResizeBicubicGrad")(partial(_resize_grad, Grid.cubic_taps))


@rule("ResizeNearestNeighborGrad", widen=True)
def resize_nearest_neighbor_grad(
    grads: Tensor, size: Static[list[int]], *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    check_rank(grads, 4, "grads")
    check_size(size)
    if grads.size == 0:
        return np.zeros((grads.shape[0], *size, grads.shape[3]), grads.dtype)
    grids = _grids(size, grads.shape[1:3], align_corners, half_pixel_centers)
    return _resample_back(grads, *map(Grid.nearest_taps, grids))


def _scaled_taps(
    images: Tensor,
    size: Sequence[int],
    scale: np.ndarray,
    translation: np.ndarray,
    kernel_type: str,
    antialias: bool,
) -> list[Taps]:
    if scale.shape != (2,) or translation.shape != (2,):
        raise InvalidArgumentError("scale and translation must each have two elements")
    return [
        filter_taps(*arguments, kernel_type, antialias)
        for arguments in zip(resize_grids(images, size), scale, translation, strict=True)
    ]


@rule("ScaleAndTranslate")
def scale_and_translate(
    images: Tensor,
    size: Static[list[int]],
    scale: Static[np.ndarray],
    translation: Static[np.ndarray],
    *,
    kernel_type: str,
    antialias: bool,
) -> Tensor:
    taps = _scaled_taps(images, size, scale, translation, kernel_type, antialias)
    return _resample(images.astype(np.float32), *taps)


@rule("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    grads: Tensor,
    original_image: ShapeOnly[Tensor],
    scale: Static[np.ndarray],
    translation: Static[np.ndarray],
    *,
    kernel_type: str,
    antialias: bool,
) -> Tensor:
    check_rank(grads, 4, "grads")
    if grads.size == 0:
        return np.zeros((len(grads), *original_image.shape[1:3], grads.shape[3]), np.float32)
    size = grads.shape[1:3]
    taps = _scaled_taps(original_image, size, scale, translation, kernel_type, antialias)
    return _resample_back(grads, *taps)
