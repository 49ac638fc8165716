"""Calls to Ray actors that end in a result or in one of our errors, and never hang."""

import contextlib
import functools
import math
import socket
import time
from collections.abc import Iterator
from typing import Any

import psutil

from tf2jax.cluster.connection import Access, ray
from tf2jax.errors import (
    DeadlineExceededError,
    Error,
    InternalError,
    ResourceExhaustedError,
    UnavailableError,
)
from tf2jax.limits import check_deadline

NAMESPACE = "tf2jax"
TICK = 0.25
"""Silences are counted in ticks, so time for which this process was itself stopped is left out."""
SILENCE_SECONDS = 30.0


class Actor:
    """Its class has a `ping` method that answers whatever else it is doing."""

    def __init__(self, handle: Any, label: str) -> None:
        self.handle, self.label = handle, label
        self._access = Access()

    @classmethod
    def find(cls, address: str, label: str) -> "Actor | None":
        with Access():
            try:
                return cls(ray.get_actor(address, NAMESPACE), label)
            except ValueError:
                return None

    def send(self, method: str, *args: Any) -> Any:
        """Starts a call, and returns the reference to its result."""
        with self._access:
            try:
                return getattr(self.handle, method).remote(*args)
            except ray.exceptions.RayError as error:
                raise translate(error, self.label) from None

    def call(self, method: str, *args: Any, seconds: float = math.inf) -> Any:
        return self.wait(self.send(method, *args), seconds)

    def wait(self, result: Any, seconds: float = math.inf) -> Any:
        """A call may take any time, so long as the actor shows signs of life."""
        end, ping, silence = time.monotonic() + seconds, None, 0.0
        while True:
            with self._access:
                try:
                    return ray.get(result, timeout=max(min(TICK, end - time.monotonic()), 0))
                except ray.exceptions.GetTimeoutError:
                    is_heard = ping is None or ray.wait([ping], timeout=0)[0]
                except ray.exceptions.RayError as error:
                    raise translate(error, self.label) from None
            check_deadline()
            if time.monotonic() >= end:
                raise DeadlineExceededError(f"{self.label} did not answer in time")
            if is_heard:
                ping, silence = self.send("ping"), 0.0
            elif (silence := silence + TICK) > SILENCE_SECONDS:
                raise UnavailableError(f"{self.label} has been silent for {SILENCE_SECONDS:g} s")

    def is_alive(self) -> bool:
        try:
            self.call("ping")
        except UnavailableError:
            return False
        return True

    def kill(self) -> None:
        with contextlib.suppress(UnavailableError), self._access:
            ray.kill(self.handle)


def translate(error: Exception, label: str) -> Error:
    kinds = ray.exceptions
    if isinstance(error, kinds.RayTaskError):
        cause = error.cause
        if isinstance(cause, Error):
            return cause
        kind = ResourceExhaustedError if isinstance(cause, MemoryError) else InternalError
        return kind(f"{label} raised {cause!r}")
    if isinstance(error, kinds.ObjectStoreFullError | kinds.OutOfDiskError):
        return ResourceExhaustedError(f"Ray has no room for a message of {label}: {error}")
    lines = str(error).strip().splitlines() or [""]
    reason = lines[0 if isinstance(error, kinds.OutOfMemoryError) else -1][:300]
    return UnavailableError(f"{label} has stopped or cannot be reached; Ray says: {reason}")


def ticks(seconds: float, pause: float = 0.05) -> Iterator[None]:
    """Yields at once, and then after each pause until the time is up."""
    end = time.monotonic() + seconds
    yield
    while (left := end - time.monotonic()) > 0:
        check_deadline()
        time.sleep(min(pause, left))
        yield


def live_nodes() -> list[dict[str, Any]]:
    with Access():
        return [node for node in ray.nodes() if node["Alive"]]


def node_of(host: str) -> str:
    """The id of Ray's node on a host, which is a name or an IP address."""
    nodes = live_nodes()
    for node in nodes:
        if host == node["NodeManagerAddress"]:
            return str(node["NodeID"])
    own = {each.address for found in psutil.net_if_addrs().values() for each in found}
    if host in ("localhost", socket.gethostname(), *own):
        with Access():
            return str(ray.get_runtime_context().get_node_id())
    for node in nodes:
        if host == node["NodeManagerHostname"]:
            return str(node["NodeID"])
    with contextlib.suppress(OSError):
        resolved = {found[4][0] for found in socket.getaddrinfo(host, None)}
        for node in nodes:
            if node["NodeManagerAddress"] in resolved:
                return str(node["NodeID"])
    raise UnavailableError(
        f"Ray has no node on {host}, only on "
        f"{', '.join(node['NodeManagerAddress'] for node in nodes)}; "
        "run `ray start` there, and set RAY_ADDRESS here"
    )


def address_of(host: str) -> str:
    """The IP address at which other nodes reach a host, as it is written before a port."""
    wanted = node_of(host)
    [address] = [node["NodeManagerAddress"] for node in live_nodes() if node["NodeID"] == wanted]
    return f"[{address}]" if ":" in address else str(address)


def launch(kind: type, node: str, *, may_move: bool = False, **options: Any) -> Any:
    """The handle of a new actor, which lives no longer than this process. `kind` has `THREADS`."""
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=may_move)
    with Access():
        return _actor_class(kind).options(scheduling_strategy=place, **options).remote()


@functools.cache
def _actor_class(kind: Any) -> Any:
    """Ray keeps every class that it has been given."""
    return ray.remote(num_cpus=0, enable_task_events=False, **kind.THREADS)(kind)
