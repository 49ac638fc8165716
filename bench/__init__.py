"""Times tf2jax beside its peers: `python -m bench`, and `python -m bench.gpu`."""
