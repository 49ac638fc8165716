"""Runs jobs in an installed TensorFlow, for `check` and `bench` to compare with.

It gets a process of its own, which keeps its log, its crashes and its memory apart from ours. That
process imports this module, so nothing here may import JAX.
"""

import contextlib
import importlib
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from tf2jax.api.tools.timing import Timing, measure
from tf2jax.errors import FailedPreconditionError, UnavailableError
from tf2jax.formats.file_access import FileAccess

_MOST_ERROR_CHARACTERS = 600


class Job(NamedTuple):
    graph_def: bytes
    start_up: list[tuple[list[str], dict[str, bytes]]]
    feeds: dict[str, np.ndarray]
    fetches: list[str]
    targets: list[str]
    files: FileAccess  # TensorFlow itself knows no such bounds


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


class TensorFlow:
    """Each job starts afresh in a new session, on the CPU unless `use_gpu` is set."""

    def __init__(self, use_gpu: bool = False) -> None:
        if not has_tensorflow():
            raise FailedPreconditionError(
                "TensorFlow is not installed; install it, or compare with a file of reference "
                "outputs, another device or another precision"
            )
        self._use_gpu = use_gpu
        self._resources = contextlib.ExitStack()
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        paths = os.pathsep.join(path for path in sys.path if path)
        environment = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", **os.environ, "PYTHONPATH": paths}
        # With -P, a tensorflow.py that came with the model is not imported from this folder.
        command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )
        self._resources.enter_context(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()

    @property
    def name(self) -> str:
        """Waits until TensorFlow has been imported."""
        return f"TensorFlow {self._ask(_version)}"

    def run(self, job: Job) -> list[np.ndarray]:
        return self._ask(_run, job, self._use_gpu)

    def time(self, job: Job, seconds: float, calls: int | None) -> Timing:
        return self._ask(_time, job, self._use_gpu, seconds, calls)

    def _ask[R](self, function: Callable[..., R], *arguments: Any) -> R:
        assert self._process.stdin is not None and self._process.stdout is not None
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            result: R
            result, problem = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UnavailableError(f"TensorFlow ended with status {status}: {last_words}") from None
        if problem is not None:
            raise UnavailableError(f"TensorFlow cannot run this: {problem}")
        return result


def serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A graph may print.
    requests = os.fdopen(sys.stdin.fileno(), "rb")
    reply: tuple[Any, str | None]
    while requests.peek():
        function, arguments = pickle.load(requests)
        try:
            reply = function(*arguments), None
        except Exception as error:
            reply = None, _gist(error)
        pickle.dump(reply, replies)
        replies.flush()


def _gist(error: Exception) -> str:
    """A session puts a long stack trace before the cause, which it keeps as the context."""
    cause = error.__context__ if hasattr(error.__context__, "error_code") else error
    return " ".join(str(cause).split())[:_MOST_ERROR_CHARACTERS] or type(error).__name__


def _version() -> str:
    return str(importlib.import_module("tensorflow").__version__)


def _start(job: Job, use_gpu: bool) -> Callable[[], Any]:
    v1 = importlib.import_module("tensorflow").compat.v1
    config = v1.ConfigProto(allow_soft_placement=True, device_count={} if use_gpu else {"GPU": 0})
    with v1.Graph().as_default():
        v1.import_graph_def(v1.GraphDef.FromString(job.graph_def), name="")
        session = v1.Session(config=config)
    for steps, feeds in job.start_up:
        session.run(steps, feeds)
    wanted = [*job.fetches, *job.targets]
    return lambda: session.run(wanted, job.feeds)[: len(job.fetches)]


def _run(job: Job, use_gpu: bool) -> list[np.ndarray]:
    arrays = [np.asarray(y, object if type(y) is bytes else None) for y in _start(job, use_gpu)()]
    # Quantised tensors come as records of one integer.
    return [y[y.dtype.names[0]] if y.dtype.names else y for y in arrays]


def _time(job: Job, use_gpu: bool, seconds: float, calls: int | None) -> Timing:
    started = time.perf_counter()
    call = _start(job, use_gpu)
    return measure(call, time.perf_counter() - started, seconds, calls)
