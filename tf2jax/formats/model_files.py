"""Reads a GraphDef, MetaGraphDef or SavedModel file, binary or text, whatever its name."""

import difflib
import os
import re
import warnings
from typing import Any

from google.protobuf import descriptor_pool, empty_pb2, text_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from tf2jax.errors import DataLossError
from tf2jax.formats import sorted_table
from tf2jax.formats.files import read_file
from tf2jax.formats.lookalikes import SAVED_MODEL_EXTRAS, identify
from tf2jax_protos.graph_pb2 import GraphDef
from tf2jax_protos.model_pb2 import MetaGraphDef, SavedModel

type ModelFile = GraphDef | MetaGraphDef | SavedModel

_KINDS: tuple[type[ModelFile], ...] = (GraphDef, MetaGraphDef, SavedModel)
_FIRST_FIELD = re.compile(r"(?:\s|#.*+)*+(\w+)\s*[:{<]")
_UNKNOWN_FIELD = re.compile(r'Message type "([\w.]+)" has no field named "(\w+)"')


def read_model_file(path: str) -> ModelFile:
    data = read_file(path)
    model = _parse_binary(data) or _parse_text(data, path)
    if model is None:
        raise DataLossError(f"{path} is {_describe(data, path)}")
    return model


def _has_nodes(model: ModelFile) -> bool:
    """Protobuf parses much as any message, so look for what only the right one would hold."""
    if isinstance(model, SavedModel):
        return any(map(_has_nodes, model.meta_graphs))
    graph = model if isinstance(model, GraphDef) else model.graph_def
    return any(node.name and node.op.isidentifier() for node in graph.node)


def _parse_binary(data: bytes) -> ModelFile | None:
    # A SavedModel opens with its schema version: spare large ones two failed parses.
    for kind in _KINDS[::-1] if data.startswith(b"\x08") else _KINDS:
        try:
            model = kind.FromString(data)
        except DecodeError:
            continue
        if _has_nodes(model):
            return model
    return None


class _PackedTypes:
    """Resolves the TensorFlow type names that text files spell out inside an Any."""

    def FindMessageTypeByName(self, name: str) -> Descriptor:
        try:
            ours = name.replace("tensorflow.", "tf2jax.", 1)
            found: Descriptor = descriptor_pool.Default().FindMessageTypeByName(ours)
        except KeyError:
            return empty_pb2.Empty.DESCRIPTOR
        return found


def _parse_text(data: bytes, path: str) -> ModelFile | None:
    # Stray bytes in comments do no harm, and the parser refuses them anywhere else.
    text = data.decode("utf-8-sig", errors="surrogateescape")
    first = _FIRST_FIELD.match(text)
    kinds = [kind for kind in _KINDS if first and first[1] in kind.DESCRIPTOR.fields_by_name]
    if not kinds:
        return None
    types: Any = _PackedTypes()
    try:
        try:
            model = text_format.Parse(text, kinds[0](), descriptor_pool=types)
        except text_format.ParseError as error:
            _excuse_unknown_field(error, path)
            model = text_format.Parse(
                text, kinds[0](), descriptor_pool=types, allow_unknown_field=True
            )
    # Protobuf raises SystemError for a stray byte in the name of an enum value.
    except (text_format.ParseError, RecursionError, SystemError, UnicodeError) as error:
        # The parser quotes the whole line, which may be a megabyte of weights, before the cause.
        detail = re.sub(r"(?s)\A(.{120}).+(.{160})\Z", r"\1 ... \2", str(error))
        raise DataLossError(f"{path} is not a valid text {kinds[0].__name__}: {detail}") from None
    return model if _has_nodes(model) else None


def _excuse_unknown_field(error: text_format.ParseError, path: str) -> None:
    """Other versions of TensorFlow have other fields, but to skip a typo would change the model."""
    unknown = _UNKNOWN_FIELD.search(str(error))
    if not unknown:
        raise error
    message_type, field = unknown.groups()
    declared = _PackedTypes().FindMessageTypeByName(message_type).fields_by_name
    where = f"line {error.GetLine()} has the unknown field {field!r}"
    if similar := difflib.get_close_matches(field.lower(), list(declared), 1, cutoff=0.75):
        raise text_format.ParseError(f"{where}; did you mean {similar[0]!r}?")
    warnings.warn(f"{path}: {where}; all such fields are skipped", stacklevel=2)


def _describe(data: bytes, path: str) -> str:
    if data.endswith(sorted_table.MAGIC) or re.search(r"\.data-\d+-of-\d+$", path):
        return "part of a checkpoint, which has no graph; give the .meta file or SavedModel folder"
    if os.path.basename(path) in SAVED_MODEL_EXTRAS:
        return "only a part of a SavedModel; give the folder that it is in"
    if description := identify(data):
        return f"not a TensorFlow graph: it is {description}"
    return "not a GraphDef, MetaGraph or SavedModel with any nodes, or it is damaged or cut short"
