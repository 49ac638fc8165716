import threading

import numpy as np
import pytest

import tf2jax
from tf2jax import Executor, InvalidArgumentError

M = np.ones((2, 2), np.float32)
TALL = np.ones((3, 2), np.float32)


def hold(executor):
    """Stalls the executor until the returned event is set."""
    gate = threading.Event()
    executor.submit(lambda: [gate.wait(30)], 1)
    return gate


def test_an_asynchronous_failure_poisons_until_cleared():
    context = tf2jax.Context(is_async=True)
    gate = hold(context.executor)
    failed, queued = context.ops.MatMul(M, TALL), context.ops.Neg(M)
    assert "pending" in repr(failed)
    gate.set()
    for call in failed.numpy, queued.numpy, context.executor.wait, lambda: context.ops.Neg(M):
        with pytest.raises(InvalidArgumentError, match="inner sizes"):
            call()
    context.executor.clear_error()
    assert context.ops.MatMul(M, M).numpy().tolist() == [[2, 2], [2, 2]]
    with pytest.raises(InvalidArgumentError, match="inner sizes"):
        failed.block_until_ready()
    assert "failed" in repr(failed)


def test_async_wait_reports_a_failure_of_any_thread_once(context):
    executor = Executor(is_async=True)

    def fail():
        context.executor = executor
        context.ops.MatMul(M, TALL)

    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()
    assert not context.executor.is_async
    with pytest.raises(InvalidArgumentError, match="inner sizes"):
        context.async_wait()
    executor.wait()


def test_calls_run_in_order(context):
    context.executor = Executor(is_async=True)
    v, gate, reads = context.variable(-1), hold(context.executor), []
    for number in range(20):
        context.ops.AssignVariableOp(v, number)
        reads.append(context.ops.ReadVariableOp(v, dtype="int32"))
    gate.set()
    assert list(map(int, reads)) == list(range(20))


def test_an_in_flight_limit_blocks_submission(context):
    executor = Executor(is_async=True, in_flight_limit=2)
    gate, results, first_is_in = hold(executor), [], threading.Event()

    def submit():
        context.executor = executor
        for _ in range(2):
            results.append(context.ops.Neg(1))
            first_is_in.set()

    thread = threading.Thread(target=submit)
    thread.start()
    first_is_in.wait(30)
    thread.join(0.1)
    assert len(results) == 1
    gate.set()
    thread.join()
    assert list(map(int, results)) == [-1, -1]
    with pytest.raises(InvalidArgumentError, match="negative"):
        Executor(is_async=True, in_flight_limit=-1)


def test_a_pending_call_outlives_its_function(g):
    context, x = tf2jax.Context(is_async=True), g.input()
    context.add_function(g.graph.to_function("f", [x], [g.Neg(x)]))
    gate = hold(context.executor)
    y = context.ops.f(2.0)
    context.remove_function("f")
    gate.set()
    assert float(y) == -2


def test_cancelling_stops_functions_but_not_ops(any_context, g):
    manager, x = tf2jax.CancellationManager(), g.input()
    any_context.add_function(g.graph.to_function("f", [x], [g.Neg(x)]))
    op, call = (
        any_context.new_op(name).add_input(2.0).set_cancellation_manager(manager)
        for name in ("Neg", "f")
    )
    assert float(call.execute()[0]) == -2
    manager.start_cancel()
    assert float(op.execute()[0]) == -2
    with pytest.raises(tf2jax.CancelledError, match="'f'"):
        call.execute()[0].numpy()


def test_cancelling_reaches_a_pending_call(g):
    context, manager, x = tf2jax.Context(is_async=True), tf2jax.CancellationManager(), g.input()
    context.add_function(g.graph.to_function("f", [x], [g.Neg(x)]))
    gate = hold(context.executor)
    [y] = context.execute("f", [2.0], cancellation=manager)
    manager.start_cancel()
    gate.set()
    with pytest.raises(tf2jax.CancelledError):
        y.numpy()


def test_cancellation_callbacks():
    manager, fired = tf2jax.CancellationManager(), []
    kept, dropped, late = (manager.get_token() for _ in range(3))
    assert manager.register_callback(kept, lambda: fired.append("kept"))
    assert manager.register_callback(dropped, lambda: fired.append("dropped"))
    with pytest.raises(InvalidArgumentError, match="in use"):
        manager.register_callback(kept, print)
    assert manager.deregister_callback(dropped) and not manager.is_cancelled
    manager.start_cancel()
    assert not manager.register_callback(late, lambda: fired.append("late"))
    manager.start_cancel()
    assert manager.is_cancelled and not manager.deregister_callback(kept)
    assert fired == ["kept"]


@pytest.mark.oracle
def test_tensorflows_async_wait_clears_the_failure_too():
    import tensorflow as tf
    from tensorflow.python.eager import context

    with context.execution_mode(context.ASYNC):
        tf.raw_ops.MatMul(a=M, b=TALL)
        with pytest.raises(tf.errors.InvalidArgumentError):
            context.async_wait()
        assert tf.raw_ops.Neg(x=1).numpy() == -1
