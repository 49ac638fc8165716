"""Discrete Fourier transforms."""

from collections.abc import Sequence

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_axis, check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax_kernels.arrays import namespace


def _transform(kind: str, x: Tensor, lengths: Sequence[int], axes: Sequence[int]) -> Tensor:
    """Crops or pads `axes` to `lengths` and applies NumPy's `kind`: fftn, irfftn and so on."""
    if len(lengths) != len(axes) or len(set(axes)) < len(axes) or min(lengths, default=0) < 0:
        raise InvalidArgumentError(
            f"fft_length {list(lengths)} must give one size per distinct axis of {list(axes)}"
        )
    xp = namespace(x)
    if not axes:
        return x
    if x.size and all(lengths):
        return getattr(xp.fft, kind)(x, tuple(lengths), tuple(axes))
    sizes = dict(zip(axes, _spectrum_shape(lengths) if kind == "rfftn" else lengths, strict=True))
    return xp.zeros([sizes.get(axis, size) for axis, size in enumerate(x.shape)], x.real.dtype)


def _spectrum_shape(lengths: Sequence[int]) -> list[int]:
    """A real signal's spectrum is symmetric, so only half of its last axis is kept."""
    return [*lengths[:-1], lengths[-1] and lengths[-1] // 2 + 1]


def _register(op_type: str, kind: str) -> None:
    @rule(f"{op_type}ND")
    def over_axes(x: Tensor, lengths: Static[list[int]], axes: Static[list[int]]) -> Tensor:
        return _transform(kind, x, lengths, [check_axis(axis, x.ndim) for axis in axes])

    for rank, suffix in enumerate(["", "2D", "3D"], 1):
        _register_trailing(op_type + suffix, kind, rank)


def _register_trailing(op_type: str, kind: str, rank: int) -> None:
    def complex_transform(x: Tensor) -> Tensor:
        check_rank(x, rank, "the input", at_least=True)
        return _transform(kind, x, x.shape[-rank:], range(x.ndim - rank, x.ndim))

    def real_transform(x: Tensor, lengths: Static[list[int]]) -> Tensor:
        check_rank(x, rank, "the input", at_least=True)
        needed = _spectrum_shape(lengths) if kind == "irfftn" else lengths
        if any(0 < size < need for size, need in zip(x.shape[-rank:], needed, strict=False)):
            raise InvalidArgumentError(
                f"fft_length {lengths} needs last axes of at least {needed}; pad the input"
            )
        return _transform(kind, x, lengths, range(x.ndim - rank, x.ndim))

    rule(op_type)(real_transform if "R" in op_type else complex_transform)


for _op_type in ("FFT", "IFFT", "RFFT", "IRFFT"):
    _register(_op_type, f"{_op_type.lower()}n")
