"""Trains the digit reader with TensorFlow, and writes it beside this file as a frozen graph.

uv run --group oracle --with scikit-learn examples/digits/train.py
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent
SAMPLE_DIGITS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]


def build_network():
    layers = keras.layers
    return keras.Sequential(
        [
            layers.Reshape((8, 8, 1), input_shape=(8, 8)),
            layers.Conv2D(16, 3, padding="same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.Conv2D(24, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )


def freeze(network):
    """A GraphDef from `images` to `digit` and `probabilities`."""
    function = tf.function(network).get_concrete_function(tf.TensorSpec([None, 8, 8], name="x"))
    frozen = convert_variables_to_constants_v2(function)
    with tf.Graph().as_default() as graph:
        images = tf.compat.v1.placeholder(tf.float32, [None, 8, 8], name="images")
        [scores] = tf.graph_util.import_graph_def(
            frozen.graph.as_graph_def(), {"x:0": images}, [frozen.outputs[0].name], name="network"
        )
        tf.argmax(scores, axis=1, name="digit")
        tf.identity(scores, name="probabilities")
    return tf.compat.v1.graph_util.extract_sub_graph(
        graph.as_graph_def(), ["digit", "probabilities"]
    )


def main():
    keras.utils.set_random_seed(0)
    digits = load_digits()
    train_images, test_images, train_labels, test_labels = train_test_split(
        (digits.images / 16).astype(np.float32), digits.target, test_size=0.2, random_state=0
    )
    network = build_network()
    network.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    network.fit(train_images, train_labels, epochs=20, verbose=0)
    _, accuracy = network.evaluate(test_images, test_labels, verbose=0)
    print(f"{accuracy:.1%} right on {len(test_labels)} held-out images")

    (HERE / "digits.pb").write_bytes(freeze(network).SerializeToString(deterministic=True))
    held_out = {digit: iter(test_images[test_labels == digit]) for digit in range(10)}
    np.save(HERE / "images.npy", [next(held_out[digit]) for digit in SAMPLE_DIGITS])


if __name__ == "__main__":
    main()
