"""Integer transforms that round as microcontroller code does, which no library reproduces.

Complex integers are held in complex128, where these products are exact.
"""

from collections.abc import Callable

import numpy as np

from tf2jax.ops.signature import Tensor

_UNIT = 2**15 - 1
_SEGMENTS = np.arange(129) / 128
_LOG_CORRECTIONS = np.rint(2**16 * (np.log2(1 + _SEGMENTS) - _SEGMENTS)).astype(np.int64)


def bit_length(x: Tensor) -> Tensor:
    return np.frexp(x)[1].astype(np.int64)


def wrapped(x: Tensor, dtype: type) -> Tensor:
    """What is left of integers once they have been stored in `dtype`."""
    return x.astype(np.int64).astype(dtype).astype(np.int64)


def mantissa(x: Tensor, bits: int) -> Tensor:
    """The bits that follow the leading one."""
    return (x << bits >> np.maximum(bit_length(x) - 1, 0)) & (2**bits - 1)


def square_root(x: Tensor) -> Tensor:
    """Rounded to the nearest integer, but the root of a 32-bit number keeps to 16 bits."""
    root = np.sqrt(x).astype(np.int64)
    root -= root * root > x
    return root + ((x - root * root > root) & (root != 2**16 - 1))


def logarithm(x: Tensor, bits: int) -> Tensor:
    """The natural logarithm of 32-bit numbers with `bits` fractional bits; zero for zero."""
    fraction = mantissa(x, 16)
    segment, rest = np.divmod(fraction, 2**9)
    start, end = _LOG_CORRECTIONS[segment], _LOG_CORRECTIONS[segment + 1]
    binary = (bit_length(x) - 1 << 16) + fraction + start + ((end - start) * rest >> 16)
    natural = round(2**16 * np.log(2)) * binary + 2**15 >> 16
    return np.where(x > 1, wrapped((natural << bits) + 2**15, np.uint32) >> 16, 0)


def _by_part(function: Callable[[np.ndarray], np.ndarray], z: Tensor) -> Tensor:
    parts = np.ascontiguousarray(z).view(np.float64)
    return function(parts).astype(np.float64, copy=False).view(np.complex128)


def _in_16_bits(z: Tensor) -> Tensor:
    return _by_part(lambda parts: parts.astype(np.int32).astype(np.int16), z)


def _times(z: Tensor, fraction: Tensor) -> Tensor:
    return _by_part(lambda parts: np.floor(parts * 2.0**-15 + 0.5), z * fraction)


def _twiddles(turns: Tensor) -> Tensor:
    return _by_part(lambda parts: np.floor(_UNIT * parts + 0.5), np.exp(-2j * np.pi * turns))


def _fft(z: Tensor) -> Tensor:
    """Decimation in time along the first axis, by fours. Each stage divides by its radix."""
    size = len(z)
    if size == 1:
        return z
    radix = min(size, 4)
    parts = _times(_fft(z.reshape(size // radix, -1)), _UNIT // radix)
    parts = parts.reshape(size // radix, radix, -1).swapaxes(0, 1)
    steps = np.arange(size // radix)[:, None] / size
    a, *others = parts[0], *(_times(parts[at], _twiddles(at * steps)) for at in range(1, radix))
    if radix == 2:
        return _in_16_bits(np.concatenate([a + others[0], a - others[0]]))
    b, c, d = others
    even, odd = (a + c, a - c), (b + d, -1j * (b - d))
    sums = [even[0] + odd[0], even[1] + odd[1], even[0] - odd[0], even[1] - odd[1]]
    return _in_16_bits(np.concatenate(sums))


def power_spectrum(frames: Tensor) -> Tensor:
    """Of rows of int16 samples, a power of two long, as KISS FFT rounds it. Bin 0 is left out."""
    half = frames.shape[1] // 2
    packed = _fft(frames.astype(np.float64).view(np.complex128).T)
    bins = np.arange(1, half // 2 + 1)
    rising, falling = _times(packed[bins], _UNIT // 2), _times(packed[-bins].conj(), _UNIT // 2)
    turned = _times(rising - falling, _twiddles((bins[:, None] / half + 0.5) / 2))
    low, high = rising + falling + turned, (rising + falling - turned).conj()
    spectrum = _by_part(lambda parts: np.floor(parts / 2), np.concatenate([low[:-1], high[::-1]]))
    return (spectrum.real**2 + spectrum.imag**2).astype(np.int64).T
