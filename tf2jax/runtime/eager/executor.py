"""Runs eager calls in order, at once or on a thread of their own."""

import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from tf2jax.errors import InvalidArgumentError


class Queue(Protocol):
    """Calls that another device runs. It has each admitted, and releases it when it has ended."""

    def drain(self) -> None: ...


class Executor:
    """After an asynchronous call fails, every later one fails too until the error is cleared.

    With an `in_flight_limit`, submitting blocks while that many calls are pending.
    """

    def __init__(self, is_async: bool = False, in_flight_limit: int = 0) -> None:
        if in_flight_limit < 0:
            raise InvalidArgumentError("in_flight_limit cannot be negative; 0 means no limit")
        self.is_async = is_async
        self._slots = threading.Semaphore(in_flight_limit) if in_flight_limit else None
        self._worker = ThreadPoolExecutor(1, "tf2jax") if is_async else None
        self.error: BaseException | None = None
        self._queues: list[weakref.ref[Queue]] = []
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Executor(is_async={self.is_async})"

    def submit(self, call: Callable[[], Sequence[Any]], output_count: int) -> list[Future[Any]]:
        assert self._worker is not None
        self.admit()
        outputs: list[Future[Any]] = [Future() for _ in range(output_count)]
        self._worker.submit(self._run, call, outputs)
        return outputs

    def attach(self, queue: Queue) -> None:
        with self._lock:
            self._queues = [*(each for each in self._queues if each()), weakref.ref(queue)]

    def admit(self) -> None:
        self._raise_if_failed()
        if self._slots:
            self._slots.acquire()

    def release(self, count: int, error: BaseException | None) -> None:
        if self.error is None and error is not None:
            self.error = error
        if self._slots:
            self._slots.release(count)

    def wait(self) -> None:
        """Waits for all pending calls, and raises the first failure."""
        self.drain()
        self._raise_if_failed()

    def clear_error(self) -> None:
        """Accepts calls again. The outputs of those that failed stay failed."""
        self.drain()
        self.error = None

    def drain(self) -> None:
        """Waits for all pending calls, whether or not they succeed."""
        if self._worker is not None:
            self._worker.submit(lambda: None).result()
        for reference in self._queues:
            if queue := reference():
                queue.drain()

    def _raise_if_failed(self) -> None:
        if self.error is not None:
            raise self.error

    def _run(self, call: Callable[[], Sequence[Any]], outputs: list[Future[Any]]) -> None:
        try:
            self._raise_if_failed()
            for output, result in zip(outputs, call(), strict=True):
                output.set_result(result)
        except Exception as error:
            self.error = error
            for output in outputs:
                output.set_exception(error)
        finally:
            if self._slots:
                self._slots.release()
