"""XlaCallModule, on modules that JAX exports the way jax2tf does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tests.comparing import assert_same
from tests.ops.dsl import normal
from tests.ops.test_lists_in_loops import as_one_function
from tf2jax.dtypes import as_dtype
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.runtime.session import Session

WEIGHTS = normal(3, 3)


def graph_of(function, dims, platforms=("cpu",), **attrs):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(dims), np.float32)
    exported = jax.export.export(jax.jit(function), platforms=platforms)(spec)
    g = Terse()
    attrs = {
        "version": exported.calling_convention_version,
        "module": exported.mlir_module_serialized,
        "Tout": [as_dtype(result.dtype) for result in exported.out_avals],
        "Sout": [Shape()] * len(exported.out_avals),
        "platforms": [name.upper() for name in platforms],
    } | attrs
    g.XlaCallModule(g.input(), name="call", **attrs)
    return g.graph


def run(graph, x, device=None):
    with Session(graph, device, precision="highest") as session:
        return session.run(["call:0"], {"x:0": x})[0]


def layer(x):
    centred = jax.nn.softmax(x @ WEIGHTS) - x.sum(0) / x.shape[0]
    return jnp.concatenate([centred, jax.scipy.special.erf(x)]).reshape(-1)


def recurrence(x):
    return jax.lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, jnp.zeros(3), x)[1]


def pooled(x):
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (2, 1), (2, 1), "SAME")


def top_and_noise(x):
    return jax.lax.top_k(x, 2)[0] + jax.random.normal(jax.random.key(0), (x.shape[0], 2))


def solved(x):
    return jnp.linalg.solve(x.T @ x + jnp.eye(3), x.T)


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], ["rows"])
    return 2 * jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("rows")))


@pytest.mark.parametrize("function", [layer, recurrence, pooled, top_and_noise, solved, sharded])
def test_polymorphic_module_runs_at_two_sizes(function):
    graph = graph_of(function, "rows, 3")
    for x in normal(2, 3), normal(5, 3):
        assert_same(run(graph, x), jax.jit(function)(x))


def test_the_platform_picks_its_own_branch(mode):
    def function(x):
        return jax.lax.platform_dependent(x, cpu=jnp.negative, default=jnp.square)

    graph, x = graph_of(function, "3", ["tpu", "cpu", "cuda"]), WEIGHTS[0]
    assert_same(run(graph, x, "cpu"), -x)


def test_platform_check_can_be_disabled():
    graph = graph_of(jnp.negative, "3, 3", ["tpu"], disabled_checks=["platform"])
    assert_same(run(graph, WEIGHTS), -WEIGHTS)


def test_shape_constraints_are_enforced():
    with pytest.raises(InvalidArgumentError, match="Input shapes do not match"):
        run(graph_of(jnp.transpose, "n, n"), normal(2, 3))


def test_vmap_works_and_grad_is_refused():
    function = as_one_function(graph_of(layer, "rows, 3"), ["x:0"], "call:0")
    batch = normal(4, 2, 3)
    assert_same(jax.vmap(function)(batch), jax.vmap(layer)(batch))
    with pytest.raises(UnimplementedError, match="no gradient"):
        jax.grad(lambda x: function(x).sum())(batch[0])


def test_unknown_custom_call_is_refused():
    module = """func.func public @main(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
      %y = stablehlo.custom_call @unheard_of(%x) : (tensor<3x3xf32>) -> tensor<3x3xf32>
      return %y : tensor<3x3xf32>
    }"""
    with pytest.raises(UnimplementedError, match="unheard_of"):
        run(graph_of(jnp.negative, "3, 3", module=module), WEIGHTS)


@pytest.mark.parametrize("module", [b"", b"nonsense", b"ML\xefRnonsense"])
def test_corrupt_module_is_an_invalid_argument(module):
    with pytest.raises(InvalidArgumentError):
        run(graph_of(jnp.negative, "3, 3", module=module), WEIGHTS)


@pytest.mark.oracle
def test_saved_model_from_jax2tf(tmp_path):
    import tensorflow as tf
    from jax.experimental import jax2tf

    converted = jax2tf.convert(lambda w, x: layer(x @ w), polymorphic_shapes=[None, "rows, 3"])
    root = tf.Module()
    root.weights = tf.Variable(WEIGHTS)
    root.serve = tf.function(
        lambda x: {"y": converted(root.weights, x)},
        input_signature=[tf.TensorSpec([None, 3])],
        autograph=False,
    )
    tf.saved_model.save(root, str(tmp_path), root.serve)
    x = normal(4, 3)
    with tf2jax.load(tmp_path) as model:
        assert_same(model.signatures["serving_default"](x=x)["y"], root.serve(x)["y"].numpy())
