"""Runs one region: compiled where its shapes are steady, on NumPy while they are not."""

import functools
import itertools
import logging
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.batches import stage
from tf2jax.compiler.evaluator import to_host
from tf2jax.compiler.fuel import Tank, drawing_on
from tf2jax.compiler.partition import RegionSpec
from tf2jax.compiler.program import Block, Value, walk
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import collecting_checks
from tf2jax.ops.resources import Composite, Variable
from tf2jax.ops.rules import Runs
from tf2jax.runtime.disk_cache import DiskCache
from tf2jax.runtime.engine import Engine, Weight
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.interpreter import interpreted_routine
from tf2jax.runtime.long_loops import NO_TICKET, OutOfFuel, run_watched, stage_refuel
from tf2jax.runtime.statistics import totals
from tf2jax.runtime.warmth import FREE_COMPILES, Warmth, is_light

_logger = logging.getLogger("tf2jax")

MAX_EXECUTABLES = 64
MAX_LITERAL_SIZE = 16
_CUT_SHORT = np.int8(-1)

type _Runner = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


class _Outcome(NamedTuple):
    outputs: list[Any]
    updates: dict[int, Any]  # the new values of variables, by their position among the inputs
    passed: Any  # whether every check held, or _CUT_SHORT; a second output would cost more


class _NotArrays(Exception):
    """An input holds something that XLA cannot take, such as a list of strings."""


class Region:
    """A function of `inputs`. Its variables change only if all of it succeeds."""

    def __init__(self, spec: RegionSpec, engine: Engine, is_lazy: bool) -> None:
        self._spec, self._engine = spec, engine
        params = spec.block.params
        passed = [p for p in params if not p.is_constant or isinstance(p.constant, Variable)]
        self._constants = [p for p in params if p not in spec.concrete and _is_large(p)]
        # Weights come last and stay out of the cache key: their shapes cannot change.
        weights = [p for p in passed if p.weight is not None and p not in spec.concrete]
        weights = [p for p in weights if p.dtype.is_numeric]
        keyed = list(itertools.filterfalse(set(weights).__contains__, passed))
        self.inputs = keyed + weights
        self._weight_count = len(weights)
        self._is_static = [p in spec.concrete and p.dtype.is_numeric for p in keyed]
        self._is_plain = not any(self._is_static) and all(p.dtype.is_numeric for p in keyed)
        nodes = list(walk(spec.block.nodes))
        self._needs_jax = any(
            n.kernel.rule.runs is Runs.JAX if n.kernel else n.op == "Gradient" for n in nodes
        )
        # How long a loop takes on NumPy is anyone's guess.
        is_lazy = (is_lazy or spec.follows_data) and all(node.op != "While" for node in nodes)
        # While NumPy beats a compiled call's dispatch, even looking up the shapes is a waste.
        self._may_be_light = is_lazy and all(p.dtype is not DType.resource for p in passed)
        self._is_light = False
        is_on_cpu = engine.target.platform == "cpu"
        self._warmth = Warmth(len(nodes), 0 if is_lazy else FREE_COMPILES, is_on_cpu)
        self._runners: dict[Hashable, _Runner] = {}
        self._disk = DiskCache(spec, self.inputs, self._constants, engine)
        self._calls = 0
        self._lock = threading.Lock()

    def __call__(self, *inputs: Any) -> list[Any]:
        self._calls += 1
        if self._is_light:
            started = time.perf_counter()
            outputs = self._host_routine(*map(to_host, inputs))
            self._is_light = is_light(time.perf_counter() - started)
            return outputs
        try:
            if self._is_plain:
                key: Hashable = tuple([x.shape for x in inputs[: len(self._is_static)]])
                arrays: Sequence[Any] = inputs
            else:
                key, arrays = self._flatten(inputs)
        except (_NotArrays, AttributeError):  # A dead tensor has no shape.
            return self._interpret(inputs)
        if runner := self._runners.get(key):
            totals.executable_cache_hits += 1
            return runner(inputs, arrays)
        totals.executable_cache_misses += 1
        if runner := self._runner_for(key, inputs, arrays):
            return runner(inputs, arrays)
        started = time.perf_counter()
        outputs = self._interpret(inputs)
        seconds = time.perf_counter() - started
        self._warmth.record(key, seconds)
        self._is_light = self._may_be_light and is_light(seconds)
        return outputs

    def _flatten(self, inputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
        """The cache key of the inputs, and the arrays among them that XLA receives."""
        key: list[Hashable] = []
        arrays: list[Any] = []
        variables: dict[Variable, int] = {}
        for value, is_static in zip(inputs, self._is_static, strict=False):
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
                    raise _NotArrays
                key.append((structure, *[(leaf.shape, leaf.dtype) for leaf in leaves]))
                arrays += leaves
            elif type(value) is np.ndarray and value.dtype.hasobject:
                raise _NotArrays
            else:
                key.append(value.shape)
                arrays.append(value)
        return tuple(key), [*arrays, *inputs[len(self._is_static) :]]

    def _runner_for(
        self, key: Hashable, inputs: Sequence[Any], arrays: Sequence[Any]
    ) -> _Runner | None:
        with self._lock:
            if key not in self._runners:
                if not (self._needs_jax or self._warmth.should_compile(key, self._calls)):
                    return None
                if len(self._runners) >= MAX_EXECUTABLES:
                    del self._runners[next(iter(self._runners))]
                self._runners[key] = self._compile(inputs, arrays)
            return self._runners[key]

    @functools.cached_property
    def _placed_constants(self) -> list[Weight]:
        return [self._engine.weight(value.constant) for value in self._constants]

    def _compile(self, inputs: Sequence[Any], arrays: Sequence[Any]) -> _Runner:
        constants = [weight.on_device for weight in self._placed_constants]
        executable = self._build(inputs, arrays)
        is_tiled = executable.needs_finite_values
        fed = len(arrays) - self._weight_count
        twins: dict[bool, Executable] = {}  # for loops that run long, and for non-finite values
        runs_long = False

        def twin(inputs: Sequence[Any], arrays: Sequence[Any], can_refuel: bool) -> Executable:
            with self._lock:
                if can_refuel not in twins:
                    twins[can_refuel] = self._build(inputs, arrays, can_refuel, not is_tiled)
                return twins[can_refuel]

        def run(inputs: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
            nonlocal runs_long
            if not runs_long:
                result = executable(*arrays, *constants)
                if is_tiled and not _are_finite([arrays[:fed], result]):
                    result = twin(inputs, arrays, False)(*arrays, *constants)
                try:
                    return result if type(result) is list else self._finish(inputs, *result)
                except OutOfFuel:
                    pass
            result, runs_long = run_watched(twin(inputs, arrays, True), [*arrays, *constants])
            return result if type(result) is list else self._finish(inputs, *result)

        return run

    def _build(
        self,
        inputs: Sequence[Any],
        arrays: Sequence[Any],
        can_refuel: bool = False,
        prepares_weights: bool = True,
    ) -> Executable:
        constants = [weight.on_device for weight in self._placed_constants]
        static = {at for at, is_static in enumerate(self._is_static) if is_static}

        def trace(*tracers: Any, refuel: Callable[[Any], Any] | None = None) -> Any:
            _logger.info("compiling a region of %d nodes", len(self._spec.block.nodes))
            remaining = iter(tracers)
            stand_ins = _StandIns(lambda value: jax.tree.map(lambda _: next(remaining), value))
            values = [
                np.array(value) if at in static else stand_ins.convert(value)
                for at, value in enumerate(inputs)
            ]
            given = dict(zip([*self.inputs, *self._constants], [*values, *remaining], strict=True))
            arguments = [given.get(param, param.constant) for param in self._spec.block.params]
            tank = Tank(refuel)
            with collecting_checks() as checks, drawing_on(tank):
                outputs = stage(self._spec.block, self._spec.concrete, arguments)
            updates = stand_ins.updates(inputs)
            if tank.can_run_dry and refuel is None:
                passed = jnp.where(tank.level.value > 0, checks.passed(), _CUT_SHORT)
                return _Outcome(outputs, updates, passed)
            if updates or checks.conditions or any(isinstance(y, Composite) for y in outputs):
                return _Outcome(outputs, updates, checks.passed())
            return outputs

        first_weight = len(arrays) - self._weight_count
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

    def _finish(
        self, inputs: Sequence[Any], outputs: list[Any], updates: dict[int, Any], passed: Any
    ) -> list[Any]:
        if (status := np.asarray(passed).item()) != 1:
            if status == _CUT_SHORT:
                raise OutOfFuel
            self._interpret(inputs, commit=False)  # It raises with the node and the culprit.
            names = ", ".join(repr(node.name) for node in self._spec.block.nodes[:5])
            raise InvalidArgumentError(f"a check failed in the region that begins with {names}")
        if updates:
            # XLA may still be reading the caller's arrays, or be about to fail.
            _commit(inputs, jax.block_until_ready(updates))
        return [jax.tree.map(to_host, y) if isinstance(y, Composite) else y for y in outputs]

    @functools.cached_property
    def _host_routine(self) -> Callable[..., list[Any]]:
        block = Block(self.inputs, self._spec.block.nodes, self._spec.block.outputs)
        return np.errstate(all="ignore")(interpreted_routine(block))

    def _interpret(self, inputs: Sequence[Any], commit: bool = True) -> list[Any]:
        stand_ins = _StandIns(to_host)
        values = [x if type(x) is np.ndarray else stand_ins.convert(x) for x in inputs]
        outputs = self._host_routine(*values)
        if commit:
            _commit(inputs, stand_ins.updates(inputs))
        return outputs


class _StandIns:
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


def _are_finite(values: Any) -> bool:
    floats = (x for x in jax.tree.leaves(values) if getattr(x, "dtype", None) == np.float32)
    return all(np.isfinite(np.asarray(x)).all() for x in floats)


def _commit(inputs: Sequence[Any], updates: dict[int, Any]) -> None:
    for position, value in updates.items():
        inputs[position].assign(value)


def _is_large(value: Value) -> bool:
    array = value.constant
    return type(array) is np.ndarray and array.size > MAX_LITERAL_SIZE and array.dtype != object
