import struct

import numpy as np

from tests.ops.dsl import Case, Op, f32, i16, i32, normal, strings, uniform
from tf2jax.dtypes import float32


def wav(data, channels=2, bits=16, before=b"", size=None):
    frame = channels * bits // 8
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channels, 8000, 8000 * frame, frame, bits)
    samples = b"data" + struct.pack("<I", size or len(data)) + data
    return strings(b"RIFF\0\0\0\0WAVE" + before + layout + samples)


def spectrogram(name, audio, window, stride, **attrs):
    attrs |= {"window_size": window, "stride": stride}
    return Case("AudioSpectrogram", name, [audio], attrs, gradient=False)


def mfcc(name, power, rate=16000, **attrs):
    return Case("Mfcc", name, [power, i32(rate)], attrs, gradient=False)


def microfrontend(name, audio, **attrs):
    return Case("AudioMicrofrontend", name, [i16(audio)], attrs)


SPEECH = normal(1200) * np.geomspace(3, 6000, 1200)
STEREO = struct.pack("<6h", 0, 1, -32768, 32767, 100, -100)
TONE = f32(np.sin(np.arange(96) / 3))[:, None]

# TensorFlow registers no gradient for the spectral ops.
CASES = [
    Case("DecodeWav", "stereo", [wav(STEREO, before=b"JUNK\2\0\0\0ab")]),
    Case("DecodeWav", "grown", [wav(STEREO)], {"desired_channels": 3, "desired_samples": 4}),
    Case("DecodeWav", "cut", [wav(STEREO)], {"desired_channels": 1, "desired_samples": 2}),
    Case("DecodeWav", "no_samples", [wav(b"")]),
    Case("DecodeWav", "eight_bits", [wav(STEREO, bits=8)]),
    Case("DecodeWav", "truncated", [wav(STEREO, size=16)]),
    Case("DecodeWav", "garbage", [strings("RIFF")]),
    Case("EncodeWav", "rounds_and_clips", [f32([[0.5, -2.5], [1e9, -1e9]]) / 32768, i32(8000)]),
    Case("EncodeWav", "no_rate", [f32([[0]]), i32(0)]),
    spectrogram("channels", normal(20, 2), 6, 4),
    spectrogram("squared", normal(20, 1), 8, 9, magnitude_squared=True),
    spectrogram("too_short", normal(3, 2), 4, 2),
    spectrogram("tiny_window", normal(3, 1), 1, 1),
    mfcc("defaults", uniform(1, 2, 65)),
    mfcc("silence", np.zeros((2, 1, 33), np.float32), dct_coefficient_count=3),
    mfcc(
        "quiet_bands",
        Op(
            "AudioSpectrogram", [TONE], {"window_size": 64, "stride": 32, "magnitude_squared": True}
        ),
        8000,
        lower_frequency_limit=0.0,
        filterbank_channel_count=13,
    ),
    mfcc("beyond_the_spectrum", uniform(1, 1, 9), 4000),
    mfcc("too_many_coefficients", uniform(1, 1, 9), dct_coefficient_count=41),
    microfrontend("plain", SPEECH),
    microfrontend("gain_control", SPEECH, enable_pcan=True, out_type=float32, out_scale=10),
    microfrontend("linear_odd_radix", SPEECH, window_size=40, enable_log=False, out_scale=3),
    microfrontend("full_scale", np.where(np.arange(500) % 6 < 3, 32767, -32768)),
    microfrontend("silence", np.zeros(400), enable_pcan=True),
    microfrontend("context", SPEECH, num_channels=4, left_context=2, frame_stride=2),
    microfrontend("zero_context", SPEECH, num_channels=4, right_context=1, zero_padding=True),
    microfrontend("short", SPEECH[:399], left_context=1),
    microfrontend("band_too_high", SPEECH, sample_rate=8000),
]
