"""Makes up seeded inputs that a model is likely to accept."""

import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax.api.model import Model
from tf2jax.api.tools import examples
from tf2jax.api.tools.entry import Entry, in_order
from tf2jax.compiler.shapes.inference import ShapeInference
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.graph.graph import Operation, Output
from tf2jax.ops.audio import encode_wav
from tf2jax.ops.extras import import_extra

_SIZE = 64  # for an open height, width or length
_LARGER_SIZES = (224, 512)
_SAMPLE_RATE = 16_000
_IMAGE_FORMATS = {"Jpeg": "JPEG", "Png": "PNG", "Image": "PNG", "Gif": "GIF", "Bmp": "BMP"}
_WORDS = ("the", "a", "model", "reads", "good", "bad", "text", "and", "runs", "fast", "if", "1")
_PART = re.compile(r"(.+)\.(indices|values|dense_shape|flat_values|row_splits_\d+)")


def make_up_inputs(
    model: Model,
    inputs: Mapping[str, Any] | None = None,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    batch: int = 1,
    seed: int = 0,
) -> dict[str, Any]:
    """`inputs`, with a value for each one that the run needs and lacks.

    An open first size is `batch`. Other open sizes are the first guess that shape inference
    accepts, unless `shapes` gives them.
    """
    entry, inputs = Entry(model, signature, fetches), dict(inputs or {})
    chosen = {entry.input_tensor(name): tuple(dims) for name, dims in (shapes or {}).items()}
    given = {*inputs, *(shapes or ())}
    names = [name for name in shapes or () if name not in inputs]
    names += [spec.name for spec in entry.missing(given)]
    chosen |= {tensor: value.shape for tensor, value in entry.feeds(inputs).items()}
    outputs = list(entry.outputs(given).values())
    nodes = in_order(outputs, {*chosen, *map(entry.input_tensor, names)})
    random = np.random.default_rng(seed)
    for name in names:
        spec, tensor = entry.input_spec(name), entry.input_tensor(name)
        if spec.dtype is None or spec.dtype in (DType.resource, DType.variant):
            raise InvalidArgumentError(f"cannot make up a value for {spec}; give one")
        part = _PART.fullmatch(name) if entry.signature else None
        if part and part[2] not in ("values", "flat_values"):
            inputs[name] = _structure(entry, part[1], part[2], batch).astype(spec.dtype.numpy)
            continue
        if tensor not in chosen:
            guesses = list(dict.fromkeys(_guesses(spec.shape, tensor, nodes, batch)))
            fitting = (
                g for g in guesses if len(guesses) == 1 or _fits(chosen | {tensor: g}, nodes)
            )
            chosen[tensor] = next(fitting, guesses[0])
        reader = examples.find_reader(tensor) if spec.dtype is DType.string else None
        inputs[name] = _values(name, spec.dtype, chosen[tensor], reader, random)
    return inputs


def _structure(entry: Entry, name: str, part: str, batch: int) -> np.ndarray:
    """Of a sparse or ragged value with one element in each row."""
    if part.startswith("row_splits"):
        return np.arange(batch + 1)
    dims = entry.input_spec(f"{name}.indices").shape.dims
    rank = dims[-1] if dims and dims[-1] > 0 else 2
    if part == "dense_shape":
        return np.array([batch, *[1] * (rank - 1)])
    return np.pad(np.arange(batch)[:, None], [(0, 0), (0, rank - 1)])


def _guesses(
    shape: Shape, tensor: Output, nodes: Sequence[Operation], batch: int
) -> Iterator[tuple[int, ...]]:
    dims = shape.dims
    if dims is None:
        dims = ShapeInference().shape_or_unknown(tensor).dims
    ranks = [(), (-1,), (-1,) * 2, (-1,) * 4, (-1,) * 3, (-1,) * 5]
    widths = list(dict.fromkeys([3, 1, *_first_weight_sizes(nodes)]))
    for size in (_SIZE, *_LARGER_SIZES):
        for form in ranks if dims is None else [dims]:
            filled = [n if n >= 0 else size if axis else batch for axis, n in enumerate(form)]
            is_last_open = len(form) > 1 and form[-1] < 0
            for last in (widths if len(form) > 3 else [size, *widths]) if is_last_open else [None]:
                yield tuple(filled) if last is None else (*filled[:-1], last)


def _first_weight_sizes(nodes: Sequence[Operation]) -> list[int]:
    """What the first layers could take as their number of features."""
    products = [node for node in nodes if node.op_type in ("MatMul", "Conv2D", "Conv3D")]
    weights = [node.inputs[1] for node in products[:2] if not node.defect]
    shapes = [ShapeInference().shape_or_unknown(weight).dims or () for weight in weights]
    return [size for dims in shapes for size in dims[-2:] if size > 0]


def _fits(shapes: Mapping[Output, tuple[int, ...]], nodes: Sequence[Operation]) -> bool:
    inference = ShapeInference()
    try:
        for tensor, dims in shapes.items():
            inference.promise(tensor, Shape(dims))
        for node in nodes:
            for tensor in node.outputs[:1]:
                inference.shape(tensor)
    except Error:
        return False
    return True


def _values(
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    reader: Operation | None,
    random: np.random.Generator,
) -> np.ndarray:
    values: Any
    if dtype is DType.string:
        values = [_string(reader, random) for _ in range(math.prod(shape))]
    elif not shape:
        values = _setting(name.lower(), dtype)
    elif dtype.is_complex:
        values = random.random(shape) + 1j * random.random(shape)
    elif dtype.is_floating:
        values = random.random(shape)
    elif "mask" in name.lower():
        values = np.ones(shape)
    else:
        # Only 0 and 1 are sure to be valid as ids, labels and segments.
        values = random.integers(256 if dtype.numpy == np.uint8 else 2, size=shape)
    return np.array(values, dtype.numpy).reshape(shape)


def _setting(name: str, dtype: DType) -> float:
    """A scalar is mostly a setting, which should turn training and dropout off."""
    if dtype is DType.bool or ("keep" not in name and re.search("drop|train|phase", name)):
        return 0
    return 0.5 if dtype.is_floating and "keep" not in name else 1


def _string(reader: Operation | None, random: np.random.Generator) -> bytes:
    op = reader.op_type if reader else ""
    if op == "DecodeWav":
        return encode_wav(random.uniform(-0.5, 0.5, (_SAMPLE_RATE, 1)), _SAMPLE_RATE)
    if op == "StringToNumber":
        return b"%d" % random.integers(10)
    if reader and op in examples.PARSERS:
        features = examples.features_of(reader)
        values = {
            key: _values(key, dtype, (length,), inner, random)
            for key, (dtype, length, inner) in features.items()
        }
        return examples.serialize(values, features)
    for ending, image_format in _IMAGE_FORMATS.items():
        if op.endswith(ending):
            pixels, file = (
                random.integers(256, size=(_SIZE, _SIZE, 3), dtype=np.uint8),
                io.BytesIO(),
            )
            import_extra("PIL.Image", "image").fromarray(pixels).save(file, image_format)
            return file.getvalue()
    return " ".join(random.choice(_WORDS, 8)).encode()
