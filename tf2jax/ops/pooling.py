"""Max and average pooling, and the ops that compute their gradients.

TensorFlow's kernels disagree on ties and NaNs, and each rule follows its own.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NotRequired, TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_indices, check_rank, check_same_shape
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax.ops.support import finite_limits, stop_gradient, updated
from tf2jax.ops.windowing import (
    channels_last_order,
    check_output_shape,
    from_channels_last,
    sliding_window,
    spatial_entries,
    to_channels_last,
)
from tf2jax_kernels import pooling
from tf2jax_kernels.arrays import is_traced, namespace
from tf2jax_kernels.windows import Window, overlap_add, patches, spread_out, taps

# MaxPool3DGrad gives the whole gradient to every element this close to the maximum.
_NEAR_MAXIMUM = 1e-5
_MAX_COMPARED_TAPS = 64


class _Attrs(TypedDict):
    ksize: Sequence[int]
    strides: Sequence[int]
    padding: str
    data_format: NotRequired[str]
    explicit_paddings: NotRequired[Sequence[int]]


def _window(
    shape: Sequence[int],
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Sequence[int] = (),
) -> Window:
    sizes = spatial_entries(ksize, len(shape), data_format, "ksize")
    window = sliding_window(shape, sizes, strides, padding, data_format, (), explicit_paddings)
    edges = zip(window.padding, sizes, strict=True)
    if explicit_paddings and any(max(margins) >= size for margins, size in edges):
        raise InvalidArgumentError(f"padding {window.padding} must be smaller than the window")
    return window


def _images(value: Tensor, data_format: str) -> Tensor:
    check_rank(value, 5 if "D" in data_format else 4, "the input")
    return to_channels_last(value, data_format)


@rule("AvgPool", "AvgPool3D")
def average_pool(x: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    x = _images(x, data_format)
    window = _window(x.shape, **attrs)
    return from_channels_last(pooling.average_pool(x, window), data_format)


@rule("AvgPoolGrad", "AvgPool3DGrad", widen=True)
def average_pool_grad(sizes: Static[list[int]], grad: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    grad = _images(grad, data_format)
    shape = channels_last_order(sizes, grad.ndim, data_format, "orig_input_shape")
    window = _window(shape, **attrs)
    check_output_shape(grad, shape, window, shape[-1], "grad")
    shares = grad / pooling.element_counts(shape, window).astype(grad.dtype)
    if grad.size == 0:
        return namespace(grad).zeros(sizes, grad.dtype)
    if is_traced(grad) and not window.settled(shape).overlaps:
        layout = (*grad.shape[:-1], window.tap_count, shape[-1])
        spread = overlap_add(jnp.broadcast_to(shares[..., None, :], layout), window, shape)
    else:
        spread = pooling.sum_pool(*spread_out(shares, window, shape))
    return from_channels_last(spread, data_format)


def _is_inside(shape: Sequence[int], window: Window, xp: Any) -> Tensor:
    """Which elements of the patches are not padding."""
    return patches(xp.ones((1, *shape[1:-1], 1), bool), window, False)


def _first_true(mask: Tensor) -> Tensor:
    """Keeps only the first tap that is set in each patch."""
    xp = namespace(mask)
    order = xp.arange(mask.shape[-2], dtype=np.int32)[:, None]
    return order == xp.where(mask, order, len(order)).min(-2, keepdims=True)


def chosen_taps(values: Tensor, mask: Tensor) -> Tensor:
    """The sum of each patch's chosen taps."""
    return namespace(values, mask).where(mask, values, 0).sum(-2, dtype=values.dtype)


def spread_to_taps(grad: Tensor, mask: Tensor) -> Tensor:
    """The transpose of `chosen_taps`."""
    return namespace(grad, mask).where(mask, grad[..., None, :], np.zeros((), grad.dtype))


def lowest(dtype: np.dtype) -> Any:
    return -np.inf if jnp.issubdtype(dtype, jnp.floating) else np.iinfo(dtype).min


def first_maxima(values: Tensor, inside: Tensor, best: Tensor) -> Tensor:
    """Marks each patch's first maximum. A NaN wins if it comes first, and is skipped if not."""
    is_best = inside & (values == best[..., None, :])
    return _first_true(is_best | (_first_true(inside) & (values != values)))


def _winning_taps(x: Tensor, window: Window) -> Tensor:
    """The position that `first_maxima` marks, found in one pass that stores no patches."""
    first = _is_inside(x.shape, window, np).argmax(-2).astype(np.int32)
    best, *others = taps(x, window, lowest(x.dtype))
    winner = jnp.zeros(best.shape, np.int32)
    for at, tap in enumerate(others, 1):
        wins = (tap > best) | (first == at) if at in first else tap > best
        best, winner = jnp.where(wins, tap, best), jnp.where(wins, np.int32(at), winner)
    # Otherwise XLA compares them all again for each tap.
    return jax.lax.optimization_barrier(winner)


def _winners(x: Tensor, window: Window) -> Tensor:
    x = stop_gradient(x)
    if (
        is_traced(x)
        and window.tap_count <= _MAX_COMPARED_TAPS
        and 0 not in window.placements(x.shape)
    ):
        order = np.arange(window.tap_count, dtype=np.int32).reshape(*[1] * (x.ndim - 1), -1, 1)
        return _winning_taps(x, window)[..., None, :] == order
    best = pooling.max_pool(x, window, lowest(x.dtype))
    return first_maxima(patches(x, window), _is_inside(x.shape, window, namespace(x)), best)


def _near_maxima(x: Tensor, y: Tensor, window: Window) -> Tensor:
    distances = abs(patches(x, window, np.nan) - y[..., None, :])
    return distances < np.asarray(_NEAR_MAXIMUM, x.dtype)


def _with_selection(
    compute: Callable[[Tensor], Tensor],
    x: Tensor,
    select: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """`compute(x)`, whose derivative is `select(change, result, x)`."""
    if not is_traced(x):
        return compute(x)
    differentiable = jax.custom_jvp(compute)
    differentiable.defjvps(select)
    return differentiable(x)


@rule("MaxPool")
def max_pool(x: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    ksize, strides, data_format = attrs["ksize"], attrs["strides"], attrs["data_format"]
    x = _images(x, data_format)
    if channels_last_order(ksize, 4, data_format, "ksize")[-1] > 1:
        return from_channels_last(_pool_channels(x, ksize, strides, data_format), data_format)
    window = _window(x.shape, **attrs)
    y = _with_selection(
        functools.partial(pooling.max_pool, window=window, floor=finite_limits(x.dtype)[0]),
        x,
        lambda change, _, x: chosen_taps(patches(change, window), _winners(x, window)),
    )
    return from_channels_last(y, data_format)


def _pool_channels(
    x: Tensor, ksize: Sequence[int], strides: Sequence[int], data_format: str
) -> Tensor:
    *others, size = channels_last_order(ksize, 4, data_format, "ksize")
    step = channels_last_order(strides, 4, data_format, "strides")[-1]
    if others != [1, 1, 1] or step != size or x.shape[-1] % size:
        raise UnimplementedError(
            "a window over channels must cover no other axis, equal its stride, "
            "and divide the number of channels"
        )
    groups = x.reshape(*x.shape[:-1], x.shape[-1] // size, size)
    # As in TensorFlow, only a NaN that comes first is kept.
    best = pooling.max_pool(groups.reshape(-1, size, 1), Window.dense([size]), lowest(x.dtype))
    first = groups[..., 0]
    return namespace(x).where(first != first, first, best.reshape(first.shape))


@rule("MaxPoolV2")
def max_pool_v2(
    x: Tensor,
    ksize: Static[list[int]],
    strides: Static[list[int]],
    *,
    padding: str,
    data_format: str,
) -> Tensor:
    return max_pool(x, ksize=ksize, strides=strides, padding=padding, data_format=data_format)


@rule("MaxPool3D")
def max_pool_3d(x: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    x = _images(x, data_format)
    window = _window(x.shape, **attrs)
    y = _with_selection(
        functools.partial(pooling.max_pool, window=window, floor=-np.inf),
        x,
        lambda change, y, x: chosen_taps(patches(change, window), _near_maxima(x, y, window)),
    )
    return from_channels_last(y, data_format)


@rule("MaxPoolGrad", widen=True)
def max_pool_grad(x: Tensor, y: ShapeOnly[Tensor], grad: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    check_same_shape(y, grad)
    x, grad = _images(x, data_format), _images(grad, data_format)
    window = _window(x.shape, **attrs)
    check_output_shape(grad, x.shape, window, x.shape[-1], "grad")
    pieces = spread_to_taps(grad, _winners(x, window))
    return from_channels_last(overlap_add(pieces, window, x.shape), data_format)


@rule("MaxPoolGradV2", widen=True)
def max_pool_grad_v2(
    x: Tensor,
    y: ShapeOnly[Tensor],
    grad: Tensor,
    ksize: Static[list[int]],
    strides: Static[list[int]],
    *,
    padding: str,
    data_format: str,
) -> Tensor:
    return max_pool_grad(
        x, y, grad, ksize=ksize, strides=strides, padding=padding, data_format=data_format
    )


@rule("MaxPool3DGrad", widen=True)
def max_pool_3d_grad(x: Tensor, y: Tensor, grad: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    check_same_shape(y, grad)
    x, y, grad = (_images(value, data_format) for value in (x, y, grad))
    window = _window(x.shape, **attrs)
    check_output_shape(grad, x.shape, window, x.shape[-1], "grad")
    xp, shares = namespace(x), grad[..., None, :]
    # TensorFlow multiplies by the mask, so a NaN gradient reaches the whole window.
    pieces = xp.where(_near_maxima(x, y, window), shares, shares * 0)
    return from_channels_last(overlap_add(pieces, window, x.shape), data_format)


@rule("MaxPoolGradGrad", "MaxPool3DGradGrad")
def max_pool_grad_grad(x: Tensor, y: Tensor, grad: Tensor, **attrs: Unpack[_Attrs]) -> Tensor:
    data_format = attrs["data_format"]
    check_same_shape(x, grad)
    x, y, grad = (_images(value, data_format) for value in (x, y, grad))
    window = _window(x.shape, **attrs)
    check_output_shape(y, x.shape, window, x.shape[-1], "orig_output")
    matches = (patches(x, window) == y[..., None, :]) & _is_inside(x.shape, window, namespace(x))
    return from_channels_last(chosen_taps(patches(grad, window), _first_true(matches)), data_format)


@rule("MaxPoolGradGradV2")
def max_pool_grad_grad_v2(
    x: Tensor,
    y: Tensor,
    grad: Tensor,
    ksize: Static[list[int]],
    strides: Static[list[int]],
    *,
    padding: str,
    data_format: str,
) -> Tensor:
    return max_pool_grad_grad(
        x, y, grad, ksize=ksize, strides=strides, padding=padding, data_format=data_format
    )


@rule("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Tensor, *, include_batch_in_index: bool, **attrs: Unpack[_Attrs]
) -> tuple[Tensor, Tensor]:
    check_rank(x, 4, "the input")
    if x.size == 0:
        raise InvalidArgumentError(f"the input must not be empty, but has shape {list(x.shape)}")
    window = _window(x.shape, **attrs)
    numbered = (len(x) if include_batch_in_index else 1, *x.shape[1:])
    indices = namespace(x).arange(math.prod(numbered), dtype=np.int64).reshape(numbered)
    mask = _winners(x, window)
    return chosen_taps(patches(x, window), mask), chosen_taps(patches(indices, window), mask)


def _flat_indices(shape: Sequence[int], argmax: Tensor, include_batch: bool) -> Tensor:
    if not include_batch:
        starts = np.arange(shape[0], dtype=np.int64) * math.prod(shape[1:])
        argmax = argmax + starts.reshape(-1, 1, 1, 1)
    return argmax


@rule("MaxPoolGradWithArgmax", widen=True)
def max_pool_grad_with_argmax(
    x: ShapeOnly[Tensor],
    grad: Tensor,
    argmax: Tensor,
    *,
    include_batch_in_index: bool,
    **attrs: Unpack[_Attrs],
) -> Tensor:
    check_rank(x, 4, "the input")
    check_same_shape(grad, argmax)
    check_output_shape(grad, x.shape, _window(x.shape, **attrs), x.shape[-1], "grad")
    indices = _flat_indices(x.shape, argmax, include_batch_in_index)
    xp, size = namespace(grad), math.prod(x.shape)
    # TensorFlow skips indices that are out of range; here they go to a spare last element.
    indices = xp.where((indices >= 0) & (indices < size), indices, size)
    sums = updated(xp.zeros(size + 1, grad.dtype), indices.ravel(), grad.ravel(), "add")
    return sums[:size].reshape(x.shape)


@rule("MaxPoolGradGradWithArgmax")
def max_pool_grad_grad_with_argmax(
    x: ShapeOnly[Tensor],
    grad: Tensor,
    argmax: Tensor,
    *,
    include_batch_in_index: bool,
    **attrs: Unpack[_Attrs],
) -> Tensor:
    check_rank(x, 4, "the input")
    check_same_shape(x, grad)
    window = _window(x.shape, **attrs)
    check_output_shape(argmax, x.shape, window, x.shape[-1], "argmax")
    indices = _flat_indices(x.shape, argmax, include_batch_in_index)
    check_indices(indices, grad.size, "argmax")
    return grad.ravel()[indices]
