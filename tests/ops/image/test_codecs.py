"""Image files of many kinds, decoded by every op that might be given them."""

import functools
import io
import itertools
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import tf2jax
from tests.ops.dsl import integers, strings
from tf2jax.errors import InvalidArgumentError, UnimplementedError

PIXELS = integers(21, 35, 4, high=256, dtype=np.uint8)
DEEP_PIXELS = integers(5, 7, 4, high=2**16, dtype=np.uint16)


def execute(op, *inputs, **attrs):
    inputs = [strings(value) if isinstance(value, bytes) else value for value in inputs]
    return tf2jax.Context().execute(op, inputs, attrs)[0].numpy()


def picture(mode, pixels=PIXELS):
    image = Image.fromarray(pixels)
    return image.convert("RGB").quantize(16) if mode == "P" else image.convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png_with(chunk, data):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(chunk, data)
    return saved(picture("RGB"), "PNG", pnginfo=chunks)


def animation(kind, mode, **options):
    patched = PIXELS.copy()
    patched[3:9, 4:20] = 7
    first, *rest = (picture(mode, pixels) for pixels in (PIXELS, patched, PIXELS[::-1].copy()))
    return saved(first, kind, save_all=True, append_images=rest, **options)


@functools.cache
def sample_files():
    jpeg = saved(picture("RGB"), "JPEG")
    return {
        **{
            f"png {mode}": saved(picture(mode), "PNG")
            for mode in ("1", "L", "LA", "RGB", "RGBA", "P")
        },
        **{
            f"png 16 bits x {n}": imagecodecs.png_encode(DEEP_PIXELS[..., :n].copy())
            for n in (1, 2, 3, 4)
        },
        "png clear index": saved(picture("P"), "PNG", transparency=3),
        "png clear gray": saved(
            picture("L"), "PNG", transparency=int(picture("L").getpixel((0, 0)))
        ),
        "png clear color": saved(
            picture("RGB"), "PNG", transparency=tuple(PIXELS[0, 0, :3].tolist())
        ),
        "png gamma": png_with(b"gAMA", (45455).to_bytes(4)),
        "png srgb": png_with(b"sRGB", b"\0"),
        "png cut short": saved(picture("RGB"), "PNG")[:200],
        **{f"jpeg {mode}": saved(picture(mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
        "jpeg 4:2:2 progressive": saved(picture("RGB"), "JPEG", subsampling=1, progressive=True),
        "jpeg with stray bytes": jpeg[:-2] + b"stray bytes, and more" + jpeg[-2:],
        "jpeg header only": jpeg[:100],
        "gif": saved(picture("P"), "GIF"),
        "gif clear": saved(picture("P"), "GIF", transparency=3),
        **{
            f"gif disposal {n}": animation("GIF", "P", disposal=n, transparency=2)
            for n in (1, 2, 3)
        },
        "gif optimised": animation("GIF", "L", optimize=True),
        **{f"bmp {mode}": saved(picture(mode), "BMP") for mode in ("1", "L", "P", "RGB", "RGBA")},
        "webp lossy": saved(picture("RGB"), "WEBP"),
        "webp alpha": saved(picture("RGBA"), "WEBP", lossless=True),
        "webp animated": animation("WEBP", "RGBA"),
        **{
            f"jxl x {n}": imagecodecs.jpegxl_encode(PIXELS[..., :n].copy(), lossless=True)
            for n in (1, 3, 4)
        },
        "empty": b"",
        "text": b"not an image",
    }


def decodings():
    for channels in (0, 1, 2, 3, 4):
        for op in ("DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeWebP", "DecodeJxl"):
            yield op, {"channels": channels}
        for dtype in (np.uint8, np.uint16, np.float32):
            yield "DecodeImage", {"channels": channels, "dtype": dtype}
    yield "DecodeGif", {}
    yield "DecodeImage", {"expand_animations": False}
    yield "ExtractJpegShape", {}
    yield "DecodeJpeg", {"try_recover_truncated": True}
    for ratio, fancy, method in itertools.product(
        (1, 2, 4, 8), (False, True), ("", "INTEGER_ACCURATE")
    ):
        yield "DecodeJpeg", {"ratio": ratio, "fancy_upscaling": fancy, "dct_method": method}


@pytest.mark.oracle
@pytest.mark.parametrize("name", sample_files())
def test_decoders_agree_with_tensorflow(name):
    import tensorflow as tf

    contents, differences = bytes(sample_files()[name]), []
    for op, attrs in decodings():
        # For these two formats, TensorFlow's older ops break the ranks that they declare.
        if name.startswith(("webp", "jxl")) and op in ("DecodeJpeg", "DecodePng", "DecodeGif"):
            continue
        try:
            want = getattr(tf.raw_ops, op)(contents=contents, **attrs).numpy()
        except tf.errors.InvalidArgumentError:
            want = None
        try:
            got = execute(op, contents, **attrs)
        except InvalidArgumentError:
            got = None
        if not np.array_equal(got, want):
            differences.append((op, attrs))
    assert not differences


@pytest.mark.oracle
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(
    "attrs",
    [{}, {"quality": 0}, {"progressive": True}, {"chroma_downsampling": False, "quality": 40}],
)
def test_encoded_jpegs_hold_the_same_pixels_as_tensorflows(depth, attrs):
    import tensorflow as tf

    image = PIXELS[..., :depth]
    ours, theirs = execute("EncodeJpeg", image, **attrs), tf.io.encode_jpeg(image, **attrs)
    np.testing.assert_array_equal(tf.io.decode_jpeg(ours), tf.io.decode_jpeg(theirs))


def test_jpeg_metadata_is_written():
    attrs = {"density_unit": "cm", "x_density": 12, "y_density": 34, "xmp_metadata": "<x/>"}
    contents = np.asarray(execute("EncodeJpeg", PIXELS[..., :3], progressive=True, **attrs)).item()
    info = Image.open(io.BytesIO(contents)).info
    assert (info["jfif_unit"], info["jfif_density"], info["xmp"]) == (2, (12, 34), b"<x/>")
    assert info["progressive"]


def test_a_batch_is_encoded_as_one_png_each():
    images = PIXELS[:20].reshape(2, 10, 35, 4)
    decoded = [execute("DecodePng", contents) for contents in execute("EncodePng", images)]
    np.testing.assert_array_equal(decoded, images)


def test_a_truncated_jpeg_is_read_only_on_request():
    contents = saved(picture("RGB"), "JPEG")[:-150]
    with pytest.raises(InvalidArgumentError, match="JPEG data is damaged"):
        execute("DecodeJpeg", contents)
    assert execute("DecodeJpeg", contents, try_recover_truncated=True).shape == (21, 35, 3)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(UnimplementedError, match="'image' extra"):
        execute("DecodeJpeg", saved(picture("RGB"), "JPEG"))


def test_a_crop_is_a_slice_of_the_whole_jpeg():
    contents = saved(picture("RGB"), "JPEG")
    crop = execute("DecodeAndCropJpeg", contents, np.array([5, 17, 9, 15], np.int32))
    np.testing.assert_array_equal(crop, execute("DecodeJpeg", contents)[5:14, 17:32])


def test_a_ratio_that_cannot_be_asked_for_is_refused():
    with pytest.raises(UnimplementedError, match="too small for ratio=8"):
        execute("DecodeJpeg", saved(picture("RGB", PIXELS[:2, :3]), "JPEG"), ratio=8)
