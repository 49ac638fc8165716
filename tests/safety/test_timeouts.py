"""Endless loops end at a timeout or Ctrl-C, and long ones still give the right answer."""

import signal
import threading
import time

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import signature, write_saved_model
from tests.building import Terse
from tf2jax import DeadlineExceededError, Session
from tf2jax.cli.main import main
from tf2jax.runtime import long_loops
from tf2jax_protos.model_pb2 import MetaGraphDef

TIMEOUT, SOON = 0.7, 8


def endless(g, x):
    return g.tf1_loop([x], lambda x: g.Less(x, 2.0), lambda x: [g.Sin(x)])[0]


def counted(g, x, count=2**62, step=None):
    def body(i, x):
        return [g.AddV2(i, np.int64(1)), step(x) if step else g.Sin(x)]

    return g.tf1_loop([np.int64(0), x], lambda i, x: g.Less(i, np.int64(count)), body)[1]


def until(g, x, limit):
    return g.tf1_loop([x], lambda x: g.NotEqual(x, limit), lambda x: [g.AddV2(x, 1)])[0]


def in_a_branch(g, x):
    skipped, taken = g.Switch(x, g.Less(x, 2.0))
    return g.Merge(skipped, endless(g, taken))[0]


LOOPS = {
    "endless": endless,
    "counted": counted,
    "endless inside": lambda g, x: counted(g, x, 3, lambda x: endless(g, x)),
    "endless outside": lambda g, x: counted(g, x, step=lambda x: counted(g, x, 10**6)),
    "nested counts": lambda g, x: counted(g, x, 10**6, lambda x: counted(g, x, 10**6)),
    "in a branch": in_a_branch,
    "driven": lambda g, x: counted(g, x, step=lambda x: g.StringToNumber(g.AsString(x))),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_a_timeout_ends_a_loop_and_changes_no_variable(g, kind):
    handle, initializer = g.variable(5.0)
    assign = g.AssignVariableOp(handle, LOOPS[kind](g, g.input()))
    session = Session(g.graph)
    session.run([], targets=[initializer])
    started = time.monotonic()
    with pytest.raises(DeadlineExceededError, match=r"0\.7 s"):
        session.run([], {"x": np.float32(1)}, [assign], timeout=TIMEOUT)
    assert time.monotonic() - started < SOON
    assert not long_loops._supplies
    assert session.run([g.read(handle)]) == [5]


def test_ctrl_c_ends_a_compiled_loop(g):
    y, session = endless(g, g.input()), Session(g.graph)
    session.run([y], {"x": np.float32(3)})

    def interrupt():
        while not any(supply.was_needed for supply in list(long_loops._supplies.values())):
            time.sleep(0.02)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            session.run([y], {"x": np.float32(1)}, timeout=60)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not long_loops._supplies
    assert session.run([y], {"x": np.float32(3)}) == [3]


def test_only_long_loops_pay_for_a_second_executable(g, compiles):
    limit = 5_000_000
    y, session = until(g, g.input(dtype=np.int32), limit), Session(g.graph)
    for steps, executables in (9, 1), (2**20, 2), (limit, 2), (0, 2), (limit, 2):
        assert session.run([y], {"x": np.int32(limit - steps)}) == [limit]
        assert len(compiles) == executables


def test_nested_long_loops_run_every_iteration_once(g):
    def inner(x):
        return g.AddV2(x, until(g, g.Mul(x, 0), 700_001))

    handle, initializer = g.variable(0)
    add = g.AssignAddVariableOp(handle, counted(g, g.input(dtype=np.int32), 7, inner))
    session = Session(g.graph)
    session.run([], targets=[initializer])
    session.run([], {"x": np.int32(1)}, [add])
    assert session.run([g.read(handle)]) == [1 + 7 * 700_001]


def test_models_signatures_and_the_command_take_a_timeout(tmp_path, capsys):
    g = Terse()
    y = endless(g, g.input(shape=()))
    signatures = {
        "serving_default": signature({"x": "x:0"}, {"y": y.name}),
        "clash": signature({"timeout": "x:0"}, {"y": y.name}),
    }
    meta_graph = MetaGraphDef(graph_def=g.graph.to_graph_def(), signature_def=signatures)
    model = tf2jax.load(write_saved_model(tmp_path, meta_graph, scale=None))
    with pytest.raises(DeadlineExceededError):
        model.run([y.name], {"x": 1}, timeout=0.1)
    with pytest.raises(DeadlineExceededError):
        model.signatures.default(x=1, timeout=0.1)
    assert model.signatures.default(3, timeout=60) == {"y": 3}
    assert model.signatures["clash"](timeout=4) == {"y": 4}
    assert main(["run", str(tmp_path), "-i", "1", "--timeout", "0.2"]) == 1
    assert "timeout of 0.2 s" in capsys.readouterr().err
    with pytest.raises(tf2jax.InvalidArgumentError, match="positive"):
        model.run([y.name], {"x": 3}, timeout=0)


def test_a_timeout_in_an_initializer_fails_the_load(g, tmp_path):
    [count] = g.tf1_loop([0.0], lambda x: g.Less(x, np.inf), lambda x: [g.AddV2(x, 1.0)])
    g.NoOp(name="init_all_tables", after=[g.variable(0.0)[1], g.PrintV2(g.AsString(count))])
    (tmp_path / "graph.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    with pytest.raises(tf2jax.DeadlineExceededError), tf2jax.time_limit(0.3):
        tf2jax.load(tmp_path)
