"""Gradient functions that users put in place of those of the op rules."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tf2jax.errors import AlreadyExistsError, NotFoundError

type GradientFunction = Callable[..., Sequence[Any]]
"""Takes the context, the RecordedOp and a gradient or None per output; returns one per input."""


class RecordedOp(NamedTuple):
    op_type: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    attrs: Mapping[str, Any]


class GradientRegistry:
    """Gradient functions by op. Other ops keep their own gradients, unless `use_rules` is off."""

    def __init__(self, *, use_rules: bool = True) -> None:
        self.use_rules = use_rules
        self._functions: dict[str, GradientFunction | None] = {}

    def __contains__(self, op_type: object) -> bool:
        return op_type in self._functions

    def register(self, op_type: str, function: GradientFunction | None) -> None:
        if op_type in self._functions:
            raise AlreadyExistsError(f"a gradient is already registered for {op_type}")
        self._functions[op_type] = function

    def register_not_differentiable(self, op_type: str) -> None:
        self.register(op_type, lambda context, op, *gradients: [None] * len(op.inputs))

    def lookup(self, op_type: str) -> GradientFunction | None:
        if op_type not in self._functions:
            raise NotFoundError(f"no gradient is registered for {op_type}")
        return self._functions[op_type]
