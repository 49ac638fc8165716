"""Checks and times the models on a GPU beside DeepMind's tf2jax, with and without each path that
TF2JAX_UNMEASURED turns on.

`--prepare` writes bench/.cache/gpu on any machine; with that folder, the rest needs neither
TensorFlow nor a network. Errors are against tf2jax on the CPU, and the exit status is 1 if one is
too large or a run of tf2jax fails.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from bench import gpu_build, weightless
from bench.cases import TOLERANCE, relative_error
from bench.environment import call_in, peers_python
from bench.gpu_jobs import REFERENCE, Job, Timing, matrix_rates, run_together
from bench.gpu_rows import FOLDER, PEER, ROWS, Row

MOST_ERROR = {"highest": TOLERANCE, "default": 2e-2, PEER: 2e-2, "bfloat16": 2e-1}
_USELESS_PATH = {"default": "attention", "bfloat16": "scaled"}


def jobs_for(row: Row, checks_highest: bool) -> Iterator[Job]:
    yield Job(row, REFERENCE)
    if row.peer_file(FOLDER).exists():
        yield Job(row, PEER)
    if checks_highest:
        yield Job(row, "highest")
    for precision, useless in _USELESS_PATH.items():
        paths = tuple(path for path in row.paths if path != useless)
        for chosen in dict.fromkeys([(), *((path,) for path in paths), paths]):
            yield Job(row, precision, chosen)


class Report:
    """Prints a line for each job. A row's reference and peer must come before its other jobs."""

    def __init__(self, rates: dict[str, float]) -> None:
        self.has_failed = False
        self._rates = rates
        self._timings: dict[Job, Timing] = {}
        self._speedups: dict[str, list[float]] = defaultdict(list)
        print(
            *(f"{dtype} products: {rate / 1e12:.3g} TFLOP/s" for dtype, rate in rates.items()),
            sep="\n",
        )
        print("Times are in ms, each with the speed-up over the peer.")
        titles = f"{'on the device':>18}{'with NumPy':>18}{'error':>8}{'first call':>12}"
        print(f"{'model':22}{'precision':11}{'paths':18}{titles}", flush=True)

    def add(self, job: Job, result: Timing | str) -> None:
        line = f"{job.row.name:22}{job.precision:11}{','.join(job.paths) or '-':18}"
        if isinstance(result, str):
            self.has_failed |= job.precision != PEER
            return print(line + result, flush=True)
        self._timings[job] = result
        reference = self._timings.get(Job(job.row, REFERENCE))
        if job.precision == REFERENCE:
            return None
        peer = self._timings.get(Job(job.row, PEER))
        for kind in "on_device", "with_numpy":
            seconds = getattr(result, kind)
            ratio = f"{getattr(peer, kind) / seconds:.2f}x" if peer else ""
            line += f"{1e3 * seconds:10.3f}{ratio:>8}"
        error = relative_error(result.outputs, reference.outputs) if reference else float("nan")
        line += f"{error:8.0e}{result.first_call:10.1f} s"
        if job.row.flops:
            rate = self._rates["bfloat16" if job.precision == "bfloat16" else "float32"]
            line += f"  {job.row.flops / result.on_device / rate:.0%} of the rate"
        # Rounding may rightly change a chosen token.
        is_judged = job.precision == "highest" or all(
            y.dtype.kind == "f" for y in result.outputs.values()
        )
        if is_judged and not error <= MOST_ERROR[job.precision]:
            self.has_failed |= job.precision != PEER
            line += "  WRONG"
        elif peer and job.precision in _USELESS_PATH:
            self._note(job, peer.on_device / result.on_device)
        return print(line, flush=True)

    def _note(self, job: Job, speedup: float) -> None:
        if not job.paths:
            self._speedups[f"{job.precision}, all paths off"].append(speedup)
        if set(job.row.paths) - set(job.paths) <= {_USELESS_PATH[job.precision]}:
            self._speedups[f"{job.precision}, all paths on"].append(speedup)

    def summarize(self) -> None:
        for setting, speedups in sorted(self._speedups.items()):
            mean, count = geometric_mean(speedups), len(speedups)
            print(f"{setting}: {mean:.2f}x the peer on the device, over {count} rows")


def measure(rows: list[Row], args: argparse.Namespace) -> bool:
    deadline = time.monotonic() + args.budget
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The processes share the card.
    report = Report(matrix_rates(args.device))
    # The highest precision is slow, so a model's smallest row checks it.
    smallest = {row.model: row for row in sorted(rows, reverse=True, key=lambda row: row.batch)}
    jobs = [job for row in rows for job in jobs_for(row, row is smallest[row.model])]
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for wave in map(list, itertools.batched(jobs, args.jobs)):
            results: list[Timing | str] = ["out of time"] * len(wave)
            if time.monotonic() < deadline:
                for row in (job.row for job in wave if not job.row.folder(root).exists()):
                    weightless.restore(row.folder(FOLDER), row.folder(root))
                results = run_together(wave, root, args.device, args.seconds, deadline)
            for job, result in zip(wave, results, strict=True):
                report.add(job, result)
    report.summarize()
    return not report.has_failed


def main() -> int:
    models = list(dict.fromkeys(row.model for row in ROWS))
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", choices=models, help="default: all")
    parser.add_argument("--prepare", action="store_true", help="only build what is missing")
    parser.add_argument("--peers-python", help="an existing environment's interpreter")
    parser.add_argument("--device", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--jobs", type=int, default=14, help="how many compile at once")
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of one timing")
    parser.add_argument("--budget", type=float, default=440, help="seconds until it gives up")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    rows = [row for row in ROWS if row.model in (args.models or models)]
    missing = {row.model: None for row in rows if not (row.folder(FOLDER) / "case.json").exists()}
    if not args.prepare:
        if missing:
            parser.error(f"first run: python -m bench.gpu --prepare {' '.join(missing)}")
        return int(not measure(rows, args))
    for name in missing:
        print(f"Building {name}", flush=True)
        command, variables = call_in(args.peers_python or peers_python(), gpu_build.build, name)
        if subprocess.run(command, env=variables).returncode:
            sys.exit(f"bench: could not build {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
