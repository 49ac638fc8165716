"""What exporters emit for sequences and images of any size, padded and compared with TensorFlow."""

import numpy as np
import pytest

import tf2jax
from tests.ops.dsl import integers, normal
from tests.padding import padding_every_region

pytestmark = pytest.mark.oracle


def embedded(layers, ids):
    return layers.Embedding(20, 6, mask_zero=True)(ids)


def causal_attention(tf, layers, ids):
    x = embedded(layers, ids)
    x += tf.constant(normal(40, 6))[: tf.shape(ids)[1]]
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True))
    return [layers.GlobalAveragePooling1D()(x), x[:, -1], tf.argmax(x, 1)]


def masked_recurrence(tf, layers, ids):
    x = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(embedded(layers, ids))
    return [x, layers.GRU(3)(x)]


def tf1_recurrence(tf, layers, ids):
    lengths = tf.shape(ids)[1] - tf.range(2)
    cell = layers.GRUCell(3)
    x = tf.one_hot(ids, 20)
    return list(tf.compat.v1.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32))


def temporal_convolutions(tf, layers, ids):
    x = layers.Conv1D(4, 3, padding="causal", activation="relu")(tf.one_hot(ids, 20))
    x = layers.Conv1D(4, 3, 2, "same")(layers.Conv1D(4, 2, padding="same", dilation_rate=2)(x))
    return [layers.MaxPool1D(2)(x), layers.AvgPool1D(3, 2, "same")(x), tf.reduce_max(x, 1)]


def boxes(tf, layers, ids):
    corners = tf.sort(tf.cast(tf.stack([*tf.unstack(ids)] * 2, 1), tf.float32) / 20 * [1, 1, 2, 2])
    which = tf.zeros(tf.shape(ids)[1], tf.int32)
    x = tf.image.crop_and_resize(normal(1, 9, 9, 3), corners, which, (8, 8))
    x = layers.MaxPool2D(3, 2, "same")(layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(4, 3)(x)))
    return [layers.Dense(2, "softmax")(layers.Flatten()(layers.SeparableConv2D(4, 2)(x)))]


@pytest.mark.parametrize(
    "build", [causal_attention, masked_recurrence, tf1_recurrence, temporal_convolutions, boxes]
)
def test_padded_results_are_tensorflows(build):
    import tensorflow as tf
    from tf_keras import layers

    v1 = tf.compat.v1
    with v1.Graph().as_default() as graph, v1.Session() as theirs:
        ids = v1.placeholder(tf.int32, [2, None], "ids")
        fetches = [y.name for y in build(tf, layers, ids)]
        theirs.run(v1.global_variables_initializer())
        values = {x: theirs.run(x) for x in v1.global_variables()}
        starts = [x.assign(value).op.name for x, value in values.items()]
        feeds = {"ids:0": integers(2, 13, high=20) * np.int32(np.arange(13) < [[13], [9]])}
        wanted = theirs.run(fetches, feeds)
    imported = tf2jax.Graph()
    imported.import_graph_def(graph.as_graph_def().SerializeToString())
    ours = tf2jax.Session(imported)
    ours.run([], {}, starts)
    with padding_every_region(max, must_pad=True) as padded:
        results = ours.run(fetches, feeds)
    assert padded
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
