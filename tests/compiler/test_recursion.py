import numpy as np
import pytest
from google.protobuf import text_format

import tf2jax
from tests.building import Terse
from tf2jax import Session, limits
from tf2jax.formats.attr_values import FunctionRef
from tf2jax_protos.graph_pb2 import FunctionDef


def define(g, name, build):
    """A function of an int32 `n` and a float32 `x`, which returns a float32."""
    body = Terse(tf2jax.Graph())
    inputs = [body.input("n", np.int32), body.input("x")]
    output = build(body, *inputs)
    g.graph.copy_function(body.graph.to_function(name, inputs=inputs, outputs=[output]))


def call(g, name, n, x):
    return g.StatefulPartitionedCall(n, x, f=FunctionRef(name), Tout=[np.float32])


def define_recursion(g, step, base=lambda g, n, x: g.Identity(x)):
    """`f(n, x)` is `step` while n is positive, and then `base`."""

    def choose(g, n, x):
        branches = {"then_branch": FunctionRef("step"), "else_branch": FunctionRef("base")}
        return g.If(g.Greater(n, 0), n, x, **branches, Tout=[np.float32])

    for name, build in ("step", step), ("base", base), ("f", choose):
        define(g, name, build)


@pytest.fixture
def g():
    return Terse(tf2jax.Graph())


def add_n(g, n, x):
    return g.AddV2(call(g, "f", g.Sub(n, 1), x), g.Cast(n, DstT=np.float32))


def test_recursion_runs_up_to_the_limit(g, mode):
    define_recursion(g, add_n)
    y, session = g.Neg(call(g, "f", g.input("n", np.int32), g.input())), Session(g.graph)
    with pytest.raises(tf2jax.ResourceExhaustedError, match="depth of recursion in function 'f'"):
        session.run([y], {"n": limits.MAX_CALL_DEPTH, "x": 0.5})
    for n in 0, 1, 4, limits.MAX_CALL_DEPTH - 1:
        assert session.run([y], {"n": n, "x": 0.5}) == [-0.5 - n * (n + 1) / 2]


def test_branching_recursion_from_constants(g, mode):
    define_recursion(g, lambda g, n, x: g.AddV2(*(call(g, "f", g.Sub(n, k), x) for k in (1, 2))))
    assert Session(g.graph).run([call(g, "f", 10, 1.0)]) == [144]


def test_a_write_deep_in_the_recursion_is_seen(g, mode):
    def handle(g):
        return g.VarHandleOp(shared_name="total", dtype=np.float32, shape=[])

    def base(g, n, x):
        return g.Identity(x, after=[g.AssignAddVariableOp(handle(g), x)])

    define_recursion(g, add_n, base)
    initialize = g.AssignVariableOp(handle(g), 1.0)
    y = g.Mul(g.read(handle(g), after=[call(g, "f", 3, g.input()).operation]), 10.0)
    session = Session(g.graph)
    session.run([], targets=[initialize])
    assert [session.run([y], {"x": 2.0})[0] for _ in range(2)] == [30, 50]


def test_endless_recursion_is_refused():
    text = """
    signature { name: 'again' input_arg { name: 'x' type: 1 } output_arg { name: 'y' type: 1 } }
    node_def { name: 'call' op: 'again' input: 'x' }
    ret { key: 'y' value: 'call:y:0' }"""
    context = tf2jax.Context()
    context.add_function_def(text_format.Parse(text, FunctionDef()).SerializeToString())
    with pytest.raises(tf2jax.ResourceExhaustedError, match="depth of recursion"):
        context.execute("again", [np.float32(1)])[0].numpy()


def test_recursion_has_no_gradient(g):
    define_recursion(g, add_n)
    x = g.input()
    y = call(g, "f", 2, x)
    with pytest.raises(tf2jax.UnimplementedError, match="calls itself"):
        Session(g.graph).run(g.graph.add_gradients([y], [x]), {x: 1.0})
