"""Traces a region, with its checks, variable updates and fuel, into an executable."""

import functools
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.batch_sharding import stage_across
from tf2jax.compiler.batches import stage
from tf2jax.compiler.evaluator import staged_routine
from tf2jax.compiler.fuel import Tank, drawing_on
from tf2jax.compiler.padding.sizes import Unpaddable
from tf2jax.compiler.partition import RegionSpec
from tf2jax.compiler.program import Value
from tf2jax.compiler.symbolic_sizes import symbolic_copy
from tf2jax.ops.checks import collecting_checks
from tf2jax.ops.resources import Composite
from tf2jax.runtime.disk_cache import DiskCache
from tf2jax.runtime.engine import Engine, Weight
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.long_loops import NO_TICKET, stage_refuel
from tf2jax.runtime.padded import PaddedExecutable, SymbolicExecutable
from tf2jax.runtime.region_inputs import RegionInputs, StandIns

_logger = logging.getLogger("tf2jax")

CUT_SHORT = np.int8(-1)


class Outcome(NamedTuple):
    outputs: list[Any]
    updates: dict[int, Any]  # the new values of variables, by their position among the inputs
    passed: Any  # whether every check held, or CUT_SHORT; a second output would cost more


class RegionTracer:
    """Its executables take arrays and then `constants`, and return a list or an `Outcome`."""

    def __init__(self, spec: RegionSpec, inputs: RegionInputs, engine: Engine) -> None:
        self._spec, self._inputs, self._engine = spec, inputs, engine
        self._static = {at for at, is_static in enumerate(inputs.is_static) if is_static}
        self._weights: dict[Value, Weight] = {}
        self._disk = DiskCache(spec, inputs.values, inputs.constants, engine)

    def constants(self, unread: Collection[int] = ()) -> list[Any]:
        """On the device, but for those at the positions `unread`."""
        return [
            value.constant if at in unread else self._placed(value).on_device
            for at, value in enumerate(self._inputs.constants)
        ]

    def _placed(self, value: Value) -> Weight:
        if value not in self._weights:
            self._weights[value] = self._engine.weight(value.constant)
        return self._weights[value]

    def function(self, inputs: Sequence[Any]) -> Callable[..., Any]:
        """What `build` traces."""
        split = self._engine.batch_sharding
        stage_all = stage if split is None else functools.partial(stage_across, split)
        run = functools.partial(stage_all, self._spec.block, self._spec.concrete)
        return functools.partial(self._trace, run, np.array, inputs)

    def build(
        self,
        inputs: Sequence[Any],
        arrays: Sequence[Any],
        can_refuel: bool = False,
        prepares_weights: bool = True,
    ) -> Executable:
        arguments = [*arrays, *(value.constant for value in self._inputs.constants)]
        trace = self.function(inputs)
        weights = self._weight_positions(arguments) if prepares_weights else ()
        if can_refuel:  # Code that calls back into this process cannot be kept on disk.
            return Executable(
                lambda *tracers: trace(
                    *tracers[:-1], refuel=functools.partial(stage_refuel, tracers[-1])
                ),
                [*arguments, NO_TICKET],
                weights,
                self._engine,
            )
        build = functools.partial(Executable, trace, arguments, weights, self._engine)
        if not prepares_weights or self._engine.batch_sharding is not None:
            return build()
        return self._disk.load_or_build(inputs, self._static, build, Executable)

    def trace_symbolically(self, inputs: Sequence[Any]) -> SymbolicExecutable:
        """The inputs are arrays, or their layouts. Static ones may have symbols as elements."""
        block, remember = symbolic_copy(self._spec.block)
        routine = staged_routine(block, self._spec.concrete)
        dtypes = {id(inputs[at]): self._inputs.values[at].dtype.numpy for at in self._static}

        def known(value: Any) -> Any:
            return remember(value, dtypes[id(value)]) if value.dtype == object else np.array(value)

        def trace(*tracers: Any) -> Any:
            result = self._trace(lambda values: routine(*values), known, inputs, *tracers)
            parts = jax.tree.leaves(result, lambda part: isinstance(part, Composite))
            if any(isinstance(part, Composite) for part in parts):
                raise Unpaddable("a list would leave with symbols in it")
            return result

        arguments = self._inputs.flatten(inputs)[1] + self.constants()
        return SymbolicExecutable(trace, arguments, self._weight_positions(arguments), self._engine)

    def load_or_pad(
        self, inputs: Sequence[Any], sizes: str, build: Callable[[], PaddedExecutable]
    ) -> PaddedExecutable:
        """The inputs have a bucket's sizes, and `sizes` says which vary and within what bounds."""
        if self._engine.batch_sharding is not None:
            raise Unpaddable("its batch is split over devices")
        return self._disk.load_or_build([*inputs, sizes], self._static, build, PaddedExecutable)

    def _weight_positions(self, arguments: Sequence[Any]) -> range:
        count = self._inputs.weight_count + len(self._inputs.constants)
        return range(len(arguments) - count, len(arguments))

    def _trace(
        self,
        run: Callable[[list[Any]], list[Any]],
        known: Callable[[Any], Any],
        inputs: Sequence[Any],
        *tracers: Any,
        refuel: Callable[[Any], Any] | None = None,
    ) -> Any:
        _logger.info("compiling a region of %d nodes", len(self._spec.block.nodes))
        remaining = iter(tracers)
        stand_ins = StandIns(lambda value: jax.tree.map(lambda _: next(remaining), value))
        values = [
            known(value) if at in self._static else stand_ins.convert(value)
            for at, value in enumerate(inputs)
        ]
        traced = [*self._inputs.values, *self._inputs.constants]
        given = dict(zip(traced, [*values, *remaining], strict=True))
        tank = Tank(refuel)
        with collecting_checks() as checks, drawing_on(tank):
            outputs = run([given.get(param, param.constant) for param in self._spec.block.params])
        updates = stand_ins.updates(inputs)
        if tank.can_run_dry and refuel is None:
            passed = jnp.where(tank.level.value > 0, checks.passed(), CUT_SHORT)
            return Outcome(outputs, updates, passed)
        if updates or checks.conditions or any(isinstance(y, Composite) for y in outputs):
            return Outcome(outputs, updates, checks.passed())
        return outputs
