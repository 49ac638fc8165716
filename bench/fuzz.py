"""Feeds the parsers damaged inputs: `python -m bench.fuzz --seconds 1200`.

Each target runs in a child process, so a crash or a hang is one more finding and the run goes on.
All times are CPU times, so a busy machine neither shortens a run nor looks like a hang.
"""

import argparse
import faulthandler
import multiprocessing
import resource
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from tests.safety.targets import TARGETS, is_accepted
from tf2jax import limits
from tf2jax.runtime.region import Region

HANG_SECONDS = 30
MEMORY_BYTES = 4 << 30
PROGRESS = np.dtype([("seconds", float), ("inputs", int), ("accepted", int), ("faults", int)])


def open_progress(folder: Path, name: str) -> np.void:
    """Counters in a mapped file, which outlive the process that writes them."""
    path = folder / f"{name}.progress"
    return np.memmap(path, PROGRESS, "r+" if path.exists() else "w+", shape=1)[0]


def try_inputs(name: str, seconds: float, first_seed: int, folder: Path) -> None:
    progress, places = open_progress(folder, name), set()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # A hang dumps the stack, then is fatal.
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(limits, "time", SimpleNamespace(monotonic=time.process_time)),
        # Compiling would take nearly all the time, and it is the parsers that are on trial.
        mock.patch.object(Region, "_runner_for", lambda *_: None),
    ):
        attempt = TARGETS[name](Path(scratch))
        while progress["seconds"] < seconds:
            started, seed = time.process_time(), first_seed + int(progress["inputs"])
            progress["inputs"] += 1
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
            try:
                progress["accepted"] += is_accepted(attempt, seed)
            except Exception as error:
                progress["faults"] += 1
                frames = traceback.extract_tb(error.__traceback__)[-2:]
                place = (type(error), *((frame.filename, frame.lineno) for frame in frames))
                if place not in places:
                    places.add(place)
                    traceback.print_exception(error, limit=-4, chain=False)
            progress["seconds"] += time.process_time() - started


def fuzz(name: str, seconds: float, first_seed: int, folder: Path) -> int:
    """The number of inputs that caused a crash, a hang or a foreign exception."""
    progress = open_progress(folder, name)
    while progress["seconds"] < seconds:
        before = int(progress["inputs"])
        child = multiprocessing.get_context("spawn").Process(
            target=try_inputs, args=(name, seconds, first_seed, folder)
        )
        child.start()
        child.join()
        if child.exitcode:
            if progress["inputs"] == before:
                raise RuntimeError(f"the target {name} does not start")
            progress["faults"] += 1
            seed = first_seed + progress["inputs"] - 1
            print(f"{name}: exit code {child.exitcode} with seed {seed}", file=sys.stderr)
    spent, inputs, accepted, faults = progress.item()
    print(
        f"{name}: {spent / 60:.1f} min, {inputs:,} inputs, {accepted:,} accepted, {faults} faults"
    )
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--seconds", type=float, default=30, help="for each target; 0 only reports")
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--jobs", type=int, default=2, help="targets at a time")
    parser.add_argument("--progress", type=Path, help="a folder in which to resume a stopped run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        folder = args.progress or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        names = args.target or TARGETS
        return int(
            sum(pool.map(lambda name: fuzz(name, args.seconds, args.seed, folder), names)) > 0
        )


if __name__ == "__main__":
    sys.exit(main())
