"""Ops on sparse tensors, which are triples of indices, values and a dense shape."""
