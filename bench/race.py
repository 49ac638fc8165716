"""Runs the engines on one case in turns, so that a change in the machine's load hits them all."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median

import numpy as np

from bench.cases import Case
from bench.engines import BASELINES, OURS
from bench.worker import Worker

# Thread pools spin for a while after their last task.
SETTLING_SECONDS = 0.05


def race(
    name: str, case: Case, pythons: Mapping[str, str], rounds: int, seconds: float
) -> dict[str, Worker]:
    """`pythons` gives each engine's interpreter."""
    workers = {}
    with contextlib.ExitStack() as stack:
        for engine, python in pythons.items():
            workers[engine] = Worker(python, engine, name, case)
            stack.callback(workers[engine].close)
        for _ in range(rounds):
            for worker in workers.values():
                time.sleep(SETTLING_SECONDS)
                worker.take_turn(seconds)
    return workers


def speedup(ours: Worker, peer: Worker) -> float:
    """How many times faster we are: the median of the ratios within each round."""
    pairs = zip(peer.rounds, ours.rounds, strict=True)
    return median(median(theirs) / median(own) for theirs, own in pairs)


def speedups(workers: Mapping[str, Worker]) -> dict[str, float]:
    """Over each peer that ran, and over "TensorFlow", the faster of its two ways."""
    running = {engine: worker for engine, worker in workers.items() if worker.failure is None}
    ours = running.pop(OURS, None)
    if ours is None:
        return {}
    ratios = {engine: speedup(ours, worker) for engine, worker in running.items()}
    if baselines := [ratios[engine] for engine in BASELINES if engine in ratios]:
        ratios["TensorFlow"] = min(baselines)
    return ratios


def report(name: str, workers: Mapping[str, Worker]) -> str:
    ratios = speedups(workers)
    lines = [f"{name:28}{'ms':>9}{'speed-up':>10}{'error':>9}{'first result':>14}{'peak':>10}"]
    for engine, worker in workers.items():
        if worker.failure is not None:
            lines.append(f"  {engine:26}cannot run: {' '.join(worker.failure.split())[:100]}")
            continue
        milliseconds = 1e3 * median(map(median, worker.rounds))
        ratio = f"{ratios[engine]:.2f}x" if engine in ratios else ""
        lines.append(
            f"  {engine:26}{milliseconds:9.3f}{ratio:>10}{worker.error:9.0e}"
            f"{worker.first_result:12.2f} s{worker.peak_bytes / 1e6:7.0f} MB"
            + "  WRONG"
            * (not worker.is_close)
        )
    return "\n".join(lines)


def check_command(case: Case) -> tuple[str, bool]:
    """Runs the case through `tf2jax run`; returns a line for the report and whether it passed."""
    from tf2jax.formats.array_files import read_arrays

    command = [str(Path(sys.executable).with_name("tf2jax")), "run", case.model, "--device=cpu"]
    command += [f"--tags={','.join(case.tags)}"] if case.tags else []
    command += [f"--checkpoint={case.checkpoint}"] if case.checkpoint else []
    if case.signature is None:
        command += [f"--fetch={name}" for name in case.outputs]
    else:
        command += [f"--signature={case.signature}"]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", allow_pickle=False, **case.feeds())
        command += [f"--input={folder}/in.npz", f"--output={folder}/out.npz"]
        started = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if result.returncode:
            return f"  {'tf2jax run':26}cannot run: {' '.join(result.stderr.split())[:100]}", False
        outputs = read_arrays(f"{folder}/out.npz")
        assert isinstance(outputs, dict)
        error, is_close = case.check(outputs)
    return f"  {'tf2jax run':45}{error:9.0e}{seconds:12.2f} s" + "  WRONG" * (
        not is_close
    ), is_close
