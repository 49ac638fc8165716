"""Threads that can start after the main one has ended, as a server's may. A pool's cannot."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def on_new_thread[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tf2jax").start()
    return future
