"""Run TensorFlow graphs, functions and SavedModels on JAX, with no TensorFlow."""

import lazy_loader

from tf2jax import sources  # noqa: F401 (it notes the time of the import)

# The public names are listed in __init__.pyi and load on first use, so `--help` needs no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
