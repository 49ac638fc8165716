"""Lets a profile name the graph's nodes. It affects only what is prepared within `labelling`."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import jax

_compiled: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar(
    "regions", default=None
)


@contextlib.contextmanager
def labelling() -> Iterator[list[jax.stages.Compiled]]:
    """Collects the regions that are compiled, and makes host nodes report to the profiler."""
    compiled: list[jax.stages.Compiled] = []
    token = _compiled.set(compiled)
    try:
        yield compiled
    finally:
        _compiled.reset(token)


def is_labelling() -> bool:
    return _compiled.get() is not None


def label_host_node(function: Callable[..., Any], name: str, op: str) -> Any:
    if not is_labelling():
        return function

    def labelled(*inputs: Any) -> Any:
        # Waiting for the region before it is not this node's time.
        jax.block_until_ready([x for x in inputs if isinstance(x, jax.Array)])
        with jax.profiler.TraceAnnotation(name, op=op, runs="host"):
            return function(*inputs)

    return labelled


def label_region[F: Callable[..., Any]](function: F) -> F:
    """A trace knows a region only by its name, which must then be its own."""
    if (compiled := _compiled.get()) is not None:
        function.__name__ += f"_{len(compiled) + 1}"
    return function


def note_region(region: jax.stages.Compiled) -> None:
    if (compiled := _compiled.get()) is not None:
        compiled.append(region)
