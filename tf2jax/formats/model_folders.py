"""Finds the one model in a serving folder, a download or an unpacked archive."""

import os

from tf2jax.errors import DataLossError
from tf2jax.formats.checkpoints import find_checkpoint
from tf2jax.formats.lookalikes import EXPORT_KERAS, SAVED_MODEL_EXTRAS

_GRAPH_FILES = (".pb", ".pbtxt", ".meta")
_KERAS_FILES = {"config.json", "model.weights.h5"}
_PYTORCH_FILES = {"data.pkl", "data"}
_MAX_DEPTH = 4


def find_in_folder(folder: str, depth: int = _MAX_DEPTH) -> list[str]:
    """The models in the folder, or else those nearest below it. Only the newest version counts."""
    entries = sorted(_list(folder), key=lambda entry: entry.name)
    names = {entry.name for entry in entries}
    if any(name.startswith("saved_model.") and name.endswith(("pb", "pbtxt")) for name in names):
        return [folder]
    if names >= _KERAS_FILES:
        raise DataLossError(f"this is a .keras model, not a TensorFlow graph; {EXPORT_KERAS}")
    if names >= _PYTORCH_FILES:
        raise DataLossError("this is a PyTorch file, not a TensorFlow graph")
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    versions = [entry for entry in folders if entry.name.isascii() and entry.name.isdigit()]
    for version in sorted(versions, key=lambda entry: int(entry.name), reverse=True):
        if depth and (found := find_in_folder(version.path, 0)):
            return found
    files = [entry.path for entry in entries if entry.name not in SAVED_MODEL_EXTRAS]
    files = [path for path in files if path.endswith(_GRAPH_FILES) and os.path.isfile(path)]
    if any(path.endswith(".meta") for path in files):
        prefix = find_checkpoint(folder)
        if prefix and os.path.isfile(f"{prefix}.meta"):
            return [f"{prefix}.meta"]
    # Text files beside a binary graph are its copy, or a list of labels.
    files = [path for path in files if not path.endswith(".pbtxt")] or files
    if files or not depth:
        return files
    return [path for entry in folders for path in find_in_folder(entry.path, depth - 1)]


def _list(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []  # A folder that we may not read holds no model for us.
