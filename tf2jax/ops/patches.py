"""Extracting the patches under a sliding window."""

from collections.abc import Sequence

from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.windowing import sliding_window, spatial_entries
from tf2jax_kernels.windows import patches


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
