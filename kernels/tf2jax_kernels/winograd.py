"""Winograd's 3x3 convolution with unit strides, which needs up to four times fewer products.

It pays only if the filters are transformed ahead of time. Its error is about 2e-6 of the largest
output nearby, and an infinite input spoils its whole tile.
"""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax_kernels.arrays import Array, namespace
from tf2jax_kernels.products import matmul
from tf2jax_kernels.windows import Window, pad

# Where polynomials are evaluated, besides infinity. Reciprocal pairs keep the error low.
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 0.5, -2)}
# The transformed input and output of one step, in elements: more would leave the cache.
_STEP_ELEMENTS = 2**21
# With fewer, reading the enlarged filters costs more than the products save.
_FEWEST_TILES = 32


def best_tile(shape: Sequence[int], filter_shape: Sequence[int], window: Window) -> int | None:
    """The tile size for a float32 convolution, or None where `convolve` is the better choice."""
    if window._replace(padding=((0, 0), (0, 0))) != Window.dense((3, 3)):
        return None
    if shape[-1] != filter_shape[-2] or min(filter_shape[-2:]) < 32:
        return None
    height, width = window.placements(shape)
    for tile in 4, 2:
        tiles = -(-height // tile) * -(-width // tile)
        is_mostly_filled = tiles * tile**2 <= 1.4 * height * width
        if shape[0] * tiles >= _FEWEST_TILES and is_mostly_filled:
            return tile
    return None


@functools.cache
def _transforms(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrices for the input, the filter and the output, by the Toom-Cook construction."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    inputs = np.linalg.inv(evaluation(tile + 2)).T
    # Moving each row's scale to the filter leaves coefficients that floats hold exactly.
    scales = np.array([[abs(row[abs(row) > 1e-9][-1])] for row in inputs])
    return np.round(inputs / scales, 9), evaluation(3) * scales, evaluation(tile).T


def transform_filters(filters: Array, tile: int) -> Array:
    """From [3, 3, channels, outputs] to [(tile + 2) ** 2, channels, outputs]."""
    matrix = _transforms(tile)[1]
    # Rows follow the order of `_convolve_tiles`, in which the width is the major axis.
    both = np.einsum("ai,bj->baij", matrix, matrix).reshape(-1, 9).astype(filters.dtype)
    return (both @ filters.reshape(9, -1)).reshape(-1, *filters.shape[2:])


def convolve_transformed(x: Array, transformed: Array, padding: Sequence[tuple[int, int]]) -> Array:
    """Convolves [batch, height, width, channels] with the result of `transform_filters`."""
    xp, tile = namespace(x, transformed), round(len(transformed) ** 0.5) - 2
    x, (rows, columns) = xp.asarray(x), padding
    height, width = Window.dense((3, 3))._replace(padding=(rows, columns)).placements(x.shape)
    if 0 in (len(x), height, width):
        return xp.zeros((len(x), height, width, transformed.shape[-1]), x.dtype)
    tile_rows = -(-height // tile)
    row_elements = -(-width // tile) * len(transformed) * sum(transformed.shape[1:])
    rows_per_step = max(_STEP_ELEMENTS // row_elements, 1) if xp is jnp else len(x) * tile_rows
    bands = -(-tile_rows // rows_per_step)
    band = -(-tile_rows // bands) * tile
    images = max(n for n in range(1, max(rows_per_step // tile_rows, 1) + 1) if len(x) % n == 0)
    margins = (rows[0], rows[1] + bands * band - height), (columns[0], columns[1] + -width % tile)
    padded = pad(x, margins)
    if bands == 1 and images == len(x):
        return _convolve_tiles(padded, transformed, tile)[:, :height, :width]

    def step(index: Array) -> Array:
        part = lax.dynamic_slice_in_dim(padded, index // bands * images, images)
        part = lax.dynamic_slice_in_dim(part, index % bands * band, band + 2, axis=1)
        return _convolve_tiles(part, transformed, tile)

    parts = lax.map(step, jnp.arange(len(x) // images * bands, dtype=np.int32))
    return parts.reshape(len(x), bands * band, *parts.shape[3:])[:, :height, :width]


def _convolve_tiles(x: Array, transformed: Array, tile: int) -> Array:
    is_traced = namespace(x, transformed) is jnp
    tiles = (_traced_to_tiles if is_traced else _to_tiles)(x, tile)
    products = matmul(tiles.reshape(len(transformed), -1, x.shape[-1]), transformed)
    products = products.reshape(*tiles.shape[:-1], -1)
    return (_traced_from_tiles if is_traced else _from_tiles)(products, tile)


def _to_tiles(x: Array, tile: int) -> Array:
    """Gives [column in tile, row in tile, batch, tile row, tile column, channels]."""
    for axis in (1, 3):
        end = x.shape[axis] - tile - 1
        if namespace(x) is jnp:
            parts = [lax.slice_in_dim(x, at, at + end, tile, axis) for at in range(tile + 2)]
        else:
            parts = [x[*[slice(None)] * axis, at : at + end : tile] for at in range(tile + 2)]
        x = _combine(_transforms(tile)[0], parts, 0)
    return x


def _from_tiles(products: Array, tile: int) -> Array:
    for axis in (4, 2):
        products = _combine(_transforms(tile)[2], list(products), axis)
    batch, tile_rows, _, tile_columns, _, outputs = products.shape
    return products.reshape(batch, tile_rows * tile, tile_columns * tile, outputs)


def _combine(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """Multiplies `parts` by a sparse matrix, and stacks the results along `axis`."""
    sums = []
    for row in matrix.tolist():
        terms = [x if c == 1 else x * c for c, x in zip(row, parts, strict=True) if c]
        sums.append(functools.reduce(operator.add, terms))
    return namespace(*parts).stack(sums, axis)


# Layers of one shape are traced only once.
_traced_to_tiles = jax.jit(_to_tiles, static_argnums=1)
_traced_from_tiles = jax.jit(_from_tiles, static_argnums=1)
