"""Servers, and how contexts join, change and leave a cluster."""

import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import tf2jax
from tests.cluster.tasks import (
    ADDRESSES,
    CPU0,
    CPU1,
    CPU2,
    LARGE,
    SHARES_RAY,
    SQUARED,
    T0,
    T1,
    T2,
    M,
    eventually,
    is_gone,
    read,
    server_def,
)
from tf2jax_protos.config_pb2 import ConfigProto

pytestmark = SHARES_RAY

ABSENT = "localhost:7199"


def square(context, device):
    return context.ops.MatMul(M, M, device=device).numpy().tolist()


def names(context):
    """Of each task's first CPU."""
    return [device.name for device in context.list_devices() if device.name.endswith("CPU:0")]


def named_variable(context, name, device=CPU1):
    return context.ops.VarHandleOp(dtype=tf2jax.float32, shape=[], shared_name=name, device=device)


@pytest.mark.parametrize(
    ("bad", "error"),
    [(b"\xff\xff", tf2jax.InvalidArgumentError), (server_def(index=5), tf2jax.InternalError)],
)
def test_bad_bytes_and_an_unlisted_own_task(bad, error, join):
    context = join()
    for use in tf2jax.cluster.Server, context.set_server_def, context.update_server_def:
        with pytest.raises(error):
            use(bad)
    assert square(context, CPU1) == SQUARED


@pytest.mark.parametrize("terms", [{"timeout_ms": -1}, {"retries": "3"}, {"keep_alive_secs": None}])
def test_bad_terms_are_invalid(terms, join):
    with pytest.raises(tf2jax.InvalidArgumentError, match=next(iter(terms))):
        join(**terms)


def test_updating_before_any_set_is_a_failed_precondition():
    context = tf2jax.Context()
    with pytest.raises(tf2jax.FailedPreconditionError, match="set_server_def"):
        context.update_server_def(server_def())
    assert context.context_id == 0


def test_a_server_stops_cleanly_and_a_starting_one_is_joined_within_the_retries(servers, join):
    server, process = servers[2], psutil.Process(servers[2].pid)
    assert server.target == ADDRESSES[2]
    with ThreadPoolExecutor() as threads:
        joining = threads.submit(server.join)
        with pytest.raises(TimeoutError):
            joining.result(0.3)
        server.stop()
        assert joining.result(120) is None
        eventually(lambda: is_gone(process))
        server.stop()

        setting = threads.submit(join, timeout_ms=200, retries=1000)
        with pytest.raises(TimeoutError):
            setting.result(0.5)
        server.start()
        assert square(setting.result(120), CPU2) == SQUARED


def test_a_server_that_cannot_start_says_why_and_leaves_nothing(servers, join):
    Server = tf2jax.cluster.Server
    with pytest.raises(tf2jax.AlreadyExistsError):
        Server(server_def(index=1)).start()
    with pytest.raises(tf2jax.InternalError, match="ZeroDivisionError"):
        Server(server_def([ABSENT]), setup=lambda: 1 / 0).start()
    with pytest.raises(tf2jax.UnavailableError, match="ray start"):
        Server(server_def(["127.0.0.9:7198"])).start()
    with pytest.raises(tf2jax.InvalidArgumentError, match="its jobs are worker"):
        tf2jax.cluster.start_job({"worker": ADDRESSES}, "ps")
    with pytest.raises(tf2jax.UnavailableError):
        join(server_def([ADDRESSES[0], ABSENT]))
    assert square(join(), CPU1) == SQUARED


def test_setting_again_renames_the_job(join):
    context = join(server_def(job="localhost"))
    old, first_id = "/job:localhost/replica:0/task:1/device:CPU:0", context.context_id
    stale, local = context.ops.MatMul(M, M, device=old), context.constant(M)
    context.set_server_def(server_def())
    assert (names(context), context.task) == ([CPU0, CPU1, CPU2], T0)
    assert context.context_id not in (0, first_id)
    assert context.ops.MatMul(local, local, device=CPU1).numpy().tolist() == SQUARED
    for use in lambda: square(context, old), stale.numpy, lambda: stale.copy_to_device(CPU1):
        with pytest.raises(tf2jax.InvalidArgumentError):
            use()


def test_updates_keep_add_and_remove_workers(join):
    context = join(server_def(ADDRESSES[:2]))
    variable, first_id = context.variable(2.0, device=CPU1), context.context_id
    context.update_server_def(server_def(ADDRESSES[:2]))
    assert (names(context), read(context, variable)) == ([CPU0, CPU1], 2)

    context.update_server_def(server_def())
    assert (names(context), square(context, CPU2)) == ([CPU0, CPU1, CPU2], SQUARED)

    context.update_server_def(server_def(ADDRESSES[:2]))
    with pytest.raises(tf2jax.InvalidArgumentError):
        square(context, CPU2)
    assert (read(context, variable), context.context_id) == (2, first_id)
    with pytest.raises(tf2jax.InvalidArgumentError, match="set_server_def"):
        context.update_server_def(server_def(job="other"))


def test_an_unreachable_worker_is_unavailable_and_a_later_update_works(join):
    context = join(server_def(ADDRESSES[:2]))
    for change in context.update_server_def, context.set_server_def:
        with pytest.raises(tf2jax.UnavailableError, match=ABSENT):
            change(server_def([*ADDRESSES[:2], ABSENT]))
        assert square(context, CPU1) == SQUARED
    context.update_server_def(server_def())
    assert square(context, CPU2) == SQUARED


def test_the_timeout_bounds_each_attempt(join):
    started = time.monotonic()
    with pytest.raises(tf2jax.DeadlineExceededError):
        join(server_def([ADDRESSES[0], ABSENT]), timeout_ms=100, retries=2)
    assert time.monotonic() - started >= 0.3


def test_clearing_drops_the_state_of_earlier_clients(join):
    earlier = join()
    earlier.ops.AssignVariableOp(named_variable(earlier, "cleared"), 1.0)
    later = join(clear_existing_contexts=True)
    with pytest.raises(tf2jax.FailedPreconditionError):
        read(later, named_variable(later, "cleared"))
    with pytest.raises(tf2jax.AbortedError, match="update_server_def"):
        square(earlier, CPU1)
    earlier.update_server_def(server_def())
    assert square(earlier, CPU1) == SQUARED


@pytest.mark.parametrize("is_isolated", [False, True])
def test_clients_share_a_variable_by_name_unless_isolated(is_isolated, join):
    definition, name = server_def(isolate_session_state=is_isolated), f"isolated {is_isolated}"
    first, second = join(definition), join(definition)
    first.ops.AssignVariableOp(named_variable(first, name), 1.5)
    assert read(first, named_variable(first, name)) == 1.5
    if is_isolated:
        with pytest.raises(tf2jax.FailedPreconditionError):
            read(second, named_variable(second, name))
    else:
        first.leave_cluster()
        assert read(second, named_variable(second, name)) == 1.5


def test_a_replaced_worker_loses_its_handles_while_variables_and_sharing_elsewhere_stay(
    servers, join
):
    first, second = join(), join()
    kept, lost = first.variable(1.0, device=CPU1), first.variable(2.0, device=CPU2)
    first.ops.AssignVariableOp(named_variable(first, "kept"), 3.0)
    servers[2].stop()
    # Its replacement knows of nobody but itself and a client.
    own_view = {"cluster": {"solo": [ADDRESSES[2]], "client": [ABSENT]}, "job_name": "solo"}
    with tf2jax.cluster.Server(own_view):
        for context in first, second:
            context.update_server_def(server_def())
        with pytest.raises(tf2jax.InvalidArgumentError, match="replaced"):
            read(first, lost)
        assert (read(first, kept), read(second, named_variable(second, "kept"))) == (1, 3)
        first.ops.AssignVariableOp(named_variable(first, "new", CPU2), 4.0)
        assert read(second, named_variable(second, "new", CPU2)) == 4


def test_state_expires_after_its_client_is_gone(servers, join, ray_settings):
    code = f"""
import os, tf2jax
contexts = [tf2jax.Context(), tf2jax.Context()]
for context, seconds in zip(contexts, (4, 0)):
    context.set_server_def({server_def()}, keep_alive_secs=seconds)
held = [context.variable([1.0] * size, device={CPU1!r}) for context, size in zip(contexts, (3, 5))]
os._exit(0)
"""
    living = join(keep_alive_secs=4, clear_existing_contexts=True)
    variable = living.variable(7.0, device=CPU1)
    subprocess.run([sys.executable, "-c", code], env=os.environ | ray_settings, check=True)
    eventually(lambda: servers[1].statistics()["clients"] == 2)
    assert servers[1].statistics()["tensor_bytes"] == 4 * (1 + 5)
    assert read(living, variable) == 7


def test_a_dropped_context_frees_its_state(servers):
    context = tf2jax.Context()
    context.set_server_def(server_def(), clear_existing_contexts=True)
    held = context.ops.Neg(LARGE, device=CPU1)
    assert servers[1].statistics()["clients"] == 1
    del context, held
    gc.collect()
    eventually(lambda: servers[1].statistics()["clients"] == 0)


def test_check_alive(join):
    context = join()
    assert all(map(context.check_alive, [T0, T1, CPU2, "/job:worker/task:2"]))
    for name in "/job:worker/replica:0/task:3", "/job:worker", "?":
        with pytest.raises(tf2jax.InvalidArgumentError):
            context.check_alive(name)


def test_workers_killed_in_mid_call_are_unavailable_and_replacing_them_leaks_nothing(
    servers, join, gate
):
    context = join(clear_existing_contexts=True)
    counter = context.variable(0.0, device=CPU1)
    for is_async in False, True:
        context.executor, process = tf2jax.Executor(is_async), psutil.Process(servers[2].pid)
        value = context.ops.Neg(LARGE, device=CPU2)
        context.ops.AssignAddVariableOp(counter, context.ops.Max(value, [0, 1], device=CPU1) + 1)
        copy = value.copy_to_device(CPU1)
        context.async_wait()

        def kill_in_mid_call(process=process):
            with gate.entered():
                process.kill()
                eventually(lambda: is_gone(process))

        with ThreadPoolExecutor() as threads, pytest.raises(tf2jax.UnavailableError, match=T2):
            threads.submit(kill_in_mid_call)
            gate.read_on(context, CPU2)
            context.async_wait()
        with pytest.raises(tf2jax.UnavailableError):
            context.ops.Neg(value, device=CPU1)
            context.async_wait()
        with pytest.raises(tf2jax.UnavailableError, match="without being stopped"):
            servers[2].join()
        assert (context.check_alive(T1), context.check_alive(T2)) == (True, False)
        servers[2].start()
        context.update_server_def(server_def())
        assert (copy.numpy() == -LARGE).all()
    del value, copy
    gc.collect()
    assert (read(context, counter), square(context, CPU2)) == (2, SQUARED)
    eventually(lambda: [servers[i].statistics()["tensors"] for i in (1, 2)] == [1, 0])
    assert [servers[i].statistics()["clients"] for i in (1, 2)] == [1, 1]


def test_a_frozen_worker_is_unavailable_and_rejoins_with_its_state(servers, join, monkeypatch):
    context = join()
    variable = context.variable(1.0, device=CPU2)
    os.kill(servers[2].pid, signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch, pytest.raises(tf2jax.UnavailableError, match="silent"):
            patch.setattr("tf2jax.cluster.actors.SILENCE_SECONDS", 0.5)
            read(context, variable)
    finally:
        os.kill(servers[2].pid, signal.SIGCONT)
    context.update_server_def(server_def())
    assert read(context, variable) == 1


def test_a_slow_call_ends_at_the_timeout_and_its_outputs_are_freed(servers, join, gate):
    context = join(clear_existing_contexts=True)
    with tf2jax.time_limit(0.1), pytest.raises(tf2jax.DeadlineExceededError):
        gate.read_on(context, CPU1)
    assert context.check_alive(T1) and square(context, CPU1) == SQUARED
    gate.entered().close()
    hasty = join(config=ConfigProto(operation_timeout_in_ms=100))
    with pytest.raises(tf2jax.DeadlineExceededError):
        gate.read_on(hasty, CPU1)
    gate.entered().close()
    assert square(context, CPU1) == SQUARED
    eventually(lambda: servers[1].statistics()["tensors"] == 0)


def test_leaving_with_calls_in_flight_is_safe(servers, join, gate):
    context = join(is_async=True, clear_existing_contexts=True)
    first = gate.read_on(context, CPU1)
    with gate.entered():
        second = context.ops.Neg(M, device=CPU1)
        context.leave_cluster()
    assert first.block_until_ready().shape == ()
    with pytest.raises(tf2jax.CancelledError):
        second.block_until_ready()
    eventually(lambda: servers[1].statistics()["clients"] == 0)
