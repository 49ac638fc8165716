"""Lets a routine have work on its weights done ahead of time, whatever shapes made it want that.

The runtime traces a program once to collect the recipes, follows them on NumPy, and traces it again
with their results as further arguments.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple

from tf2jax_kernels.arrays import Array


class Recipe(NamedTuple):
    source: int  # the weight's position among the program's arguments
    function: Callable[..., Array]
    options: tuple[Hashable, ...]


class _Trace(NamedTuple):
    positions: dict[int, int]
    results: Mapping[Recipe, Array]
    wanted: dict[Recipe, None]


_trace: ContextVar[_Trace | None] = ContextVar("weights", default=None)


@contextlib.contextmanager
def with_weights(
    weights: Mapping[int, Array], results: Mapping[Recipe, Array]
) -> Iterator[Mapping[Recipe, None]]:
    """Declares which tracers are weights. Yields the recipes that `results` turns out to lack."""
    trace = _Trace({id(weight): at for at, weight in weights.items()}, results, {})
    token = _trace.set(trace)
    try:
        yield trace.wanted
    finally:
        _trace.reset(token)


def is_weight(array: Array) -> bool:
    trace = _trace.get()
    return trace is not None and id(array) in trace.positions


def prepared(function: Callable[..., Array], array: Array, *options: Hashable) -> Array:
    """`function(array, *options)`, at no cost per call if `array` is a weight.

    The function must be a module-level one that works on both NumPy and JAX arrays.
    """
    trace = _trace.get()
    if trace is not None and id(array) in trace.positions:
        recipe = Recipe(trace.positions[id(array)], function, options)
        if recipe in trace.results:
            return trace.results[recipe]
        trace.wanted[recipe] = None
    return function(array, *options)
