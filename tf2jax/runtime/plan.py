"""A program made ready to run: regions and host nodes in order, and its prepared weights."""

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.evaluator import (
    Function,
    Step,
    Untraceable,
    as_function,
    host_routine,
    host_step,
)
from tf2jax.compiler.partition import Demotions, RegionSpec, partition
from tf2jax.compiler.pipeline import optimize
from tf2jax.compiler.program import Block, Value, mutates
from tf2jax.compiler.weights import variable_behind
from tf2jax.errors import Error
from tf2jax.limits import exhausted, exhaustion_errors
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.region import Region


class Plan:
    """Calls the block that `lower` returns. Inputs and outputs are NumPy or JAX arrays, or the
    objects that resources and variants hold; outputs may share memory with inputs and weights."""

    @exhaustion_errors()
    def __init__(self, lower: Callable[[], Block], engine: Engine) -> None:
        self._lower, self._engine = lower, engine
        self._prepared = _Prepared(lower(), engine)

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        prepared = self._prepared
        try:
            with jax.enable_x64(True):
                if prepared.variables and not prepared.refresh_weights():
                    prepared = self._prepared = _Prepared(self._lower(), self._engine)
                if not prepared.mutates:
                    return prepared.function(*inputs, *prepared.weights)
                with self._engine.resources.update_lock:
                    return prepared.function(*inputs, *prepared.weights)
        except (MemoryError, RecursionError) as error:
            raise exhausted(error) from None


class _Prepared:
    def __init__(self, block: Block, engine: Engine) -> None:
        self._engine = engine
        with engine.resources.update_lock:
            program = optimize(block, engine.resources)
            self._values = program.weights.outputs
            reads = (variable_behind(node.outputs[0]) for node in program.weights.nodes)
            self.variables = list(dict.fromkeys(filter(None, reads)))
            for value in self._values if engine.target.platform == "cpu" else ():
                if variable := variable_behind(value):
                    engine.settle(variable)  # It moves, so let go of the earlier memory at once.
                    value.weight = np.asarray(variable.value)
            self._place([value.weight for value in self._values])
        self._derive = host_routine(program.weights)
        self.mutates = mutates(program.main.nodes)
        self.function = prepare(program.main, engine)

    def refresh_weights(self) -> bool:
        """Follows assignments to variables; False if the program must be made afresh for them."""
        if all(map(operator.is_, [variable.value for variable in self.variables], self._sources)):
            return True
        with self._engine.resources.update_lock, np.errstate(all="ignore"):
            for variable, old in zip(self.variables, self._sources, strict=True):
                if variable.value is None or variable.value.shape != old.shape:
                    return False
            try:
                arrays = self._derive()
            except Error:
                return False  # It is an error only if the node runs.
            if not all(map(_still_fits, self._values, arrays)):
                return False
            self._place(arrays)
        return True

    def _place(self, arrays: Sequence[Any]) -> None:
        weights = []
        for value, array in zip(self._values, arrays, strict=True):
            if variable := variable_behind(value):
                self._engine.settle(variable)
                array = variable.value
            # Integers are mostly shapes, which the host reads.
            stays = array.dtype.kind in "iub" or not self._engine.holds(array.dtype)
            weights.append(array if stays else self._engine.place_weight(array))
        self.weights = weights
        self._sources: list[Any] = [variable.value for variable in self.variables]


def _still_fits(value: Value, array: Any) -> bool:
    """Regions count on a derived weight's shape, and rewrites on its being finite."""
    old = value.weight
    if old is None or variable_behind(value):
        return True
    is_finite = old.dtype.kind != "f" or np.isfinite(array).all() or not np.isfinite(old).all()
    return array.shape == old.shape and bool(is_finite)


def prepare(
    block: Block, engine: Engine, demotions: Demotions | None = None, is_lazy: bool = False
) -> Function:
    """The block as a function. Lazy regions start on NumPy, in case their shapes keep changing."""
    demotions = demotions or Demotions()
    parts = partition(block, engine.target.platform, demotions)
    steps = [
        _RegionStep(part, engine, demotions, is_lazy).step
        if isinstance(part, RegionSpec)
        else host_step(part, lambda inner: prepare(inner, engine, is_lazy=True))
        for part in parts
    ]
    function = as_function(block, steps)
    # A lazy block is inside a host node, and so NumPy's warnings are off already.
    if is_lazy or (len(parts) == 1 and isinstance(parts[0], RegionSpec)):
        return function
    return np.errstate(all="ignore")(function)


class _RegionStep:
    """A region that cuts itself up further if tracing finds a node that cannot be compiled."""

    def __init__(self, spec: RegionSpec, engine: Engine, demotions: Demotions, is_lazy: bool):
        self._spec, self._engine, self._demotions = spec, engine, demotions
        self._is_lazy = is_lazy or spec.follows_data
        region = Region(spec, engine, is_lazy)
        self._region = region
        self._function: Function = region
        self._lock = threading.Lock()
        self.step = Step(self._call, region.inputs, spec.block.outputs)

    def _call(self, *inputs: Any) -> Sequence[Any]:
        try:
            return self._function(*inputs)
        except Untraceable as failure:
            demotions = self._demotions.plus(failure.node)
        block = Block(list(self.step.inputs), self._spec.block.nodes, self._spec.block.outputs)
        with self._lock:  # Threads that fail together share one replacement.
            if self._function is self._region:
                self._function = prepare(block, self._engine, demotions, self._is_lazy)
        return self._function(*inputs)
