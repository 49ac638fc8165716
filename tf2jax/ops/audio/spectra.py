"""Spectrograms and mel-frequency cepstra."""

import functools

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.target import current_target

_MEL_FLOOR = 1e-12


def _widened(value: Tensor) -> Tensor:
    """TensorFlow works in float64 here, which shows in the logarithm of a quiet band."""
    lacks_float64 = namespace(value) is not np and current_target().platform == "tpu"
    return stop_gradient(value if lacks_float64 else value.astype(np.float64))


@rule("AudioSpectrogram")
def audio_spectrogram(
    audio: Tensor, *, window_size: int, stride: int, magnitude_squared: bool
) -> Tensor:
    check_rank(audio, 2, "input")
    if window_size < 2 or stride < 1:
        raise InvalidArgumentError(
            f"window_size must be 2 or more and stride 1 or more, not {window_size} and {stride}"
        )
    xp = namespace(audio)
    fft_size = 1 << (window_size - 1).bit_length()
    frame_count = max(0, (len(audio) - window_size) // stride + 1)
    if not frame_count:
        return xp.zeros((audio.shape[1], 0, fft_size // 2 + 1), np.float32)
    frames = _frames(_widened(audio.T), frame_count, window_size, stride)
    window = np.hanning(window_size + 1)[:-1].astype(frames.dtype)
    spectrum = xp.fft.rfft(frames * window, fft_size)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return power if magnitude_squared else xp.sqrt(power)


def _frames(channels: Tensor, count: int, size: int, stride: int) -> Tensor:
    if namespace(channels) is np:
        return np.lib.stride_tricks.sliding_window_view(channels, size, axis=1)[:, ::stride]
    cut = functools.partial(jax.lax.dynamic_slice_in_dim, channels, slice_size=size, axis=1)
    return jax.vmap(cut, out_axes=1)(np.arange(count, dtype=np.int32) * stride)


@rule("Mfcc")
def mfcc(
    spectrogram: Tensor,
    sample_rate: Static[int],
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Tensor:
    check_rank(spectrogram, 3, "spectrogram")
    bins, bands = spectrogram.shape[2], filterbank_channel_count
    if bins < 2 or sample_rate <= 0 or not 0 <= lower_frequency_limit < upper_frequency_limit:
        raise InvalidArgumentError(
            f"{bins} bins at {sample_rate} Hz cannot be filtered between "
            f"{lower_frequency_limit} and {upper_frequency_limit} Hz"
        )
    if not 0 < dct_coefficient_count <= bands:
        raise InvalidArgumentError(f"dct_coefficient_count must be between 1 and {bands}")
    xp = namespace(spectrogram)
    bin_width = sample_rate / 2 / (bins - 1)
    first, weights = _mel_weights(bin_width, lower_frequency_limit, upper_frequency_limit, bands)
    if int(upper_frequency_limit / bin_width) >= bins:
        # TensorFlow's answer when the upper limit is beyond the spectrum.
        return xp.zeros((*spectrogram.shape[:2], dct_coefficient_count), np.float32)
    magnitudes = xp.sqrt(_widened(spectrogram[..., first : first + len(weights)]))
    energies = xp.maximum(magnitudes @ weights.astype(magnitudes.dtype), _MEL_FLOOR)
    return xp.log(energies) @ _dct_weights(bands, dct_coefficient_count).astype(energies.dtype)


@functools.lru_cache(16)
def _mel_weights(bin_width: float, low: float, high: float, bands: int) -> tuple[int, np.ndarray]:
    """The first bin that counts, and the triangular weights of the bins from there on."""
    first, last = int(1.5 + low / bin_width), int(high / bin_width)
    # Mels are proportional to this logarithm, and the triangles need only ratios of them.
    mels = np.log1p(np.arange(first, last + 1) * bin_width / 700)
    edges, spacing = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, retstep=True)
    return first, np.maximum(0, 1 - abs(mels[:, None] - edges[1:-1]) / spacing)


@functools.lru_cache(16)
def _dct_weights(size: int, count: int) -> np.ndarray:
    angles = np.outer(np.arange(size) + 0.5, np.arange(count)) * np.pi / size
    return np.asarray(np.sqrt(2 / size) * np.cos(angles))
