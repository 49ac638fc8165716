"""Each kind of call that DeepMind's tf2jax documents."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax

X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
oracle = pytest.mark.oracle


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def saved_and_restored(tf, folder, function, *others, **options):
    module = tf.Module()
    module.function, module.others = function, others
    tf.saved_model.save(module, str(folder), **options)
    return tf.saved_model.load(str(folder))


def test_the_entry_points_import_without_tensorflow():
    code = "import sys, tf2jax; tf2jax.convert, tf2jax.config; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_settings_change_for_a_block_or_for_good():
    with pytest.raises(ZeroDivisionError), tf2jax.override_config("strict_shape_check", False):
        _ = 1 / tf2jax.get_config("strict_shape_check")
    assert tf2jax.get_config("strict_shape_check") is True
    tf2jax.update_config("strict_dtype_check", True)
    try:
        assert tf2jax.config.get_config("strict_dtype_check") is True
    finally:
        tf2jax.update_config("strict_dtype_check", False)
    with pytest.raises(ValueError, match="no setting 'strict'"):
        tf2jax.update_config("strict", True)


@oracle
def test_variables_become_parameters_and_come_back_updated(tf):
    import tf_keras

    layers = [tf_keras.layers.Dense(4, name="dense"), tf_keras.layers.BatchNormalization(name="bn")]
    network = tf_keras.Sequential(layers)
    function = tf.function(lambda x: network(x, training=True))
    converted, params = tf2jax.convert(function, np.zeros_like(X))
    held = {name for name, value in params.items() if not value.trainable}
    assert held == {"bn/moving_mean", "bn/moving_variance"}
    y, updated = jax.jit(converted)(params, X)
    gradient = jax.grad(lambda p: (converted(p, X)[0] * X[:, :1]).sum())(params)
    with tf.GradientTape() as tape:
        want = function(X)
        loss = tf.reduce_sum(want * X[:, :1])
    close(y, want)
    close(gradient["bn/gamma"], tape.gradient(loss, layers[1].gamma))
    for variable in network.variables:
        close(updated[variable.name.removesuffix(":0")], variable)


@oracle
def test_variables_of_one_name_and_captured_tensors(tf):
    first, second, offset = (
        tf.Variable(2.0),
        tf.Variable(3.0),
        tf.constant(np.ones((200, 2, 3), "f")),
    )
    converted, params = tf2jax.convert(tf.function(lambda x: x * first - second + offset), X)
    assert params == {"Variable": 2, "Variable_1": 3}
    close(converted(params, X)[0][7], X * 2 - 2)
    with pytest.raises(ValueError, match="missing: Variable_1"):
        converted({"Variable": 1.0}, X)
    with pytest.raises(ValueError, match=r"use tf2jax\.convert"):
        tf2jax.convert_functional(tf.function(lambda x: x * first), X)


@oracle
def test_a_pure_function_transforms(tf):
    converted = tf2jax.convert_functional(tf.function(lambda x: tf.tanh(x) * x), X[0])
    close(jax.jit(jax.vmap(converted))(X), np.tanh(X) * X)
    close(jax.jacfwd(converted)(X[0]), jax.jacfwd(lambda x: jnp.tanh(x) * x)(X[0]))
    assert "tanh" in str(jax.make_jaxpr(converted)(X[0]))
    inside = jax.jit(lambda x: tf2jax.convert_functional(tf.function(tf.abs), x)(x))
    close(inside(X), abs(X))


@oracle
def test_nested_keyword_and_python_arguments(tf):
    @tf.function
    def function(pair, negate=False, *, table):
        total = pair[0] + pair[1] * table["scale"]
        return {"total": -total if negate else total, "rest": (None, pair[0])}

    converted = tf2jax.convert_functional(function, (X, X), table={"scale": np.float32(1)})
    outputs = converted(pair=(X, 2 * X), table={"scale": 3.0})
    close(outputs["total"], 7 * X)
    assert outputs["rest"][0] is None
    close(converted((X, X), True, table={"scale": 3.0})["total"], -4 * X)
    with pytest.raises(tf2jax.MissingInputError, match="'table'"):
        converted((X, X))


@oracle
def test_control_flow(tf):
    @tf.function
    def function(x):
        for _ in tf.range(3):
            x = x * x if tf.reduce_sum(x) > 0 else x + 1
        return x

    close(jax.jit(tf2jax.convert_functional(function, X))(X - 0.5), function(X - 0.5))


@oracle
def test_random_ops_need_a_key(tf):
    converted, params = tf2jax.convert(tf.function(lambda x: x + tf.random.normal([2, 3])), X)
    draws = [converted(params, X, rng=jax.random.PRNGKey(seed))[0].tolist() for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
    with pytest.raises(ValueError, match="rng="):
        converted(params, X)


def tripling(tf):
    """The identity, with a gradient that is not its own."""
    return tf.custom_gradient(lambda x: (tf.identity(x), lambda dy: 3 * dy * tf.exp(x)))


@oracle
@pytest.mark.parametrize(("is_on", "want"), [(True, 3 * np.exp(X)), (False, 1)])
def test_custom_gradients(tf, is_on, want):
    function = tf.function(lambda x: tf.reduce_sum(tripling(tf)(x)))
    with tf2jax.override_config("convert_custom_gradient", is_on):
        converted = tf2jax.convert_functional(function, X)
    close(jax.grad(converted)(X), want)
    close(jax.jit(jax.vmap(jax.grad(converted)))(X[None])[0], want)


@oracle
def test_a_custom_gradient_among_variables_and_random_ops(tf):
    weight = tf.Variable(0.0)

    @tf.function
    def function(x, count):
        return tripling(tf)(x * weight) * tf.random.uniform([2, 3]) + 0 * tf.cast(count, tf.float32)

    converted, params = tf2jax.convert(function, X, np.int32(1))
    key = jax.random.key(0)
    noise = converted({"Variable": 1.0}, np.ones_like(X), np.int32(1), rng=key)[0]
    gradient = jax.grad(lambda p: converted(p, X, np.int32(1), rng=key)[0].sum())(params)
    close(gradient["Variable"], (3 * X * noise).sum())


@oracle
def test_restored_functions(tf, tmp_path):
    weight = tf.Variable(2.0, name="weight")
    scaled = tf.function(lambda x: tripling(tf)(x) * weight)
    pure = tf.function(lambda x: -x, input_signature=[tf.TensorSpec([None, 3])])
    twice = tf.function(lambda x: x + 1)
    twice(X), twice(X[0])
    signatures = scaled.get_concrete_function(X)
    restored = saved_and_restored(tf, tmp_path, scaled, pure, twice, weight, signatures=signatures)
    for converted, params in (
        tf2jax.convert(restored.function, X),
        tf2jax.convert_from_restored(restored.function),
    ):
        close(converted(params, X)[0], 2 * X)
        close(jax.grad(lambda x, f=converted, p=params: f(p, x)[0].sum())(X), 6 * np.exp(X))
    close(tf2jax.convert_functional_from_restored(restored.others[0])(X[:1]), -X[:1])
    converted, params = tf2jax.convert_from_restored(restored.signatures["serving_default"])
    close(converted(params, x=X)[0]["output_0"], 2 * X)
    apply, params = tf2jax.load(tmp_path).to_jax()
    gradient = jax.grad(lambda x: jax.jit(apply)(params, {"x": x})[0]["output_0"].sum())(X)
    close(gradient, 6 * np.exp(X))
    with pytest.raises(ValueError, match="exactly one signature"):
        tf2jax.convert_from_restored(restored.others[1])


@oracle
def test_a_tf1_module_wrapped_in_a_function(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        y = x * v1.get_variable("gain", initializer=4.0, use_resource=True)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "module"), {"x": x}, {"y": y})
    module = tf.saved_model.load(str(tmp_path / "module"))
    signature = module.signatures["serving_default"]
    converted, params = tf2jax.convert(tf.function(lambda x: signature(x)), tf.zeros_like(X))
    close(converted(params, X)[0]["y"], 4 * X)
    assert params == {"gain": 4}


@oracle
def test_from_jax_and_back(tf, tmp_path):
    from jax.experimental import jax2tf

    def original(x, y):
        return jnp.cumsum(jnp.sin(x) * y).sum()

    function = tf.function(jax2tf.convert(original), autograph=False)
    function(X, X)
    restored = saved_and_restored(tf, tmp_path, function)
    for each in function, restored.function:
        converted = tf2jax.convert_functional(each, X, X)
        close(jax.vmap(converted)(X[None], X[None])[0], original(X, X))
        close(jax.grad(converted)(X, X), jax.grad(original)(X, X))


@oracle
def test_a_module_for_another_platform(tf):
    from jax.experimental import jax2tf

    function = tf.function(jax2tf.convert(jnp.sin, native_serialization_platforms=["tpu"]))
    converted = tf2jax.convert_functional(function, X)
    with pytest.raises(tf2jax.NotFoundError, match="exported for TPU"):
        converted(X)
    with tf2jax.override_config("xlacallmodule_strict_checks", False):
        close(converted(X), np.sin(X))


@oracle
def test_shapes_are_strict_and_dtypes_are_not(tf):
    converted = tf2jax.convert_functional(tf.function(lambda x: x / 2), X)
    with pytest.raises(ValueError, match="strict_shape_check"):
        converted(X[:1])
    with tf2jax.override_config("strict_shape_check", False):
        close(converted(X[:1]), X[:1] / 2)
    close(converted(np.ones((2, 3), np.int32)), 0.5)
    with (
        tf2jax.override_config("strict_dtype_check", True),
        pytest.raises(ValueError, match="int32"),
    ):
        converted(np.ones((2, 3), np.int32))


@oracle
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_constants_in_bfloat16(tf, dtype):
    function = tf.function(lambda x: x + tf.constant(1 + 2**-10, dtype))
    with tf2jax.override_config(f"force_const_{dtype}_to_bfloat16", True):
        converted = tf2jax.convert_functional(function, np.zeros(1, dtype))
    y = converted(jnp.full(1, -1, jnp.bfloat16))
    assert (y.dtype, y.tolist()) == (jnp.bfloat16, [0])


@oracle
def test_a_prevented_gradient(tf):
    function = tf.function(lambda x: tf.raw_ops.PreventGradient(input=x * x * x, message="stop"))
    with pytest.raises(LookupError, match="stop"):
        jax.grad(tf2jax.convert_functional(function, 0.0))(2.0)
    with tf2jax.config.override_config("raise_on_prevent_gradient", False):
        converted = tf2jax.convert_functional(function, 0.0)
    assert jax.grad(converted)(2.0) == 12
