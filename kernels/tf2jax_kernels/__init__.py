"""Tuned array routines that know nothing of graphs."""
