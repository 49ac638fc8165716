"""What the tests of tracing and gradients share."""

import numpy as np

import tf2jax


def f32(*values):
    return np.array(values[0] if len(values) == 1 else values, np.float32)


def check(found, want):
    """Compares two nests of tensors, in which None must match None."""
    if want is None:
        assert found is None
    elif isinstance(found, list | tuple):
        for item, wanted in zip(found, want, strict=True):
            check(item, wanted)
    else:
        assert found is not None
        assert np.shape(np.asarray(found)) == np.shape(want)
        np.testing.assert_allclose(np.asarray(found), want, rtol=1e-5, atol=1e-6)


def register(context, name, dtypes, body):
    """Traces `body(ops, *parameters)` and registers it under `name`."""
    tracing = tf2jax.TracingContext(name, context.library)
    outputs = body(tracing.ops, *map(tracing.add_parameter, dtypes))
    function = tracing.finalize(outputs if isinstance(outputs, list) else [outputs])
    context.add_function(function)
    return function
