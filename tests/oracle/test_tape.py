"""The same models under our tape and TensorFlow's, op by op and as function calls."""

import numpy as np
import pytest

import tf2jax
from tf2jax.ops.gradients import has_gradient

pytestmark = pytest.mark.oracle

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape)


def classifier(ops, x, kernel, bias):
    hidden = ops.Conv2D(input=x, filter=kernel, strides=[1, 1, 1, 1], padding="SAME")
    hidden = ops.Tanh(x=ops.BiasAdd(value=hidden, bias=bias))
    return ops.Square(x=ops.LogSoftmax(logits=ops.Mean(input=hidden, axis=[1, 2])))


def ties_and_nulls(ops, x, floored, stopped):
    scaled = ops.Maximum(x=x, y=x) * ops.Floor(x=floored) + ops.Abs(x=x - x)
    return scaled * x * ops.StopGradient(input=stopped)


def complex_product(ops, a, b):
    return ops.Exp(x=ops.MatMul(a=a, b=ops.Conj(input=b)))


def selection(ops, x):
    mask = x > 0
    kept = ops.GatherNd(params=x, indices=ops.Where(condition=mask))
    return kept * kept * kept


MODELS = {
    classifier: [normal(2, 4, 4, 2), normal(3, 3, 2, 3), normal(3)],
    ties_and_nulls: [normal(3), 3 * normal(3), normal(3)],
    complex_product: [normal(2, 2) + 1j * normal(2, 2), normal(2, 2) + 1j * normal(2, 2)],
    selection: [normal(3, 4)],
}


class WithOurNames:
    """TensorFlow's Python wrappers rename some inputs, so this passes them by position."""

    def __init__(self, context):
        self._context = context

    def __getattr__(self, op):
        def call(**arguments):
            count = len(tf2jax.op_def(op).inputs)
            items = list(arguments.items())
            inputs = [value for _, value in items[:count]]
            return getattr(self._context.ops, op)(*inputs, **dict(items[count:]))

        return call


def two_orders(new_tape, model, xs):
    with new_tape() as outer:
        outer.watch(xs)
        with new_tape() as inner:
            inner.watch(xs)
            y = model(*xs)
        first = inner.gradient(y, xs)
        square = first[0] * first[0]
    return [*first, outer.gradient(square, xs[0])]


def assert_same(found, want):
    assert [x is None for x in found] == [x is None for x in want]
    for ours, theirs in zip(found, want, strict=True):
        if theirs is not None:
            np.testing.assert_allclose(np.asarray(ours), theirs.numpy(), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_first_and_second_gradients(model):
    import tensorflow as tf

    values = MODELS[model]
    want = two_orders(
        tf.GradientTape, lambda *xs: model(tf.raw_ops, *xs), list(map(tf.constant, values))
    )

    def forward(context, *xs):
        return model(WithOurNames(context), *xs)

    def ours(context, forward, xs):
        return two_orders(lambda: tf2jax.GradientTape(context), lambda *x: forward(context, *x), xs)

    context = tf2jax.Context()
    xs = list(map(context.constant, values))
    assert_same(ours(context, forward, xs), want)
    assert_same(ours(context, tf2jax.function(forward), xs), want)
    assert_same(tf2jax.function(ours)(context, forward, xs), want)


@pytest.mark.parametrize("functional", [True, False], ids=["While", "frames"])
def test_a_recurrent_loop_that_tensorflow_built(functional):
    import tensorflow as tf

    v1 = tf.compat.v1
    feeds = {"x:0": normal(5, 3), "w:0": normal(3)}
    (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as theirs:
            x, w = v1.placeholder(tf.float64, [5, 3], "x"), v1.placeholder(tf.float64, [3], "w")

            def step(state, row):
                return tf.cond(row[0] > 0, lambda: tf.tanh(state * w + row), lambda: state * row)

            y = tf.scan(step, x, tf.ones(3, tf.float64))
            graph_def = theirs.as_graph_def()
            with v1.Session() as session:
                want = session.run(tf.gradients(y, [x, w]), feeds)
    finally:
        v1.enable_control_flow_v2()
    graph = tf2jax.Graph()
    graph.import_graph_def(graph_def.SerializeToString())
    found = tf2jax.Session(graph).run(graph.add_gradients([y.name], list(feeds)), feeds)
    for ours, wanted in zip(found, want, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=1e-10)


def test_the_gradient_facts_are_those_of_tensorflow():
    import tensorflow  # noqa: F401
    from tensorflow.python.framework.ops import _gradient_registry

    for op in set(_gradient_registry.list()) & set(tf2jax.supported_ops()):
        assert has_gradient(op), op
        if _gradient_registry.lookup(op) is None:
            assert not tf2jax.is_differentiable(op), op
