"""Strings that hold binary data: Base64, raw numbers and compressed streams."""

import base64
import binascii
import gzip
import re
import zlib
from collections.abc import Callable

import cramjam
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import DataLossError, InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static
from tf2jax.ops.text.rows import elements, map_elements

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "GZIP": gzip.decompress,
    "ZLIB": zlib.decompress,
    "ZSTD": lambda data: bytes(cramjam.zstd.decompress(data)),
}


@host_rule("EncodeBase64")
def encode_base64(data: np.ndarray, *, pad: bool) -> np.ndarray:
    encoded = map_elements(base64.urlsafe_b64encode, data)
    return encoded if pad else map_elements(lambda text: text.rstrip(b"="), encoded)


@host_rule("DecodeBase64")
def decode_base64(texts: np.ndarray) -> np.ndarray:
    return map_elements(_from_base64, texts)


def _from_base64(text: bytes) -> bytes:
    """Padding is optional, but must be whole if it is there."""
    if not re.fullmatch(rb"[\w-]*" if len(text) % 4 else rb"[\w-]*={0,2}", text):
        raise InvalidArgumentError("the text is not web-safe Base64, which has - and _ for + and /")
    try:
        return base64.urlsafe_b64decode(text + b"=" * (-len(text) % 4))
    except binascii.Error as error:
        raise InvalidArgumentError(str(error)) from None


@host_rule("DecodeRaw")
def decode_raw(data: np.ndarray, *, out_type: DType, little_endian: bool) -> np.ndarray:
    items = elements(data)
    sizes = set(map(len, items)) or {0}
    if len(sizes) > 1:
        raise InvalidArgumentError(
            f"the strings must have one length, but range from {min(sizes)} to {max(sizes)} bytes"
        )
    return _as_numbers(items, sizes.pop(), data.shape, out_type, little_endian)


@host_rule("DecodePaddedRaw")
def decode_padded_raw(
    data: np.ndarray, length: Static[int], *, out_type: DType, little_endian: bool
) -> np.ndarray:
    if length <= 0:
        raise InvalidArgumentError(f"fixed_length must be positive, but is {length}")
    items = [item[:length].ljust(length, b"\0") for item in elements(data)]
    return _as_numbers(items, length, data.shape, out_type, little_endian)


def _as_numbers(
    items: list[bytes], length: int, shape: tuple[int, ...], dtype: DType, little_endian: bool
) -> np.ndarray:
    if length % dtype.size:
        raise InvalidArgumentError(f"{length} bytes are not a whole number of {dtype} values")
    # As bytes, a bool that is neither 0 nor 1 is made valid when the result is cast.
    numbers = np.frombuffer(b"".join(items), np.uint8 if dtype is DType.bool else dtype.numpy)
    return (numbers if little_endian else numbers.byteswap()).reshape(*shape, length // dtype.size)


@host_rule("DecodeCompressed")
def decode_compressed(data: np.ndarray, *, compression_type: str) -> np.ndarray:
    if compression_type not in _DECOMPRESSORS:
        raise InvalidArgumentError(
            f"compression_type must be one of {list(_DECOMPRESSORS)}, not {compression_type!r}"
        )
    decompress = _DECOMPRESSORS[compression_type]
    try:
        return map_elements(lambda item: item and decompress(item), data)
    except (zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise DataLossError(f"the data is not a whole {compression_type} stream: {error}") from None
    except cramjam.DecompressionError as error:
        raise InvalidArgumentError(f"the data is not a ZSTD stream: {error}") from None
