"""Fine-tunes a SavedModel with optax, and saves a checkpoint that TensorFlow can restore.

python examples/fine_tune.py /tmp/tuned/checkpoint

The model tells which of three straight arms a point lies on. Here it learns three spirals.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax

import tf2jax

MODEL = Path(__file__).parent / "spirals" / "model"


def spirals(count, seed):
    random = np.random.default_rng(seed)
    arms, radii = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angles = 2 * np.pi * arms / 3 + 5 * radii + random.normal(0, 0.2, count)
    return np.float32(radii * [np.cos(angles), np.sin(angles)]).T, arms


def accuracy(model):
    points, arms = spirals(1000, seed=0)
    return np.mean(model.signatures["serving_default"](points=points)["arm"] == arms)


def fine_tune(model, steps=600):
    apply, params = model.to_jax(signature="serving_default")
    optimizer = optax.adam(0.01)

    def loss(weights, points, arms):
        outputs, _ = apply(params | weights, {"points": points})
        return optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], arms).mean()

    @jax.jit
    def step(weights, moments, points, arms):
        updates, moments = optimizer.update(jax.grad(loss)(weights, points, arms), moments)
        return optax.apply_updates(weights, updates), moments

    weights = {name: params[name] for name in apply.trainable}
    moments = optimizer.init(weights)
    for number in range(1, steps + 1):
        weights, moments = step(weights, moments, *spirals(128, seed=number))
    model.assign(weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", help="the prefix of the files to write")
    checkpoint = parser.parse_args().checkpoint
    model = tf2jax.load(MODEL)
    print(f"before: {accuracy(model):.1%} right")
    fine_tune(model)
    print(f"after: {accuracy(model):.1%} right")
    print("saved", model.save_checkpoint(checkpoint))


if __name__ == "__main__":
    main()
