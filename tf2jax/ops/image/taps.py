"""Resampling along one axis, where each output is a weighted sum of a few inputs.

The tables are built in NumPy and in float32, step for step as TensorFlow builds them, since a
last bit decides which pixels are read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.rounding import round_half_away
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

_MOST_UNROLLED_TAPS = 64
_CUBIC_TABLE_STEPS = 1024
_LEAST_TOTAL_WEIGHT = 1000 * np.finfo(np.float32).tiny


def take(images: Tensor, indices: np.ndarray, axis: int) -> Tensor:
    return namespace(images).take(images, indices.astype(np.int32), axis, mode="clip")


def along(values: np.ndarray, images: Tensor, axis: int) -> np.ndarray:
    """One value per row (axis 1) or column (axis 2), shaped to broadcast against NHWC images."""
    if axis == 1:
        return values[:, None, None]
    # NumPy is several times slower when its inner loop spans only the channels.
    return values[:, None].repeat(images.shape[3] if namespace(images) is np else 1, 1)


class Taps(NamedTuple):
    """Row i lists what output i reads. An index of `source_size` reads zero."""

    indices: np.ndarray
    weights: np.ndarray
    source_size: int

    def apply(self, images: Tensor, axis: int) -> Tensor:
        xp = namespace(images)
        if (self.indices == self.source_size).any():
            images = xp.pad(images, [(0, int(at == axis)) for at in range(4)])
        weights = self.weights.astype(images.dtype)
        if xp is not np and weights.shape[1] > _MOST_UNROLLED_TAPS:
            terms = take(images, self.indices, axis) * weights[(...,) + (None,) * (3 - axis)]
            return terms.sum(axis + 1, dtype=images.dtype)
        return sum(
            take(images, index, axis) * along(weight, images, axis)
            for index, weight in zip(self.indices.T, weights.T, strict=True)
        )

    def transposed(self) -> "Taps":
        """The gradient as another gather, which is much faster than a scatter."""
        size = len(self.indices)
        outputs, taps = np.nonzero(self.indices < self.source_size)
        order = np.argsort(self.indices[outputs, taps], kind="stable")
        outputs, taps = outputs[order], taps[order]
        sources = self.indices[outputs, taps]
        slots = np.arange(len(sources)) - np.searchsorted(sources, sources)
        indices = np.full((self.source_size, slots.max(initial=0) + 1), size)
        weights = np.zeros(indices.shape, np.float32)
        indices[sources, slots] = outputs
        weights[sources, slots] = self.weights[outputs, taps]
        return Taps(indices, weights, size)


def _normalized(weights: np.ndarray) -> Tensor:
    total = weights.sum(1, keepdims=True)
    return weights * (1 / np.where(abs(total) >= _LEAST_TOTAL_WEIGHT, total, np.inf))


@dataclass(frozen=True)
class Grid:
    """Where the pixels of a resized axis lie in the source."""

    source_size: int
    size: int
    align_corners: bool = False
    half_pixel_centers: bool = False

    @property
    def step(self) -> np.float32:
        ends = int(self.align_corners and self.source_size > 1 and self.size > 1)
        return np.float32(self.source_size - ends) / np.float32(self.size - ends)

    def _distances(self) -> Tensor:
        return (np.arange(self.size, dtype=np.float32) + 0.5 * self.half_pixel_centers) * self.step

    def _positions(self) -> Tensor:
        return self._distances() - 0.5 * self.half_pixel_centers

    def _inside(self, positions: Tensor) -> Tensor:
        return positions.astype(np.int64).clip(0, self.source_size - 1)

    def nearest(self) -> Tensor:
        snap = round_half_away if self.align_corners else np.floor
        return self._inside(snap(self._distances()))

    def neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source pixels on either side of each output, and how far it is from the first."""
        positions = self._positions()
        before = np.floor(positions)
        return self._inside(before), self._inside(np.ceil(positions)), positions - before

    def nearest_taps(self) -> Taps:
        return Taps(self.nearest()[:, None], np.ones((self.size, 1), np.float32), self.source_size)

    def linear_taps(self) -> Taps:
        before, after, fraction = self.neighbours()
        weights = np.stack([1 - fraction, fraction], 1)
        return Taps(np.stack([before, after], 1), weights, self.source_size)

    def cubic_taps(self) -> Taps:
        positions = self._positions()
        before = np.floor(positions)
        # TensorFlow reads its weights from a table, so the fraction has only ten bits.
        fraction = np.rint((positions - before) * _CUBIC_TABLE_STEPS) / _CUBIC_TABLE_STEPS
        offsets = np.arange(-1, 3)
        sharpness = -0.5 if self.half_pixel_centers else -0.75
        weights = _keys_cubic(abs(offsets - fraction[:, None]), sharpness).astype(np.float32)
        wanted = before[:, None] + offsets
        indices = self._inside(wanted)
        if self.half_pixel_centers:
            weights = _normalized(weights * (indices == wanted))
        return Taps(indices, weights, self.source_size)

    def area_taps(self) -> Taps:
        edges = np.arange(self.size + 1, dtype=np.float32)[:, None] * self.step
        start, end = edges[:-1], edges[1:]
        count = int((np.ceil(end) - np.floor(start)).max())
        cells = np.floor(start) + np.arange(count, dtype=np.float32)
        within_one_cell = (cells < start) & (cells + 1 > end)
        covered = np.minimum(cells + 1, end) - np.maximum(cells, start)
        weights = np.where(within_one_cell, self.step, covered.clip(0)) / self.step
        indices = np.where(cells < end, self._inside(cells), self.source_size)
        return Taps(indices, weights, self.source_size)


def _keys_cubic(x: np.ndarray, a: float = -0.5) -> Tensor:
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.select([x < 1, x < 2], [near, far])


def _mitchell_cubic(x: np.ndarray) -> Tensor:
    near = (7 / 6 * x - 2) * x * x + 8 / 9
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.select([x < 1, x < 2], [near, far])


def _lanczos(radius: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius) * (x <= radius))


# Each has a radius, and a weight as a function of distance.
_FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "lanczos1": (1, _lanczos(1)),
    "lanczos3": (3, _lanczos(3)),
    "lanczos5": (5, _lanczos(5)),
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


def filter_taps(
    grid: Grid, scale: np.float32, translation: np.float32, kernel_type: str, antialias: bool
) -> Taps:
    """The taps of ScaleAndTranslate; outputs that fall outside the source are zero."""
    if kernel_type.lower() not in _FILTERS:
        raise InvalidArgumentError(f"kernel_type {kernel_type!r} is not one of {list(_FILTERS)}")
    if not scale > 0:
        raise InvalidArgumentError(f"scale must be positive, but is {scale}")
    radius, weigh = _FILTERS[kernel_type.lower()]
    step, last = 1 / scale, grid.source_size - 1
    stretch = np.maximum(step, 1) if antialias else np.float32(1)
    centres = (np.arange(grid.size, dtype=np.float32)[:, None] + 0.5) * step - step * translation
    start = np.ceil(centres - radius * stretch - 0.5).clip(0, last)
    end = np.floor(centres + radius * stretch - 0.5).clip(0, last)
    cells = start + np.arange(int((end - start).max(initial=0)) + 1, dtype=np.float32)
    used = (cells <= end) & (centres >= 0) & (centres <= grid.source_size)
    weights = weigh(abs((cells + 0.5 - centres) * (1 / stretch))).astype(np.float32) * used
    return Taps(np.minimum(cells, last).astype(np.int64), _normalized(weights), grid.source_size)
