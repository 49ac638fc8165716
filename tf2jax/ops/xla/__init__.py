"""The Xla* ops, which expose XLA's own operations to TensorFlow graphs."""
