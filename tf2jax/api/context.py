"""The eager context that users hold: the runtime's, which can also join a cluster."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tf2jax.errors import FailedPreconditionError
from tf2jax.runtime.eager import context as core

if TYPE_CHECKING:
    from tf2jax.cluster.client import Client

KEEP_ALIVE_SECS = 600


class Context(core.Context):
    """Ops run on the best device, unless `device` names another here or in the call.

    In a cluster the context is itself the task that the ServerDef names, and needs no `Server`.
    """

    _client: "Client | None" = None

    @property
    def context_id(self) -> int:
        """0 outside a cluster. Setting a ServerDef changes it, and updating one does not."""
        return 0 if self._client is None else self._client.id

    def set_server_def(
        self,
        server_def: Any,
        *,
        keep_alive_secs: float = KEEP_ALIVE_SECS,
        timeout_ms: float = 0,
        retries: int = 0,
        clear_existing_contexts: bool = False,
    ) -> None:
        """Joins a cluster afresh; handles on the tasks of an earlier one become invalid.

        Each attempt waits `timeout_ms` for tasks to start. With 0, a missing one is UNAVAILABLE at
        once. A task drops this context's state `keep_alive_secs` after it last heard from it, or
        never if that is 0. `clear_existing_contexts` drops that of all other clients now.
        """
        from tf2jax.cluster.client import Client, Terms

        with self._membership:
            self.executor.drain()
            client = Client(self)
            try:
                terms = Terms(keep_alive_secs, timeout_ms, retries, clear_existing_contexts)
                client.join(server_def, terms)
            except BaseException:
                client.close()
                raise
            former, self._client = self._client, client
            if former is not None:
                former.close()

    def update_server_def(
        self,
        server_def: Any,
        *,
        keep_alive_secs: float = KEEP_ALIVE_SECS,
        timeout_ms: float = 0,
        retries: int = 0,
    ) -> None:
        """Takes in tasks that were added, removed or replaced. The others keep their state."""
        with self._membership:
            client = self._cluster
            from tf2jax.cluster.client import Terms

            client.join(server_def, Terms(keep_alive_secs, timeout_ms, retries))

    def leave_cluster(self) -> None:
        """Frees this context's state on all tasks now, as dropping the context does later."""
        with self._membership:
            client, self._client = self._client, None
            if client is not None:
                self.set_devices(self.task)
                client.close()

    def check_alive(self, task: str) -> bool:
        """Whether a server answers for a task, which is named like "/job:worker/task:1"."""
        return self._cluster.check_alive(task)

    def insert_config_key_value(self, key: str, value: bytes | str) -> None:
        """Sets a key for all clients of the cluster. It can be set only once."""
        self._cluster.insert(key, value)

    def get_config_key_value(self, key: str, timeout_ms: float = 0) -> bytes:
        """Waits until the key is set; with a timeout of 0, for as long as that takes."""
        return self._cluster.get(key, timeout_ms)

    def delete_config_key_value(self, key: str) -> None:
        """Deletes the key, and all that begin with it and a slash."""
        self._cluster.delete(key)

    def wait_at_barrier(
        self, name: str, timeout_ms: float = 0, tasks: Sequence[str] | None = None
    ) -> None:
        """Waits until the contexts of all `tasks` have come: by default, those of this job."""
        self._cluster.wait_at_barrier(name, timeout_ms, tasks)

    @property
    def _membership(self) -> Any:
        return self.extensions.setdefault(Context, threading.Lock())

    @property
    def _cluster(self) -> "Client":
        if self._client is None:
            raise FailedPreconditionError("the context is in no cluster; call set_server_def first")
        return self._client
