"""How a region's inputs become a cache key, and the arrays that XLA receives."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.partition import RegionSpec
from tf2jax.compiler.program import MAX_LITERAL_SIZE, Value
from tf2jax.ops.resources import Composite, Variable
from tf2jax.runtime.engine import Engine


class NotArrays(Exception):
    """An input holds something that XLA cannot take, such as a list of strings."""


class RegionInputs:
    """`values` are what a call passes. `constants` are too large to be literals in the code."""

    def __init__(self, spec: RegionSpec, engine: Engine) -> None:
        self._engine = engine
        params = spec.block.params
        passed = [p for p in params if not p.is_constant or isinstance(p.constant, Variable)]
        self.constants = [p for p in params if p not in spec.concrete and _is_large(p)]
        # Weights come last and stay out of the cache key: their shapes cannot change.
        weights = [p for p in passed if p.weight is not None and p not in spec.concrete]
        weights = [p for p in weights if p.dtype.is_numeric]
        keyed = list(itertools.filterfalse(set(weights).__contains__, passed))
        self.values = keyed + weights
        self.weight_count = len(weights)
        # For each input in the key, whether it counts by value rather than by shape.
        self.is_static = [p in spec.concrete and p.dtype.is_numeric for p in keyed]
        self.is_plain = not any(self.is_static) and all(p.dtype.is_numeric for p in keyed)

    def flatten(self, inputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
        """The cache key of the inputs, and the arrays among them that XLA receives."""
        key: list[Hashable] = []
        arrays: list[Any] = []
        variables: dict[Variable, int] = {}
        for value, is_static in zip(inputs, self.is_static, strict=False):
            if is_static:
                key.append((value.shape, np.asarray(value).tobytes()))
                continue
            if type(value) is np.ndarray and not value.dtype.hasobject:  # Spares the tests below.
                key.append(value.shape)
                arrays.append(value)
                continue
            if type(value) is Variable:
                if value in variables:
                    key.append(variables[value])
                    continue
                variables[value] = len(key)
                key.append(value.dtype)
                if type(value.value) is np.ndarray:
                    self._engine.settle(value)
                value = value.value
                if value is None:
                    key.append(None)
                    continue
                key.append(value.dtype if not isinstance(value, Composite) else None)
            if isinstance(value, Composite):
                leaves, structure = jax.tree.flatten(value)
                if any(leaf.dtype == object for leaf in leaves):
                    raise NotArrays
                key.append((structure, *[(leaf.shape, leaf.dtype) for leaf in leaves]))
                arrays += leaves
            elif type(value) is np.ndarray and value.dtype.hasobject:
                raise NotArrays
            else:
                key.append(value.shape)
                arrays.append(value)
        return tuple(key), [*arrays, *inputs[len(self.is_static) :]]


class StandIns:
    """Converts inputs, replacing each variable by a copy so that writes can be collected."""

    def __init__(self, convert: Callable[[Any], Any]) -> None:
        self._convert = convert
        self._copies: dict[Variable, tuple[Variable, Any]] = {}

    def convert(self, value: Any) -> Any:
        if type(value) is not Variable:
            return self._convert(value)
        if value not in self._copies:
            start = self._convert(value.value)
            self._copies[value] = Variable(value.name, value.dtype, value.shape, start), start
        return self._copies[value][0]

    def updates(self, inputs: Sequence[Any]) -> dict[int, Any]:
        """The new values of variables, by their position among the inputs."""
        changed = {
            variable: copy.value
            for variable, (copy, start) in self._copies.items()
            if copy.value is not start
        }
        if not changed:
            return {}
        return {i: changed[x] for i, x in enumerate(inputs) if type(x) is Variable and x in changed}


def _is_large(value: Value) -> bool:
    array = value.constant
    return type(array) is np.ndarray and array.size > MAX_LITERAL_SIZE and array.dtype != object
