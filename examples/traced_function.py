"""Runs one Python function eagerly, then traces it to a FunctionDef, registers it and calls it."""

import numpy as np

import tf2jax


def standardize(context: tf2jax.ExecutionContext, x):
    """Gives each row a mean of 0 and a variance of 1."""
    ops = context.ops
    centred = x - ops.Mean(x, 1, keep_dims=True)
    return centred * ops.Rsqrt(ops.Mean(ops.Square(centred), 1, keep_dims=True))


def main() -> None:
    context = tf2jax.Context()
    x = context.constant([[1.0, 2.0, 3.0], [10.0, 10.0, 40.0]])
    eager = standardize(context, x)

    # Step by step, as in the C API. The FunctionDef is an ordinary one, which TensorFlow runs too.
    tracing = tf2jax.TracingContext("standardize")
    rows = tracing.add_parameter(tf2jax.float32, [None, 3])
    function = tracing.finalize([standardize(tracing, rows)])
    print(function.debug_string())
    context.add_function(function)
    [registered] = context.execute("standardize", [x])

    # The decorator does the same, once for each signature.
    decorated = tf2jax.function(standardize)(context, x)

    for result in registered, decorated:
        np.testing.assert_allclose(result.numpy(), eager.numpy(), atol=1e-6)
    print(f"all three agree: {eager.numpy()[0]}")


if __name__ == "__main__":
    main()
