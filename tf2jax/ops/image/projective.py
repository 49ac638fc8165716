"""Projective transforms: the rotations, shears and zooms of image augmentation."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.image.crop import read_pixels
from tf2jax.ops.image.resize import check_size
from tf2jax.ops.registry import rule
from tf2jax.ops.rounding import over, round_half_away, times
from tf2jax.ops.signature import Static, Tensor
from tf2jax_kernels.arrays import is_traced, namespace


def _reflect(position: Tensor, size: int) -> Tensor:
    xp = namespace(position)
    rest = position - 2 * size * xp.trunc(over(position, 2 * size))
    before = xp.where(rest < -size, rest + 2 * size, -rest - 1)
    return xp.where(position < 0, before, xp.where(rest >= size, 2 * size - rest - 1, rest))


def _wrap(position: Tensor, size: int) -> Tensor:
    # TensorFlow counts laps of size - 1 pixels, yet moves by size for each.
    xp = namespace(position)
    laps = xp.trunc(over(position, max(size - 1, 1)))
    laps = xp.where(position < 0, laps - 1, xp.where(position > size - 1, laps, 0))
    return position - size * laps


_FOLDS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "REFLECT": _reflect,
    "WRAP": _wrap,
    "NEAREST": lambda position, size: position,
}


def _warp(
    size: tuple[int, ...],
    modes: tuple[str, str],
    images: Tensor,
    transforms: Tensor,
    fill: Tensor,
) -> Tensor:
    xp = namespace(images, transforms, fill)
    interpolation, fill_mode = modes
    count, height, width, _ = images.shape
    y, x = np.arange(size[0], dtype=np.float32)[:, None], np.arange(size[1], dtype=np.float32)
    t = transforms.T[:, :, None, None]
    projection = times(t[6], x) + times(t[7], y) + 1

    def source(row: int, extent: int) -> Tensor:
        position = over(times(t[row], x) + times(t[row + 1], y) + t[row + 2], projection)
        if fill_mode in _FOLDS and extent:
            position = _FOLDS[fill_mode](position, extent).clip(0, extent - 1)
        # Any whole position outside the image reads as the fill value.
        return xp.where(projection == 0, -2, position)

    def read(rows: Tensor, columns: Tensor) -> Tensor:
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        pixels = read_pixels(images, np.arange(count)[:, None, None], rows, columns)
        return xp.where(inside[..., None], pixels, fill)

    columns, rows = source(0, width), source(3, height)
    if interpolation == "NEAREST":
        return read(round_half_away(rows), round_half_away(columns))

    def blend(position: Tensor, value_at: Callable[[Tensor], Tensor]) -> Tensor:
        before = xp.floor(position)
        first, second = (value_at(at).astype(np.float32) for at in (before, before + 1))
        position, before = position[..., None], before[..., None]
        # Integer images are truncated, so the last bit of the blend shows.
        product = times if images.dtype.kind in "iu" else xp.multiply
        return product(before + 1 - position, first) + product(position - before, second)

    return blend(rows, lambda row: blend(columns, partial(read, row))).astype(images.dtype)


_differentiable_warp = jax.custom_jvp(_warp, nondiff_argnums=(0, 1))


@_differentiable_warp.defjvp
def _warp_jvp(
    size: tuple[int, ...],
    modes: tuple[str, str],
    primals: tuple[Tensor, ...],
    tangents: tuple[Tensor, ...],
) -> tuple[Tensor, Tensor]:
    # TensorFlow's gradient is the inverse warp, so the tangent is that warp's transpose.
    images, transforms, fill = primals
    result = _differentiable_warp(size, modes, *primals)
    matrices = jnp.pad(transforms, [(0, 0), (0, 1)], constant_values=1).reshape(-1, 3, 3)
    adjugates = jnp.cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]]).mT.reshape(-1, 9)
    inverse = adjugates[:, :8] / adjugates[:, 8:]
    unwarp = partial(_warp, images.shape[1:3], modes, transforms=inverse, fill=jnp.zeros_like(fill))
    return result, jax.vjp(unwarp, jnp.zeros_like(result))[1](tangents[0])[0]


@rule("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: Tensor,
    transforms: Tensor,
    output_shape: Static[list[int]],
    fill_value: Tensor = np.float32(0),  # noqa: B008
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    check_rank(images, 4, "images")
    check_rank(fill_value, 0, "fill_value")
    check_size(output_shape, "output_shape")
    if transforms.shape not in ((1, 8), (len(images), 8)):
        raise InvalidArgumentError(
            f"transforms must have shape [1 or {len(images)}, 8], not {list(transforms.shape)}"
        )
    if interpolation not in ("NEAREST", "BILINEAR") or fill_mode not in (*_FOLDS, "CONSTANT"):
        raise InvalidArgumentError(f"{interpolation=} or {fill_mode=} is not a known mode")
    differentiable = is_traced(images, transforms) and images.dtype.kind not in "iu"
    warp = _differentiable_warp if differentiable else _warp
    fill = fill_value.astype(images.dtype)
    return warp(tuple(output_shape), (interpolation, fill_mode), images, transforms, fill)
