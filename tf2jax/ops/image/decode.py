"""Decoding ops. Most accept other formats than their name says, as TensorFlow's do."""

import contextlib
import re
import struct
from collections.abc import Iterator

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.image import codecs
from tf2jax.ops.image.codecs import JpegOptions
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8",
    "BMP": rb"BM",
    "WebP": rb"(?s)RIFF....WEBP",
    "JPEG XL": rb"\xff\n|\0\0\0\x0cJXL ",
}
_ALWAYS_READ = ("WebP", "JPEG XL")
_STILLS = ("JPEG", "PNG", *_ALWAYS_READ)
_STILLS_AND_GIF = (*_STILLS, "GIF")


@contextlib.contextmanager
def _reading(contents: Tensor, formats: tuple[str, ...]) -> Iterator[tuple[bytes, str]]:
    """The file's bytes and format. Whatever a library raises about them becomes our error."""
    check_rank(contents, 0, "contents")
    data = contents.item()
    kind = next((name for name, magic in _SIGNATURES.items() if re.match(magic, data)), None)
    if kind is None or kind not in formats:
        found = f"a {kind} file" if kind else f"{len(data)} bytes in no known image format"
        raise InvalidArgumentError(f"expected {' or '.join(formats)}, but got {found}")
    try:
        yield data, kind
    except (OSError, EOFError, SyntaxError, ValueError, RuntimeError, struct.error) as error:
        raise InvalidArgumentError(f"the {kind} data is damaged: {error}") from error


def _decode(
    contents: Tensor,
    formats: tuple[str, ...],
    channels: int,
    dtype: DType = DType.uint8,
    *,
    first_only: bool = False,
    jpeg: JpegOptions = JpegOptions(),  # noqa: B008
) -> np.ndarray:
    """Formats that can be animated come with an axis of frames."""
    if channels not in (0, 1, 3, 4):
        raise InvalidArgumentError(f"channels must be 0, 1, 3 or 4, not {channels}")
    with _reading(contents, formats) as (data, kind):
        if kind in _ALWAYS_READ and dtype is not DType.uint8:
            raise InvalidArgumentError(f"{kind} can only be decoded to uint8, not {dtype}")
        match kind:
            case "JPEG":
                pixels = codecs.read_jpeg(data, channels, jpeg)
            case "PNG":
                stored = np.uint8 if dtype is DType.uint8 else np.uint16
                pixels = codecs.read_png(data, channels, stored)
            case "GIF":
                pixels = codecs.read_gif(data, channels, first_only)
            case "WebP":
                pixels = codecs.read_webp(data, channels, first_only)
            case "BMP":
                pixels = codecs.read_bmp(data, channels)
            case _:
                pixels = codecs.read_jxl(data, channels)
    if dtype.is_floating:
        return np.asarray(pixels * np.float32(1 / np.iinfo(pixels.dtype).max))
    return pixels if pixels.dtype == dtype.numpy else pixels * np.uint16(256)


def _still(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 4 and len(pixels) > 1:
        raise InvalidArgumentError(f"the image has {len(pixels)} frames; use DecodeImage")
    return pixels.reshape(pixels.shape[-3:])


@host_rule("DecodeJpeg", "DecodeAndCropJpeg")
def decode_jpeg(
    contents: Tensor,
    window: Static[np.ndarray | None] = None,
    *,
    channels: int,
    ratio: int,
    fancy_upscaling: bool,
    try_recover_truncated: bool,
    acceptable_fraction: float,
    dct_method: str,
) -> np.ndarray:
    jpeg = JpegOptions(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    if window is None:
        return _still(_decode(contents, _STILLS_AND_GIF, channels, jpeg=jpeg))
    pixels = _decode(contents, ("JPEG",), channels, jpeg=jpeg)
    top, left, height, width = window.tolist()
    crop = pixels[top : top + height, left : left + width]
    if min(top, left) < 0 or crop.size == 0 or crop.shape[:2] != (height, width):
        raise InvalidArgumentError(f"crop_window {window} is not inside {list(pixels.shape)}")
    return crop.copy()


@host_rule("DecodePng")
def decode_png(contents: Tensor, *, channels: int, dtype: DType) -> np.ndarray:
    return _still(_decode(contents, _STILLS_AND_GIF, channels, dtype))


@host_rule("DecodeGif")
def decode_gif(contents: Tensor) -> np.ndarray:
    pixels = _decode(contents, _STILLS_AND_GIF, 3)
    return pixels if pixels.ndim == 4 else pixels[None]


@host_rule("DecodeBmp")
def decode_bmp(contents: Tensor, *, channels: int) -> np.ndarray:
    return _decode(contents, ("BMP", *_ALWAYS_READ), channels)


@host_rule("DecodeWebP", "DecodeJxl")
def decode_webp_or_jxl(contents: Tensor, *, channels: int) -> np.ndarray:
    return _decode(contents, _STILLS, channels)


@host_rule("DecodeImage")
def decode_image(
    contents: Tensor, *, channels: int, dtype: DType, expand_animations: bool
) -> np.ndarray:
    pixels = _decode(
        contents, tuple(_SIGNATURES), channels, dtype, first_only=not expand_animations
    )
    return pixels if expand_animations else _still(pixels)


@host_rule("ExtractJpegShape")
def extract_jpeg_shape(contents: Tensor) -> np.ndarray:
    with _reading(contents, ("JPEG",)) as (data, _):
        header = codecs.open_image(data, "Jpeg")
    return np.array([header.height, header.width, header.layers])
