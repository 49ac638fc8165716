"""A process that holds one engine's model, and times it whenever its turn comes.

Importing TensorFlow takes seconds, so an engine's `Host` does it once and forks for each model.
"""

import contextlib
import gc
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from bench.cases import CACHE, Case
from bench.engines import ENGINES, FOR_ONE_SHAPE, PEERS, Run
from bench.environment import call_in

_WARM_UP_SECONDS = 1.0
_LONG_CALL_SECONDS = 0.05
_IMPORTS = {"openvino": "numpy", **dict.fromkeys(PEERS.keys() - {"openvino"}, "tensorflow")}


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """Durations of calls for about this long. A short first one only refills the caches."""
    durations: list[float] = []
    first, end = True, time.perf_counter() + seconds
    while not durations or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        duration = time.perf_counter() - start
        if not first or duration > _LONG_CALL_SECONDS:
            durations.append(duration)
        first = False
    return durations


def peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def warm_up(call: Callable[[], object], seconds: float = _WARM_UP_SECONDS) -> None:
    """Engines compile some code only once it proves hot, which must not land in a timed turn."""
    before: list[float] = []
    for _ in range(5):
        durations = time_calls(call, seconds)
        recent = durations if len(durations) > 1 else before + durations
        if len(recent) > 1 and max(recent) < max(3 * min(recent), 0.02):
            return
        before = durations


def serve(engine: str, forks: str) -> None:
    """Answers each line of JSON with another. A line is a case to open, or a turn's length."""
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)  # Engines print what they like.
        if not forks:
            return _serve_model(engine, replies)
        importlib.import_module(_IMPORTS.get(engine, "numpy"))
        print(json.dumps({}), file=replies)
        while sys.stdin.readline():
            if (child := os.fork()) == 0:
                try:
                    _serve_model(engine, replies)
                finally:
                    os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            print(json.dumps({"status": status}), file=replies)


def _serve_model(engine: str, replies: TextIO) -> None:
    print(json.dumps({"pid": os.getpid()}), file=replies)
    run: Run | None = None
    for request in map(json.loads, sys.stdin):
        try:
            if "case" in request:
                case = Case.read(Path(request["case"]))
                feeds = case.feeds()
                if run is None or engine in FOR_ONE_SHAPE:
                    run = ENGINES[engine](case)
                reply = _open(case, run, request["warm_up"])
            else:
                assert run is not None
                reply = {"durations": time_calls(lambda: run(feeds), request["seconds"])}  # noqa: B023
        except Exception as failure:
            traceback.print_exc()
            reply = {"failure": f"{type(failure).__name__}: {failure}"}
        print(json.dumps(reply), file=replies)


def _open(case: Case, run: Run, warm_up_seconds: float) -> dict[str, Any]:
    feeds = case.feeds()
    outputs = run(feeds)
    finished = time.time()
    checks = [case.check(outputs), *(case.check(run(feeds), n + 1) for n in range(1, case.calls))]
    warm_up(lambda: run(feeds), warm_up_seconds)
    if case.calls == 1:  # Some code is compiled only now.
        checks.append(case.check(run(feeds)))
    errors, verdicts = zip(*checks, strict=True)
    gc.collect()
    report = {"finished": finished, "error": max(errors), "is_close": all(verdicts)}
    return report | {"peak": peak_bytes()}


class Host:
    """An engine's process. Unless it `forks`, it serves one model only."""

    def __init__(self, python: str, engine: str, log_name: str, forks: bool = True) -> None:
        log_path = CACHE / "logs" / f"{log_name}.log"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        command, variables = call_in(python, serve, engine, "yes" * forks)
        self.forks, started = forks, time.time()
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
        self.greeting = self.reply()
        self.start_up_seconds = time.time() - started

    def ask(self, **request: Any) -> dict[str, Any]:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request) + "\n")
        return self.reply()

    def reply(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        return json.loads(line) if line else {"status": self._process.wait()}

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


class Worker:
    """Loads a case and waits for its first result. `failure` says why there is none."""

    def __init__(
        self,
        python: str,
        engine: str,
        name: str,
        case: Case,
        host: Host | None = None,
        warm_up_seconds: float = _WARM_UP_SECONDS,
    ) -> None:
        self._host = host or Host(python, engine, f"{name}-{engine}", forks=False)
        self._warm_up_seconds = warm_up_seconds
        started = time.time() - self._host.start_up_seconds
        self._pid = (self._host.ask() if self._host.forks else self._host.greeting).get("pid")
        self.first_result: float = self.open(case).get("finished", started) - started

    def open(self, case: Case) -> dict[str, Any]:
        """Moves on to another case of the same model."""
        self.failure: str | None = None
        self.rounds: list[list[float]] = []
        report = self._ask(case=str(case.folder), warm_up=self._warm_up_seconds)
        self.error: float = report.get("error", float("nan"))
        self.is_close: bool = report.get("is_close", False)
        self.peak_bytes: int = report.get("peak", 0)
        return report

    def take_turn(self, seconds: float) -> None:
        if self.failure is None and (durations := self._ask(seconds=seconds).get("durations")):
            self.rounds.append(durations)

    def _ask(self, **request: Any) -> dict[str, Any]:
        reply = self._host.ask(**request) if self._pid else {"failure": "its process has ended"}
        self.failure = reply.get("failure")
        if "status" in reply:
            self._pid, self.failure = None, f"its process ended with status {reply['status']}"
        return reply

    def close(self) -> None:
        if not self._host.forks:
            self._host.close()
        elif self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._pid = None
            while "status" not in self._host.reply():
                pass
