"""Partial shape inference for graphs being built or inspected. Running a graph never needs it."""
