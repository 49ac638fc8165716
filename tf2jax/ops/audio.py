"""The front end of speech models: WAV files, spectrograms and mel-frequency cepstra."""

import functools
import io
import wave

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.target import current_target

_SAMPLE = np.dtype(np.int16)
_FULL_SCALE = 32768
_MEL_FLOOR = 1e-12


@host_rule("DecodeWav")
def decode_wav(
    contents: Static[bytes], *, desired_channels: int, desired_samples: int
) -> tuple[np.ndarray, int]:
    if min(desired_channels, desired_samples) < -1:
        raise InvalidArgumentError("desired_channels and desired_samples must be -1 or more")
    # Streaming writers leave the size of the file wrong, and TensorFlow does not read it.
    repaired = contents[:4] + b"\xff" * 4 + contents[8:]
    try:
        with wave.open(io.BytesIO(repaired)) as file:
            channels, sample_size, rate, frames, *_ = file.getparams()
            data = file.readframes(frames)
    except (wave.Error, EOFError, RuntimeError) as error:
        raise InvalidArgumentError(f"the input is not a PCM WAV file: {error!r}") from None
    if sample_size != _SAMPLE.itemsize:
        raise InvalidArgumentError(f"WAV samples must have 16 bits, not {sample_size * 8}")
    if len(data) < frames * channels * sample_size:
        raise InvalidArgumentError(f"the WAV file ends before the {frames} frames it declares")
    samples = np.frombuffer(data, _SAMPLE).reshape(frames, channels)
    if desired_channels not in (-1, channels):
        samples = samples.take(np.arange(desired_channels), axis=1, mode="clip")
    audio = np.zeros((frames if desired_samples < 0 else desired_samples, samples.shape[1]), "f")
    audio[:frames] = samples[: len(audio)]
    return audio / _FULL_SCALE, rate


@host_rule("EncodeWav")
def encode_wav(audio: np.ndarray, sample_rate: Static[int]) -> bytes:
    check_rank(audio, 2, "audio")
    if sample_rate <= 0 or not 0 < audio.shape[1] < 2**15:
        raise InvalidArgumentError(
            f"a WAV file cannot have {audio.shape[1]} channels at {sample_rate} Hz"
        )
    scaled = np.nan_to_num(audio).astype(np.float64) * _FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    contents = io.BytesIO()
    with wave.open(contents, "wb") as file:
        file.setparams((audio.shape[1], _SAMPLE.itemsize, sample_rate, len(audio), "NONE", ""))
        file.writeframes(samples.astype(_SAMPLE).tobytes())
    return contents.getvalue()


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
