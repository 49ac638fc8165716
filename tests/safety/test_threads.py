"""One model, session or context under many threads, and who owns the arrays that cross the API."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_saved_model
from tf2jax import Session
from tf2jax.runtime import plan

THREADS, CALLS = 12, 25


def together(work):
    """The results of `work(thread, call)`, from threads that start at once and switch often."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def calls(thread):
        barrier.wait()
        return [work(thread, call) for call in range(CALLS)]

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return [result for results in pool.map(calls, range(THREADS)) for result in results]
    finally:
        sys.setswitchinterval(interval)


def test_a_model_gives_each_thread_its_answer_and_compiles_a_shape_once(tmp_path, compiles):
    model = tf2jax.load(write_saved_model(tmp_path, scaling_meta_graph()))
    compiles.clear()

    def work(thread, call):
        x = np.full((1 + thread % 3, 2), thread * CALLS + call, np.float32)
        y = model.signatures.default(x=x)["y"] if call % 2 else model.run(["y:0"], {"x": x})[0]
        return np.array_equal(y, x * [2, 3])

    assert all(together(work))
    assert len(compiles) == 3


def test_a_region_that_is_cut_again_is_cut_once(g, monkeypatch):
    grow = g.tf1_loop([g.input()], lambda x: g.Less(g.Sum(x, 0), 4.0), lambda x: [g.Tile(x, [2])])
    y, feeds = g.Neg(grow[0]), {"x": np.float32([4])}
    partition = mock.Mock(wraps=plan.partition)
    monkeypatch.setattr(plan, "partition", partition)
    Session(g.graph).run([y], feeds)
    alone, session = partition.call_count, Session(g.graph)
    assert all(together(lambda *_: session.run([y], feeds) == [-4]))
    assert alone > 1 and partition.call_count == 2 * alone


def test_a_session_loses_no_update(g, mode):
    handle, initializer = g.variable(0)
    one, session = g.input(dtype=np.int32), Session(g.graph)
    through_host = g.StringToNumber(g.AsString(g.read(handle)), out_type=tf2jax.int32)
    steps = [
        g.AssignAddVariableOp(handle, one),
        g.AssignVariableOp(handle, g.AddV2(through_host, one)),
    ]
    counts = [g.read(handle, after=[step]) for step in steps]
    session.run([], targets=[initializer])
    seen = together(lambda thread, _: session.run([counts[thread % 2]], {one: 1})[0].item())
    assert sorted(seen) == list(range(1, THREADS * CALLS + 1))


def test_a_thread_reads_its_own_write_through_derived_weights(g, mode):
    handle, initializer = g.variable([0.0])
    y, step = g.Mul(g.input(), g.Neg(g.read(handle))), g.AssignAddVariableOp(handle, [1.0])
    after, session = g.read(handle, after=[step]), Session(g.graph)
    session.run([], targets=[initializer])
    assert all(together(lambda *_: session.run([after]) <= session.run([y], {"x": -1.0})))
    assert session.run([y], {"x": -1.0}) == [THREADS * CALLS]


def test_a_table_loses_no_insert(g):
    table = g.MutableHashTableV2(key_dtype=tf2jax.int64, value_dtype=tf2jax.int64, shared_name="t")
    key, session = g.input(dtype=np.int64), Session(g.graph)
    insert, find = (
        g.LookupTableInsertV2(table, key, key),
        g.LookupTableFindV2(table, key, np.int64(-1)),
    )

    def work(thread, call):
        feeds = {key: np.int64([thread * CALLS + call])}
        session.run([], feeds, [insert])
        return session.run([find], feeds) == [feeds[key]]

    assert all(together(work))
    assert session.run([g.LookupTableSizeV2(table)]) == [THREADS * CALLS]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_loses_no_update(is_async):
    context = tf2jax.Context(is_async=is_async)
    variable = context.variable(np.zeros(5000, np.int32))

    def work(thread, call):
        context.ops.AssignAddVariableOp(variable, np.ones(5000, np.int32))
        return context.ops.Mul(np.full(5000, thread), np.int64(call)).numpy()[-1] == thread * call

    assert all(together(work))
    assert (
        context.ops.ReadVariableOp(variable, dtype=tf2jax.int32).numpy() == THREADS * CALLS
    ).all()


@pytest.mark.parametrize("size", [4, 1 << 16])
def test_a_session_shares_no_array_with_its_caller(g, mode, size):
    x, (handle, initializer) = g.input(), g.variable(np.zeros(size, np.float32))
    table = g.MutableHashTableOfTensorsV2(
        key_dtype=tf2jax.int64, value_dtype=tf2jax.float32, value_shape=(size,), shared_name="t"
    )
    key, session = np.int64(0), Session(g.graph)
    writes = [g.AssignVariableOp(handle, g.Reshape(x, [-1])), g.LookupTableInsertV2(table, key, x)]
    reads = [g.read(handle), g.LookupTableFindV2(table, key, np.zeros(size, np.float32))]
    reads.append(g.const(np.ones(size, np.float32)))
    session.run([], targets=[initializer])
    value = np.ones(size, np.float32)
    results = session.run([g.Identity(x), g.Abs(x)], {x: value}, writes)
    value[:] = 2
    for scribbled in session.run(reads):
        scribbled[:] = 3
    results += session.run(reads)
    session.run([], {x: value}, writes)
    assert all((result == 1).all() for result in results)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("size", [4, 1 << 16])
def test_a_context_shares_no_array_with_its_caller(is_async, size):
    context, value = tf2jax.Context(is_async=is_async), np.ones(size, np.float32)
    ops, variable = context.ops, context.variable(value)
    handles = [context.constant(value), ops.Identity(value), ops.Abs(value)]
    value[:] = 2
    handles.append(ops.ReadVariableOp(variable, dtype=tf2jax.float32))
    results = [handle.numpy() for handle in handles]
    for handle in handles:
        if (scribbled := handle.numpy()).flags.writeable:
            scribbled[:] = 3
    ops.AssignAddVariableOp(variable, value)
    context.async_wait()
    assert all((result == 1).all() for result in results + [x.numpy() for x in handles])
