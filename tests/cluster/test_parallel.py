"""A parallel device whose components are on other tasks, and collectives between those."""

import socket

import numpy as np
import psutil
import pytest

import tf2jax
from tests.cluster.tasks import (
    CPU0,
    CPU1,
    CPU2,
    LARGE,
    SHARES_RAY,
    T2,
    eventually,
    is_gone,
    server_def,
)

pytestmark = SHARES_RAY


def all_reduce(ops, x, size, merge="Add", **options):
    return ops.CollectiveReduceV2(x, size, 1, 1, [], merge_op=merge, final_op="Id", **options)


def add_reducing_function(context, size):
    tracing = tf2jax.TracingContext("reduce")
    x = tracing.add_parameter(tf2jax.float32)
    context.add_function(tracing.finalize([all_reduce(tracing.ops, x * 2, size) + x]))


def values(parallel, tensor):
    return [each.numpy() for each in parallel.unpack(tensor)]


def test_ops_variables_and_functions_run_once_on_each_task(context):
    ops, parallel = context.ops, tf2jax.ParallelDevice(context, [CPU0, CPU1, CPU2, CPU2])
    x = parallel.pack([1.0, 2.0, 3.0, 4.0])
    add_reducing_function(context, 4)
    with parallel:
        variable = context.variable(x, device=parallel.name)
        ops.AssignAddVariableOp(variable, ops.Square(x))
        y = ops.ReadVariableOp(variable, dtype=tf2jax.float32)
        product = all_reduce(ops, x, 4, "Mul")
        [z] = context.execute("reduce", [x])
    assert [values(parallel, each) for each in (y, product, z)] == [
        [2, 6, 12, 20],
        [24] * 4,
        [21, 22, 23, 24],
    ]
    assert [each.backing_device_name for each in parallel.unpack(z)] == [CPU0, CPU1, CPU2, CPU2]
    assert f'"{CPU1}": 6' in repr(y)


def test_a_distributed_job_reduces_without_the_client_and_outlives_a_task(join, fetches):
    with socket.create_server(("127.0.0.1", 0)) as free:
        addresses = ["localhost:1", f"localhost:{free.getsockname()[1]}", "localhost:2"]
    cluster = {"worker": {1: addresses[1], 2: addresses[2]}}
    first, second = tf2jax.cluster.start_job(cluster, "worker", distributed=True)
    with first, second:
        context = join(server_def(addresses))
        ops, parallel = context.ops, tf2jax.ParallelDevice(context, [CPU2, CPU1])
        x, wide = parallel.pack([LARGE, LARGE * 2]), parallel.pack([[2**53], [1]] * np.int64([1]))
        add_reducing_function(context, 2)
        with parallel:
            results = [
                context.execute("reduce", [x])[0],
                all_reduce(ops, x, 2, "Max"),
                ops.CollectiveGather(x, group_size=2, group_key=1, instance_key=2, shape=None),
                all_reduce(ops, wide, 2),
                ops.CollectiveReduceScatterV2(x, 2, 1, 3, [], merge_op="Add", final_op="Div"),
                ops.CollectiveAllToAllV2(parallel.pack(np.float32([[3, 4], [1, 2]])), 2, 1, 4, []),
            ]
        assert fetches == []
        np.testing.assert_array_equal(values(parallel, results[0]), [LARGE * 7, LARGE * 8])
        np.testing.assert_array_equal(values(parallel, results[1]), [LARGE * 2] * 2)
        np.testing.assert_array_equal(values(parallel, results[2]), [[*LARGE * 2, *LARGE]] * 2)
        assert values(parallel, results[3]) == [[2**53 + 1]] * 2
        np.testing.assert_array_equal(values(parallel, results[4]), np.split(LARGE * 1.5, 2)[::-1])
        np.testing.assert_array_equal(values(parallel, results[5]), [[2, 4], [1, 3]])

        # A group that is not the job meets on the client.
        mixed = tf2jax.ParallelDevice(context, [CPU0, CPU1])
        total = all_reduce(ops, mixed.pack([1.0, 2.0]), 2, device=mixed.name)
        assert values(mixed, total) == [3, 3]
        with pytest.raises(tf2jax.InvalidArgumentError):
            all_reduce(ops, parallel.pack([[1.0], [1.0, 2.0]]), 2, device=parallel.name)

        kept, process = context.variable(5.0, device=CPU1), psutil.Process(second.pid)
        process.kill()
        eventually(lambda: is_gone(process))
        with pytest.raises(tf2jax.UnavailableError):
            all_reduce(ops, x, 2, device=parallel.name)
        assert not context.check_alive(T2)
        second.start()
        context.update_server_def(server_def(addresses))
        y = parallel.pack([1.0, ops.ReadVariableOp(kept, dtype=tf2jax.float32)])
        assert values(parallel, all_reduce(ops, y, 2, device=parallel.name)) == [6, 6]
