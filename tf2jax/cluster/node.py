"""The process that keeps a private Ray running for as long as its parent lives.

It has a process of its own so that Ray's settings stay out of the user's environment, and so that
someone is left to clean up when the user's process is killed.
"""

import contextlib
import os
import select
import shutil
import signal
import sys
import tempfile
from typing import Any
from unittest import mock

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

LOOPBACK = "127.0.0.1"

_SETTINGS: dict[str, Any] = {
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "task_events_report_interval_ms": 0,
    "health_check_failure_threshold": 1 << 20,  # A busy or sleeping machine is not a lost one.
    "memory_monitor_refresh_ms": 0,  # It would kill our tasks for what other programs use.
    "worker_niceness": 0,
    # Shared memory that is freed late is not reused, and fresh pages cost five times the copy.
    "free_objects_period_milliseconds": 0,
    "max_direct_call_object_size": 1 << 20,  # Below it, a socket is faster than shared memory.
}


def start_node(folder: str, host: str = LOOPBACK, head: str | None = None) -> Any:
    """A scheduler and an object store, with neither a dashboard nor an autoscaler."""
    options = RayParams(
        node_ip_address=host,  # On the loopback address, Ray listens on no other.
        gcs_address=head,
        temp_dir=folder,
        num_cpus=0,  # Tasks reserve none, and Ray would start an idle process for each.
        resources={"TPU": 0},  # Ray asks a cloud's metadata server about the TPUs that it finds.
        no_monitor=True,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        _system_config={} if head else dict(_SETTINGS),
    )
    # Even with the dashboard and usage statistics off, this server asks which cloud it is on.
    with mock.patch.object(Node, "start_api_server"):
        return Node(options, head=head is None, shutdown_at_exit=False)


def keep_node(host: str = LOOPBACK, head: str | None = None) -> None:
    """Prints the node's address, and stops the node when standard input or the parent ends."""
    parent, folder = os.getppid(), tempfile.mkdtemp(prefix="tf2jax-ray-", dir=_short_folder())
    for ending in signal.SIGHUP, signal.SIGTERM:
        signal.signal(ending, lambda *_: sys.exit())
    # Calls go round a task's threads, and glibc would keep freed tensors' memory for each.
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    try:
        print(start_node(folder, host, head).gcs_address, flush=True)
        # A fork of the parent may hold the pipe open after it.
        while os.getppid() == parent and not select.select([sys.stdin], [], [], 0.5)[0]:
            pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _short_folder() -> str:
    """Ray's sockets go four levels down, and a socket's path has at most 107 bytes."""
    return folder if len(folder := tempfile.gettempdir()) <= 16 else "/tmp"


def _kill_descendants() -> None:
    found: set[psutil.Process] = set()
    while fresh := set(psutil.Process().children(recursive=True)) - found:
        found |= fresh
        for process in fresh:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()  # so that it starts no other while it is still in the tree
    for process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=10)


if __name__ == "__main__":
    keep_node()
