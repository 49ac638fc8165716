"""Traces a region, with its checks, variable updates and fuel, into an executable."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.batches import stage
from tf2jax.compiler.fuel import Tank, drawing_on
from tf2jax.compiler.partition import RegionSpec
from tf2jax.ops.checks import collecting_checks
from tf2jax.ops.resources import Composite
from tf2jax.runtime.disk_cache import DiskCache
from tf2jax.runtime.engine import Engine, Weight
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.long_loops import NO_TICKET, stage_refuel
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
        self._disk = DiskCache(spec, inputs.values, inputs.constants, engine)

    def constants(self) -> list[jax.Array]:
        return [weight.on_device for weight in self._placed_constants]

    @functools.cached_property
    def _placed_constants(self) -> list[Weight]:
        return [self._engine.weight(value.constant) for value in self._inputs.constants]

    def build(
        self,
        inputs: Sequence[Any],
        arrays: Sequence[Any],
        can_refuel: bool = False,
        prepares_weights: bool = True,
    ) -> Executable:
        constants = self.constants()
        traced = [*self._inputs.values, *self._inputs.constants]
        static = {at for at, is_static in enumerate(self._inputs.is_static) if is_static}

        def trace(*tracers: Any, refuel: Callable[[Any], Any] | None = None) -> Any:
            _logger.info("compiling a region of %d nodes", len(self._spec.block.nodes))
            remaining = iter(tracers)
            stand_ins = StandIns(lambda value: jax.tree.map(lambda _: next(remaining), value))
            values = [
                np.array(value) if at in static else stand_ins.convert(value)
                for at, value in enumerate(inputs)
            ]
            given = dict(zip(traced, [*values, *remaining], strict=True))
            arguments = [given.get(param, param.constant) for param in self._spec.block.params]
            tank = Tank(refuel)
            with collecting_checks() as checks, drawing_on(tank):
                outputs = stage(self._spec.block, self._spec.concrete, arguments)
            updates = stand_ins.updates(inputs)
            if tank.can_run_dry and refuel is None:
                passed = jnp.where(tank.level.value > 0, checks.passed(), CUT_SHORT)
                return Outcome(outputs, updates, passed)
            if updates or checks.conditions or any(isinstance(y, Composite) for y in outputs):
                return Outcome(outputs, updates, checks.passed())
            return outputs

        first_weight = len(arrays) - self._inputs.weight_count
        weights = range(first_weight, len(arrays) + len(constants)) if prepares_weights else ()
        if can_refuel:  # Code that calls back into this process cannot be kept on disk.
            return Executable(
                lambda *tracers: trace(
                    *tracers[:-1], refuel=functools.partial(stage_refuel, tracers[-1])
                ),
                [*arrays, *constants, NO_TICKET],
                weights,
                self._engine,
            )
        build = functools.partial(Executable, trace, [*arrays, *constants], weights, self._engine)
        return self._disk.load_or_build(inputs, static, build) if prepares_weights else build()
