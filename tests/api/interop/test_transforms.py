"""64-bit ops inside the function, with x64 off outside, under pairs of the caller's transforms."""

import itertools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import tf2jax
from tests.building import Terse

X = np.float32([0.5, 1.5, 2.5])


@pytest.fixture(scope="module")
def function(tmp_path_factory):
    """3 * w * x**3, by way of sums that 32 bits would round or wrap, and of a loop."""
    g = Terse()
    handle, initializer = g.variable(np.float32(2), "w")
    x = g.Cast(g.Mul(g.input(), g.read(handle)), DstT=tf2jax.float64)
    x = g.Sub(g.AddV2(x, np.float64(2**40)), np.float64(2**40))
    big = g.AddV2(g.Cast(g.ZerosLike(x), DstT=tf2jax.int64), np.int64(3 * 2**40))
    three = g.Cast(g.FloorDiv(big, np.int64(2**40)), DstT=tf2jax.float64)
    _, cube = g.tf1_loop(
        [np.int64(0), x],
        lambda i, _: g.Less(i, np.int64(1)),
        lambda i, v: [g.AddV2(i, np.int64(1)), g.Mul(g.Square(v), v)],
    )
    g.Cast(g.Mul(g.Mul(cube, three), np.float64(0.25)), DstT=tf2jax.float32, name="y")
    path = tmp_path_factory.mktemp("model") / "graph.pb"
    path.write_bytes(g.graph.to_graph_def().SerializeToString())
    model = tf2jax.load(path)
    model.run([], targets=[initializer.name])
    apply, params = model.to_jax(inputs=["x"], outputs=["y"])
    return lambda x: apply(params, {"x": x})[0]["y"]


TRANSFORMS = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: jax.jvp(f, [x], [jnp.ones_like(x)])[1],
    "vmap": lambda f: lambda x: jax.vmap(f, 1)(jnp.stack([x, x + 1], 1))[1],
    "scan": lambda f: lambda x: jax.lax.scan(lambda c, v: (c + f(v), c), x, jnp.stack([x, x]))[0],
    "remat": jax.checkpoint,
}


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(TRANSFORMS, repeat=2)))
def test_transforms_compose(function, outer, inner):
    got, want = (TRANSFORMS[outer](TRANSFORMS[inner](f))(X) for f in (function, lambda x: 6 * x**3))
    assert not jax.config.jax_enable_x64
    assert got.dtype == np.float32
    np.testing.assert_array_equal(got, want)


def test_three_transforms_and_a_conditional(function):
    def branching(x):
        return jax.lax.cond(x > 1, function, jnp.negative, x)

    assert jax.jit(jax.vmap(jax.grad(branching)))(X).tolist() == [-1, 40.5, 112.5]


@pytest.fixture
def successor(g, loaded):
    g.AddV2(g.input(dtype=np.int64), np.int64(2**53), name="y")
    return loaded()


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, jax.jit, jax.vmap, jax.checkpoint, lambda f: lambda x: jax.lax.map(f, x)],
    ids=["plain", "jit", "vmap", "remat", "scan"],
)
def test_64_bit_arrays_go_in_and_come_out(successor, transform):
    apply, params = successor.to_jax()
    with jax.enable_x64(True):
        x = jnp.asarray([2**40 + 1])
    y = transform(lambda x: apply(params, {"x:0": x})[0]["y:0"])(x)
    assert np.asarray(y).tolist() == [2**53 + 2**40 + 1]


def test_an_argument_that_jit_narrowed_is_refused(successor):
    apply, params = successor.to_jax()
    inputs = {"x:0": np.int64([2**40])}
    for call in apply(params, inputs), jax.jit(lambda: apply(params, inputs))():
        assert np.asarray(call[0]["y:0"]).tolist() == [2**53 + 2**40]
    with pytest.raises(tf2jax.InvalidArgumentError, match=r"input x:0.*enable_x64.*widen=True"):
        jax.jit(apply)(params, inputs)
    apply, params = successor.to_jax(widen=True)
    outputs, _ = jax.jit(apply)(params, {"x:0": np.int64([1])})
    assert np.asarray(outputs["y:0"]).tolist() == [2**53 + 1]


@pytest.fixture
def lookup(g, loaded):
    g.GatherV2(g.input(), g.input("i", np.int32), 0, name="pick")
    apply, params = loaded().to_jax()
    return lambda x, i: apply(params, {"x:0": x, "i:0": i})[0]["pick:0"]


def test_a_plain_call_raises_a_failed_check(lookup):
    with pytest.raises(tf2jax.InvalidArgumentError, match=r"'pick'.* 7 is not in \[0, 3\)"):
        lookup(X, np.int32(7))
    with pytest.raises(tf2jax.InvalidArgumentError, match="'pick'"):
        jax.grad(lookup)(X, np.int32(7))


@pytest.mark.parametrize(
    "transform",
    [jax.jit, jax.grad, lambda f: lambda x, i: jax.vmap(f, (None, 0))(x, jnp.stack([0, i]))],
    ids=["jit", "grad", "vmap"],
)
def test_checks_surface_through_checkify(lookup, transform):
    checked = jax.jit(checkify.checkify(transform(lookup)))
    assert checked(X, 1)[0].get() is None
    assert "a check failed in node 'pick'" in checked(X, 7)[0].get()


SHARDED = """
import jax, numpy as np, tf2jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
apply, params = tf2jax.load("examples/digits/digits.pb").to_jax(constants=True)
images = np.load("examples/digits/images.npy")
def read(params, x):
    return apply(params, {"images:0": x})[0]["digit:0"]
def loss(params, x):
    return (apply(params, {"images:0": x})[0]["probabilities:0"] ** 2).sum()
want = jax.grad(loss)(params, images)
for kind in AxisType.Auto, AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("data",), axis_types=(kind,))
    with jax.set_mesh(mesh):
        x = jax.device_put(images, NamedSharding(mesh, P("data")))
        mapped = jax.shard_map(read, in_specs=(P(), P("data")), out_specs=P("data"))
        for function in read, mapped:
            digits = jax.jit(function)(params, x)
            print(np.asarray(digits), digits.sharding.spec == P("data"))
        got = jax.jit(jax.grad(loss))(params, x)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-3, atol=1e-5)
"""


def test_a_batch_is_sharded(pytestconfig):
    result = subprocess.run(
        [sys.executable, "-c", SHARDED],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert result.stdout == "[3 1 4 1 5 9 2 6 5 3] True\n" * 4, result.stderr
    assert result.returncode == 0, result.stderr
