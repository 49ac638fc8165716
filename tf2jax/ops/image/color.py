"""Colour spaces, and adjustments of hue, saturation and contrast."""

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import is_traced, namespace


def _channels(images: Tensor) -> list[Tensor]:
    if images.shape[-1:] != (3,):
        raise InvalidArgumentError(f"images must have 3 channels, not shape {list(images.shape)}")
    return [images[..., channel] for channel in range(3)]


def _extremes(red: Tensor, green: Tensor, blue: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest channel."""
    xp = namespace(red)
    if not is_traced(red):
        return xp.minimum(xp.minimum(red, green), blue), xp.maximum(xp.maximum(red, green), blue)
    # At a tie, TensorFlow's gradient goes to the last lowest and the first highest channel.
    low, high = blue, red
    for lower, higher in ((green, green), (red, blue)):
        low = xp.where((lower < low) | xp.isnan(lower), lower, low)
        high = xp.where((higher > high) | xp.isnan(higher), higher, high)
    return low, high


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    """Zero unless `whole` is positive."""
    xp = namespace(part, whole)
    return xp.where(whole > 0, part / xp.where(whole > 0, whole, 1), 0)


def _hue_in_sixths(channels: list[Tensor], low: Tensor, high: Tensor) -> Tensor:
    """In [-1, 5], with red at 0."""
    red, green, blue = channels
    xp, spread = namespace(red), high - low
    towards = xp.where(green == high, 2 * spread + (blue - red), 4 * spread + (red - green))
    return _ratio(xp.where(red == high, green - blue, towards), spread)


def _pure_color(sixths: Tensor) -> list[Tensor]:
    """The channels of a hue in [0, 6] at full saturation and value."""
    ramps = [abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)]
    return [ramp.clip(0, 1) for ramp in ramps]


def _held_unless_positive(value: Tensor, gate: Tensor) -> Tensor:
    return namespace(value).where(gate > 0, value, stop_gradient(value))


@rule("RGBToHSV", widen=True)
def rgb_to_hsv(images: Tensor) -> Tensor:
    xp, channels = namespace(images), _channels(images)
    low, value = _extremes(*channels)
    hue = _hue_in_sixths(channels, low, value) / 6
    high = value
    if is_traced(images):
        # TensorFlow passes no gradient from hue and saturation to channels that are not positive.
        hue = _held_unless_positive(hue, value)
        low, high = _held_unless_positive(low, low), _held_unless_positive(value, value)
    return xp.stack([xp.where(hue < 0, hue + 1, hue), _ratio(high - low, high), value], -1)


@rule("HSVToRGB", widen=True)
def hsv_to_rgb(images: Tensor) -> Tensor:
    hue, saturation, value = _channels(stop_gradient(images))
    channels = [(1 - saturation + saturation * pure) * value for pure in _pure_color(hue * 6)]
    return namespace(images).stack(channels, -1)


def _check_adjustment(images: Tensor, amount: Tensor, name: str) -> None:
    check_rank(images, 3, "images", at_least=True)
    check_rank(amount, 0, name)


@rule("AdjustHue", widen=True)
def adjust_hue(images: Tensor, delta: Tensor) -> Tensor:
    _check_adjustment(images, delta, "delta")
    xp, channels = namespace(images), _channels(images)
    low, high = _extremes(*channels)
    sixths = _hue_in_sixths(channels, low, high) + 6 * delta
    sixths -= 6 * xp.floor(sixths / 6)
    return xp.stack([low + (high - low) * pure for pure in _pure_color(sixths)], -1)


@rule("AdjustSaturation", widen=True)
def adjust_saturation(images: Tensor, scale: Tensor) -> Tensor:
    _check_adjustment(images, scale, "scale")
    low, high = _extremes(*_channels(images))
    chroma = (_ratio(high - low, high) * scale).clip(0, 1) * high
    return high[..., None] - (high[..., None] - images) * _ratio(chroma, high - low)[..., None]


@rule("AdjustContrastv2", widen=True)
def adjust_contrast_v2(images: Tensor, factor: Tensor) -> Tensor:
    _check_adjustment(images, factor, "contrast_factor")
    # Rows first: it is faster, and NumPy would add up a strided axis one pixel at a time.
    total = images.sum(-3, keepdims=True).sum(-2, keepdims=True)
    mean = total / max(images.shape[-3] * images.shape[-2], 1)
    return (images - mean) * factor + mean


@rule("AdjustContrast")
def adjust_contrast(images: Tensor, factor: Tensor, low: Tensor, high: Tensor) -> Tensor:
    check_rank(low, 0, "min_value")
    check_rank(high, 0, "max_value")
    xp = namespace(images)
    return xp.maximum(xp.minimum(adjust_contrast_v2(images.astype(np.float32), factor), high), low)
