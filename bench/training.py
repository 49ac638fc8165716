"""Training steps as TensorFlow exports them: forward pass, gradients and optimiser in one function.

This runs in the peers' environment, which has TensorFlow.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.cases import Arrays
from bench.networks import Network

_CLASSES = 10


def _step(
    model: Any, optimizer: Any, examples: Callable[[np.random.Generator, int], np.ndarray]
) -> Network:
    import tensorflow as tf

    optimizer.build(model.trainable_variables)

    def call(x: Any, labels: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.minimize(loss, model.trainable_variables, tape)
        return {"loss": loss}

    def inputs(batch: int) -> Arrays:
        random = np.random.default_rng(0)
        return {
            "x": examples(random, batch),
            "labels": random.integers(0, _CLASSES, batch, np.int32),
        }

    return Network(call, inputs, [*model.variables, *optimizer.variables, optimizer.learning_rate])


def cnn() -> Network:
    """Dense, strided and depthwise convolutions, batch norm and both poolings, on 32x32 images."""
    import tf_keras
    from tf_keras import layers

    def block(layer: Callable[..., Any], *sizes: int) -> list[Any]:
        convolution = layer(*sizes, padding="same", use_bias=False)
        return [convolution, layers.BatchNormalization(), layers.ReLU()]

    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential(
        [
            tf_keras.Input((32, 32, 3)),
            *block(layers.Conv2D, 32, 3),
            *block(layers.Conv2D, 32, 3),
            layers.MaxPooling2D(),
            *block(layers.Conv2D, 64, 3),
            *block(layers.DepthwiseConv2D, 3),
            *block(layers.Conv2D, 128, 1),
            layers.AveragePooling2D(),
            *block(layers.Conv2D, 128, 3, 2),
            layers.GlobalAveragePooling2D(),
            layers.Dense(_CLASSES),
        ]
    )
    optimizer = tf_keras.optimizers.SGD(0.01, momentum=0.9, jit_compile=False)
    return _step(
        model, optimizer, lambda random, n: random.standard_normal((n, 32, 32, 3), np.float32)
    )


def transformer() -> Network:
    """Two encoder layers of width 128, on 64 tokens."""
    import tf_keras
    from tf_keras import layers

    tf_keras.utils.set_random_seed(0)
    tokens = tf_keras.Input((64,), dtype="int32")
    x = layers.Embedding(2000, 128)(tokens)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "gelu")(x)))
    logits = layers.Dense(_CLASSES)(layers.GlobalAveragePooling1D()(x))
    model = tf_keras.Model(tokens, logits)
    optimizer = tf_keras.optimizers.Adam(1e-3, jit_compile=False)
    return _step(model, optimizer, lambda random, n: random.integers(0, 2000, (n, 64), np.int32))
