"""Tells pending work, and whoever asked to know, that it is no longer wanted."""

import itertools
import threading
from collections.abc import Callable

from tf2jax.errors import InvalidArgumentError


class CancellationManager:
    """A function that has yet to start under a cancelled manager is CANCELLED. Plain ops run."""

    def __init__(self) -> None:
        self._is_cancelled = False
        self._tokens = itertools.count()
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<CancellationManager{', cancelled' * self._is_cancelled}>"

    @property
    def is_cancelled(self) -> bool:
        return self._is_cancelled

    def start_cancel(self) -> None:
        """Calls each callback once, on this thread. One that raises does not stop the others."""
        with self._lock:
            self._is_cancelled = True
            callbacks, self._callbacks = self._callbacks, {}
        errors = []
        for callback in callbacks.values():
            try:
                callback()
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def get_token(self) -> int:
        return next(self._tokens)

    def register_callback(self, token: int, callback: Callable[[], object]) -> bool:
        """False if cancelling has begun, in which case `callback` is never called."""
        with self._lock:
            if token in self._callbacks:
                raise InvalidArgumentError(f"token {token} is in use; get another from get_token")
            if not self._is_cancelled:
                self._callbacks[token] = callback
            return not self._is_cancelled

    def deregister_callback(self, token: int) -> bool:
        """False if cancelling has begun, so that the callback has been or will be called."""
        with self._lock:
            self._callbacks.pop(token, None)
            return not self._is_cancelled
