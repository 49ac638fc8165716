"""Applies one function to many items on a pool of workers, replacing any that dies."""

import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Container, Generator, Sequence
from typing import Any, ClassVar

import psutil

from tf2jax.cluster.actors import TICK, Actor, launch, live_nodes
from tf2jax.cluster.connection import connect
from tf2jax.cluster.worker import quick, share_accelerators
from tf2jax.errors import CancelledError, Error, UnavailableError
from tf2jax.limits import check_deadline

MAX_DEATHS = 2
"""An item fails once so many workers have died on it alone, and so does a worker's start."""
_IN_FLIGHT = 2  # A worker finds its next item waiting.

type Maker = Callable[[], Callable[[Any], Any]]


class Mapper:
    THREADS: ClassVar = {"concurrency_groups": {"quick": 1}}

    def start(self, make: Maker, share: int, share_count: int) -> None:
        share_accelerators()
        if share_count > 1:
            _keep_to_share_of_cores(share, share_count)
        self._function = make()

    def apply(self, item: Any) -> Any:
        return self._function(item)

    @quick
    def ping(self) -> None:
        pass


class Pool[Key]:
    """Each worker calls `make` once, and its result on what `read` gives for a key.

    `read` and `write` run here, on a thread for each worker. By default each machine has a worker.
    """

    def __init__(
        self,
        make: Maker,
        read: Callable[[Key], Any],
        write: Callable[[Key, Any], object],
        size: int | None = None,
    ) -> None:
        self._make, self._read, self._write, self._size = make, read, write, size
        self._waiting: deque[Key] = deque()
        self._ended: queue.SimpleQueue[tuple[Key, Error | None] | Exception] = queue.SimpleQueue()
        self._actors: dict[int, Actor] = {}
        self._lock = threading.Lock()
        self._is_stopped = False
        self.replacements = 0

    def map(self, keys: Sequence[Key]) -> Generator[tuple[Key, Error | None]]:
        """Yields each key as it ends, with its error if it failed."""
        if not keys:
            return
        connect()
        nodes = live_nodes()
        ids = [node["NodeID"] for node in nodes if node["Resources"].get("CPU")]
        ids = ids or [node["NodeID"] for node in nodes]
        places = [ids[index % len(ids)] for index in range(min(self._size or len(ids), len(keys)))]
        self._waiting.extend(keys)
        threads = [
            threading.Thread(target=self._drive, args=(index, places), daemon=True)
            for index in range(len(places))
        ]
        try:
            for thread in threads:
                thread.start()
            for _ in keys:
                yield self._next_ended()
        finally:
            with self._lock:
                self._is_stopped = True
                self._waiting.clear()
                for actor in self._actors.values():
                    actor.kill()
            for thread in threads:
                thread.join()

    def _next_ended(self) -> tuple[Key, Error | None]:
        while True:
            check_deadline()
            with contextlib.suppress(queue.Empty):
                if isinstance(ended := self._ended.get(timeout=TICK), Exception):
                    raise ended
                return ended

    def _drive(self, index: int, places: Sequence[str]) -> None:
        held: deque[Key] = deque()
        deaths: dict[Key, int] = {}  # for the keys that have been under way at one
        try:
            while True:
                actor = self._start(index, places)
                try:
                    return self._feed(actor, held, deaths)
                except UnavailableError as error:
                    self.replacements += not self._is_stopped
                    if held[0] not in deaths:
                        deaths |= dict.fromkeys(held, 0)
                        continue
                    deaths[held[0]] += 1
                    if deaths[held[0]] >= MAX_DEATHS:
                        message = f"workers keep dying on it: {error.message}"
                        self._ended.put((held.popleft(), UnavailableError(message)))
        except Exception as error:
            self._ended.put(error)

    def _start(self, index: int, places: Sequence[str]) -> Actor:
        node, deaths = places[index], 0
        while True:
            with self._lock:
                if self._is_stopped:
                    raise CancelledError("the pool has stopped")
                if index in self._actors:
                    self._actors[index].kill()
                handle = launch(Mapper, node, may_move=True)
                actor = self._actors[index] = Actor(handle, f"worker {index}")
            try:
                actor.call("start", self._make, places[:index].count(node), places.count(node))
                return actor
            except UnavailableError:
                if (deaths := deaths + 1) >= MAX_DEATHS:
                    raise

    def _feed(self, actor: Actor, held: deque[Key], suspects: Container[Key]) -> None:
        """Returns when no key is left. `held` has the keys that are under way, oldest first.

        A suspect runs alone, since a crash can also lose the result before it.
        """
        results: deque[Any] = deque()
        while True:
            with contextlib.suppress(IndexError):
                while len(held) < _IN_FLIGHT:
                    held.append(self._waiting.popleft())
            if not held:
                return
            if len(results) < (1 if held[0] in suspects else len(held)):
                key = held[len(results)]
                try:
                    item = self._read(key)
                except Error as error:
                    held.remove(key)
                    self._ended.put((key, error))
                else:
                    results.append(actor.send("apply", item))
                continue
            try:
                value = actor.wait(results.popleft())
            except Error as error:
                if isinstance(error, UnavailableError) and not actor.is_alive():
                    raise
                self._ended.put((held.popleft(), error))
            else:
                self._write(held[0], value)
                self._ended.put((held.popleft(), None))


def _keep_to_share_of_cores(share: int, share_count: int) -> None:
    """XLA starts a thread for each core that it may use, and workers would fight over them."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        start = share * len(cores) // share_count
        own = cores[start : max((share + 1) * len(cores) // share_count, start + 1)]
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, own)
