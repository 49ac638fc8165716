"""Encoding ops. The bytes may differ from TensorFlow's, but they decode to the same pixels."""

import io
import struct

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.image.codecs import library
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor

_JPEG_DEPTHS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_JFIF_UNITS = {"in": 1, "cm": 2}
_JFIF_DENSITY_OFFSET = 13


@host_rule("EncodeJpeg")
def encode_jpeg(
    image: Tensor,
    *,
    quality: int,
    format: str = "",
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: bytes = b"",
) -> np.ndarray:
    check_rank(image, 3, "image")
    if image.shape[2] not in _JPEG_DEPTHS[format] or image.size == 0:
        raise InvalidArgumentError(f"cannot encode shape {list(image.shape)} as a {format} JPEG")
    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"quality must be in [0, 100], but is {quality}")
    file = io.BytesIO()
    library("PIL.Image").fromarray(image[..., 0] if image.shape[2] == 1 else image).save(
        file,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and image.shape[2] == 3 else "4:4:4",
        xmp=xmp_metadata,
    )
    # Pillow can only write a density in inches.
    file.seek(_JFIF_DENSITY_OFFSET)
    file.write(struct.pack(">BHH", _JFIF_UNITS[density_unit], x_density % 2**16, y_density % 2**16))
    return np.array(file.getvalue(), object)


@host_rule("EncodeJpegVariableQuality")
def encode_jpeg_variable_quality(image: Tensor, quality: Static[int]) -> np.ndarray:
    return encode_jpeg(image, quality=quality)


@host_rule("EncodePng")
def encode_png(images: Tensor, *, compression: int) -> np.ndarray:
    check_rank(images, 3, "image", at_least=True)
    if not 1 <= images.shape[-1] <= 4 or images.size == 0:
        raise InvalidArgumentError(f"cannot encode shape {list(images.shape)} as a PNG")
    if not -1 <= compression <= 9:
        raise InvalidArgumentError(f"compression must be in [-1, 9], but is {compression}")
    encode = library("imagecodecs").png_encode
    files = np.empty(images.shape[:-3], object)
    for index in np.ndindex(files.shape):
        files[index] = bytes(encode(np.ascontiguousarray(images[index]), level=compression))
    return files
