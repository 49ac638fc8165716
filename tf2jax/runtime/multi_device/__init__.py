"""Runs one graph or function on several devices: placement, parts, threads and collectives."""
