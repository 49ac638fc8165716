"""Trains a small classifier with TensorFlow, and writes it beside this file as a SavedModel.

uv run --group oracle examples/spirals/train.py
"""

import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf


class Classifier(tf.Module):
    def __init__(self, sizes=(2, 32, 32, 3)):
        self.spread = tf.Variable(0.5, trainable=False, name="spread")
        self.kernels, self.biases = [], []
        for layer, shape in enumerate(itertools.pairwise(sizes)):
            start = tf.random.normal(shape, stddev=shape[0] ** -0.5)
            self.kernels.append(tf.Variable(start, name=f"layer{layer}/kernel"))
            self.biases.append(tf.Variable(tf.zeros(shape[1]), name=f"layer{layer}/bias"))

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="points")])
    def __call__(self, points):
        features = points / self.spread
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            logits = features @ kernel + bias
            features = tf.tanh(logits)
        return {"logits": logits, "arm": tf.argmax(logits, 1)}


def main():
    tf.random.set_seed(0)
    # Three straight arms; fine_tune.py bends them into spirals.
    random = np.random.default_rng(0)
    arms, radii = random.integers(3, size=600), random.uniform(0.1, 1, 600)
    angles = 2 * np.pi * arms / 3 + random.normal(0, 0.2, 600)
    points = np.float32(radii * [np.cos(angles), np.sin(angles)]).T

    classifier = Classifier()
    for _ in range(100):
        with tf.GradientTape() as tape:
            logits = classifier(points)["logits"]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(arms, logits))
        variables = classifier.trainable_variables
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(0.2 * gradient)
    print(f"{np.mean(classifier(points)['arm'] == arms):.1%} right")
    tf.saved_model.save(classifier, Path(__file__).parent / "model", classifier.__call__)


if __name__ == "__main__":
    main()
