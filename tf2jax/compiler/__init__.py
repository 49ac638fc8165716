"""Lowers graphs to programs, rewrites them and cuts them into XLA regions."""
