"""Runs a region whose loops outlast their fuel, so that a timeout or Ctrl-C can end it."""

import concurrent.futures
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.fuel import FULL, STOP
from tf2jax.limits import check_deadline
from tf2jax_kernels.threads import on_new_thread

_CHUNK_SECONDS = 0.05
_POLL_SECONDS = 0.02
_MOST_FUEL = 1 << 30
_MOST_GROWTH = 4


class OutOfFuel(Exception):
    """A compiled loop was cut short, so its region's results mean nothing."""


class _Supply:
    """Hands one run as much fuel at a time as lasts it about `_CHUNK_SECONDS`."""

    def __init__(self) -> None:
        self.is_stopped = self.was_needed = False
        self._amount, self._since = FULL, time.monotonic()

    def take(self) -> int:
        now = time.monotonic()
        growth = _CHUNK_SECONDS / max(now - self._since, _CHUNK_SECONDS / _MOST_GROWTH)
        self._amount = min(max(int(self._amount * growth), 1), _MOST_FUEL)
        self._since, self.was_needed = now, True
        return STOP if self.is_stopped else self._amount


# XLA calls back on threads of its own, so each run passes it a ticket to its supply.
_supplies: dict[int, _Supply] = {}
_tickets = itertools.count()
NO_TICKET = np.asarray(-1, np.int32)


def _take(ticket: Any, level: Any) -> np.int32:
    return np.int32(_supplies[int(ticket)].take())


def stage_refuel(ticket: Any, level: Any) -> Any:
    # The level is passed only so that XLA cannot lift the call out of its loop.
    return jax.pure_callback(_take, jax.ShapeDtypeStruct((), np.int32), ticket, level)


def run_watched(executable: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, bool]:
    """Calls it with a ticket as its last argument. Also tells whether its loops ran long.

    It runs on another thread, so that this one is free to notice signals and its deadline.
    """
    ticket = next(_tickets) % (1 << 31)
    supply = _supplies[ticket] = _Supply()

    def call() -> Any:
        try:
            with jax.enable_x64(True):
                return jax.block_until_ready(executable(*arguments, np.asarray(ticket, np.int32)))
        finally:
            del _supplies[ticket]

    futures = []
    try:
        futures.append(on_new_thread(call))
        while concurrent.futures.wait(futures, _POLL_SECONDS).not_done:
            check_deadline()
    finally:
        supply.is_stopped = True
        concurrent.futures.wait(futures)
    return futures[0].result(), supply.was_needed
