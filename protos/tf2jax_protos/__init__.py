"""Messages that match TensorFlow's in wire and text format."""
