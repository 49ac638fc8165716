"""An op or function with its attrs and input dtypes settled, ready to be called on values."""

import functools
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.calls import CALLS
from tf2jax.compiler.evaluator import Function, host_routine, host_step
from tf2jax.compiler.pipeline import lower_call, lower_function
from tf2jax.compiler.program import Block, walk
from tf2jax.compiler.scope import Site
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.op_def import OpDef
from tf2jax.limits import exhaustion_errors
from tf2jax.ops.rules import Effect, Runs
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.plan import Plan

MAX_CALLS = 4096
SMALL = 1 << 12
"""On the CPU, NumPy finishes an op on this many elements before XLA has dispatched it."""

_PLAIN_ATTRS = frozenset({bool, int, str, bytes, DType, type(None)})


def resolve_call(
    definition: OpDef,
    attrs: Mapping[str, Any],
    input_dtypes: Sequence[DType],
    library: FunctionLibrary,
) -> tuple[Site, FunctionRef, FunctionBody | None]:
    """Checks a call and completes its attrs. The body is that of the function, if it is one."""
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
    site = Site(name, name, definition, complete, definition.output_dtypes(complete))
    reference = complete["f"] if name in CALLS else FunctionRef(name, complete)
    if (function := library.find(reference.name)) is None:
        return site, reference, None
    body = function.instantiate(reference.attrs)
    _check_signature(reference.name, body, definition.input_dtypes(complete), site.output_dtypes)
    return site, reference, body


class Call:
    """It runs on one device. `body` stands in for a function's own, as passes have edited it."""

    @exhaustion_errors()
    def __init__(
        self,
        definition: OpDef,
        attrs: Mapping[str, Any],
        input_dtypes: Sequence[DType],
        library: FunctionLibrary,
        engine: Engine,
        body: FunctionBody | None = None,
    ) -> None:
        self.site, reference, self.body = resolve_call(definition, attrs, input_dtypes, library)
        self.engine, self.device = engine, engine.device
        dtypes, resources = definition.input_dtypes(self.site.attrs), engine.resources
        self.is_function = self.body is not None
        kinds = [attr.kind for attr in definition.attrs.values()]
        self.names_functions = self.is_function or "func" in kinds or "list(func)" in kinds
        self.lower = functools.partial(lower_call, library, self.site, dtypes, resources)
        if self.body is not None:
            self.lower = functools.partial(
                lower_function, self.site, reference, body or self.body, dtypes, resources
            )
        # Lowered now, since the library may have changed by the time an asynchronous call runs.
        block = self.lower()
        self.op_names = "".join(f"{node.op}, " for node in walk(block.nodes))
        is_eligible = not self.is_function and engine.target.platform == "cpu"
        self._on_numpy = _numpy_form(block) if is_eligible else None
        self._unused_blocks = [] if self._on_numpy else [block]
        self._plan: Plan | None = None
        self._lock = threading.Lock()

    def run(self, *values: Any) -> Sequence[Any]:
        if self._on_numpy is not None:
            size = 0
            for value in values:
                size += value.size
            if size <= SMALL:
                return self._on_numpy(*values)
        return (self._plan or self._make_plan())(*values)

    def _make_plan(self) -> Plan:
        with self._lock:
            if self._plan is None:
                blocks, lower = self._unused_blocks, self.lower
                self._plan = Plan(lambda: blocks.pop() if blocks else lower(), self.engine)
            return self._plan


def _check_signature(
    name: str, body: FunctionBody, inputs: Sequence[DType], outputs: Sequence[DType]
) -> None:
    for verb, tensors, given in ("takes", body.inputs, inputs), ("returns", body.outputs, outputs):
        own = [tensor.dtype for tensor in tensors]
        if own != list(given) and None not in own:
            raise InvalidArgumentError(f"function {name!r} {verb} {own}, not {list(given)}")


def _numpy_form(block: Block) -> Function | None:
    """The block as a direct call of its one rule, if that is all there is to it."""
    if len(block.nodes) != 1:
        return None
    [node] = block.nodes
    if node.kernel is None or node.kernel.rule.runs is Runs.JAX or node.effect is not Effect.NONE:
        return None
    if (node.inputs, node.outputs) != (block.params, block.outputs):
        return None
    if any(
        value.dtype in (DType.resource, DType.variant) for value in (*node.inputs, *node.outputs)
    ):
        return None
    function: Function = np.errstate(all="ignore")(host_step(node, host_routine).function)

    def call(*values: Any) -> Sequence[Any]:
        with jax.enable_x64(True):  # A rule may turn to JAX for some of its cases.
            return function(*values)

    return call


def freeze(value: Any) -> Hashable:
    """Attrs as part of a cache key. Values that only compare equal, like 0.0 and -0.0, differ."""
    kind: Any = type(value)
    if kind in _PLAIN_ATTRS:
        return kind, value
    if kind is list or kind is tuple:
        return tuple(map(freeze, value))
    if kind is dict or isinstance(value, Mapping):
        return tuple([(name, freeze(item)) for name, item in value.items()])
    if kind is float:
        return float.hex(value)
    if kind is FunctionRef:
        return kind, value.name, freeze(value.attrs)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        return array.dtype, array.shape, content
    return kind, value if isinstance(value, Hashable) else repr(value)
