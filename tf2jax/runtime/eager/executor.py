"""Runs eager calls in order, at once or on a thread of their own."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tf2jax.errors import InvalidArgumentError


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
        self._error: BaseException | None = None

    def __repr__(self) -> str:
        return f"Executor(is_async={self.is_async})"

    def submit(self, call: Callable[[], Sequence[Any]], output_count: int) -> list[Future[Any]]:
        assert self._worker is not None
        self._raise_if_failed()
        outputs: list[Future[Any]] = [Future() for _ in range(output_count)]
        if self._slots:
            self._slots.acquire()
        self._worker.submit(self._run, call, outputs)
        return outputs

    def wait(self) -> None:
        """Waits for all pending calls, and raises the first failure."""
        self.drain()
        self._raise_if_failed()

    def clear_error(self) -> None:
        """Accepts calls again. The outputs of those that failed stay failed."""
        self.drain()
        self._error = None

    def drain(self) -> None:
        """Waits for all pending calls, whether or not they succeed."""
        if self._worker is not None:
            self._worker.submit(lambda: None).result()

    def _raise_if_failed(self) -> None:
        if self._error is not None:
            raise self._error

    def _run(self, call: Callable[[], Sequence[Any]], outputs: list[Future[Any]]) -> None:
        try:
            self._raise_if_failed()
            for output, result in zip(outputs, call(), strict=True):
                output.set_result(result)
        except Exception as error:
            self._error = error
            for output in outputs:
                output.set_exception(error)
        finally:
            if self._slots:
                self._slots.release()
