"""A context's membership of a cluster."""

import contextlib
import itertools
import math
import secrets
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax.cluster.actors import TICK, Actor, ticks
from tf2jax.cluster.connection import connect
from tf2jax.cluster.distributed import DirectCollectives, Seat
from tf2jax.cluster.link import Link
from tf2jax.cluster.server_defs import Task, as_server_def, list_tasks, own_task
from tf2jax.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnavailableError,
)
from tf2jax.limits import check_deadline
from tf2jax.runtime.devices import Device, parse_name
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.routing import DIRECT_COLLECTIVES

_RETRY_SECONDS = 1.0


class Terms(NamedTuple):
    """On which a context joins the tasks."""

    keep_alive_secs: float
    timeout_ms: float
    retries: int = 0
    clear_existing_contexts: bool = False


class Client:
    """It refers to its context weakly, and ends its sessions when the context goes."""

    _own: Task

    def __init__(self, context: Context) -> None:
        self.id = secrets.randbits(63) | 1
        self._context = weakref.ref(context)
        self._links: dict[Task, Link] = {}
        self._leader: tuple[Task, Actor] | None = None
        self._tasks: list[Task] = []
        self._keep_alive = 0.0
        self._is_closed = threading.Event()
        # Only a flag is set, since a collection may come in the middle of a call into Ray.
        self._finalizer = weakref.finalize(context, self._is_closed.set)
        self._tender = threading.Thread(target=self._tend, name="tf2jax-cluster", daemon=True)

    def join(self, server_def: Any, terms: Terms) -> None:
        """Keeps the sessions on tasks that are as they were. If it fails, nothing has changed."""
        server_def = as_server_def(server_def)
        for name, value in terms._asdict().items():
            if not (isinstance(value, int | float) and value >= 0):
                raise InvalidArgumentError(f"{name} cannot be {value!r}")
        own, tasks = own_task(server_def), list_tasks(server_def.cluster)
        if self._tasks and own.name != self._own.name:
            raise InvalidArgumentError(
                f"an update cannot turn {self._own.name} into {own.name}; use set_server_def"
            )
        config, context = server_def.default_session_config, self._context()
        assert context is not None
        filters = [*config.device_filters, *context.config.device_filters]
        others = [task for task in tasks if task != own and _passes(task, filters)]
        is_isolated = config.isolate_session_state or context.config.isolate_session_state
        connect()
        for link in self._links.values():
            link.drain()
        for attempt in itertools.count():
            try:
                links = self._open(context, others, terms, is_isolated)
                break
            except (DeadlineExceededError, UnavailableError):
                if attempt >= terms.retries:
                    raise
                time.sleep(0 if terms.timeout_ms else _RETRY_SECONDS)
        gone = [link for link in self._links.values() if links.get(link.task) is not link]
        self._own, self._tasks, self._links = own, tasks, links
        self._keep_alive = terms.keep_alive_secs
        self._choose_leader()
        direct = context.extensions.setdefault(DIRECT_COLLECTIVES, DirectCollectives())
        direct.seats = {task.name: link.seat for task, link in links.items() if link.seat}
        context.set_devices(own.name, [each for link in links.values() for each in link.devices])
        for link in gone:
            link.close()
            for other in links.values():
                other.forget(link)
        if self._tender.ident is None:
            self._tender.start()

    def close(self) -> None:
        self._finalizer()
        if self._tender.is_alive():
            self._tender.join()

    def check_alive(self, name: str) -> bool:
        task = self._find_task(name)
        if task == self._own:
            return True
        actor = Actor.find(task.address, str(task))
        return actor is not None and actor.is_alive()

    def insert(self, key: str, value: bytes | str) -> None:
        if not isinstance(value, bytes | str):
            raise InvalidArgumentError(f"a value is bytes or text, not {type(value).__name__}")
        data = value.encode() if isinstance(value, str) else value
        self._coordinator.call("coordinate", "insert", _normal(key), data)

    def get(self, key: str, timeout_ms: float) -> bytes:
        for seconds, _ in _short_waits(timeout_ms):
            value = self._coordinator.call("coordinate_and_wait", "get", _normal(key), seconds)
            if value is not None:
                return bytes(value)
        raise DeadlineExceededError(f"nobody has set the key {key!r} in {timeout_ms:g} ms")

    def delete(self, key: str) -> None:
        self._coordinator.call("coordinate", "delete", _normal(key))

    def wait_at_barrier(self, name: str, timeout_ms: float, names: Sequence[str] | None) -> None:
        own = self._own
        peers = [task for task in self._tasks if task.job == own.job]
        expected = [task.name for task in (peers if names is None else map(self._find_task, names))]
        if own.name not in expected:
            raise InvalidArgumentError(f"the barrier's tasks must include this one, {own.name}")
        for wait in _short_waits(timeout_ms):
            arrival = "arrive", name, own.name, expected, *wait
            if self._coordinator.call("coordinate_and_wait", *arrival):
                return

    @property
    def _coordinator(self) -> Actor:
        if self._leader is None:
            raise FailedPreconditionError("no task of the cluster has a Server to keep its keys")
        return self._leader[1]

    def _choose_leader(self) -> None:
        """The first task that has a server, so that all clients of a cluster agree on it."""
        if self._leader and self._leader[0] in self._tasks and self._leader[1].is_alive():
            return
        self._leader = None
        for task in self._tasks:
            link = self._links.get(task)
            if actor := link.actor if link else Actor.find(task.address, str(task)):
                self._leader = task, actor
                return

    def _find_task(self, name: str) -> Task:
        wanted = {"replica": "0", **parse_name(name)}
        for task in self._tasks:
            if parse_name(task.name).items() <= wanted.items():
                return task
        known = ", ".join(task.name for task in self._tasks)
        raise InvalidArgumentError(f"there is no task {name!r}; the tasks are {known}")

    def _open(
        self, context: Context, tasks: Sequence[Task], terms: Terms, is_isolated: bool
    ) -> dict[Task, Link]:
        end = time.monotonic() + (terms.timeout_ms / 1000 or math.inf)
        request = context.precision, is_isolated, terms.keep_alive_secs
        links = {}
        with contextlib.ExitStack() as undo:
            actors = {}
            for task in tasks:
                if (link := self._links.get(task)) and _renew(link, terms.keep_alive_secs, end):
                    links[task] = link
                else:
                    actors[task] = _reach(task, end)
            results = {}
            for task, actor in actors.items():
                link = links[task] = Link(context, task, actor)
                clear = terms.clear_existing_contexts
                results[link] = actor.send("open", link.session, *request, clear)
                undo.callback(link.close, results[link])
            for link, result in results.items():
                found, seat = link.actor.wait(result, end - time.monotonic())
                link.seat = seat and Seat(*seat)
                link.devices = [Device(kind, at, None, link.task.name, link) for kind, at in found]
            undo.pop_all()
        return {task: links[task] for task in tasks}

    def _tend(self) -> None:
        last_heartbeat = time.monotonic()
        while not self._is_closed.wait(TICK):
            is_due = 0 < self._keep_alive / 8 < time.monotonic() - last_heartbeat
            if is_due:
                last_heartbeat = time.monotonic()
            for link in self._links.values():
                with contextlib.suppress(UnavailableError):
                    link.tend(is_due)
        for link in self._links.values():
            link.close()


def _passes(task: Task, filters: Sequence[str]) -> bool:
    own = parse_name(task.name)
    return not filters or any(
        all(own.get(key, part) == part for key, part in parse_name(each).items())
        for each in filters
    )


def _renew(link: Link, keep_alive: float, end: float) -> bool:
    try:
        seconds = end - time.monotonic()
        is_kept = link.actor.call("renew", link.session, keep_alive, seconds=seconds)
    except UnavailableError:
        return False
    link.loss = None
    return bool(is_kept)


def _reach(task: Task, end: float) -> Actor:
    """Without a timeout, a task that is not there is not waited for."""
    for _ in ticks(0 if end == math.inf else end - time.monotonic()):
        if actor := Actor.find(task.address, str(task)):
            with contextlib.suppress(UnavailableError):
                actor.call("ping", seconds=end - time.monotonic())
                return actor
    kind = UnavailableError if end == math.inf else DeadlineExceededError
    raise kind(
        f"nothing serves {task}; start a Server for it, "
        "or leave it out with device_filters if it is another client"
    )


def _normal(key: str) -> str:
    """Slashes at either end, and repeated ones, make no difference."""
    if not isinstance(key, str) or not key.strip("/"):
        raise InvalidArgumentError(f"a key is a path such as 'step/1', not {key!r}")
    return "/".join(filter(None, key.split("/")))


def _short_waits(timeout_ms: float) -> Iterator[tuple[float, bool]]:
    """How long to wait next, and whether that is the last time."""
    if not (isinstance(timeout_ms, int | float) and timeout_ms >= 0):
        raise InvalidArgumentError(f"timeout_ms cannot be {timeout_ms!r}")
    end = time.monotonic() + (timeout_ms / 1000 or math.inf)
    while (left := end - time.monotonic()) > 2 * TICK:
        check_deadline()
        yield 2 * TICK, False
    yield max(left, 0), True
