"""Copies of the models that are small enough to send to another machine.

A frozen graph's large constants are replaced by the seed and scale that they are drawn from.
Seeded weights come back exactly, and trained ones as noise of the same spread.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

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


def stripped_nodes(graph_def: Any, folder: Path) -> Iterator[tuple[Any, Recipe, list[int]]]:
    """The emptied constants of the folder's graph, each with its recipe and shape."""
    recipes = json.loads((folder / "recipes.json").read_text())
    for node in graph_def.node:
        if node.name in recipes:
            shape = [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim]
            yield node, Recipe(*recipes[node.name]), shape


def _read(folder: Path) -> Any:
    from tf2jax_protos.graph_pb2 import GraphDef

    return GraphDef.FromString((folder / "stripped.pb").read_bytes())


def draw(folder: Path) -> list[np.ndarray]:
    return [recipe.draw(shape) for _, recipe, shape in stripped_nodes(_read(folder), folder)]


def restore(stripped: Path, destination: Path) -> None:
    """Copies a folder to `destination`, and adds the graph with weights as model.pb."""
    shutil.copytree(stripped, destination)
    graph_def = _read(stripped)
    for node, recipe, shape in stripped_nodes(graph_def, stripped):
        node.attr["value"].tensor.tensor_content = recipe.draw(shape).tobytes()
    (destination / "model.pb").write_bytes(graph_def.SerializeToString())
