"""Bytes to values: tensors, graph files, SavedModels and checkpoints."""
