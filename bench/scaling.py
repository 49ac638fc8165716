"""Shows that loading and compiling cost in proportion to a model's nodes and to its weights.

Each figure comes from a new process, without the disk cache. Times are CPU times, and memory is
the rise of the peak. The exit status is 1 if a cost grows much faster than the model.
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tf2jax
from tests.building import Terse
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_writer import write_v2
from tf2jax.runtime.warmth import compiling_at_once

BERT_NODES = 3200
WIDTH, HEADS = 16, 2
ROWS = 4096  # of each square matrix of the large checkpoint, which makes 67 MB
MAX_EXCESS = 1.5


class Builder(Terse):
    """Keeps the values of its weights, for the checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, np.ndarray] = {}
        self._random = np.random.default_rng(0)

    def weight(self, value: np.ndarray) -> Any:
        self.values[name := f"w{len(self.values)}"] = value
        return self.read(self.VarHandleOp(name=name, dtype=value.dtype, shape=value.shape))

    def drawn(self, *shape: int) -> Any:
        return self.weight(self._random.standard_normal(shape, np.float32) / WIDTH)

    def reshape(self, x: Any, like: Any, *tail: int) -> Any:
        """As exporters write it, with the batch and the length read from a tensor."""
        sizes = [
            self.StridedSlice(self.Shape(like), [at], [at + 1], [1], shrink_axis_mask=1)
            for at in (0, 1)
        ]
        return self.Reshape(x, self.Pack(*sizes, *tail))

    def dense(self, x: Any) -> Any:
        product = self.MatMul(self.Reshape(x, [-1, WIDTH]), self.drawn(WIDTH, WIDTH))
        return self.BiasAdd(self.reshape(product, x, WIDTH), self.drawn(WIDTH))

    def normalize(self, x: Any) -> Any:
        centred = self.Sub(x, self.Mean(x, -1, keep_dims=True))
        variance = self.Mean(self.Square(centred), -1, keep_dims=True)
        scaled = self.Mul(centred, self.Rsqrt(self.AddV2(variance, 1e-6)))
        return self.AddV2(self.Mul(scaled, self.AddV2(self.drawn(WIDTH), 1.0)), self.drawn(WIDTH))

    def encoder_layer(self, x: Any) -> Any:
        query, key, value = (
            self.Transpose(self.reshape(self.dense(x), x, HEADS, WIDTH // HEADS), [0, 2, 1, 3])
            for _ in range(3)
        )
        weights = self.Softmax(self.BatchMatMulV2(query, key, adj_y=True))
        mixed = self.Transpose(self.BatchMatMulV2(weights, value), [0, 2, 1, 3])
        x = self.normalize(self.AddV2(x, self.dense(self.reshape(mixed, x, WIDTH))))
        inner = self.dense(x)
        return self.normalize(self.AddV2(x, self.dense(self.Mul(inner, self.Erf(inner)))))

    def write(self, y: Any, folder: Path) -> None:
        self.Identity(y, name="y")
        (folder / "graph.pb").write_bytes(self.graph.to_graph_def().SerializeToString())
        parts = [
            TensorPart(name.encode(), tf2jax.float32, value, Slice.whole(value.shape))
            for name, value in self.values.items()
        ]
        write_v2(str(folder / "weights"), parts)


def write_transformer(folder: Path, scale: float) -> tuple[float, str, tuple[int, ...]]:
    """Returns its size, the unit of that, and the shape of its input."""
    g = Builder()
    x = g.input(shape=(-1, -1, WIDTH))
    while len(g.graph.operations) < scale * 10 * BERT_NODES:
        x = g.encoder_layer(x)
    g.write(x, folder)
    return len(g.graph.operations), "nodes", (1, 8, WIDTH)


def write_heavy(folder: Path, scale: float) -> tuple[float, str, tuple[int, ...]]:
    g, mean = Builder(), np.full((ROWS, ROWS), 1 / ROWS, np.float32)
    x, count = g.input(shape=(1, ROWS)), round(scale * 4e9 / mean.nbytes)
    for _ in range(count):
        x = g.MatMul(x, g.weight(mean))
    g.write(x, folder)
    return count * mean.nbytes / 1e6, "MB", (1, ROWS)


MODELS = {"nodes": write_transformer, "checkpoint": write_heavy}


def measure(folder: Path, shape: tuple[int, ...]) -> dict[str, float]:
    def sample() -> tuple[float, float]:
        return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    g = Terse()
    x = g.input()
    tf2jax.Session(g.graph).run([g.Neg(x)], {x: 1.0})  # Starting JAX is a fixed cost.
    load, samples = tf2jax.load, [sample()]
    model = load(folder / "graph.pb", checkpoint=folder / "weights")
    samples.append(sample())
    compile_and_run(model, np.ones(shape, np.float32))
    samples.append(sample())
    load_seconds, run_seconds = (b[0] - a[0] for a, b in itertools.pairwise(samples))
    return {
        "load s": load_seconds,
        "load MB": samples[1][1] - samples[0][1],
        "compile s": run_seconds,
        "peak MB": samples[2][1] - samples[0][1],
    }


def compile_and_run(model: tf2jax.Model, x: np.ndarray) -> None:
    with compiling_at_once():
        [y] = model.run(["y"], {"x": x})
    if not (np.isfinite(y).all() and y.shape == x.shape):
        sys.exit("bench: the model gave no answer")


def in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="default: both")
    parser.add_argument("--scale", type=float, default=1, help="1 is ten BERTs of nodes, and 4 GB")
    args = parser.parse_args()
    os.environ["TF2JAX_CACHE"] = "off"
    is_proportional = True
    for name in args.model or MODELS:
        rows = []
        for scale in args.scale / 10, args.scale:
            with tempfile.TemporaryDirectory() as folder:
                size, unit, shape = in_new_process(MODELS[name], Path(folder), scale)
                costs = in_new_process(measure, Path(folder), shape)
            rows.append(np.array(list(costs.values())) / size)
            print(
                f"{size:7,.0f} {unit}:",
                ", ".join(
                    f"{x:,.2f} {key.split()[1]} {key.split()[0]}" for key, x in costs.items()
                ),
                flush=True,
            )
        excess = rows[1] / rows[0]
        print("  cost per unit, large over small:", ", ".join(f"{x:.2f}" for x in excess))
        is_proportional &= bool((excess <= MAX_EXCESS).all())
    return int(not is_proportional)


if __name__ == "__main__":
    sys.exit(main())
