"""`to_jax` differentiates by the gradients that a model was saved with."""

import jax
import numpy as np
import pytest

import tf2jax
from tests.building import Terse

X = np.float32([0.3, -1.7])


def as_function(model, **options):
    apply, params = model.to_jax(inputs=["x"], outputs=["y"], **options)
    return lambda x: apply(params, {"x": x})[0]["y"].sum()


def library_function(name, count, compute):
    g = Terse(tf2jax.Graph())
    inputs = [g.input(f"x{at}") for at in range(count)]
    return g.graph.to_function(name, inputs=inputs, outputs=[compute(g, *inputs)])


@pytest.fixture
def g():
    return Terse(tf2jax.Graph())


def call_with_gradient(g, gradient):
    rounding = library_function("rounding", 1, lambda g, x: g.Round(x))
    g.graph.copy_function(rounding, library_function("backward", 2, gradient))
    g.Mul(g.rounding(g.input()), 3.0, name="y")


@pytest.mark.parametrize(
    ("gradient", "want", "is_linear"),
    [
        (lambda g, x, dy: g.Mul(dy, x), 3 * X, True),
        (lambda g, x, dy: g.SelectV2(g.Less(x, 0.0), dy, 0.0), [0, 3], True),
        (lambda g, x, dy: g.Minimum(dy, 2.0), [2, 2], False),
        (lambda g, x, dy: g.AddV2(dy, x), 3 + X, False),
        (lambda g, x, dy: g.Mul(dy, dy), [9, 9], False),
        (lambda g, x, dy: g.Neg(x), -X, False),
    ],
)
def test_a_gradient_attached_to_a_function(g, loaded, gradient, want, is_linear):
    call_with_gradient(g, gradient)
    model = loaded()
    function = as_function(model)
    assert function(X) == -6
    np.testing.assert_allclose(jax.jit(jax.grad(function))(X), want)
    np.testing.assert_allclose(jax.grad(lambda x: jax.vmap(function)(x).sum())(X), want)
    assert not jax.grad(as_function(model, custom_gradients=False))(X).any()
    if is_linear:
        np.testing.assert_allclose(jax.jacfwd(function)(X), want)
    else:
        with pytest.raises(TypeError, match="forward-mode"):
            jax.jvp(function, [X], [X])


def test_a_gradient_that_cannot_run_fails_only_when_asked_for(g, loaded):
    call_with_gradient(g, lambda g, x, dy: g.StringToNumber(g.AsString(dy)))
    function = as_function(loaded())
    assert function(X) == -6
    with pytest.raises(tf2jax.UnimplementedError, match="custom_gradients=False"):
        jax.grad(function)(X)


def test_an_override_is_followed_if_it_is_the_identity_and_otherwise_noted(g, loaded):
    rounded = g.Round(g.input(), _gradient_op_type="Identity")
    g.Square(rounded, name="y", _gradient_op_type="CustomGradient-7")
    with pytest.warns(UserWarning, match="lacks the custom gradient of 'y'"):
        assert jax.grad(as_function(loaded()))(X).tolist() == [0, -4]


@pytest.mark.oracle
@pytest.mark.parametrize("clips", [False, True])
def test_a_saved_model_has_tensorflows_gradients(tmp_path, clips):
    import tensorflow as tf

    module = tf.Module()
    module.w, module.c = tf.Variable([2.0, 3.0], name="w"), tf.constant([1.0, 7.0])

    @tf.custom_gradient
    def odd(x, count):
        unused, y = tf.exp(x), tf.round(x) * module.w * module.c

        def gradient(dy, variables):
            dy = tf.clip_by_value(dy, -0.1, 0.1) if clips else dy
            return (dy * unused * module.c * module.w, None), [dy * y]

        return y, gradient

    @tf.custom_gradient
    def pair(x):
        return (x * 2, x * 3), lambda a, b: a * 10 + b * x

    @tf.function(input_signature=[tf.TensorSpec([2])])
    def function(x):
        inner = tf.function(lambda x: odd(x * 2, tf.constant(3)))
        y = inner(x) + inner(-x / 2) / 8
        for _ in tf.range(2):
            y = pair(y)[1] * 0.1 + x
        return {"y": tf.nn.silu(tf.nn.silu(y))}

    module.function, x = function, tf.constant(X)
    tf.saved_model.save(module, str(tmp_path), function)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)["y"]
    want = tape.gradient(y, [module.w, x])
    apply, params = tf2jax.load(tmp_path).to_jax()

    def total(w, x):
        return apply({"w": w}, {"x": x})[0]["y"].sum()

    for transform in jax.grad, jax.jacrev if clips else jax.jacfwd:
        got = jax.jit(transform(total, (0, 1)))(params["w"], X)
        np.testing.assert_allclose(got, want, rtol=1e-4)
    closed = jax.jit(jax.grad(lambda x: total(params["w"], x)))
    np.testing.assert_allclose(closed(X), want[1], rtol=1e-4)
