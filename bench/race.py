"""Runs the engines on one model in turns, so that a change in the machine's load hits them all."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

from bench.cases import Case
from bench.engines import OURS, PEERS
from bench.worker import Host, Worker

# Thread pools spin for a while after their last task.
SETTLING_SECONDS = 0.03
# TensorFlow peaks at fourteen times the size of a frozen graph.
_BYTES_PER_MODEL_BYTE = 15
_BYTES_PER_PROCESS = 500e6

type Figures = dict[str, Any]
"""`failure`, or else `ms`, `error`, `is_close`, `peak`, `ratio` (its time over ours) and more."""


class Race(contextlib.ExitStack):
    """`pythons` gives each engine's interpreter. An engine gets `seconds` of timing on a case."""

    def __init__(self, pythons: Mapping[str, str], rounds: int, seconds: float) -> None:
        super().__init__()
        self._pythons, self._rounds, self._seconds = pythons, rounds, seconds
        self._hosts: dict[str, Host] = {}

    def run(self, name: str, cases: list[Case]) -> list[dict[str, Figures]]:
        """Each engine's figures for each of one model's cases."""
        figures: list[dict[str, Figures]] = [{} for _ in cases]
        others = [engine for engine in self._pythons if engine != OURS]
        with contextlib.closing(self._start(OURS, name, cases[0])) as ours:
            current = cases[0]
            for engines in list(itertools.batched(others, engines_at_once(current))) or [()]:
                with contextlib.ExitStack() as stack:
                    workers = {}
                    for engine in engines:
                        workers[engine] = self._start(engine, name, cases[0])
                        stack.callback(workers[engine].close)
                    for case, found in zip(cases, figures, strict=True):
                        for worker in workers.values() if case is not cases[0] else ():
                            worker.open(case)
                        if case is not current:
                            ours.open(current := case)
                        found.update(self._take_turns({OURS: ours} | workers, case is cases[0]))
        return figures

    def _start(self, engine: str, name: str, case: Case) -> Worker:
        python = self._pythons[engine]
        if engine not in self._hosts:
            self._hosts[engine] = Host(python, engine, engine)
            self.callback(self._hosts[engine].close)
        # Only our regions behind a host op wait to compile until they prove hot.
        warm_up = self._seconds / (5 if engine in PEERS else 1)
        return Worker(python, engine, name, case, self._hosts[engine], warm_up)

    def _take_turns(self, workers: Mapping[str, Worker], is_first: bool) -> dict[str, Figures]:
        ours = workers[OURS]
        ours.rounds.clear()
        for _ in range(self._rounds):
            for worker in workers.values():
                if worker.failure is None:
                    time.sleep(SETTLING_SECONDS)
                    worker.take_turn(self._seconds / self._rounds)
        return {engine: _figures(worker, ours, is_first) for engine, worker in workers.items()}


def engines_at_once(case: Case) -> int:
    """How many fit into the free memory, with a quarter of it to spare."""
    each = _BYTES_PER_PROCESS + _BYTES_PER_MODEL_BYTE * case.model_bytes()
    return max(1, int(0.75 * psutil.virtual_memory().available / each))


def _figures(worker: Worker, ours: Worker, is_first: bool) -> Figures:
    if worker.failure is not None:
        return {"failure": " ".join(worker.failure.split())[:200]}
    times = list(map(median, worker.rounds))
    figures = {"ms": 1e3 * median(times), "error": worker.error, "is_close": worker.is_close}
    if ours.failure is None:
        pairs = zip(times, ours.rounds, strict=True)
        figures["ratio"] = median(theirs / median(own) for theirs, own in pairs)
    return figures | ({"peak": worker.peak_bytes, "first": worker.first_result} if is_first else {})


def check_command(case: Case) -> Figures:
    """Runs the case through `tf2jax run`."""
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
            return {"failure": " ".join(result.stderr.split())[:200]}
        outputs = read_arrays(f"{folder}/out.npz")
        assert isinstance(outputs, dict)
        error, is_close = case.check(outputs)
    return {"error": error, "is_close": is_close, "first": seconds}
