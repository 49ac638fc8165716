"""Makes up seeded inputs that a model is likely to accept."""

import contextlib
import io
import itertools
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
from tf2jax.ops.audio.wav import encode_wav
from tf2jax.ops.extras import import_extra

_SIZES = (64, 224, 512)  # for an open height, width or length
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
            shape = examples.with_batch(spec, tensor).shape
            guesses = list(dict.fromkeys(_guesses(shape, tensor, nodes, batch)))
            chosen[tensor] = _best_guess(tensor, guesses, chosen, nodes)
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
    forms = [(-1,) * rank for rank in (0, 1, 2, 4, 3, 5)] if dims is None else [dims]
    widths = [*_feature_counts(nodes), 3, 1]
    # The first axis may also be a height or a time, as it is for one colour image.
    for is_batched in (False,) if dims == (-1, -1, 3) else (True, False):
        for size, form in itertools.product(_SIZES, forms):
            filled = [size if n < 0 else n for n in form]
            if is_batched and form[:1] == (-1,):
                filled[0] = batch
            if len(form) < 2 or form[-1] >= 0:
                yield tuple(filled)
                continue
            for last in widths if len(form) > 3 else [size, *widths]:
                yield (*filled[:-1], last)


def _feature_counts(nodes: Sequence[Operation]) -> Iterator[int]:
    """What the first layers could take as the last size."""
    inference, sound = ShapeInference(), [node for node in nodes if not node.defect]
    for node in [node for node in sound if node.op_type in ("MatMul", "Conv2D", "Conv3D")][:1]:
        dims = inference.shape_or_unknown(node.inputs[1]).dims or ()
        yield from (size for size in dims[-2:] if size > 0)
    for node in [node for node in sound if node.op_type == "Reshape"][:1]:
        dims = inference.shape_or_unknown(node.outputs[0]).dims or ()
        yield math.prod(size for size in dims if size > 0)


def _best_guess(
    tensor: Output,
    guesses: Sequence[tuple[int, ...]],
    chosen: Mapping[Output, tuple[int, ...]],
    nodes: Sequence[Operation],
) -> tuple[int, ...]:
    """The first that fits every node, or else the one that gets furthest."""
    reached = {}
    for guess in guesses:
        reached[guess] = len(guesses) > 1 and _count_fitting({**chosen, tensor: guess}, nodes)
        if reached[guess] == len(nodes):
            break
    return max(reached, key=reached.__getitem__)


def _count_fitting(shapes: Mapping[Output, tuple[int, ...]], nodes: Sequence[Operation]) -> int:
    inference, count = ShapeInference(), 0
    with contextlib.suppress(Error):
        for tensor, dims in shapes.items():
            inference.promise(tensor, Shape(dims))
        for node in nodes:
            dims = inference.shape(node.outputs[0]).dims or ()
            if 0 in dims and re.search("Conv|Pool", node.op_type):
                break  # The input is too small to leave anything.
            count += 1
    return count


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
                random.integers(256, size=(_SIZES[0], _SIZES[0], 3), dtype=np.uint8),
                io.BytesIO(),
            )
            import_extra("PIL.Image", "image").fromarray(pixels).save(file, image_format)
            return file.getvalue()
    return " ".join(random.choice(_WORDS, 8)).encode()
