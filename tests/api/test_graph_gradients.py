import numpy as np
import pytest

import tf2jax
from tests.api.differentiating import check, f32
from tests.building import Terse


@pytest.fixture
def g():
    return Terse(tf2jax.Graph())


def run(g, fetches, **feeds):
    return tf2jax.Session(g.graph).run(fetches, {f"{k}:0": v for k, v in feeds.items()})


def function(name, count, body, dtypes=None):
    g = Terse(tf2jax.Graph())
    inputs = [g.input(f"x{at}", dtype) for at, dtype in enumerate(dtypes or [np.float32] * count)]
    return g.graph.to_function(name, inputs, body(g, *inputs))


def test_gradients_are_of_the_sum_of_the_ys(g):
    x, w = g.input(shape=[2]), g.const([3.0, 4.0])
    ys = [g.Mul(x, w), g.Square(x)]
    plain = g.graph.add_gradients(ys, [x, w, x])
    seeded = g.graph.add_gradients(ys, [x], [g.const([10.0, 0.0]), None])
    assert g.graph.get_tensor_shape(plain[0]).dims == (2,)
    check(run(g, plain + seeded, x=f32(1, 2)), [[5, 8], [1, 2], [5, 8], [32, 4]])


def test_an_x_may_be_a_y_or_come_from_another_x(g):
    x = g.input()
    copy = g.Identity(x)
    y = g.AddV2(g.Square(copy), x)
    check(run(g, g.graph.add_gradients([y], [x, copy, y]), x=f32(3)), [7, 6, 1])


def test_scopes(g):
    x = g.input()
    y = g.Neg(x)
    names = [g.graph.add_gradients([y], [x], prefix=p)[0].name for p in (None, None, "mine")]
    assert [name.split("/")[0] for name in names] == ["gradients", "gradients_1", "mine"]
    for prefix in "mine", "gradients", "x", "a b":
        with pytest.raises(tf2jax.InvalidArgumentError):
            g.graph.add_gradients([y], [x], prefix=prefix)


def test_faults_leave_the_graph_unchanged(g):
    x, other, count = g.input(), g.input("other"), g.const(1)
    y, remainder = g.Neg(x), g.TruncateMod(x, 2.0)
    before = g.graph.to_graph_def()
    with pytest.raises(tf2jax.InvalidArgumentError, match="other:0"):
        g.graph.add_gradients([y], [x, other])
    with pytest.raises(tf2jax.NotFoundError, match="TruncateMod"):
        g.graph.add_gradients([remainder], [x])
    for seeds in [], [count]:
        with pytest.raises(tf2jax.InvalidArgumentError):
            g.graph.add_gradients([y], [x], seeds)
    assert g.graph.to_graph_def() == before


def test_null_gradients(g):
    x, floored, axis = g.input(), g.input("floored"), g.const(0)
    y = g.Sum(g.Mul(g.Mul(x, g.StopGradient(x)), g.Floor(floored)), axis)
    dx, *others = g.graph.add_gradients([y], [x, floored, axis])
    assert others == [None, None]
    check(run(g, [dx], x=f32(1, 2), floored=f32(3.5)), [[3, 6]])


def test_calls_differentiate_through_the_attached_gradient_if_any(g):
    def square(g, x):
        return [g.Square(x)]

    g.graph.copy_function(function("plain", 1, square))
    rule = function("rule", 2, lambda g, x, dy: [g.Mul(g.Exp(x), dy)])
    g.graph.copy_function(function("custom", 1, square), rule)
    x = g.input()
    [plain], [custom] = (g.graph.add_gradients([y], [x]) for y in (g.plain(x), g.custom(x)))
    [second] = g.graph.add_gradients([custom], [x])
    check(run(g, [plain, custom, second], x=f32(3)), [6, np.exp(3), np.exp(3)])


def test_symbolic_gradient_as_tensorflow_writes_it(g):
    body = function("f", 2, lambda g, x, n: [g.Tile(g.Square(x), n), n], [np.float32, np.int32])
    g.graph.copy_function(body)
    inputs = [[3.0], [2], [1.0, 10.0], [0]]
    gradients = g.SymbolicGradient(*inputs, f="f", Tout=[np.float32, np.int32])
    check(run(g, gradients), [[66], [0]])


def test_gradients_survive_export_and_a_prefixed_import(g):
    g.graph.copy_function(
        function("noisy", 1, lambda g, x: [g.Mul(x, g.RandomUniform([3], dtype=np.float32))])
    )
    x = g.input()
    y = g.Mul(g.noisy(x), g.RandomUniform([3], dtype=np.float32))
    [dx] = g.graph.add_gradients([y], [x])
    copy = tf2jax.Graph()
    copy.import_graph_def(g.graph.to_graph_def().SerializeToString(), prefix="p")
    with tf2jax.Session(copy) as session:
        fetches = [f"p/{dx.name}", f"p/{y.name}"]
        runs = [session.run(fetches, {"p/x:0": f32(1, 1, 1)}) for _ in range(2)]
    for gradient, value in runs:
        check(gradient, value)
    assert not np.allclose(runs[0][0], runs[1][0])


def test_each_read_of_a_variable_is_replayed_with_its_own_value(g, mode):
    v, initialize = g.variable(3.0)
    first = g.read(v, after=[initialize])
    second = g.read(v, after=[g.AssignAddVariableOp(v, 1.0, after=[first.operation])])
    y = g.Mul(first, g.Square(second))
    [dv] = g.graph.add_gradients([y], [v])
    [ddv] = g.graph.add_gradients([dv], [v])
    final = g.read(v, after=[ddv.operation])
    check(run(g, [dv, ddv, final]), [16 + 24, 8 + 8 + 6, 4])


def test_training_a_ref_variable(g):
    v = g.VariableV2(dtype=np.float32, shape=[])
    [dv] = g.graph.add_gradients([g.Square(g.Identity(v))], [v])
    initialize, step = g.Assign(v, 8.0), g.ApplyGradientDescent(v, 0.25, dv)
    with tf2jax.Session(g.graph) as session:
        check([session.run([x])[0] for x in (initialize, step, step)], [8, 4, 2])


def test_a_tf1_conditional(g, mode):
    x, w = g.input(), g.input("w")
    flag = g.Greater(x, 0.0)
    (x_false, x_true), (_, w_true) = g.Switch(x, flag), g.Switch(w, flag)
    y, _ = g.Merge(g.Neg(x_false), g.Mul(x_true, g.Exp(w_true)))
    [dx] = g.graph.add_gradients([y], [x])
    check([run(g, [dx], x=f32(value), w=f32(1))[0] for value in (2, -2)], [np.e, -1])


@pytest.mark.parametrize("is_counted", [True, False])
def test_a_built_loop_with_random_numbers(g, is_counted):
    def goes_on(graph, i, y):
        inner = Terse(graph)
        return inner.Less(i, 5) if is_counted else inner.Less(y, 20.0)

    def step(graph, i, y):
        inner = Terse(graph)
        noise = inner.RandomUniform(np.zeros(0, np.int32), dtype=np.float32)
        return [inner.AddV2(i, 1), inner.Mul(y, inner.AddV2(noise, 1.5))]

    x = g.input(shape=[])
    _, y = g.graph.while_loop(goes_on, step, [g.const(0), x])
    [dx] = g.graph.add_gradients([y], [x])
    with tf2jax.Session(g.graph) as session:
        for _ in range(2):
            gradient, value = session.run([dx, y], {x: f32(2)})
            check(gradient, value / 2)


def test_a_deep_chain_hits_no_recursion_limit(g):
    y = x = g.input()
    for _ in range(3000):
        y = g.Identity(y)
    check(run(g, g.graph.add_gradients([y], [x]), x=f32(1)), [1])
