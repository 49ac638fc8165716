"""AudioMicrofrontend, the integer front end of keyword spotters for microcontrollers.

Every step rounds as TensorFlow's does: with 16 bits, the last one shows in a quiet band.
"""

import functools

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InternalError, InvalidArgumentError
from tf2jax.limits import check_tensor_size
from tf2jax.ops.audio.fixed_point import (
    bit_length,
    logarithm,
    mantissa,
    power_spectrum,
    square_root,
    wrapped,
)
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Tensor

# How many bits of each kind of number are fractional.
_WEIGHT_BITS, _NOISE_BITS, _RATIO_BITS, _GAINED_BITS = 12, 14, 12, 6
_MOST_BINS = 2**15


@host_rule("AudioMicrofrontend")
def microfrontend(
    audio: np.ndarray,
    *,
    sample_rate: int,
    window_size: int,
    window_step: int,
    num_channels: int,
    upper_band_limit: float,
    lower_band_limit: float,
    smoothing_bits: int,
    even_smoothing: float,
    odd_smoothing: float,
    min_signal_remaining: float,
    enable_pcan: bool,
    pcan_strength: float,
    pcan_offset: float,
    gain_bits: int,
    enable_log: bool,
    scale_shift: int,
    left_context: int,
    right_context: int,
    frame_stride: int,
    zero_padding: bool,
    out_scale: int,
    out_type: DType,
) -> Tensor:
    check_rank(audio, 1, "audio")
    size, step = window_size * sample_rate // 1000, window_step * sample_rate // 1000
    if not (0 < step <= size and 2 < size <= _MOST_BINS and 0 < num_channels <= size):
        raise InvalidArgumentError(
            f"windows of {size} samples, {step} apart, cannot give {num_channels} channels"
        )
    if min(left_context, right_context) < 0 or min(frame_stride, out_scale) < 1:
        raise InvalidArgumentError("contexts cannot be negative, nor strides and scales below 1")
    fft_size = 1 << (size - 1).bit_length()
    filters = _mel_filters(sample_rate, fft_size, lower_band_limit, upper_band_limit, num_channels)
    if len(audio) < size:
        return np.zeros((0, num_channels * (left_context + 1 + right_context)))
    frames = np.lib.stride_tricks.sliding_window_view(audio, size)[::step]
    signal = _band_levels(frames, fft_size, filters)

    raised = wrapped(signal << smoothing_bits, np.uint32)
    noise = _track_noise(raised, np.resize([even_smoothing, odd_smoothing], num_channels))
    floor = signal * int(min_signal_remaining * 2**_NOISE_BITS) >> _NOISE_BITS
    signal = np.maximum(np.maximum(raised - noise, 0) >> smoothing_bits, floor)

    # The transform has divided by its size, and the filters' root has half their bits.
    lost_bits = fft_size.bit_length() - 1 - _WEIGHT_BITS // 2
    if enable_pcan:
        gain = _gain(noise, smoothing_bits - lost_bits, pcan_offset, pcan_strength, gain_bits)
        signal = _compress(signal * gain >> gain_bits - lost_bits - _RATIO_BITS)
    if enable_log:
        signal = logarithm(wrapped(np.ldexp(signal, lost_bits), np.uint32), scale_shift)
    levels = np.minimum(signal, 2**16 - 1).astype(out_type.numpy)
    levels = levels / out_scale if out_type.is_floating else levels // np.int64(out_scale)
    return _in_context(levels, left_context, right_context, frame_stride, zero_padding)


def _mel(hertz: Tensor) -> Tensor:
    return np.float32(1127 * np.log1p(np.float64(hertz) / 700))


@functools.lru_cache(16)
def _mel_filters(rate: int, fft_size: int, low: float, high: float, channels: int) -> Tensor:
    """The triangular weight of each bin but the first in each channel."""
    if not 0 <= low < high:
        raise InvalidArgumentError(f"the band cannot run from {low} to {high} Hz")
    bin_width, bins = np.float32(rate / fft_size), np.arange(1, fft_size // 2 + 1)
    mels = _mel(bins.astype(np.float32) * bin_width)
    spacing = (_mel(high) - _mel(low)) / np.float32(channels + 1)
    edges = _mel(low) + spacing * np.arange(channels + 2, dtype=np.float32)
    if mels[-1] <= edges[-1]:
        raise InternalError(f"upper_band_limit must be below half the sample rate, {rate / 2} Hz")
    used = np.flatnonzero((bins >= int(1.5 + float(low / bin_width))) & (mels <= edges[-1]))
    above = edges[1:].searchsorted(mels[used]) + 1
    share = np.float64((edges[above] - mels[used]) / (edges[above] - edges[above - 1]))
    weights = np.zeros((len(bins), channels + 2))
    weights[used, above - 1], weights[used, above] = share, 1 - share
    return np.floor(weights[:, 1:-1] * 2**_WEIGHT_BITS + 0.5).astype(np.float64)


def _band_levels(frames: np.ndarray, fft_size: int, filters: np.ndarray) -> Tensor:
    size = frames.shape[1]
    angles = np.float64(np.float32(2 * np.pi / size)) * (np.arange(size) + 0.5)
    window = np.floor(np.float32(0.5 - 0.5 * np.cos(angles)) * np.float64(2**_WEIGHT_BITS) + 0.5)
    windowed = (frames * window.astype(np.int32) >> _WEIGHT_BITS).astype(np.int16)
    # Each frame is raised to fill the 16 bits of the transform.
    shifts = 15 - bit_length(abs(windowed).max(1, keepdims=True, initial=0))
    samples = np.pad(windowed << shifts.astype(np.int16), [(0, 0), (0, fft_size - size)])
    power = power_spectrum(samples)
    # These sums stay below 2**53, and only floats have a fast product.
    return square_root((power @ filters[: power.shape[1]]).astype(np.int64)) >> shifts


def _track_noise(levels: np.ndarray, smoothing: np.ndarray) -> np.ndarray:
    """A moving average of each channel, rounded down at every frame."""
    weights = (smoothing * 2**_NOISE_BITS).astype(np.int64)
    noise, kept = levels * weights, 2**_NOISE_BITS - weights
    previous = np.zeros_like(weights)
    for row in noise:
        row[:] = previous = row + previous * kept >> _NOISE_BITS
    return np.asarray(noise)


def _gain(noise: Tensor, noise_bits: int, offset: float, strength: float, bits: int) -> Tensor:
    """(noise + offset) ** -strength, by a parabola through three points of each octave."""

    def exact(x: Tensor) -> Tensor:
        gain = 2.0**bits * (np.ldexp(x.astype(np.float32), -noise_bits) + offset) ** -strength
        return np.minimum(gain + 0.5, 2**15 - 1).astype(np.int64)

    octave = 1 << np.maximum(bit_length(noise) - 1, 0)
    start, middle, end = exact(octave), exact(octave + octave // 2), exact(2 * octave)
    slope = 4 * (middle - start) - (end - start)
    slope, bend = wrapped(slope, np.int16), wrapped(end - start - slope, np.int16)
    fraction = mantissa(noise, 10)
    rise = ((bend * fraction >> 5) + (slope << 5)) * fraction + 2**14 >> 15
    return np.where(noise <= 2, exact(noise), start + rise)


def _compress(ratio: Tensor) -> Tensor:
    """A quarter of the square below 2, and one less than the ratio above."""
    ratio = wrapped(ratio, np.uint32)
    small = ratio * ratio >> 2 + 2 * _RATIO_BITS - _GAINED_BITS
    large = (ratio >> _RATIO_BITS - _GAINED_BITS) - 2**_GAINED_BITS
    return np.where(ratio < 2 << _RATIO_BITS, small, large)


def _in_context(levels: Tensor, left: int, right: int, stride: int, pads_zeros: bool) -> Tensor:
    """Every `stride`th frame, beside its neighbours."""
    check_tensor_size([left + 1 + right, *levels.shape], levels.itemsize)
    padded = np.pad(levels, [(left, right), (0, 0)], "constant" if pads_zeros else "edge")
    anchors = np.arange(0, len(levels), stride)
    return padded[anchors[:, None] + np.arange(left + 1 + right)].reshape(len(anchors), -1)
