"""Reads a value for one of a model's inputs from a file, or from a few typed characters."""

import io
import json
import math
import os
import re
import sys
import warnings
from typing import Any

import numpy as np

from tf2jax.api.tensor_specs import TensorSpec
from tf2jax.api.tools import examples
from tf2jax.api.tools.entry import Entry
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.array_files import read_arrays
from tf2jax.formats.choices import list_choices
from tf2jax.formats.files import read_file
from tf2jax.graph.graph import Output
from tf2jax.ops.extras import import_extra

type PixelRange = tuple[float, float]

_IMAGE_ENDINGS = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_NUMBER_FORMS = {".json": "json", ".csv": "table", ".tsv": "table", ".txt": "table"}
_NUMBER_FORMS |= {".bin": "raw", ".raw": "raw"} | dict.fromkeys(_IMAGE_ENDINGS, "image")
_PREFIXES = ("image", "json", "lines", "raw", "text")
_LIKE_A_PATH = re.compile(r"\S*[/\\]\S*|.*\w\.[A-Za-z]\w{0,4}")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_input(
    source: str, spec: TensorSpec, tensor: Output, pixel_range: PixelRange | None = None
) -> Any:
    """`source` is a path, `-` for standard input, JSON or text; a prefix can say how to read it."""
    form, colon, rest = source.partition(":")
    if not (colon and form in _PREFIXES) or os.path.exists(source):
        form, rest = "", source
    spec = examples.with_batch(spec, tensor)
    is_string = spec.dtype is DType.string
    if form == "text":
        return _fit(os.fsencode(rest), spec)
    path = os.path.expanduser(rest)  # Shells leave a ~ after NAME= alone.
    if not form and path != "-" and not os.path.exists(path):
        try:
            value = json.loads(rest.lower() if rest in ("True", "False") else rest)
            if not is_string or isinstance(value, str | list | dict):
                return from_json(value, spec, tensor)
        except (RecursionError, ValueError) as error:
            if rest.startswith(("[", "{")):
                raise InvalidArgumentError(f"{rest:.60} is not valid JSON: {error}") from None
        # A mistyped path must not be fed as text.
        if is_string and not _LIKE_A_PATH.fullmatch(rest):
            return _fit(os.fsencode(rest), spec)
    ending = os.path.splitext(path)[1].lower()
    if is_string and ending not in (".npy", ".npz"):
        form = form or ("prose" if ending == ".txt" else "raw")
    form = form or ("json" if path == "-" else _NUMBER_FORMS.get(ending, ""))
    if not form:
        return _array(path, spec)
    data = sys.stdin.buffer.read() if path == "-" else read_file(path)
    try:
        if form == "json":
            return from_json(json.loads(data), spec, tensor)  # It knows UTF-8, -16 and BOMs.
        if form == "image":
            return _image(data, spec, pixel_range)
        if form == "raw":
            return _fit(data, spec) if is_string else _raw(data, spec)
        return _text(form, data, spec)
    except (OSError, RecursionError, ValueError) as error:
        raise InvalidArgumentError(f"cannot read {path} for {spec}: {error}") from None


def read_named_inputs(entry: Entry, path: str) -> dict[str, Any] | None:
    """The content of a file that holds several inputs by name."""
    if path.lower().endswith(".npz"):
        arrays = read_arrays(path)
        # numpy.savez calls an array that it is given no name for `arr_0`.
        if not isinstance(arrays, dict) or list(arrays) == ["arr_0"]:
            return None
        if len(arrays) == len(entry.inputs) == 1 and not _is_input(entry, *arrays):
            return None
        return arrays
    if not (path.lower().endswith(".json") and os.path.exists(path)):
        return None
    try:
        values = json.loads(read_file(path))
    except (RecursionError, ValueError) as error:
        raise InvalidArgumentError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        return None
    if len(entry.inputs) == 1 and not any(_is_input(entry, name) for name in values):
        return None
    return {
        name: from_json(value, entry.input_spec(name), entry.input_tensor(name))
        for name, value in values.items()
    }


def _is_input(entry: Entry, name: str) -> bool:
    try:
        entry.input_spec(name)
    except Error:
        return False
    return True


def from_json(value: Any, spec: TensorSpec, tensor: Output) -> Any:
    """Objects become tf.Example records, where the model parses those."""
    records = value if isinstance(value, list) else [value]
    if not (records and all(isinstance(record, dict) for record in records)):
        return value if isinstance(value, list) else _fit(value, spec)
    parser = examples.find_reader(tensor)
    if parser is None or parser.op_type not in examples.PARSERS:
        raise InvalidArgumentError(f"{spec} takes no tf.Example, so it takes no JSON object")
    features = examples.features_of(parser)
    strings = np.array([examples.serialize(record, features) for record in records], object)
    return strings.reshape(()) if strings.size == 1 and spec.shape.dims == () else strings


def _fit(value: Any, spec: TensorSpec) -> Any:
    """One value, as a batch of one if the input is not a scalar."""
    for _ in spec.shape.dims or ():
        value = [value]
    return np.array(value, object) if spec.dtype is DType.string else value


def _array(path: str, spec: TensorSpec) -> np.ndarray:
    arrays = read_arrays(path)
    if not isinstance(arrays, dict):
        return arrays
    for key in (spec.name, spec.name.removesuffix(":0"), *(arrays if len(arrays) == 1 else ())):
        if key in arrays:
            return arrays[key]
    raise InvalidArgumentError(f"{path} has no array {spec.name!r}; it has {list_choices(arrays)}")


def _text(form: str, data: bytes, spec: TensorSpec) -> Any:
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    text = data.decode(encoding, "surrogateescape").replace("\r\n", "\n")
    if spec.dtype is not DType.string:
        lines = [line for line in text.splitlines() if line.strip()]
        rows = [list(map(_number, re.split(r"\s*[,;]\s*|\s+", line.strip()))) for line in lines]
        table = np.array(rows, object)
        if table.ndim != 2:
            raise ValueError("it must have rows of numbers, all of one length")
        fits = spec.shape.accepts(table.shape)
        return (table if fits else _reshape(table.ravel(), spec)).tolist()
    content = text.encode(errors="surrogateescape")
    if form == "prose":
        return _fit(content, spec)
    strings = np.array(content.removesuffix(b"\n").split(b"\n") if content else [], object)
    return strings.reshape(-1, *[1] * (len(spec.shape.dims or ()) - 1))


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _raw(data: bytes, spec: TensorSpec) -> np.ndarray:
    if spec.dtype is None:
        raise ValueError("raw bytes need an input with a dtype")
    return _reshape(np.frombuffer(data, spec.dtype.numpy), spec)


def _reshape(flat: np.ndarray, spec: TensorSpec) -> np.ndarray:
    """One open size follows from the length; if the batch is a second one, it is 1."""
    if spec.shape.dims is None:
        return flat
    dims = list(spec.shape.dims)
    if dims.count(-1) > 1 and dims[0] < 0:
        dims[0] = 1
    if dims.count(-1) > 1:
        raise ValueError("several sizes are open, so give an .npy file")
    known = abs(math.prod(dims))
    if flat.size != known and (-1 not in dims or not known or flat.size % known):
        raise ValueError(f"it holds {flat.size} values")
    return flat.reshape(dims)


def _image(data: bytes, spec: TensorSpec, pixel_range: PixelRange | None) -> np.ndarray:
    dims = spec.shape.dims if spec.shape.dims is not None else (-1, -1, -1, 3)
    if spec.dtype is None or not spec.dtype.is_numeric or not 2 <= len(dims) <= 4:
        raise ValueError("an image needs a numeric input with 2 to 4 axes")
    *_, first, second, last = (0, *dims)
    is_planar = first in _MODES and last not in _MODES and (len(dims) == 4 or first > 1)
    has_channels = is_planar or len(dims) == 4 or (len(dims) == 3 and last in (*_MODES, -1))
    if is_planar:
        channels, height, width = first, second, last
    else:
        height, width, channels = (first, second, last) if has_channels else (second, last, 1)
    if channels not in (*_MODES, -1):
        raise ValueError(f"an image has 1, 3 or 4 channels, not {channels}")
    pixels = _decode(data, _MODES.get(channels, "RGB"), height, width, spec.name)
    if has_channels:
        pixels = np.atleast_3d(pixels)
        pixels = np.moveaxis(pixels, -1, 0) if is_planar else pixels
    pixels = pixels.reshape((1,) * (len(dims) - pixels.ndim) + pixels.shape)
    if pixel_range is None and spec.dtype.is_floating:
        message = "run from 0 to 255; if the model expects another range, give --pixel-range"
        warnings.warn(f"the pixels of {spec.name} {message}", stacklevel=3)
    low, high = pixel_range or (0, 255)
    scaled = low + pixels.astype(np.float64) * (high - low) / 255
    if spec.dtype.is_floating:
        return scaled.astype(spec.dtype.numpy)
    return np.rint(scaled).astype(np.int64)  # The input checks that these fit.


def _decode(data: bytes, mode: str, height: int, width: int, name: str) -> np.ndarray:
    pillow, operations = (import_extra(f"PIL.{each}", "image") for each in ("Image", "ImageOps"))
    try:
        image = operations.exif_transpose(pillow.open(io.BytesIO(data)))
    except pillow.UnidentifiedImageError:
        raise ValueError("it is not an image") from None
    except pillow.DecompressionBombError as error:
        raise ValueError(error) from None
    if image.mode.startswith("I;16"):  # Pillow would clip these to 255.
        image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    size = width if width > 0 else image.width, height if height > 0 else image.height
    if size != image.size:
        change = f"from {image.width}x{image.height} to {size[0]}x{size[1]}"
        warnings.warn(f"the image for {name} is resized {change}", stacklevel=4)
    return np.asarray(image.convert(mode).resize(size, pillow.Resampling.BILINEAR))
