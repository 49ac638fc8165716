"""The symbolic sizes in a jaxpr, and their values in one call and in its padded form."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim
from jax.extend import core

type Symbols = Mapping[str, int]

# The functions of `jax.export.symbolic_shape`'s notation.
_NOTATION = {
    "__builtins__": {},
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max,
    "min": min,
}


class Unpaddable(Exception):
    """No rule shows that padding leaves this program's results alone."""


def formula(sizes: Sequence[Any]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def value_of(formula: str, symbols: Symbols) -> list[int]:
    """JAX has no public way to evaluate a size. The text is its own, over names that we chose."""
    values: list[int] = eval(_code(formula), _NOTATION, symbols)
    return values


@functools.lru_cache(1024)
def _code(formula: str) -> CodeType:
    return compile(formula.replace("^", "**"), "<sizes>", "eval")


def symbolic_axes(shape: Sequence[Any]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if is_symbolic_dim(size)]


def equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def axis_sizes(jaxpr: Any) -> list[Any]:
    """The symbolic sizes that any value has."""
    values = [*jaxpr.invars, *(y for equation in equations(jaxpr) for y in equation.outvars)]
    sizes = (size for value in values for size in getattr(value.aval, "shape", ()))
    return list(dict.fromkeys(filter(is_symbolic_dim, sizes)))


def parameter_sizes(equation: Any) -> list[Any]:
    return list(filter(is_symbolic_dim, jax.tree.leaves(equation.params)))


class Sizes:
    """`values` is a traced vector with the true value of each of `symbolic`."""

    def __init__(self, bucket: Symbols, symbolic: Sequence[Any], values: jax.Array) -> None:
        self._bucket, self._values = bucket, values
        self._positions = {size: at for at, size in enumerate(symbolic)}

    def padded(self, part: Any) -> Any:
        """A size, or a tuple of them at any depth, as it is in the padded program."""
        if type(part) is tuple:
            return tuple(map(self.padded, part))
        return value_of(formula([part]), self._bucket)[0] if is_symbolic_dim(part) else part

    def true(self, size: Any) -> Any:
        if not is_symbolic_dim(size):
            return np.int64(size)
        return lax.index_in_dim(self._values, self._positions[size], keepdims=False)

    def is_true(self, shape: Sequence[int], axis: int, size: Any) -> jax.Array:
        """Marks the elements that are among the first `size` along the axis."""
        positions = lax.broadcasted_iota(np.int32, shape, axis)
        is_within: jax.Array = positions < self.true(size).astype(np.int32)
        return is_within

    def masked(self, x: Any, shape: Sequence[Any], axes: Sequence[int], fill: Any) -> Any:
        """`x`, of this symbolic shape, with `fill` in the padding of these axes."""
        for axis in axes:
            if is_symbolic_dim(shape[axis]):
                fills = jnp.broadcast_to(jnp.asarray(fill, x.dtype), x.shape)
                x = lax.select(self.is_true(x.shape, axis, shape[axis]), x, fills)
        return x
