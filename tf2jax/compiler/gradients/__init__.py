"""SymbolicGradient: a node whose block replays a forward computation under `jax.vjp`."""
