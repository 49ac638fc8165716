"""Finds a model's files, and reads from a MetaGraphDef what loading it takes."""

import glob
import os
from collections.abc import Iterable
from pathlib import PureWindowsPath

from google.protobuf.message import DecodeError

from tf2jax.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tf2jax.formats.checkpoints import checkpoint_prefix, find_checkpoint
from tf2jax.formats.choices import list_choices
from tf2jax.formats.file_access import FileAccess
from tf2jax.formats.model_folders import find_in_folder
from tf2jax_protos.model_pb2 import AssetFileDef, MetaGraphDef, SavedModel, VariableDef

INIT_SIGNATURE = "__saved_model_init_op"
# The last of each is from the session bundles that came before SavedModel.
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "serving_init_op")
_ASSET_COLLECTIONS = ("saved_model_assets", "serving_assets")


def find_saved_model(folder: str) -> str | None:
    paths = [os.path.join(folder, f"saved_model.{ending}") for ending in ("pb", "pbtxt", "cpb")]
    path = next(filter(os.path.isfile, paths), None)
    if path == paths[-1]:
        raise UnimplementedError(f"{path} is a chunked SavedModel, which is not supported")
    return path


def find_model_file(path: str) -> str:
    """The graph file that a user means by a file, a folder or a checkpoint."""
    if saved_model := find_saved_model(path):
        return saved_model
    if os.path.isfile(path) and checkpoint_prefix(path) == path:
        return path
    prefix = find_checkpoint(path)
    if prefix and os.path.isfile(f"{prefix}.meta") and not path.endswith(".meta"):
        return f"{prefix}.meta"
    found = find_in_folder(path)
    if len(found) == 1:
        return find_saved_model(found[0]) or found[0]
    if prefix and not found and not os.path.isfile(path):
        raise NotFoundError(
            f"{path} has a checkpoint but no graph: no saved_model.pb and no .meta file. "
            "Give the model, and name this with checkpoint= or --checkpoint"
        )
    if os.path.isdir(path):
        choices = f"; these look like models: {list_choices(found)}" if found else ""
        raise NotFoundError(f"the folder {path} has no saved_model.pb{choices}")
    if not os.path.exists(path):
        raise NotFoundError(f"there is no file or folder {path}{_models_in(os.path.dirname(path))}")
    return path


def _models_in(folder: str) -> str:
    def matches(*patterns: str) -> list[str]:
        root = glob.escape(folder)
        return sorted(path for each in patterns for path in glob.glob(os.path.join(root, each)))

    saved_models = [os.path.dirname(path) for path in matches("*/saved_model.pb*")]
    found = saved_models + matches("*.pb", "*.pbtxt", "*.meta")
    return f"; these look like models: {list_choices(found)}" if found else ""


def select_meta_graph(
    model: SavedModel | MetaGraphDef, tags: str | Iterable[str] | None
) -> MetaGraphDef:
    """The one with exactly these tags. With none given: the only one, or that for inference."""
    candidates = model.meta_graphs if isinstance(model, SavedModel) else [model]
    if tags is None and len(candidates) == 1:
        return candidates[0]
    if tags is None and not all(meta_graph.meta_info_def.tags for meta_graph in candidates):
        tags = []  # TF1 Hub modules tag only their training graph.
    if not isinstance(tags, Iterable | None):
        raise InvalidArgumentError(f"tags are a string or a list of strings, not {tags!r}")
    wanted = {"serve"} if tags is None else {tags} if isinstance(tags, str) else set(tags)
    for meta_graph in candidates:
        if set(meta_graph.meta_info_def.tags) == wanted:
            return meta_graph
    choices = [str(sorted(meta_graph.meta_info_def.tags)) for meta_graph in candidates]
    raise NotFoundError(
        f"the model has no graph with the tags {sorted(wanted)}; its tag sets: {', '.join(choices)}"
    )


def signature_keys(meta_graph: MetaGraphDef) -> list[str]:
    """Those that users can call."""
    return sorted(meta_graph.signature_def.keys() - {INIT_SIGNATURE})


def collection_nodes(meta_graph: MetaGraphDef, key: str) -> list[str]:
    collection = meta_graph.collection_def.get(key)
    return list(collection.node_list.value) if collection else []


def collection_variables(meta_graph: MetaGraphDef, key: str) -> list[VariableDef]:
    collection = meta_graph.collection_def.get(key)
    try:
        return list(map(VariableDef.FromString, collection.bytes_list.value if collection else ()))
    except DecodeError:
        raise DataLossError(f"the model's list of {key} is malformed") from None


def init_op(meta_graph: MetaGraphDef) -> str | None:
    """The node to run once the variables are restored."""
    if INIT_SIGNATURE in meta_graph.signature_def:
        info = meta_graph.signature_def[INIT_SIGNATURE].outputs.get(INIT_SIGNATURE)
        if info is None:
            raise FailedPreconditionError(f"the signature {INIT_SIGNATURE} names no node")
        return info.name
    for key in _INIT_COLLECTIONS:
        if key in meta_graph.collection_def:
            names = collection_nodes(meta_graph, key)
            if len(names) != 1:
                raise FailedPreconditionError(f"{key} must name one node, but names {names}")
            return names[0]
    return None


def asset_files(meta_graph: MetaGraphDef) -> list[AssetFileDef]:
    collections = [meta_graph.collection_def.get(key) for key in _ASSET_COLLECTIONS]
    packed = [
        item for collection in collections if collection for item in collection.any_list.value
    ]
    try:
        return list(meta_graph.asset_file_def) or [AssetFileDef.FromString(x.value) for x in packed]
    except DecodeError:
        raise DataLossError("the model's list of assets is malformed") from None


def asset_path(model_file: str, filename: str) -> str:
    """The absolute path of an asset, which must lie in the model's own folder."""
    folder = os.path.abspath(os.path.dirname(model_file))
    path = os.path.join(folder, "assets", filename)
    spelled = PureWindowsPath(filename)  # It knows both kinds of separator.
    if (
        "\0" in filename
        or spelled.anchor
        or ".." in spelled.parts
        or not FileAccess.for_model(model_file).may_read(path)
    ):
        raise InvalidArgumentError(f"the asset {filename!r} leads out of the folder {folder}")
    return path


def asset_feeds(meta_graph: MetaGraphDef, model_file: str) -> dict[str, bytes]:
    """The path to feed to each tensor that stands for an asset."""
    return {
        asset.tensor_info.name: os.fsencode(asset_path(model_file, asset.filename))
        for asset in asset_files(meta_graph)
    }
