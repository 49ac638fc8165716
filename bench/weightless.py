"""Copies of the models that are small enough to send to another machine.

A frozen graph's large constants are replaced by the seed and scale that they are drawn from.
Seeded weights come back exactly, and trained ones as noise of the same spread.
"""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.cases import CACHE

FOLDER = CACHE / "weightless"
_FLOAT32 = 1
_MOST_BYTES_KEPT = 16 * 1024


class Recipe(NamedTuple):
    seed: int
    scale: float

    def draw(self, shape: Sequence[int]) -> np.ndarray:
        noise = np.random.default_rng(self.seed).standard_normal(shape, np.float32)
        return noise * np.float32(self.scale)


type Recipes = dict[bytes, Recipe]  # by the digest of what they draw


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def write_stripped(graph_def: Any, known: Recipes, folder: Path) -> None:
    """Empties the large constants of `graph_def`, and saves it with their recipes."""
    recipes = {}
    for index, node in enumerate(graph_def.node):
        tensor = node.attr["value"].tensor if node.op == "Const" else None
        if tensor is None or tensor.dtype != _FLOAT32:
            continue
        if len(content := tensor.tensor_content) > _MOST_BYTES_KEPT:
            spread = float(np.frombuffer(content, np.float32).std())
            recipes[node.name] = known.get(digest(content), Recipe(index, spread))
            tensor.ClearField("tensor_content")
    (folder / "stripped.pb").write_bytes(graph_def.SerializeToString())
    (folder / "recipes.json").write_text(json.dumps(recipes))


def export(model_folder: Path) -> None:
    """Copies a built model to FOLDER, without its weights or its large batch."""
    shutil.rmtree(FOLDER / model_folder.name, ignore_errors=True)
    left_out = shutil.ignore_patterns("model.pb", "expected.npz", "batch[2-9]*", "batch1?*")
    shutil.copytree(model_folder, FOLDER / model_folder.name, ignore=left_out)


def restore(exported: Path, destination: Path) -> None:
    """Copies an exported model to `destination`, with weights."""
    from tf2jax_protos.graph_pb2 import GraphDef

    shutil.copytree(exported, destination)
    if not (exported / "stripped.pb").exists():
        return
    graph_def = GraphDef.FromString((exported / "stripped.pb").read_bytes())
    recipes = json.loads((exported / "recipes.json").read_text())
    for node in graph_def.node:
        if node.name in recipes:
            tensor = node.attr["value"].tensor
            shape = [dim.size for dim in tensor.tensor_shape.dim]
            tensor.tensor_content = Recipe(*recipes[node.name]).draw(shape).tobytes()
    (destination / "model.pb").write_bytes(graph_def.SerializeToString())
