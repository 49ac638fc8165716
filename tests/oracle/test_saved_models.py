"""Models that TensorFlow exports give its answers here, call after call."""

import numpy as np
import pytest

import tf2jax
from tests.comparing import assert_same
from tests.oracle.export_models import EXPORTERS, SENTENCES, export, normal

pytestmark = pytest.mark.oracle


def assert_same_outputs(got, want):
    assert got.keys() == want.keys()
    for name, value in want.items():
        assert_same(got[name], value.numpy(), name)


@pytest.mark.parametrize("name", EXPORTERS)
def test_exported_model(tf, name, tmp_path):
    calls = export(name, tmp_path)
    theirs = tf.saved_model.load(tmp_path / name)
    ours = tf2jax.load(tmp_path / name)
    for inputs in calls:
        tensors = {key: tf.constant(value) for key, value in inputs.items()}
        want = theirs.signatures["serving_default"](**tensors)
        assert_same_outputs(ours.signatures["serving_default"](**inputs), want)


def test_tensorflow_resumes_from_a_model_trained_here(tf, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(normal(3, 1))
    module.steps = tf.Variable(0, dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x @ module.w - 1))
        module.w.assign_sub(0.1 * tape.gradient(loss, module.w))
        return {"loss": loss, "steps": module.steps.assign_add(1)}

    folder, x = tmp_path / "model", normal(5, 3)
    tf.saved_model.save(module, folder, {"train": train})
    ours = tf2jax.load(folder)
    for _ in range(3):
        assert_same_outputs(ours.signatures["train"](x=x), train(x))
        ours.save_checkpoint(folder / "variables" / "variables")
    assert len(list((folder / "variables").iterdir())) == 2
    resumed = tf.saved_model.load(folder)
    assert_same(resumed.w.numpy(), module.w.numpy())
    assert resumed.steps.numpy() == 3


def test_a_model_without_signatures(tf, tmp_path):
    class Encoder(tf.Module):
        def __init__(self):
            (tmp_path / "words.txt").write_text("was\nfilm\n")
            words = tf.lookup.TextFileInitializer(
                str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1
            )
            self.table = tf.lookup.StaticVocabularyTable(words, 2)
            # One name for both, so only the checkpoint's tree of objects tells them apart.
            self.layers = [tf.Variable(normal(4, 3) + i, name="w") for i in range(2)]
            self.offset = tf.constant(normal(200, 3))

        @tf.function
        def __call__(self, text, training=False):
            ids = self.table.lookup(tf.strings.split(text).to_tensor())
            x = tf.gather(self.layers[0], ids) / tf.gather(self.layers[1], ids) + self.offset[7]
            return {"sum": tf.reduce_sum(x, 1) * (0.0 if training else 1.0), "ids": ids}

        @tf.function(input_signature=[tf.TensorSpec([], name="step")])
        def shift(self, step):
            return self.layers[0].assign_add(tf.fill([4, 3], step))

    encoder = Encoder()
    for training in (True, False):
        encoder.__call__.get_concrete_function(tf.TensorSpec([None], tf.string), training)
    tf.saved_model.save(encoder, tmp_path / "model", signatures={})
    ours = tf2jax.load(tmp_path / "model")
    assert list(ours.signatures) == ["__call__", "serving_default", "shift"]
    assert_same_outputs(ours.signatures["shift"](step=2), {"output_0": encoder.shift(2.0)})
    assert_same_outputs(ours.signatures.default(text=SENTENCES), encoder(SENTENCES))
    again = tf2jax.load(tmp_path / "model", checkpoint=ours.save_checkpoint(tmp_path / "shifted"))
    assert_same_outputs(again.signatures.default(text=SENTENCES), encoder(SENTENCES))


def test_saved_state_that_only_a_signature_could_reach(tf, tmp_path):
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    words = [tf.TensorSpec([], tf.string, "word")]
    module.count = tf.function(lambda word: module.table.lookup(word), input_signature=words)
    module.length = tf.function(lambda word: tf.strings.length(word), input_signature=words)
    tf.saved_model.save(module, tmp_path, signatures={})
    with pytest.warns(UserWarning, match="'count' is left out: it uses a mutable table"):
        assert tf2jax.load(tmp_path).signatures.default("four") == {"output_0": 4}


def test_a_tf1_hub_module(tf, tmp_path):
    """It has partitioned variables but no saver, and its inference graph has no tags."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int32, [None])
        table = v1.get_variable("table", [5, 2], partitioner=v1.fixed_size_partitioner(2))
        rows = v1.nn.embedding_lookup(table, ids, partition_strategy="div")
        model = SavedModel(meta_graphs=[v1.train.export_meta_graph()] * 2)
        model.meta_graphs[0].meta_info_def.tags.append("train")
        for key in ("default", "other"):
            signature = v1.saved_model.predict_signature_def({"ids": ids}, {"rows": rows})
            model.meta_graphs[1].signature_def[key].CopyFrom(signature)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "variables" / "variables"))
        want = session.run(rows, {ids: [4, 0]})
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    assert_same(tf2jax.load(tmp_path).signatures.default([4, 0])["rows"], want)


def test_sparse_and_ragged_signatures(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        ragged = v1.ragged.placeholder(tf.int32, ragged_rank=2, value_shape=[])
        inputs = {"s": v1.sparse_placeholder(tf.float32), "r": ragged}
        outputs = {"s": inputs["s"] * 2.0, "r": inputs["r"][:, 1:] + 1}
        v1.saved_model.simple_save(session, str(tmp_path / "model"), inputs, outputs)
    sparse = v1.SparseTensorValue(np.int64([[0, 1]]), np.float32([3]), np.int64([2, 2]))
    results = tf2jax.load(tmp_path / "model").signatures.default(s=sparse, r=[[[1], [2, 3]], []])
    assert [part.tolist() for part in results["s"]] == [[[0, 1]], [6], [2, 2]]
    assert results["r"].to_list() == [[[3, 4]], []]


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_training_folder(tf, tmp_path, use_resource):
    v1, x = tf.compat.v1, normal(2, 3)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        w = v1.get_variable("w", [3, 2], use_resource=use_resource)
        local = v1.get_variable("local", initializer=2.0, collections=["local_variables"])
        y = tf.matmul(v1.placeholder(tf.float32, [None, 3], "x"), w, name="y")
        tf.multiply(y, local, name="z")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y), var_list=[w])
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"), global_step=7)
        tf.io.write_graph(graph, str(tmp_path), "graph.pbtxt")
        want = session.run(y, {"x:0": x})
    assert_same(tf2jax.load(tmp_path).run(["z:0"], {"x:0": x})[0], want * 2)
    model = tf2jax.load(tmp_path / "graph.pbtxt", checkpoint=tmp_path)
    assert_same(model.run(["y:0"], {"x:0": x})[0], want)
    saved = tf.train.load_checkpoint(model.save_checkpoint(tmp_path / "again"))
    assert_same(x @ saved.get_tensor("w"), want)


def test_a_keras_model_without_signatures(tf, tmp_path):
    import tf_keras as keras

    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    network, x = keras.Sequential([keras.Input((3,)), *layers]), normal(5, 3)
    tf.saved_model.save(network, str(tmp_path), signatures={})
    assert_same_outputs(tf2jax.load(tmp_path).signatures.default(x), {"output_0": network(x)})
