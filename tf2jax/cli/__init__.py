"""The tf2jax command."""
