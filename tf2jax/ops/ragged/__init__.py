"""Ops on ragged tensors, which are flat values and the partitions of their rows."""
