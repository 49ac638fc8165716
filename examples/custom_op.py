"""Defines two ops, one in JAX and one in Pallas, and uses them in a graph and eagerly.

This file is also a library: `tf2jax.load_library("examples/custom_op.py")` registers its ops.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas

import tf2jax

tf2jax.define_op(
    "RmsNorm",
    inputs=["x: T"],
    outputs=["y: T"],
    attrs=["T: {float, double}", "epsilon: float = 1e-6"],
)
tf2jax.define_op("GatedSum", inputs=["x: float", "gate: float"], outputs=["y: float"])


@tf2jax.rule("RmsNorm")
def rms_norm(x: jax.Array, *, epsilon: float) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + epsilon)


@tf2jax.rule("GatedSum")
def gated_sum(x: jax.Array, gate: jax.Array) -> jax.Array:
    def kernel(x_ref, gate_ref, y_ref):
        y_ref[...] = x_ref[...] + jnp.maximum(gate_ref[...], 0)

    # The interpreter runs a kernel on any device. Drop it for one written for your GPU or TPU.
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pallas.pallas_call(kernel, out_shape=result, interpret=True)(x, gate)


def main() -> None:
    value = np.array([[3, -4], [1, 1]], np.float32)
    normalised = value / np.sqrt((value**2).mean(axis=-1, keepdims=True))

    graph = tf2jax.Graph()
    x = graph.placeholder(tf2jax.float32, [2, 2], "x")
    norm = graph.new_operation("RmsNorm", "norm").add_input(x).set_attr("epsilon", 0.0).finish()
    [y] = graph.add_operation("GatedSum", "y", [norm, x]).outputs
    print("shape, from tracing the rules:", graph.get_tensor_shape(y))
    with tf2jax.Session(graph) as session:
        [result] = session.run([y], {x: value})
    print("in a graph:", result.tolist())
    np.testing.assert_allclose(result, normalised + np.maximum(value, 0), rtol=1e-5)

    [handle] = tf2jax.Context().execute("RmsNorm", [value])
    print("eagerly:", handle.numpy().tolist())
    np.testing.assert_allclose(handle.numpy(), normalised, rtol=1e-5)


if __name__ == "__main__":
    main()
