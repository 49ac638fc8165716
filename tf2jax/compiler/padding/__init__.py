"""Runs a program of symbolic sizes on arrays that are padded to fixed ones, with the same results.

The invariant: along every axis a value's true elements come first, and the rest may be anything,
NaN included. Each primitive has a rule that keeps it, and a program with any other is refused.
"""
