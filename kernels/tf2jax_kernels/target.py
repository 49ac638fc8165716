"""The platform and precision that routines are being traced for."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

import jax

PRECISIONS = ("default", "highest", "bfloat16", "float16")


class Target(NamedTuple):
    platform: str  # "cpu", "gpu" or "tpu"
    precision: str = "default"


_target: ContextVar[Target | None] = ContextVar("target", default=None)


def current_target() -> Target:
    return _target.get() or Target(jax.default_backend())


@contextlib.contextmanager
def targeting(target: Target) -> Iterator[None]:
    """Makes routines choose their forms for `target`, and products meet its precision."""
    if target.precision == "highest":
        products = "highest"
    else:
        # A TPU's default is one bfloat16 pass, which is far below TensorFlow's accuracy.
        products = "high" if target.platform == "tpu" else "default"
    token = _target.set(target)
    try:
        with jax.default_matmul_precision(products):
            yield
    finally:
        _target.reset(token)
