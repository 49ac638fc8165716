"""Models as native JAX functions: `to_jax`, export, and conversion of `tf.function`s."""
