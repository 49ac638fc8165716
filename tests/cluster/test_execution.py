"""Ops and functions on other tasks. The `context` fixture runs a test sync and async."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tf2jax
from tests.cluster.tasks import CPU0, CPU1, CPU2, LARGE, SHARES_RAY, SQUARED, M, eventually, read

pytestmark = SHARES_RAY


def add_matmul(g, context):
    a, b = g.input("a"), g.input("b")
    context.add_function(g.graph.to_function("product", [a, b], [g.MatMul(a, b)]))


def test_all_devices_run_ops_and_results_stay_remote(context, servers, fetches):
    listed = [device.name for device in context.list_devices()]
    assert {CPU0, CPU1, CPU2} <= {*listed}
    for name in listed:
        y = context.ops.MatMul(M, M, device=name)
        assert (y.device.name, y.backing_device_name, y.numpy().tolist()) == (name, name, SQUARED)
    y = context.ops.Neg(LARGE, device=CPU1)
    assert (y.shape, fetches) == ((512, 512), [])
    assert servers[1].statistics()["tensor_bytes"] >= LARGE.nbytes
    copy = y.copy_to_device(CPU0)
    assert (copy.backing_device_name, len(fetches)) == (CPU0, 1)
    np.testing.assert_array_equal(copy, -LARGE)


@pytest.mark.parametrize("size", [0, 3, 40_000])
def test_every_kind_of_tensor_crosses_unchanged(size, context):
    numbers = np.arange(size)
    for value in (
        numbers + 2**53,
        numbers / 3,
        numbers % 2 == 0,
        numbers.astype(tf2jax.bfloat16.numpy),
        numbers * 1j,
        np.array([b"a\0" * (n % 3) for n in numbers], object),
    ):
        there = context.ops.Identity(context.constant(value, device=CPU1), device=CPU2)
        np.testing.assert_array_equal(there.numpy(), value, strict=True)


def test_a_list_crosses_between_tasks(context):
    ops = context.ops
    items = ops.TensorListFromTensor(M, [2], device=CPU1)
    for device in CPU2, CPU0:
        stacked = ops.TensorListStack(items, [2], element_dtype=tf2jax.float32, device=device)
        assert stacked.numpy().tolist() == M.tolist()


def test_attrs_and_several_outputs(context):
    ops = context.ops
    top, bottom = ops.Split(
        0, ops.Cast(M, DstT=tf2jax.int64, device=CPU1), num_split=2, device=CPU1
    )
    del top
    product = ops.MatMul(bottom, bottom, transpose_a=True, device=CPU1)
    assert product.numpy().tolist() == [[9, 12], [12, 16]]
    assert ops.Squeeze(bottom, squeeze_dims=[], device=CPU2).shape == (2,)
    assert ops.Const(value=M, dtype=tf2jax.float32, device=CPU1).numpy().tolist() == M.tolist()


@pytest.mark.parametrize("op", ["MatMul", "product"])
@pytest.mark.parametrize("side", [2, 128])
def test_silent_copies_go_from_worker_to_worker(op, side, context, g, fetches):
    add_matmul(g, context)
    x = np.random.default_rng(0).integers(0, 9, (side, side)).astype(np.float32)
    local, remote = context.ops.Neg(x, device=CPU0), context.ops.Neg(x, device=CPU0)
    for _ in range(50):
        remote = remote.copy_to_device(CPU1).copy_to_device(CPU2)
    [y] = context.execute(op, [local, remote], device=CPU1)
    packed = context.create_packed_handle([local.copy_to_device(CPU1), remote])
    [z] = context.execute(op, [packed, remote], device=CPU1)
    context.async_wait()
    assert (y.backing_device_name, z.backing_device_name, fetches) == (CPU1, CPU1, [])
    np.testing.assert_array_equal([y.numpy(), z.numpy()], [x @ x] * 2)


def test_the_placement_policy_covers_tasks_and_resources_never_move(context):
    there, variable = context.ops.Neg(M, device=CPU2), context.variable(1.0, device=CPU2)
    for device in CPU0, CPU1:
        with pytest.raises(tf2jax.InvalidArgumentError, match="cannot move"):
            variable.copy_to_device(device)
    context.placement_policy = tf2jax.PlacementPolicy.EXPLICIT
    with pytest.raises(tf2jax.InvalidArgumentError, match="copy_to_device"):
        context.ops.Neg(there, device=CPU1)


def test_a_sync_failure_affects_nothing_later(join):
    context = join()
    with pytest.raises(tf2jax.InvalidArgumentError, match="MatMul"):
        context.ops.MatMul(M, LARGE, device=CPU1)
    with pytest.raises(tf2jax.InvalidArgumentError, match="no attr 'sideways'"):
        context.ops.MatMul(M, M, sideways=True, device=CPU1)
    with pytest.raises(tf2jax.NotFoundError):
        context.execute("Nope", device=CPU1)
    assert context.ops.MatMul(M, M, device=CPU1).numpy().tolist() == SQUARED


def test_an_async_failure_surfaces_later_and_fails_what_follows(join, gate):
    context = join(is_async=True)
    ops, variable = context.ops, context.variable(0.0, device=CPU1)
    gate.read_on(context, CPU1)
    with gate.entered():
        before = ops.MatMul(M, M, device=CPU1)
        copied = ops.Identity(before, device=CPU2)
        bad = ops.MatMul(M, LARGE, device=CPU1)
        ops.AssignAddVariableOp(variable, 1.0)
        ops.AssignAddVariableOp(variable, ops.Sum(copied, [0, 1], device=CPU2))
        dependent = ops.Neg(bad, device=CPU2)
    for use in bad.numpy, dependent.numpy, lambda: ops.Neg(M, device=CPU2), context.async_wait:
        with pytest.raises(tf2jax.InvalidArgumentError, match="MatMul"):
            use()
    assert before.numpy().tolist() == copied.numpy().tolist() == SQUARED
    assert read(context, variable) == 0
    with pytest.raises(tf2jax.InvalidArgumentError):
        bad.numpy()


def test_async_ops_are_batched_in_order_and_tasks_run_side_by_side(join, gate, monkeypatch):
    from tf2jax.cluster.link import Link

    context = join(is_async=True)
    x, sent, run = context.ops.Neg(0, device=CPU1), [], Link.run
    gate.read_on(context, CPU1)
    with gate.entered():
        assert context.ops.MatMul(M, M, device=CPU2).numpy().tolist() == SQUARED
        monkeypatch.setattr(Link, "run", lambda *args: sent.append(1) or run(*args))
        for step in range(1000):
            x = context.ops.Sub(step, x, device=CPU1)
    assert (int(x), len(sent)) == (500, 1)


def test_the_in_flight_limit_and_cancellation_hold_for_remote_calls(join, gate, g):
    context, manager = join(), tf2jax.CancellationManager()
    add_matmul(g, context)
    executor = tf2jax.Executor(True, in_flight_limit=1)

    def submit_two():
        context.executor = executor
        gate.read_on(context, CPU1)
        return context.ops.Neg(M, device=CPU2)

    with ThreadPoolExecutor() as threads:
        submitting = threads.submit(submit_two)
        with gate.entered(), pytest.raises(TimeoutError):
            submitting.result(0.3)
        assert submitting.result(120).shape == (2, 2)
    manager.start_cancel()
    assert context.execute("Neg", [M], device=CPU1, cancellation=manager)[0].shape == (2, 2)
    with pytest.raises(tf2jax.CancelledError):
        context.execute("product", [M, M], device=CPU1, cancellation=manager)


def test_threads_lose_no_update(context):
    variable = context.variable(0.0, device=CPU1)

    def count(device):
        for _ in range(40):
            context.ops.AssignAddVariableOp(variable, context.ops.Neg(-1.0, device=device))

    with ThreadPoolExecutor() as threads:
        list(threads.map(count, [CPU0, CPU1, CPU2, CPU2]))
    assert read(context, variable) == 160


def test_dropped_handles_free_their_memory(context, servers):
    def held():
        return [servers[index].statistics()["tensor_bytes"] for index in (1, 2)]

    x = context.constant(LARGE, device=CPU1)
    for device in [CPU1, CPU1, CPU2] * 10:
        x = context.ops.Neg(x, device=device)
    variable = context.variable(LARGE, device=CPU1)
    context.async_wait()
    eventually(lambda: held() == [LARGE.nbytes] * 2)
    del x, variable
    eventually(lambda: held() == [0, 0])


def test_a_long_batch_frees_each_tensor_after_its_last_use(join, servers, gate):
    context = join(is_async=True)
    x = context.ops.Tile(LARGE, [8, 1], device=CPU1)
    gate.read_on(context, CPU1)
    with gate.entered():
        before = servers[1].statistics()["resident_bytes"]
        for _ in range(100):
            x = context.ops.Neg(x, device=CPU1)
    context.async_wait()
    assert servers[1].statistics()["resident_bytes"] - before < 50 * 8 * LARGE.nbytes


def test_functions_bring_their_callees_and_a_name_can_be_reused(context):
    for op, want in ("Neg", -M), ("Square", M * M):
        inner, outer = (
            tf2jax.TracingContext("inner"),
            tf2jax.TracingContext("outer", context.library),
        )
        context.add_function(inner.finalize(inner.execute(op, [inner.add_parameter(np.float32)])))
        context.add_function(
            outer.finalize(outer.execute("inner", [outer.add_parameter(np.float32)]))
        )
        [y] = context.execute("outer", [M], device=CPU1)
        branches = {"then_branch": "inner", "else_branch": "outer", "Tout": [tf2jax.float32]}
        [z] = context.execute("If", [True, M], branches, device=CPU1)
        context.remove_function("outer")
        context.remove_function("inner")
        assert y.numpy().tolist() == z.numpy().tolist() == want.tolist()


def test_clearing_caches_restarts_remote_random_sequences(context):
    def draw():
        attrs = {"dtype": tf2jax.float32, "seed": 1, "seed2": 2}
        return context.ops.RandomUniform([3], device=CPU1, **attrs).numpy().tolist()

    first, second = draw(), draw()
    context.clear_caches()
    assert draw() == first != second


def test_a_tape_differentiates_across_tasks(context):
    ops, variable = context.ops, context.variable(3.0, device=CPU1)
    with tf2jax.GradientTape(context) as tape:
        tape.watch(variable)
        y = ops.Square(ops.ReadVariableOp(variable, dtype=tf2jax.float32), device=CPU2)
    ops.AssignVariableOp(variable, 100.0)
    assert float(tape.gradient(y, variable)) == 6


def test_a_traced_function_reads_and_differentiates_remote_variables(context):
    first, second = context.variable([1.0, 2.0], device=CPU1), context.variable(3.0, device=CPU2)

    @tf2jax.function
    def gradients(context, x):
        with tf2jax.GradientTape(context) as tape:
            tape.watch(first)
            a, b = (context.ops.ReadVariableOp(v, dtype=tf2jax.float32) for v in (first, second))
            y = a * a * b * x
        return tape.gradient(y, first)

    assert gradients(context, np.float32(2)).numpy().tolist() == [12, 24]
