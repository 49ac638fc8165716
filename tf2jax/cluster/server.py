"""Starts and stops the tasks of a cluster."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

from tf2jax.cluster.actors import (
    NAMESPACE,
    SILENCE_SECONDS,
    TICK,
    Actor,
    address_of,
    launch,
    node_of,
    ticks,
)
from tf2jax.cluster.connection import connect, ray
from tf2jax.cluster.server_defs import as_cluster_def, as_server_def, list_tasks, own_task
from tf2jax.cluster.worker import Peers, Worker
from tf2jax.errors import AlreadyExistsError, InvalidArgumentError, UnavailableError
from tf2jax.limits import check_deadline

_running: set["Server"] = set()  # Ray ends an actor when its last handle goes.


class Server:
    """One task, as a process on the host that the ClusterDef names.

    It runs until it is stopped or this process ends. `setup` is called in it before anything else,
    for instance to register custom ops.
    """

    def __init__(self, server_def: Any, *, setup: Callable[[], object] | None = None) -> None:
        self.server_def = as_server_def(server_def)
        self.pid: int | None = None  # on its own host
        self._task, self._setup = own_task(self.server_def), setup
        self._actor: Actor | None = None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<Server for {self._task}, {'started' if self._actor else 'stopped'}>"

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *details: object) -> None:
        self.stop()

    @property
    def target(self) -> str:
        """The name under which contexts look the task up."""
        return self._task.address

    def start(self) -> Self:
        """Does nothing if the task runs, and replaces it with an empty one if it has ended."""
        _start_all([self])
        return self

    def stop(self) -> None:
        """Ends the process. Its variables are lost, and calls in flight are UNAVAILABLE."""
        with self._lock:
            actor, self._actor, self.pid = self._actor, None, None
            _running.discard(self)
            if actor is not None:
                actor.kill()
                for _ in ticks(SILENCE_SECONDS):
                    if not actor.is_alive():
                        break

    def join(self) -> None:
        """Returns once the task is stopped, and is UNAVAILABLE if it ends in any other way."""
        pause = threading.Event()
        while (actor := self._actor) is not None:
            if not actor.is_alive() and self._actor is actor:
                raise UnavailableError(f"{self._task} has ended without being stopped")
            check_deadline()
            pause.wait(TICK)

    def statistics(self) -> dict[str, int]:
        """The numbers of `clients`, of their `tensors` and `tensor_bytes`, and `resident_bytes`."""
        if (actor := self._actor) is None:
            raise UnavailableError(f"{self._task} is not started")
        return dict(actor.call("statistics"))

    def _launch(self, peers: Peers | None) -> Any:
        """Returns the result of the worker's start."""
        self.stop()
        node, label = node_of(self._task.host), str(self._task)
        for _ in ticks(SILENCE_SECONDS):  # Ray frees a dead actor's name a moment later.
            if (other := Actor.find(self.target, label)) is not None and other.is_alive():
                break
            with contextlib.suppress(ray.exceptions.ActorAlreadyExistsError):
                handle = launch(Worker, node, name=self.target, namespace=NAMESPACE)
                self._actor = Actor(handle, label)
                _running.add(self)
                config = self.server_def.default_session_config.SerializeToString()
                return self._actor.send("start", config, self._setup, peers)
        raise AlreadyExistsError(f"another server has the address {self.target}; stop it first")


def start_job(
    cluster: Any,
    job_name: str,
    *,
    config: Any = None,
    setup: Callable[[], object] | None = None,
    distributed: bool = False,
) -> list[Server]:
    """Starts all the tasks of a job at once. `cluster` is a ClusterDef or a dict of jobs.

    With `distributed` they join `jax.distributed`, so that collectives among all of them bypass
    the client. That opens ports which ask for no token, and the first task's end is the end of all.
    """
    cluster = as_cluster_def(cluster)
    fields = {"cluster": cluster, "job_name": job_name, "default_session_config": config}
    servers = [
        Server({**fields, "task_index": task.number}, setup=setup)
        for task in list_tasks(cluster)
        if task.job == job_name
    ]
    if not servers:
        jobs = ", ".join(job.name for job in cluster.job if job.tasks)
        raise InvalidArgumentError(f"the cluster has no job {job_name!r}; its jobs are {jobs}")
    _start_all(servers, distributed)
    return servers


def _start_all(servers: Sequence[Server], distributed: bool = False) -> None:
    """If one fails to start, none is left running."""
    connect()
    job, first = secrets.randbits(62) + 1, servers[0]._task
    coordinator = f"{address_of(first.host)}:{first.port}" if distributed else None
    with contextlib.ExitStack() as locks, contextlib.ExitStack() as undo:
        starts = {}
        for rank, server in enumerate(servers):
            locks.enter_context(server._lock)
            if server._actor is None or not server._actor.is_alive():
                undo.callback(server.stop)
                peers = Peers(coordinator, job, rank, len(servers)) if coordinator else None
                starts[server] = server._launch(peers)
        for server, result in starts.items():
            assert server._actor is not None
            server.pid = server._actor.wait(result)
        undo.pop_all()
