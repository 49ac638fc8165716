"""Tasks on many hosts, as Ray actors behind the runtime's device interface."""

import lazy_loader

# Ray is imported with the first name that needs it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
