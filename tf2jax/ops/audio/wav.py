"""WAV files of 16-bit samples."""

import io
import wave

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static

_SAMPLE = np.dtype(np.int16)
_FULL_SCALE = 32768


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
