"""Constant and mirrored padding."""

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.filling import zero
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient, updated
from tf2jax_kernels.arrays import namespace


def check_margins(margins: list[list[int]], count: int, name: str = "paddings") -> None:
    if len(margins) != count or any(len(pair) != 2 or min(pair) < 0 for pair in margins):
        raise InvalidArgumentError(f"{name} {margins} must be {count} pairs, none of them negative")


@rule("Pad", "PadV2")
def pad(value: Tensor, paddings: Static[list[list[int]]], filler: Tensor = None) -> Tensor:
    check_margins(paddings, value.ndim)
    if filler is None:
        filler = zero(value.dtype)
    check_rank(filler, 0, "constant_values")
    if not any(map(any, paddings)):
        return value
    if namespace(value) is not np:
        widths = [(before, after, 0) for before, after in paddings]
        return jax.lax.pad(value, stop_gradient(filler), widths)
    axes = list(zip(value.shape, paddings, strict=True))
    result = np.full([size + sum(pair) for size, pair in axes], filler, value.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in axes)] = value
    return result


def _check_mirrored(size: int, pair: list[int], mode: str) -> None:
    limit = size - (mode == "REFLECT")
    if max(pair) > limit:
        raise InvalidArgumentError(f"{mode} cannot pad an axis of size {size} by {pair}")


@rule("MirrorPad")
def mirror_pad(value: Tensor, paddings: Static[list[list[int]]], *, mode: str) -> Tensor:
    check_margins(paddings, value.ndim)
    for size, pair in zip(value.shape, paddings, strict=True):
        _check_mirrored(size, pair, mode)
    return namespace(value).pad(value, paddings, mode.lower()) if paddings else value


@rule("MirrorPadGrad")
def mirror_pad_grad(grad: Tensor, paddings: Static[list[list[int]]], *, mode: str) -> Tensor:
    xp = namespace(grad)
    check_margins(paddings, grad.ndim)
    edge = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(paddings):
        size = grad.shape[axis] - before - after
        _check_mirrored(size, [before, after], mode)
        head, grad, tail = xp.split(grad, [before, before + size], axis)
        for margin, start in ((head, edge), (tail, size - edge - after)):
            if width := margin.shape[axis]:
                window = (*[slice(None)] * axis, slice(start, start + width))
                grad = updated(grad, window, grad[window] + xp.flip(margin, axis))
    return grad
