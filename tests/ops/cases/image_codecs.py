"""An encoder's bytes are not unique, so encoders are checked through a decoder."""

import base64

import numpy as np

from tests.ops.dsl import Case, Op, i32, integers, strings


def file(text):
    return strings(base64.b64decode(text))


# Each holds the same 2 by 3 picture; the GIF has two frames with a transparent colour.
BMP = file(
    "Qk1OAAAAAAAAADYAAAAoAAAAAwAAAAIAAAABABgAAAAAABgAAADEDgAAxA4AAAAAAAAAAAAA8hXTRlckjFjYAAAAdS+s"
    "+0PACWfDAAAA"
)
GIF = file(
    "R0lGODlhAwACAIEAAMxOxMNnCdMV8mhDXiH5BAkAAAEALAAAAAADAAIAAAgJAAcICCBgAICAACH5BAkAAAEALAAAAAAD"
    "AAIAgcxOxMNnCdMV8mhDXggJAAUMADBAQICAADs="
)
PALETTE_PNG = file(
    "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACAgMAAADgGo6JAAAADFBMVEXMTsTDZwnTFfJoQ15aV787AAAADElEQVR4nGN4"
    "wnQGAAOAAbOEUpxeAAAAAElFTkSuQmCC"
)
WEBP = file(
    "UklGRlAAAABXRUJQVlA4TEMAAAAvAkAAAC+gmJEkiGIMztf4myzH2igEgIbpMOSaZ9OYg5pGUqD6XtMoRAYtCuY/sL8H"
    "uj7j7rQLBAKUseKCYSL6H8sLAA=="
)
JXL = file("/woIQBAJCAABAJQASxiLFcIJbAf8XSAMACNA2PkvQS0a8rOcmI5QgDCQB7njsXZvBw==")

PIXELS = integers(9, 18, 3, high=256, dtype=np.uint8)
JPEG = Op("EncodeJpeg", [PIXELS])
FULL_CHROMA_JPEG = Op("EncodeJpeg", [PIXELS], {"chroma_downsampling": False})
DEEP_PNG = Op("EncodePng", [integers(3, 2, 4, high=2**16, dtype=np.uint16)])

CASES = [
    Case("DecodeJpeg", "fast_dct", [JPEG]),
    Case("DecodeJpeg", "accurate_gray", [JPEG], {"channels": 1, "dct_method": "INTEGER_ACCURATE"}),
    Case("DecodeJpeg", "halved", [JPEG], {"ratio": 2, "fancy_upscaling": False}),
    Case("DecodeJpeg", "low_quality", [Op("EncodeJpegVariableQuality", [PIXELS[:4, :4], i32(20)])]),
    Case("DecodeJpeg", "given_a_png", [PALETTE_PNG]),
    Case("DecodeJpeg", "given_an_animation", [GIF]),
    Case("DecodeAndCropJpeg", "window", [FULL_CHROMA_JPEG, i32([2, 7, 3, 4])]),
    Case("DecodeAndCropJpeg", "outside", [JPEG, i32([8, 0, 2, 2])]),
    Case("ExtractJpegShape", "color", [JPEG]),
    Case("DecodePng", "sixteen_bits", [DEEP_PNG], {"dtype": np.uint16}),
    Case("DecodePng", "sixteen_bits_to_gray_bytes", [DEEP_PNG], {"channels": 1}),
    Case("DecodePng", "palette_with_alpha", [PALETTE_PNG], {"channels": 4}),
    Case("DecodeGif", "frames", [GIF]),
    Case("DecodeBmp", "with_alpha", [BMP], {"channels": 4}),
    Case("DecodeBmp", "cut_short", [strings(BMP.item()[:-1])]),
    Case("DecodeWebP", "still", [WEBP]),
    Case("DecodeJxl", "still", [JXL]),
    Case("DecodeImage", "first_frame", [GIF], {"expand_animations": False, "dtype": np.float32}),
    Case("DecodeImage", "widened", [BMP], {"dtype": np.uint16}),
    Case("DecodeImage", "not_an_image", [strings("text")]),
]
