"""Libraries that only some ops need, and that an extra of the package installs."""

import importlib
from typing import Any

from tf2jax.errors import UnimplementedError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnimplementedError(
            f"this needs {module}, which comes with tf2jax's {extra!r} extra: "
            f"run pip install '.[{extra}]' in a checkout of tf2jax"
        ) from error
