"""Bounds the work of compiled loops, since running XLA code cannot be interrupted.

All the loops of a region draw on one supply of fuel. Ordinarily they stop when it is gone, and the
runtime discards the result. It then compiles the region again with a `refuel` function, by which
the loops come back to the host after each chunk of iterations (`runtime/long_loops.py`).
Functions that are staged for the caller's own transforms have no tank, and their loops no bound.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.program import Node, walk
from tf2jax.dtypes import DType
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import NeedsValues
from tf2jax.ops.resources import Variable
from tf2jax_kernels.target import current_target

FULL = 1 << 20
STOP = -1  # what `refuel` returns to end every loop

_ELEMENTS_PER_UNIT = 1 << 10
_ELEMENTS_PER_NODE = 16
_SYMBOLIC_ELEMENTS = 1 << 14
_MOST_PER_ITERATION = 1 << 10
_LEAST_ON_ACCELERATOR = 16  # Each iteration is at least one launch.
# A counted loop is faster as a scan, and has a gradient only as one, so it may run for longer.
_MOST_FOR_SCANS = 16 * FULL
_MOST_FOR_REVERSIBLE_SCANS = 1024 * FULL

type _Values = list[Any]


class Tank:
    """`level` is threaded through control flow like any variable.

    JAX can only reverse loops of fixed length, so a tank that `is_reversible` refuses others.
    """

    def __init__(
        self, refuel: Callable[[Any], Any] | None = None, is_reversible: bool = False
    ) -> None:
        self.level = Variable("fuel", DType.int32, Shape(()), np.asarray(FULL, np.int32))
        self.can_run_dry = False
        self._refuel, self._is_reversible = refuel, is_reversible
        self._repeats = 1  # how often the scans around the current node run it
        self._depth = 0

    def carried_by(self, node: Node) -> list[Variable]:
        """The level, if a loop inside the node may change it."""
        has_loops = any(inner.op == "While" for block in node.blocks for inner in walk(block.nodes))
        return [self.level] if has_loops and not self._is_reversible else []

    def allows_scan(self, trips: int, cost: int) -> bool:
        most = _MOST_FOR_REVERSIBLE_SCANS if self._is_reversible else _MOST_FOR_SCANS
        return self._repeats * trips * cost <= most

    @contextlib.contextmanager
    def staging(self, trips: int | None, cost: int) -> Iterator[None]:
        """Encloses the staging of one loop, which is a scan if it has `trips`."""
        if trips is None and self._is_reversible:
            raise NeedsValues
        outside = self._repeats, self._depth
        self._repeats, self._depth = self._repeats * (trips or 1), self._depth + 1
        try:
            yield
        finally:
            self._repeats, self._depth = outside
        if trips and self._depth and not self._is_reversible:
            self.level.value = _spend(self.level.value, trips * cost)

    def while_loop(
        self, iterate: Callable[[_Values], _Values], start: _Values, at: int, cost: int
    ) -> _Values:
        """Iterates while the last value is true and there is fuel, which is the value at `at`."""
        self.can_run_dry = True

        def with_level(values: _Values, level: Any) -> _Values:
            return [*values[:at], level, *values[at + 1 :]]

        def step(values: _Values) -> _Values:
            values = iterate(values)
            return with_level(values, _spend(values[at], cost))

        def chunk(values: _Values) -> _Values:
            return jax.lax.while_loop(lambda now: now[-1] & (now[at] > 0), step, values)

        def refuel_and_chunk(values: _Values) -> _Values:
            assert self._refuel is not None
            level = jax.lax.cond(values[at] == 0, self._refuel, lambda level: level, values[at])
            return chunk(with_level(values, level))

        if self._refuel is None:
            return chunk(start)
        return jax.lax.while_loop(lambda now: now[-1] & (now[at] != STOP), refuel_and_chunk, start)


def _spend(level: Any, amount: int) -> Any:
    """An empty tank stays empty, and a stopped one stopped."""
    return jnp.maximum(level - np.int32(amount), jnp.minimum(level, np.int32(0)))


def iteration_cost(loop: Node, operands: Sequence[Any]) -> int:
    """A rough guess, from the number of nodes and the size of what they work on."""
    values = [value.value if isinstance(value, Variable) else value for value in operands]
    sizes = [getattr(leaf, "size", 0) for leaf in jax.tree.leaves(values)]
    sizes = [_SYMBOLIC_ELEMENTS if jax.export.is_symbolic_dim(size) else size for size in sizes]
    elements = sum(sizes) + _ELEMENTS_PER_NODE * sum(1 for _ in walk(loop.blocks[1].nodes))
    least = 1 if current_target().platform == "cpu" else _LEAST_ON_ACCELERATOR
    return min(max(int(elements) // _ELEMENTS_PER_UNIT, least), _MOST_PER_ITERATION)


_tank: ContextVar[Tank | None] = ContextVar("tank", default=None)
current_tank = _tank.get


@contextlib.contextmanager
def drawing_on(tank: Tank | None) -> Iterator[None]:
    token = _tank.set(tank)
    try:
        yield
    finally:
        _tank.reset(token)
