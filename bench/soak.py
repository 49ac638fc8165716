"""Serves from many threads for a long time, and checks each answer and that memory stays flat.

The exit status is 1 if an answer is wrong, an update is lost, or the second half of the run ends
with more memory or open files than the first.
"""

import argparse
import gc
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

import tf2jax
from tests.building import Terse
from tests.safety.fixtures import SPIRALS

ROUNDS = 10
MAX_GROWTH = 0.03
POOL = 4096  # examples, of which each call takes a slice
USUAL_SIZES = (1, 2, 8, 32)
WORDS = np.array([b"word%d" % (number % 300) for number in range(POOL)], object)


def spirals_logits(points: np.ndarray) -> np.ndarray:
    reader = tf2jax.CheckpointReader(SPIRALS / "variables" / "variables")

    def variable(name: str) -> np.ndarray:
        return reader.get_tensor(f"{name}/.ATTRIBUTES/VARIABLE_VALUE")

    features = points / variable("spread")
    for layer in range(3):
        logits = features @ variable(f"kernels/{layer}") + variable(f"biases/{layer}")
        features = np.tanh(logits)
    return logits


def write_service(path: Path) -> None:
    """A counter, a vocabulary in front of an embedding, and a loop that its input ends."""
    g = Terse()
    count, start = g.variable(np.int64(0), "count")
    g.AssignAddVariableOp(count, np.int64(1), name="add")
    g.read(count, name="total")
    table = g.HashTableV2(key_dtype=tf2jax.string, value_dtype=tf2jax.int64)
    fill = g.InitializeTableV2(table, WORDS[:300], np.arange(300))
    ids = g.LookupTableFindV2(table, g.input("words", tf2jax.string, [-1]), np.int64(-1))
    g.Neg(g.GatherV2(np.arange(300, dtype=np.float32), ids, 0), name="embedded")
    [power] = g.tf1_loop(
        [g.input("n", np.int32)], lambda n: g.Less(n, 999), lambda n: [g.Mul(n, 2)]
    )
    g.Identity(power, name="doubled")
    g.NoOp(name="init_all_tables", after=[start, fill])
    path.write_bytes(g.graph.to_graph_def().SerializeToString())


class Workload:
    """Each method makes one call on objects that all threads share, and says if it was right."""

    def __init__(self, folder: Path) -> None:
        write_service(folder / "service.pb")
        self.service, self.spirals = tf2jax.load(folder), tf2jax.load(SPIRALS)
        self.ops = tf2jax.Context().ops
        self.points = np.random.default_rng(0).uniform(-1, 1, (POOL, 2)).astype(np.float32)
        self.logits = spirals_logits(self.points)
        self.mix: dict[Callable[[random.Random], bool], int] = {
            self.classify: 40,
            self.embed: 15,
            self.loop: 10,
            self.update: 15,
            self.eager: 19,
            self.fail: 1,
        }

    def classify(self, rng: random.Random, model: tf2jax.Model | None = None) -> bool:
        rows = _some_rows(rng)
        logits = (model or self.spirals).signatures.default(points=self.points[rows])["logits"]
        return (
            logits.shape == self.logits[rows].shape and abs(logits - self.logits[rows]).max() < 1e-4
        )

    def embed(self, rng: random.Random) -> bool:
        rows = _some_rows(rng)
        [values] = self.service.run(["embedded"], {"words": WORDS[rows]})
        return np.array_equal(values, -(np.arange(rows.start, rows.stop) % 300))

    def loop(self, rng: random.Random) -> bool:
        n = rng.randint(1, 999)
        [doubled] = self.service.run(["doubled"], {"n": n}, timeout=600)
        return doubled == n << (998 // n).bit_length()

    def update(self, rng: random.Random) -> bool:
        return self.service.run([], targets=["add"]) == []

    def eager(self, rng: random.Random) -> bool:
        x = self.points[_some_rows(rng)]
        return np.array_equal(self.ops.Mul(x, x).numpy(), x * x)

    def fail(self, rng: random.Random) -> bool:
        try:
            self.service.run(["embedded"], {"words": [b"unknown"] * rng.choice(USUAL_SIZES)})
        except tf2jax.InvalidArgumentError:
            return True
        return False

    def reload(self, rng: random.Random) -> bool:
        with tf2jax.load(SPIRALS) as model:
            return self.classify(rng, model)

    def serve(self, seed: int, calls: int, loads: int) -> Counter[tuple[str, bool]]:
        rng = random.Random(seed)
        jobs = rng.choices(list(self.mix), list(self.mix.values()), k=calls) + [self.reload] * loads
        rng.shuffle(jobs)
        return Counter((job.__name__, bool(job(rng))) for job in jobs)


def _some_rows(rng: random.Random) -> slice:
    """Most sizes recur, and the long tail of others never stops bringing new ones."""
    size = rng.choice(USUAL_SIZES) if rng.random() < 0.8 else min(int(8 / rng.random() - 7), POOL)
    start = rng.randint(0, POOL - size)
    return slice(start, start + size)


def _share(total: int, parts: int, part: int) -> int:
    return len(range(part, total, parts))


def soak(threads: int, calls: int, loads: int) -> list[str]:
    """What went wrong."""
    process, results, samples = psutil.Process(), Counter[tuple[str, bool]](), []
    print(f"{'calls':>9} {'loads':>6} {'CPU s':>6} {'MB':>6} {'objects':>8} {'files':>6}")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        work, parts = Workload(Path(folder)), ROUNDS * threads
        for number in range(ROUNDS):
            jobs = [
                pool.submit(
                    work.serve, part, _share(calls, parts, part), _share(loads, parts, part)
                )
                for part in range(number, parts, ROUNDS)
            ]
            results = sum((job.result() for job in jobs), results)
            gc.collect()
            megabytes, files = process.memory_info().rss / 1e6, process.num_fds()
            samples.append((megabytes, files))
            loaded = results["reload", True]
            print(
                f"{results.total() - loaded:9,} {loaded:6} {time.process_time():6.0f} "
                f"{megabytes:6.0f} {len(gc.get_objects()):8,} {files:6}",
                flush=True,
            )
        [total] = work.service.run(["total"])
    faults = [
        f"{count} wrong: {name}" for (name, is_right), count in results.items() if not is_right
    ]
    if total != results["update", True]:
        faults.append(f"{results['update', True]} updates added up to {total}")
    for name, halfway, last in zip(
        ("memory", "files"), samples[ROUNDS // 2 - 1], samples[-1], strict=True
    ):
        if last > halfway * (1 + MAX_GROWTH):
            faults.append(f"{name} grew from {halfway:.0f} to {last:.0f} in the second half")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--loads", type=int, default=500)
    faults = soak(**vars(parser.parse_args()))
    print("\n".join(faults) or "Every answer was right, and memory stayed flat.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
