"""This process's one connection to Ray: to the user's cluster, or to a private one."""

import atexit
import contextlib
import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

from tf2jax.errors import FailedPreconditionError, UnauthenticatedError, UnavailableError
from tf2jax.ops.extras import import_extra

_client_mode = os.environ.get("RAY_CLIENT_MODE")
ray: Any = import_extra("ray", "cluster")
if _client_mode is None:
    os.environ.pop("RAY_CLIENT_MODE", None)  # The import sets it to its default.

_NO_OUTSIDE_CONTACT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray from finding its address by the route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

_logger = logging.getLogger("tf2jax")
_lock = threading.RLock()
_keeper: subprocess.Popen[str] | None = None
_settings: dict[str, str] = {}
_users = threading.Condition()
_user_count = 0
_epoch = 0  # rises when a connection ends


def connect(address: str | None = None) -> dict[str, str]:
    """Joins the Ray at `address` or RAY_ADDRESS, or else starts one for this process alone.

    A connection that the process already has is kept. Returns the environment variables with which
    another process joins the same Ray.
    """
    with _lock:
        if ray.is_initialized():
            atexit.unregister(disconnect)
            atexit.register(disconnect)
            known = _settings.get("RAY_ADDRESS"), ray.get_runtime_context().gcs_address
            if address not in (None, "auto", *known):
                raise FailedPreconditionError(
                    f"this process is connected to Ray at {known[1]}, so it cannot join {address}"
                )
            return {"RAY_ADDRESS": known[1], **_settings}
        disconnect()  # what a call of ray.shutdown has left
        atexit.register(disconnect)
        address = address or os.environ.get("RAY_ADDRESS")
        try:
            _settings.update({"RAY_ADDRESS": address} if address else _start_private_ray())
            _join()
        except BaseException:
            disconnect()
            raise
        return dict(_settings)


def disconnect() -> None:
    """Ends what `connect` began, along with the tasks that this process started through it."""
    global _epoch, _keeper
    with _lock:
        atexit.unregister(disconnect)
        with _users:
            _epoch += 1
            _users.wait_for(lambda: not _user_count, timeout=10)
        if _settings:
            ray.shutdown()
            _settings.clear()
        if _keeper is not None:
            keeper, _keeper = _keeper, None
            keeper.terminate()
            keeper.communicate()


class Access:
    """A context for calls into Ray over the present connection, which cannot end meanwhile.

    Ray exits the process if it is shut down under a call, and restarts itself for a later one.
    """

    def __init__(self) -> None:
        self._epoch = _epoch

    def __enter__(self) -> None:
        global _user_count
        with _users:
            if self._epoch != _epoch or not ray.is_initialized():
                raise UnavailableError("this process has disconnected from Ray")
            _user_count += 1

    def __exit__(self, *details: object) -> None:
        global _user_count
        with _users:
            _user_count -= 1
            if self._epoch != _epoch:
                _users.notify_all()


def private_settings() -> dict[str, str]:
    """The environment for a Ray that calls nobody, and answers only those who have its token."""
    return {
        **_NO_OUTSIDE_CONTACT,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _start_private_ray() -> dict[str, str]:
    global _keeper
    _logger.info("starting Ray on this machine")
    settings = private_settings()
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryFile("w+") as complaints:
        _keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "tf2jax.cluster.node"],
            env={**os.environ, **settings, "PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            text=True,
            process_group=0,  # Ctrl-C is for the user's program to handle.
        )
        assert _keeper.stdout is not None
        if not (address := _keeper.stdout.readline().strip()):
            _keeper.wait()
            complaints.seek(0)
            raise UnavailableError(f"Ray did not start:\n{complaints.read()[-2000:]}")
    return {**settings, "RAY_ADDRESS": address}


def _join() -> None:
    address = _settings["RAY_ADDRESS"]
    with _undoing_side_effects(_settings):
        # Ray caches both at their first use, which may have been for another cluster.
        ray._raylet.Config.initialize("")
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
        try:
            ray.init(
                address,
                configure_logging=True,
                logging_level=logging.ERROR,
                log_to_driver=False,
                # Otherwise tasks import from the working folder, which may be a model's.
                job_config=ray.job_config.JobConfig(_client_job=True),
            )
        except ray.exceptions.AuthenticationError as error:
            raise UnauthenticatedError(
                f"Ray at {address} wants its token; set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN"
            ) from error
        except (ConnectionError, ValueError) as error:
            raise UnavailableError(f"cannot join Ray at {address}: {error}") from error


@contextlib.contextmanager
def _undoing_side_effects(settings: Mapping[str, str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name in *settings, "PYTHONBREAKPOINT":
            stack.callback(_set_variable, name, os.environ.get(name))
        os.environ.update(settings)
        stack.enter_context(
            mock.patch.multiple(
                ray._private.ray_constants,
                ENABLE_RAY_CLUSTER=False,  # as in _NO_OUTSIDE_CONTACT, which Ray has read by now
                RAY_ENABLE_UV_RUN_RUNTIME_ENV=False,  # It would upload the working folder.
                RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True,
            )
        )
        # It would print on stdout what our errors already say.
        stack.enter_context(mock.patch.object(ray._private.worker, "listen_error_messages"))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, on_sigterm)
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
