"""An op or function with its attrs and input dtypes settled, ready to be called on values."""

import functools
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.evaluator import Function, host_routine, host_step
from tf2jax.compiler.pipeline import lower_call
from tf2jax.compiler.program import Block
from tf2jax.compiler.scope import Site
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.function import FunctionLibrary
from tf2jax.graph.op_def import OpDef
from tf2jax.ops.rules import Effect, Runs
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.plan import Plan

SMALL = 1 << 12
"""On the CPU, NumPy finishes an op on this many elements before XLA has dispatched it."""


class Call:
    def __init__(
        self,
        definition: OpDef,
        attrs: Mapping[str, Any],
        input_dtypes: Sequence[DType],
        library: FunctionLibrary,
        engine: Engine,
    ) -> None:
        name = definition.name
        try:
            unknown = [key for key in attrs if key not in definition.attrs and key[0] != "_"]
            if unknown and name not in library:
                raise InvalidArgumentError(
                    f"it has no attr {unknown[0]!r}; its attrs are {', '.join(definition.attrs)}"
                )
            complete = definition.complete_attrs(attrs, input_dtypes)
        except InvalidArgumentError as error:
            raise error.within(f"op {name}") from None
        self.site = Site(name, name, definition, complete, definition.output_dtypes(complete))
        self.is_function = name in library
        self.engine = engine
        self._lower = functools.partial(
            lower_call, library, self.site, definition.input_dtypes(complete), engine.resources
        )
        self._plan: Plan | None = None
        self._lock = threading.Lock()
        is_eligible = not self.is_function and engine.target.platform == "cpu"
        self._on_numpy = _numpy_form(self._lower()) if is_eligible else None

    def __call__(self, *values: Any) -> Sequence[Any]:
        if self._on_numpy is not None:
            size = 0
            for value in values:
                size += value.size
            if size <= SMALL:
                return self._on_numpy(*values)
        return (self._plan or self._make_plan())(*values)

    def _make_plan(self) -> Plan:
        with self._lock:
            self._plan = self._plan or Plan(self._lower, self.engine)
            return self._plan


def _numpy_form(block: Block) -> Function | None:
    if len(block.nodes) != 1:
        return None
    [node] = block.nodes
    if node.kernel is None or node.kernel.rule.runs is Runs.JAX or node.effect is not Effect.NONE:
        return None
    if any(
        value.dtype in (DType.resource, DType.variant) for value in (*node.inputs, *node.outputs)
    ):
        return None
    function: Function = np.errstate(all="ignore")(host_step(node, host_routine).function)
    return function


def freeze(value: Any) -> Hashable:
    """Attrs as part of a cache key."""
    if isinstance(value, Mapping):
        return tuple([(name, freeze(item)) for name, item in value.items()])
    if isinstance(value, list | tuple):
        return tuple(map(freeze, value))
    if isinstance(value, np.ndarray | jax.Array):
        array = np.asarray(value)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        return array.dtype, array.shape, content
    return value if isinstance(value, Hashable) else repr(value)
