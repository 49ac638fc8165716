"""A process that holds one engine's model, and times it whenever its turn comes."""

import gc
import json
import os
import resource
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.cases import CACHE, Case
from bench.engines import ENGINES
from bench.environment import call_in

_WARM_UP_SECONDS = 1.0


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """Durations of calls for about this long, after one that refills the caches."""
    call()
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while not durations or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
    return durations


def peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def warm_up(call: Callable[[], object]) -> None:
    """Engines compile some code only once it proves hot, which must not land in a timed turn."""
    for _ in range(5):
        durations = time_calls(call, _WARM_UP_SECONDS)
        if len(durations) > 2 and max(durations) < max(3 * min(durations), 0.02):
            return


def serve(engine: str, folder: str) -> None:
    """Answers each line of input, a number of seconds, with a line of JSON."""
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)  # Engines print what they like.
        try:
            case = Case.read(Path(folder))
            feeds, run = case.feeds(), ENGINES[engine](case)
            outputs = run(feeds)
            finished = time.time()
            error, is_close = case.check(outputs)
            warm_up(lambda: run(feeds))
        except Exception as failure:
            traceback.print_exc()
            print(json.dumps({"failure": f"{type(failure).__name__}: {failure}"}), file=replies)
            return
        gc.collect()
        peak = peak_bytes()
        report = {"finished": finished, "error": error, "is_close": is_close, "peak": peak}
        print(json.dumps(report), file=replies)
        for line in sys.stdin:
            print(json.dumps(time_calls(lambda: run(feeds), float(line))), file=replies)


class Worker:
    """Starts the process and waits for its first result. `failure` says why there is none."""

    def __init__(self, python: str, engine: str, name: str, case: Case) -> None:
        log_path = CACHE / "logs" / f"{name}-{engine}.log"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        self.failure: str | None = None
        self.rounds: list[list[float]] = []
        command, variables = call_in(python, serve, engine, str(case.folder))
        started = time.time()
        with log_path.open("w") as log:
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                bufsize=1,
            )
        report = self._reply() or {}
        self.failure = report.get("failure", self.failure)
        self.first_result: float = report.get("finished", started) - started
        self.error: float = report.get("error", float("nan"))
        self.is_close: bool = report.get("is_close", False)
        self.peak_bytes: int = report.get("peak", 0)

    def take_turn(self, seconds: float) -> None:
        if self.failure is None and self._process.poll() is None:
            print(seconds, file=self._process.stdin)
        if self.failure is None and (durations := self._reply()):
            self.rounds.append(durations)

    def _reply(self) -> Any:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        self.failure = f"its process ended with status {self._process.wait()}"
        return None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
