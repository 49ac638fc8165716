import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_saved_model
from tf2jax.cli.main import main

FIXTURE = Path(__file__).parent / "export_v1"


def opened(folder):
    function = jax.export.deserialize(bytearray((folder / "model.jax").read_bytes()))
    weights = load_file(folder / "weights.safetensors")

    def call(inputs):
        with jax.enable_x64(True):
            outputs, updates, passed = function.call(weights, inputs)
        weights.update(updates)
        return jax.tree.map(np.asarray, outputs), bool(passed)

    return call


def counting_lookup(g):
    """The model that the fixture was exported from."""
    table, set_table = g.variable(np.float32([10, 20, 30]), "table")
    calls, set_calls = g.variable(np.int64(2**40), "calls")
    count = g.AssignAddVariableOp(calls, np.int64(1))
    g.GatherV2(g.read(table), g.input("ids", np.int64, [-1]), 0, name="found", after=[count])
    return set_table, set_calls


@pytest.mark.parametrize("source", ["fixture", "fresh"])
def test_format_version_1(g, loaded, tmp_path, source):
    folder = FIXTURE
    if source == "fresh":
        loaded(*counting_lookup(g)).export(folder := tmp_path / "out", outputs=["found"])
    manifest = json.loads((folder / "export.json").read_text())
    assert manifest.pop("jax_version")
    assert manifest == {
        "format": "tf2jax-export",
        "version": 1,
        "platforms": ["cpu", "cuda", "tpu"],
        "inputs": {"ids:0": {"dtype": "int64", "shape": ["batch"]}},
        "outputs": {"found": {"dtype": "float32", "shape": ["batch"]}},
        "state": ["calls"],
    }
    weights = load_file(folder / "weights.safetensors")
    assert jax.tree.map(np.ndarray.tolist, weights) == {"calls": 2**40, "table": [10, 20, 30]}
    text = (folder / "model.mlir").read_text()
    assert "stablehlo.dynamic_gather" in text or "stablehlo.gather" in text
    assert ".py" not in text
    call = opened(folder)
    outputs, passed = call({"ids:0": np.int64([2, 0])})
    assert (outputs["found"].tolist(), passed) == ([30, 10], True)
    assert not call({"ids:0": np.int64([2**32])})[1]


def test_state_carries_from_call_to_call(tmp_path):
    model = tf2jax.load(write_saved_model(tmp_path / "saved", scaling_meta_graph()))
    model.export(tmp_path / "out", "double")
    call = opened(tmp_path / "out")
    assert [call({})[0]["scale"].tolist() for _ in range(2)] == [[4, 6], [8, 12]]


def test_the_command_exports_a_network_for_any_batch(pytestconfig, tmp_path, capsys):
    digits = pytestconfig.rootpath / "examples" / "digits"
    assert main(["export", str(digits / "digits.pb"), "-o", str(tmp_path / "a" / "out")]) == 0
    assert "output  probabilities:0  float32 [batch, 10]\n" in capsys.readouterr().out
    call, images = opened(tmp_path / "a" / "out"), np.load(digits / "images.npy")
    for count in 1, 4:
        assert call({"images:0": images[:count]})[0]["digit:0"].tolist() == [3, 1, 4, 1][:count]


def test_shape_arithmetic_and_slices_follow_symbolic_sizes(g, loaded, tmp_path):
    x = g.input(shape=[-1, -1, 4])
    shape = g.Shape(x)
    batch = g.StridedSlice(shape, [0], [1], [1], shrink_axis_mask=1)
    rows = g.Prod(g.Slice(shape, [0], [2]), [0])
    tensors = [
        g.Reshape(x, g.Pack(g.Mul(rows, 2), -1)),
        g.Fill(g.ConcatV2(g.GatherV2(shape, [1], 0), [3], 0), 7.0),
        g.Range(0, batch, 1),
        g.Tile(np.float32([[1, 2]]), g.Pack(batch, 1)),
        g.Mean(x, [0]),
        g.Cast(g.Size(x), DstT=tf2jax.float32),
        g.Slice(x, [0, 0, 1], [-1, -1, 2]),
        g.StridedSlice(x, [0, -1, 3], [0, 0, 0], [1, 1, -2], ellipsis_mask=1, shrink_axis_mask=2),
        g.StridedSlice(x, [0, 1], [0, 0], [1, 1], new_axis_mask=1, end_mask=2),
    ]
    model, names = loaded(), [tensor.name for tensor in tensors]
    model.export(tmp_path / "out", outputs=names, shapes={"x:0": "b, n, 4"}, platforms=["cpu"])
    for sizes in (1, 2, 4), (3, 1, 4):
        value = np.arange(np.prod(sizes), dtype=np.float32).reshape(sizes)
        outputs, passed = opened(tmp_path / "out")({"x:0": value})
        assert passed
        for name, want in zip(names, model.run(names, {"x": value}), strict=True):
            np.testing.assert_allclose(outputs[name], want, rtol=1e-6, strict=True)


def test_an_index_beyond_a_symbolic_size_fails_the_checks(g, loaded, tmp_path):
    g.StridedSlice(g.input(shape=[-1]), [2], [3], [1], shrink_axis_mask=1)
    loaded().export(tmp_path / "out")
    call = opened(tmp_path / "out")
    assert [call({"x:0": np.ones(size, np.float32)})[1] for size in (2, 3)] == [False, True]


def test_a_node_that_needs_fixed_sizes_says_so(g, loaded, tmp_path):
    images = g.Reshape(g.input(shape=[-1]), [1, -1, 1, 1])
    g.MaxPool(images, ksize=[1, 3, 1, 1], strides=[1, 1, 1, 1], padding="VALID", name="pool")
    model = loaded()
    with pytest.raises(tf2jax.UnimplementedError, match=r"(?s)node 'pool'.*--batch-size"):
        model.export(tmp_path / "out")
    assert model.export(tmp_path / "out", batch_size=5)["outputs"]["pool:0"]["shape"][1] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--shape x:0=batch,N,2"),
        ("--shape x:0=1,2,3", "cannot have the shape [1,2,3]"),
        ("--shape x:0=1,?,2", "is not a shape"),
        ("--shape z=1", "no input 'z'"),
        ("--batch-size 0", "at least 1"),
        ("--platforms cpu,gpu", "from cpu, cuda and tpu"),
        ("--shape x:0=1,1,2 --fetch wide", "tpu cannot run node 'wide'"),
        ("--output graph.pb", "something other than an export"),
        ("--output .", "something other than an export"),
    ],
)
def test_a_mistake_writes_nothing(g, loaded, tmp_path, monkeypatch, capsys, options, message):
    x = g.input(shape=[-1, -1, 2])
    g.Cast(g.Cast(x, DstT=tf2jax.float64, name="wide"), DstT=tf2jax.float32)
    loaded()
    monkeypatch.chdir(tmp_path)
    assert main(["export", "graph.pb", "-o", "out", *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert os.listdir() == ["graph.pb"]


def test_an_earlier_export_is_replaced_whole_or_kept(g, loaded, tmp_path, monkeypatch):
    g.Neg(g.input(shape=[-1]))
    model, folder, rename = loaded(), tmp_path / "out", os.rename

    def failing(source, destination):
        if source.endswith("new"):
            raise OSError(28, "No space left on device")
        rename(source, destination)

    model.export(folder, batch_size=1)
    manifest = model.export(folder, batch_size=2)
    monkeypatch.setattr("tf2jax.formats.files._exchange", lambda *_: False)
    monkeypatch.setattr(os, "rename", failing)
    with pytest.raises(tf2jax.ResourceExhaustedError, match="No space"):
        model.export(folder, batch_size=3)
    assert json.loads((folder / "export.json").read_text()) == manifest
    assert sorted(os.listdir(tmp_path)) == ["graph.pb", "out"]


@pytest.mark.oracle
def test_common_keras_layers_take_a_symbolic_batch(tmp_path):
    import tensorflow as tf
    import tf_keras

    layers = tf_keras.layers
    images = tf_keras.Input((6, 6, 4))
    x = layers.SeparableConv2D(4, 2, dilation_rate=2)(layers.Conv2DTranspose(2, 3, 2)(images))
    x = layers.AveragePooling2D(5)(layers.UpSampling2D(interpolation="bilinear")(x))
    x = layers.LayerNormalization()(layers.Reshape((-1, 4))(layers.Cropping2D(1)(x)))
    x = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    network = tf_keras.Model(images, layers.GRU(3)(layers.Masking()(x)))
    function = tf.function(lambda x: {"y": network(x)}, [tf.TensorSpec([None, 6, 6, 4])])
    module = tf.Module()
    module.weights = list(network.weights)
    tf.saved_model.save(module, str(tmp_path / "saved"), function)
    tf2jax.load(tmp_path / "saved").export(tmp_path / "out")
    value = np.random.default_rng(0).normal(size=(3, 6, 6, 4)).astype(np.float32)
    outputs, passed = opened(tmp_path / "out")({"x": value})
    assert passed
    np.testing.assert_allclose(outputs["y"], network(value), atol=1e-4)
