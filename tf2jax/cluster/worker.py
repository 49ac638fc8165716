"""The Ray actor that is one task of a cluster. It imports JAX only once it is asked to start."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import psutil

from tf2jax.cluster.actors import TICK
from tf2jax.cluster.connection import ray
from tf2jax.cluster.coordination import Coordination
from tf2jax.cluster.messages import pack, unpack
from tf2jax.errors import AbortedError
from tf2jax_protos.config_pb2 import ConfigProto

if TYPE_CHECKING:
    from tf2jax.cluster.sessions import Session

quick: Callable[[Any], Any] = ray.method(concurrency_group="quick")
_waits: Callable[[Any], Any] = ray.method(concurrency_group="waits")


class Peers(NamedTuple):
    """The tasks with which one joins `jax.distributed`."""

    coordinator: str
    job: int  # a random number
    rank: int
    size: int


class Worker:
    # However many ops run or clients wait, it still answers pings and hands over its tensors.
    THREADS: ClassVar = {"max_concurrency": 16, "concurrency_groups": {"quick": 4, "waits": 8}}

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._coordination = Coordination()
        self._is_started = threading.Event()

    def start(self, config: bytes, setup: Callable[[], object] | None, peers: Peers | None) -> int:
        share_accelerators()
        self._seat = peers and _join_peers(peers)
        if setup is not None:
            setup()
        from tf2jax.ops.resources import ResourceStore
        from tf2jax.runtime.devices import local_devices

        self._config = ConfigProto.FromString(config)
        self._devices = local_devices(dict(self._config.device_count))
        self._shared = [ResourceStore() for _ in self._devices]
        threading.Thread(target=self._expire_sessions, daemon=True).start()
        self._is_started.set()
        return os.getpid()

    def open(
        self, name: str, precision: str, is_isolated: bool, keep_alive: float, clear_others: bool
    ) -> tuple[list[tuple[str, int]], tuple[int, int, int] | None]:
        """Begins a client's session. Gives each device's type and index, and the task's seat."""
        self._is_started.wait()
        from tf2jax.cluster.sessions import Session

        if clear_others:
            self._sessions.clear()
            for store in self._shared:
                store.clear()
        shared = None if is_isolated or self._config.isolate_session_state else self._shared
        self._sessions[name] = Session(self._devices, precision, shared, keep_alive)
        return [(device.type, device.index) for device in self._devices], self._seat

    def run(self, message: Any) -> Any:
        name, *batch = unpack(message)
        return pack(self._session(name).run(*batch))

    def clear_caches(self, name: str) -> None:
        self._session(name).clear_caches()

    @quick
    def fetch(self, name: str, key: int) -> Any:
        return self._session(name).fetch(key)

    @quick
    def free(self, name: str, keys: Sequence[int]) -> None:
        """Also shows that the client lives."""
        if name in self._sessions:
            self._session(name).free(keys)

    @quick
    def abandon(self, name: str, calls: Sequence[int], reply: object) -> None:
        """Frees the outputs of a batch. Ray holds this back until the batch has its `reply`."""
        if name in self._sessions:
            self._session(name).abandon(set(calls))

    @quick
    def renew(self, name: str, keep_alive: float) -> bool:
        """Whether the session is still there."""
        if session := self._sessions.get(name):
            session.keep_alive, session.silence = keep_alive, 0.0
        return session is not None

    @quick
    def close(self, name: str, opened: object = None) -> None:
        """Ray holds this back until the session has been `opened`."""
        self._sessions.pop(name, None)

    @quick
    def ping(self) -> None:
        pass

    @quick
    def statistics(self) -> dict[str, int]:
        sessions = list(self._sessions.values())
        sizes = [size for session in sessions for size in session.tensor_sizes()]
        return {
            "clients": len(sessions),
            "tensors": len(sizes),
            "tensor_bytes": sum(sizes),
            "resident_bytes": psutil.Process().memory_info().rss,
        }

    @quick
    def coordinate(self, action: str, *args: Any) -> Any:
        return getattr(self._coordination, action)(*args)

    @_waits
    def coordinate_and_wait(self, action: str, *args: Any) -> Any:
        return getattr(self._coordination, action)(*args)

    def _session(self, name: str) -> "Session":
        if (session := self._sessions.get(name)) is None:
            raise AbortedError(
                "the task no longer has this context's state, which expired or was cleared by "
                "another client; call update_server_def to start afresh"
            )
        session.silence = 0.0
        return session

    def _expire_sessions(self) -> None:
        while True:
            time.sleep(TICK)
            for name in [name for name, each in self._sessions.copy().items() if each.age(TICK)]:
                self._sessions.pop(name, None)


def _join_peers(peers: Peers) -> tuple[int, int, int]:
    os.environ["JAX_ENABLE_RECOVERABILITY"] = "1"  # Otherwise one task's death ends them all.
    import jax

    jax.distributed.initialize(
        peers.coordinator,
        peers.size,
        peers.rank,
        cluster_detection_method="deactivate",  # It would ask a cloud's metadata server.
        coordinator_bind_address=peers.coordinator,
    )
    return peers.job, peers.rank, peers.size


def share_accelerators() -> None:
    """JAX would otherwise take most of a GPU's memory for the first process on the host."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
