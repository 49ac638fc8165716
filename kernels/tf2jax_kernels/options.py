"""XLA's per-compile options."""

from typing import Any

from tf2jax_kernels.target import Target


def compiler_options(target: Target) -> dict[str, Any]:
    return {}
