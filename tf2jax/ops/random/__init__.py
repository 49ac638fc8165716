"""Random ops, on the Philox bit stream that TensorFlow's CPU kernels use."""
