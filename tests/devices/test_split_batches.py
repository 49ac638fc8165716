import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import tf2jax
from tests.devices.helpers import compiled_on
from tf2jax import InvalidArgumentError, Session

SPIRALS = Path(__file__).parents[2] / "examples" / "spirals" / "model"
DEVICES = ["cpu:0", "cpu:2", "cpu:3"]


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def convolution(g, x):
    images = g.Reshape(x, [-1, 2, 2, 2])
    return g.Relu(g.Conv2D(images, normal(2, 2, 2, 5), strides=[1] * 4, padding="SAME"))


def batch_norm(g, x):
    ones, none = np.ones(5, np.float32), np.float32([])
    return g.FusedBatchNormV3(convolution(g, x), ones, ones, none, none, is_training=True)[0]


def long_loop(g, x):
    def body(i, y):
        return [g.AddV2(i, 1.0), g.Maximum(y, g.Mean(y, 0))]

    return g.tf1_loop([0.0, x], lambda i, y: g.Less(g.Sqrt(i), 40.0), body)[1]


GRAPHS = {
    "dense": lambda g, x: g.Softmax(g.MatMul(x, normal(8, 4))),
    "convolution": convolution,
    "batch_norm": batch_norm,
    "centred": lambda g, x: g.Sub(x, g.Mean(x, 0)),
    "total": lambda g, x: g.Sum(x, [0, 1]),
    "pairs": lambda g, x: g.Softmax(g.MatMul(x, x, transpose_b=True)),
    "running_sum": lambda g, x: g.Cumsum(g.ReverseV2(x, [0]), 0),
    "batch_size": lambda g, x: g.Mul(x, g.Cast(g.Size(x), DstT="float32")),
    "random": lambda g, x: g.Mul(x, g.RandomUniform(g.Shape(x), dtype="float32", seed=3)),
    "host_op": lambda g, x: g.Square(g.GatherNd(g.Neg(x), g.Where(g.Greater(x, 0.0)))),
    "decomposition": lambda g, x: g.MatrixDeterminant(g.Reshape(x, [-1, 2, 2])),
    "long_loop": long_loop,
}


@pytest.mark.parametrize("batch", [6, 7, 1])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_answer_is_one_devices(g, name, batch, monkeypatch):
    monkeypatch.setattr("tf2jax.compiler.fuel.FULL", 1000)
    y, x = GRAPHS[name](g, g.input()), normal(batch, 8)
    [found], [wanted] = (Session(g.graph, each).run([y], {"x": x}) for each in (DEVICES, None))
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "batch", "share"),
    [("dense", 33, "f32[11,8]"), ("dense", 31, "f32[11,8]"), ("centred", 33, "f32[11,8]")],
)
def test_each_device_works_on_its_share(g, compiles, name, batch, share):
    y = GRAPHS[name](g, g.input())
    Session(g.graph, DEVICES).run([y], {"x": normal(batch, 8)})
    assert compiled_on(compiles) == [[0, 2, 3]]
    code = compiles[0].parts()[1].as_text()
    assert share in code and ("all-reduce" in code) == (name == "centred")


def test_variables_are_written_once_and_errors_raised(g):
    x, (v, initialize) = g.input(), g.variable(np.zeros(8, np.float32))
    step = g.AssignAddVariableOp(v, g.Sum(g.CheckNumerics(x, message="bad"), 0))
    session, batch = Session(g.graph, DEVICES), normal(6, 8)
    session.run([], targets=[initialize])
    for _ in range(2):
        session.run([], {x: batch}, [step])
    with pytest.raises(InvalidArgumentError, match="bad"):
        session.run([], {x: np.float32([*batch[1:], [np.nan] * 8])}, [step])
    np.testing.assert_allclose(session.run([g.read(v)])[0], 2 * batch.sum(0), rtol=1e-5)


def test_a_batch_may_come_from_the_host_or_from_any_device(g):
    y, x = g.Neg(g.input()), normal(6, 8)
    for order in [x, jax.device_put(x, jax.devices()[1])], [jax.numpy.asarray(x), x]:
        run = Session(g.graph, DEVICES).make_callable([y], ["x"], converts=False)
        for value in order:
            np.testing.assert_array_equal(run(value)[0], -x)


def test_a_loaded_models_signature_checkpoint_and_pure_form(compiles, tmp_path):
    split, single = (tf2jax.load(SPIRALS, device=each) for each in (DEVICES, None))
    [name], x = single.signatures.default.inputs, normal(10, 2)
    compiles.clear()
    found = split.signatures.default(x)
    assert compiled_on(compiles) == [[0, 2, 3]]
    restored = tf2jax.load(SPIRALS, checkpoint=split.save_checkpoint(tmp_path / "saved"))
    apply, params = split.to_jax()
    for outputs in found, restored.signatures.default(x), jax.jit(apply)(params, {name: x})[0]:
        for key, wanted in single.signatures.default(x).items():
            np.testing.assert_allclose(outputs[key], wanted, rtol=1e-5, atol=1e-6)


def test_bad_lists(g):
    for devices in [], ["cpu:0", "cpu:7"]:
        with pytest.raises(InvalidArgumentError, match="device"):
            Session(g.graph, devices)


def test_the_command_line_makes_the_cpu_devices_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_NUM_CPU_DEVICES")
    signature = tf2jax.load(SPIRALS).signatures.default
    np.save(tmp_path / "x.npy", x := normal(5, 2))
    [name], output = signature.inputs, tmp_path / "y.npz"
    command = ["run", SPIRALS, "--input", f"{name}={tmp_path}/x.npy", "--output", output]
    subprocess.run(
        [sys.executable, "-m", "tf2jax", *command, "--device", "cpu:0,cpu:1"], check=True
    )
    for key, wanted in signature(x).items():
        np.testing.assert_allclose(np.load(output)[key], wanted, rtol=1e-5, atol=1e-6)


def test_threads_share_a_split_session(g):
    y, x = GRAPHS["centred"](g, g.input()), normal(6, 8)
    session = Session(g.graph, DEVICES)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: session.run([y], {"x": x + n})[0], range(40)))
    np.testing.assert_allclose(found, [x - x.mean(0)] * 40, atol=1e-4)
