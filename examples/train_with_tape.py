"""Trains a small network to tell three spirals apart, with a tape inside a traced function."""

import itertools

import numpy as np

import tf2jax

CLASSES = 3
random = np.random.default_rng(0)


def spirals(count: int) -> tuple[np.ndarray, np.ndarray]:
    labels = random.integers(CLASSES, size=count)
    radius = random.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 5 * radius + random.normal(0, 0.15, count)
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    return points.astype(np.float32), labels


def new_layer(context: tf2jax.Context, inputs: int, outputs: int) -> list[tf2jax.TensorHandle]:
    kernel = random.normal(0, np.sqrt(2 / inputs), (inputs, outputs)).astype(np.float32)
    return [context.variable(kernel), context.variable(np.zeros(outputs, np.float32))]


def network(context: tf2jax.ExecutionContext, layers, x):
    ops = context.ops
    for depth, layer in enumerate(layers):
        kernel, bias = (ops.ReadVariableOp(variable, dtype=tf2jax.float32) for variable in layer)
        x = ops.MatMul(ops.Relu(x) if depth else x, kernel) + bias
    return x


@tf2jax.function
def train_step(context: tf2jax.ExecutionContext, layers, points, labels):
    """It runs eagerly too, if the decorator is taken off."""
    ops = context.ops
    with tf2jax.GradientTape(context) as tape:
        logits = network(context, layers, points)
        loss = ops.Mean(ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels)[0], 0)
    variables = list(itertools.chain(*layers))
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        ops.ResourceApplyGradientDescent(variable, 0.2, gradient)
    return loss


def main() -> None:
    context = tf2jax.Context()
    layers = [new_layer(context, *sizes) for sizes in itertools.pairwise([2, 32, 32, CLASSES])]
    test_points, test_labels = spirals(1000)
    for step in range(1, 5001):
        loss = train_step(context, layers, *spirals(128))
        if step % 100 == 0:
            logits = network(context, layers, context.constant(test_points))
            accuracy = np.mean(logits.numpy().argmax(1) == test_labels)
            print(f"step {step}: loss {float(loss):.3f}, accuracy {accuracy:.1%}")
            if accuracy >= 0.99:
                print("reached 99% on points that it has not seen")
                return
    raise SystemExit("the network did not become accurate")


if __name__ == "__main__":
    main()
