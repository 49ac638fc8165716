"""Ops that align sequences of labels: CTC and edit distance."""
