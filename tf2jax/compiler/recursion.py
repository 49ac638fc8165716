"""Runs the calls that cannot be inlined, because the function is already being inlined.

The host drives such a call, and evaluates the function's body on NumPy. Nothing is known of the
body when its node is made, so the node counts as writing to every variable.
"""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from tf2jax.compiler.control import CONTROL, Blocks, Control
from tf2jax.compiler.evaluator import Routine, host_routine
from tf2jax.compiler.program import RECURSION, Block, Node, Value
from tf2jax.limits import MAX_CALL_DEPTH, check_deadline, check_limit
from tf2jax.ops.checks import NeedsValues
from tf2jax.ops.rules import Effect

_depth = ContextVar("depth", default=1)


class Callee:
    """A function's body, which is lowered when it is first called."""

    def __init__(self, name: str, lower: Callable[[], Block]) -> None:
        self.name, self._lower = name, lower

    @functools.cached_property
    def routine(self) -> Routine:
        return host_routine(self._lower())

    def node(self, name: str, inputs: list[Value], source: str | None) -> Node:
        attrs = {"callee": self}
        return Node(
            RECURSION, name, inputs, attrs, blocks=[Block()], effect=Effect.WRITES, source=source
        )


def _drive(node: Node, blocks: Blocks, *inputs: Any) -> Sequence[Any]:
    callee: Callee = node.attrs["callee"]
    depth = _depth.get() + 1
    check_limit(depth, MAX_CALL_DEPTH, f"the depth of recursion in function {callee.name!r}")
    check_deadline()
    token = _depth.set(depth)
    try:
        return callee.routine(*inputs)
    finally:
        _depth.reset(token)


def _refuse(*_: Any) -> Sequence[Any]:
    raise NeedsValues


CONTROL[RECURSION] = Control(_drive, _refuse)
