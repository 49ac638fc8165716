"""Extracting patches, and grayscale dilation, which is a maximum over patches."""

from collections.abc import Sequence

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.pooling import chosen_taps, first_true, is_inside, spread_to_taps
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import finite_limits, stop_gradient, updated
from tf2jax.ops.windowing import check_output_shape, sliding_window, spatial_entries
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.products import cast, sum_dtype
from tf2jax_kernels.windows import Window, overlap_add, patches


@rule("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    x: Tensor,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int] = (),
    padding: str,
) -> Tensor:
    check_rank(x, 4 if rates else 5, "the input")
    sizes = spatial_entries(ksizes, x.ndim, "NHWC", "ksizes")
    pieces = patches(x, sliding_window(x.shape, sizes, strides, padding, dilations=rates))
    return pieces.reshape(*pieces.shape[:-2], pieces.shape[-2] * pieces.shape[-1])


def _dilation_window(
    x: Tensor, filters: Tensor, strides: Sequence[int], rates: Sequence[int], padding: str
) -> Window:
    check_rank(x, 4, "the input")
    check_rank(filters, 3, "the filter")
    if filters.shape[-1] != x.shape[-1]:
        raise InvalidArgumentError(
            f"the input has {x.shape[-1]} channels, but the filter has {filters.shape[-1]}"
        )
    return sliding_window(x.shape, filters.shape[:2], strides, padding, dilations=rates)


def _candidates(x: Tensor, filters: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """Each tap plus its filter element, and a mark on the first largest above the lowest value."""
    xp, floor = namespace(x), finite_limits(x.dtype)[0]
    sums = patches(x, window) + filters.reshape(window.tap_count, x.shape[-1])
    counts = is_inside(x.shape, window, xp) & (sums > floor)
    scores = xp.where(counts, stop_gradient(sums), floor)
    return sums, first_true(counts & (scores == scores.max(-2, keepdims=True)))


@rule("Dilation2D")
def dilation(
    x: Tensor, filters: Tensor, *, strides: Sequence[int], rates: Sequence[int], padding: str
) -> Tensor:
    sums, mask = _candidates(x, filters, _dilation_window(x, filters, strides, rates, padding))
    return namespace(x).where(mask.any(-2), chosen_taps(sums, mask), finite_limits(x.dtype)[0])


def _routed(x: Tensor, filters: Tensor, grad: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """Each gradient at its winning tap, and the gradients of the windows in which none won."""
    check_output_shape(grad, x.shape, window, x.shape[-1], "out_backprop")
    mask, grad = _candidates(x, filters, window)[1], cast(grad, sum_dtype(grad.dtype))
    return spread_to_taps(grad, mask), namespace(grad).where(mask.any(-2), 0, grad)


@rule("Dilation2DBackpropInput")
def dilation_input_grad(
    x: Tensor,
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
) -> Tensor:
    window = _dilation_window(x, filters, strides, rates, padding)
    pieces, unclaimed = _routed(x, filters, grad, window)
    # TensorFlow gives those to the window's corner, moved into the image.
    rows, columns = (
        np.maximum(np.arange(count) * stride - low, 0)
        for count, stride, (low, _) in zip(
            grad.shape[1:3], window.strides, window.padding, strict=True
        )
    )
    corners = slice(None), rows[:, None], columns
    return updated(overlap_add(pieces, window, x.shape), corners, unclaimed, "add")


@rule("Dilation2DBackpropFilter")
def dilation_filter_grad(
    x: Tensor,
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
) -> Tensor:
    window = _dilation_window(x, filters, strides, rates, padding)
    sums, unclaimed = (
        part.sum((0, 1, 2), dtype=part.dtype) for part in _routed(x, filters, grad, window)
    )
    return updated(sums, 0, unclaimed, "add").reshape(filters.shape)
