"""Turns the attrs of convolution and pooling ops into kernel windows, and moves channels last."""

from collections.abc import Sequence

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.windows import Window

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def has_channels_first(data_format: str) -> bool:
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise UnimplementedError(f"data format {data_format} is not supported")
    return data_format in _CHANNELS_FIRST


def to_channels_last(value: Tensor, data_format: str) -> Tensor:
    return namespace(value).moveaxis(value, 1, -1) if has_channels_first(data_format) else value


def from_channels_last(value: Tensor, data_format: str) -> Tensor:
    return namespace(value).moveaxis(value, -1, 1) if has_channels_first(data_format) else value


def channels_last_order[T](
    entries: Sequence[T], rank: int, data_format: str, name: str
) -> tuple[T, ...]:
    """Reorders a list that has one entry per axis."""
    if len(entries) != rank:
        raise InvalidArgumentError(f"{name} must have {rank} entries, but is {list(entries)}")
    if has_channels_first(data_format):
        return (entries[0], *entries[2:], entries[1])
    return tuple(entries)


def spatial_entries(
    entries: Sequence[int], rank: int, data_format: str, name: str
) -> tuple[int, ...]:
    """The spatial part of a list of sizes, strides or dilations."""
    batch, *spatial, channels = channels_last_order(entries, rank, data_format, name)
    if min(entries) < 1:
        raise InvalidArgumentError(f"{name} must be positive, but is {list(entries)}")
    if batch != 1 or channels != 1:
        raise UnimplementedError(
            f"{name} must be 1 on the batch and channel axes, but is {list(entries)}"
        )
    return tuple(spatial)


def sliding_window(
    shape: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Window:
    """The window over a channels-last `shape`. `sizes` are spatial; the rest are the op's attrs."""
    rank = len(shape)
    window = Window.dense(sizes)._replace(
        strides=spatial_entries(strides, rank, data_format, "strides"),
        dilations=spatial_entries(dilations or (1,) * rank, rank, data_format, "dilations"),
    )
    axes = list(zip(shape[1:-1], window.spans, window.strides, strict=True))
    if padding == "EXPLICIT":
        window = window._replace(padding=_explicit_margins(explicit_paddings, rank, data_format))
    elif explicit_paddings:
        raise InvalidArgumentError(f"explicit_paddings must be empty when padding is {padding}")
    elif padding == "SAME":
        totals = [max((size - 1) // step * step + span - size, 0) for size, span, step in axes]
        window = window._replace(padding=tuple((n // 2, n - n // 2) for n in totals))
    for (size, span, step), margins in zip(axes, window.padding, strict=True):
        # TensorFlow's division truncates, so a window that almost fits gives an empty output.
        if size + sum(margins) - span + step <= -step:
            raise InvalidArgumentError(
                f"a window that spans {span} does not fit an axis of size {size}"
            )
    return window


def _explicit_margins(
    flat: Sequence[int], rank: int, data_format: str
) -> tuple[tuple[int, int], ...]:
    if len(flat) != 2 * rank or min(flat) < 0:
        raise InvalidArgumentError(
            f"explicit_paddings must be {2 * rank} non-negative numbers, but is {list(flat)}"
        )
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    batch, *spatial, channels = channels_last_order(pairs, rank, data_format, "explicit_paddings")
    if any(batch + channels):
        raise InvalidArgumentError("the batch and channel axes cannot be padded")
    return tuple(spatial)


def check_output_shape(
    value: Tensor, shape: Sequence[int], window: Window, channels: int, name: str
) -> None:
    """Requires `value` to be shaped as the forward op's output for an input of `shape`."""
    expected = (shape[0], *window.placements(shape), channels)
    if value.shape != expected:
        raise InvalidArgumentError(
            f"with channels last, {name} must have shape {list(expected)}, not {list(value.shape)}"
        )
