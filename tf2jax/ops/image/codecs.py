"""Image files to pixels, exactly as TensorFlow's codecs give them.

Pillow reads headers and animations. It has neither JPEG's fast integer DCT, which TensorFlow uses
by default, nor 16-bit colour, so simplejpeg and imagecodecs do the rest.
"""

import io
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.extras import import_extra

_MOST_PIXELS = 2**29
_PNG_GRAY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # Rec. 601, in 15 bits
_PNG_BIT_DEPTH_OFFSET = 24
_SRGB_GAMMA = 0.45455


def library(module: str) -> Any:
    return import_extra(module, "image")


def open_image(contents: bytes, plugin: str) -> Any:
    """Reads only the header, with the Pillow plugin of that name."""
    image_type = getattr(library(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    image = image_type(io.BytesIO(contents))
    if image.width * image.height >= _MOST_PIXELS:
        raise InvalidArgumentError(f"an image of {image.height} by {image.width} is too large")
    return image


def _with_channels(pixels: np.ndarray, channels: int, opaque: int = 255) -> np.ndarray:
    """Repeats gray, and adds or drops alpha. It does not turn colour into gray."""
    depth = pixels.shape[-1]
    if channels in (0, depth):
        return pixels
    color = pixels[..., :3] if depth > 2 else pixels[..., :1].repeat(min(channels, 3), -1)
    if channels != 4:
        return color
    alpha = pixels[..., 1:] if depth == 2 else np.full_like(pixels[..., :1], opaque)
    return np.concatenate([color, alpha], -1)


@dataclass(frozen=True)
class JpegOptions:
    ratio: int = 1
    fancy_upscaling: bool = True
    try_recover_truncated: bool = False
    acceptable_fraction: float = 1.0
    dct_method: str = ""

    def __post_init__(self) -> None:
        if self.ratio not in (1, 2, 4, 8):
            raise InvalidArgumentError(f"ratio must be 1, 2, 4 or 8, not {self.ratio}")
        if self.dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
            raise InvalidArgumentError("dct_method must be INTEGER_FAST, INTEGER_ACCURATE or empty")


def read_jpeg(contents: bytes, channels: int, options: JpegOptions) -> np.ndarray:
    header = open_image(contents, "Jpeg")
    is_cmyk = header.layers == 4
    channels = channels or min(header.layers, 3)
    if channels == 4 or (is_cmyk and channels == 1):
        raise InvalidArgumentError(f"this JPEG cannot be decoded to {channels} channels")
    settings = {
        "colorspace": "CMYK" if is_cmyk else "RGB" if channels == 3 else "GRAY",
        "fastdct": options.dct_method != "INTEGER_ACCURATE",
        "fastupsample": not options.fancy_upscaling,
    }
    if options.ratio > 1:
        # simplejpeg takes a size, and picks the largest scale in eighths that gives it.
        wanted, next_larger = (
            [-(-extent * eighths // 8) for extent in header.size]
            for eighths in (8 // options.ratio, 8 // options.ratio + 1)
        )
        if wanted == next_larger:
            raise UnimplementedError(f"this JPEG is too small for ratio={options.ratio}")
        settings["min_width"], settings["min_height"] = wanted
    decode = library("simplejpeg").decode_jpeg
    try:
        pixels: np.ndarray = decode(contents, **settings)
    except ValueError as warning:
        # Of the faults that libjpeg can read past, TensorFlow refuses only a file cut short.
        if "Premature end of JPEG" in str(warning) and not options.try_recover_truncated:
            if options.acceptable_fraction < 1:
                raise UnimplementedError(
                    "acceptable_fraction cannot rescue a truncated JPEG; set try_recover_truncated"
                ) from warning
            raise
        pixels = decode(contents, strict=False, **settings)
    if not is_cmyk:
        return pixels
    inks = (pixels if "adobe" in header.info else 255 - pixels).astype(np.uint16)
    return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)


def _png_gray(color: np.ndarray, gamma: float) -> np.ndarray:
    """libpng's conversion, which mixes in linear light if the file declares a gamma."""
    if abs(gamma - 1) <= 0.05:
        rounding = 2**14 if color.dtype == np.uint16 else 0
        return np.asarray((color @ _PNG_GRAY_WEIGHTS + rounding) >> 15, color.dtype)
    if color.dtype == np.uint16:
        raise UnimplementedError("a 16-bit colour PNG with a gamma cannot be read as gray")
    levels = np.arange(256) / 255
    to_linear, from_linear = (
        np.floor(255 * levels**power + 0.5).astype(np.uint8) for power in (1 / gamma, gamma)
    )
    gray = from_linear[(to_linear[color] @ _PNG_GRAY_WEIGHTS + 2**14) >> 15]
    return np.where(np.ptp(color, -1) == 0, color[..., 0], gray)


def read_png(contents: bytes, channels: int, dtype: Any) -> np.ndarray:
    """`dtype` is uint8 or uint16."""
    header = open_image(contents, "Png")
    pixels = np.atleast_3d(library("imagecodecs").png_decode(contents))
    if not channels and header.mode != "P" and "transparency" in header.info:
        channels = pixels.shape[2] - 1  # a transparent colour is not a channel of its own
    if channels == 1 and pixels.shape[2] > 2:
        gamma = _SRGB_GAMMA if "srgb" in header.info else header.info.get("gamma", 1)
        pixels = _png_gray(pixels[..., :3], gamma)[..., None]
    # TensorFlow fills a missing alpha with the highest value that the file's bit depth can hold.
    pixels = _with_channels(pixels, channels, opaque=2 ** contents[_PNG_BIT_DEPTH_OFFSET] - 1)
    if pixels.dtype == dtype:
        return pixels
    return np.asarray(pixels >> 8 if dtype == np.uint8 else pixels * np.uint16(257), dtype)


def read_gif(contents: bytes, channels: int, first_only: bool) -> np.ndarray:
    """Each frame is painted over the one before, starting from black, whatever its disposal."""
    if channels not in (0, 3):
        raise InvalidArgumentError(f"a GIF has 3 channels, not {channels}")
    image = open_image(contents, "Gif")
    frames = np.zeros((1 if first_only else image.n_frames, image.height, image.width, 3), np.uint8)
    for number, frame in enumerate(frames):
        image.seek(number)
        left, top, right, bottom = image.dispose_extent
        patch = np.asarray(image.convert("RGBA"))[top:bottom, left:right]
        image.dispose = None
        frame[...] = frames[max(number - 1, 0)]
        np.copyto(frame[top:bottom, left:right], patch[..., :3], where=patch[..., 3:] > 0)
    return frames


def read_webp(contents: bytes, channels: int, first_only: bool) -> np.ndarray:
    image = open_image(contents, "WebP")
    mode = "RGBA" if image.is_animated else image.mode
    if channels not in (0, len(mode)):
        raise InvalidArgumentError(f"this WebP image has {len(mode)} channels, not {channels}")
    frames = []
    for number in range(1 if first_only else image.n_frames):
        image.seek(number)
        frames.append(np.asarray(image.convert(mode)))
    return np.stack(frames)


def read_jxl(contents: bytes, channels: int) -> np.ndarray:
    pixels: np.ndarray = np.atleast_3d(library("imagecodecs").jpegxl_decode(contents))
    if pixels.ndim != 3 or pixels.dtype != np.uint8:
        raise UnimplementedError("only still JPEG XL images of 8 bits are supported")
    if channels not in (0, pixels.shape[2]):
        raise InvalidArgumentError(f"this image has {pixels.shape[2]} channels, not {channels}")
    return pixels


def read_bmp(contents: bytes, channels: int) -> np.ndarray:
    """TensorFlow returns the stored bytes, ignoring palettes and masks, which no library does."""
    if channels == 1:
        raise InvalidArgumentError("channels must be 0, 3 or 4 for a BMP")
    start, width, height, bits = struct.unpack_from("<10xi4xii2xh", contents)
    if bits not in (8, 24, 32) or width <= 0 or height == 0 or start < 0:
        raise InvalidArgumentError(f"cannot read a {height} by {width} BMP of {bits} bits a pixel")
    depth = bits // 8
    rows = np.frombuffer(contents, np.uint8, offset=start)
    rows = rows.reshape(abs(height), -(-width * depth // 4) * 4)[:: -1 if height > 0 else 1]
    pixels = rows[:, : width * depth].reshape(abs(height), width, depth)
    return _with_channels(pixels[..., [2, 1, 0, 3][:depth] if depth > 1 else [0]], channels)
