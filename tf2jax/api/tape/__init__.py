"""The gradient tape, for eager and tracing contexts alike."""
