"""Quantised ops, and float ops that imitate them."""
