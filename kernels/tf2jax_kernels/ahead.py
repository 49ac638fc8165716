"""Lets a routine have work on its weights done ahead of time, whatever shapes made it want that.

The runtime traces a program once to collect the recipes, follows them on NumPy, and traces it again
with their results as further arguments.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from tf2jax_kernels.arrays import Array

type Step = tuple[Callable[..., Array], tuple[Hashable, ...]]


class Recipe(NamedTuple):
    source: int  # the weight's position among the program's arguments
    steps: tuple[Step, ...] = ()

    def uses(self, functions: Collection[Callable[..., Array]]) -> bool:
        return any(function in functions for function, _ in self.steps)


def follow(steps: Sequence[Step], array: Array) -> Array:
    for function, options in steps:
        array = function(array, *options)
    return array


class _Trace(NamedTuple):
    origins: dict[int, tuple[Recipe, Array]]  # by the array's id, which holding it reserves
    results: Mapping[Recipe, Array]
    wanted: dict[Recipe, None]

    def recipe_for(self, weight: Array, step: Step) -> Recipe:
        (source, steps), _ = self.origins[id(weight)]
        return Recipe(source, (*steps, step))


_trace: ContextVar[_Trace | None] = ContextVar("weights", default=None)


@contextlib.contextmanager
def with_weights(
    weights: Mapping[int, Array], results: Mapping[Recipe, Array]
) -> Iterator[Mapping[Recipe, None]]:
    """Declares which tracers are weights. Yields the recipes that `results` turns out to lack."""
    trace = _Trace(
        {id(weight): (Recipe(at), weight) for at, weight in weights.items()}, results, {}
    )
    token = _trace.set(trace)
    try:
        yield trace.wanted
    finally:
        _trace.reset(token)


def is_weight(array: Array) -> bool:
    trace = _trace.get()
    return trace is not None and id(array) in trace.origins


def derived(function: Callable[..., Array], array: Array, *options: Hashable) -> Array:
    """`function(array, *options)`, which is a weight if `array` is: a step towards `prepared`.

    The function must be a module-level one that works on both NumPy and JAX arrays.
    """
    result, trace = function(array, *options), _trace.get()
    if trace is not None and id(array) in trace.origins and result is not array:
        trace.origins[id(result)] = trace.recipe_for(array, (function, options)), result
    return result


def prepared(function: Callable[..., Array], array: Array, *options: Hashable) -> Array:
    """`function(array, *options)`, at no cost per call if `array` is a weight."""
    trace = _trace.get()
    if trace is not None and id(array) in trace.origins:
        recipe = trace.recipe_for(array, (function, options))
        if recipe in trace.results:
            return trace.results[recipe]
        trace.wanted[recipe] = None
    return function(array, *options)


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    """A reshape that leaves a weight a weight."""
    return derived(_reshape, array, tuple(shape))


def transposed(array: Array) -> Array:
    return array.mT


def _reshape(array: Array, shape: tuple[int, ...]) -> Array:
    return array.reshape(shape)
