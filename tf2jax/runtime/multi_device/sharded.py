"""Runs one function on several devices as a single XLA program, in which collectives are XLA's.

The devices' arrays are the shards of one array along its first axis, so none is copied. A call that
this does not suit gives None and has changed nothing, and the caller then runs it device by device.
That includes a call that fails, whose error only the ordinary path can describe.
"""

import contextlib
import copy
import dataclasses
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax.compiler.evaluator import Untraceable, to_host
from tf2jax.compiler.fuel import current_tank
from tf2jax.compiler.partition import Demotions, RegionSpec, partition
from tf2jax.compiler.pipeline import optimize
from tf2jax.compiler.program import Block, Value, walk
from tf2jax.errors import Error
from tf2jax.ops.checks import NeedsValues, require
from tf2jax.ops.groups import COLLECTIVES, Gathered, Meeting, Member, acting_as
from tf2jax.ops.resources import Composite, ResourceStore
from tf2jax.ops.rules import Runs
from tf2jax.ops.signature import Tensor
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.executable import Executable, from_xla
from tf2jax.runtime.region import MAX_EXECUTABLES
from tf2jax.runtime.region_inputs import NotArrays, RegionInputs
from tf2jax.runtime.region_tracing import CUT_SHORT, Outcome, RegionTracer
from tf2jax.runtime.warmth import FREE_COMPILES
from tf2jax_kernels.arrays import is_traced

_AXIS = "components"
_SHARDS = jax.sharding.PartitionSpec(_AXIS)
_CALLS_TO_PROVE_A_SHAPE = 3


class _MeshMember(Member):
    def __init__(self, size: int) -> None:
        self._size = size

    def gather(self, meeting: Meeting, value: Tensor) -> Gathered:
        self._check(meeting)
        return Gathered(lax.all_gather(jnp.asarray(value), _AXIS), lax.axis_index(_AXIS))

    def add(self, meeting: Meeting, value: Tensor) -> Tensor:
        self._check(meeting)
        return lax.psum(value, _AXIS)

    def _check(self, meeting: Meeting) -> None:
        tank = current_tank()
        # A device that left a loop early would keep the others waiting in XLA for ever.
        if meeting.size != self._size or meeting.rank is not None or not tank or tank.can_run_dry:
            raise NeedsValues
        for key in filter(is_traced, meeting.keys):
            require(lax.all_gather(key, _AXIS) == key, "the members' keys differ")


class _Component(NamedTuple):
    block: Block
    spec: RegionSpec
    inputs: RegionInputs
    tracer: RegionTracer
    engine: Engine


class _Compiled(NamedTuple):
    executable: Executable
    structure: Any
    shapes: list[tuple[int, ...]]  # of one device's results


class ShardedProgram:
    """The components are in the order of their ranks."""

    @classmethod
    def of(cls, lower: Callable[[ResourceStore], Block], engines: Sequence[Engine]) -> Self | None:
        """None unless the block is one region."""
        components: list[_Component] = []
        for engine in engines:
            if components and all(
                x in components[0].block.params for x in components[0].inputs.values
            ):
                block, spec = components[0][:2]  # It has no state of its own to find.
            elif found := _as_region(lower(engine.resources), engine):
                block, spec = found
            else:
                return None
            inputs = RegionInputs(spec, engine)
            tracer = RegionTracer(spec, inputs, engine)
            components.append(_Component(block, spec, inputs, tracer, engine))
        return cls(components)

    def __init__(self, components: list[_Component]) -> None:
        self._components = components
        self.dtypes = [value.dtype for value in components[0].block.outputs]
        self._devices = [each.engine.device.jax_device for each in components]
        self._mesh = jax.sharding.Mesh(np.array(self._devices), (_AXIS,))
        self._engine = copy.copy(components[0].engine)
        self._engine.sharding = jax.sharding.NamedSharding(self._mesh, _SHARDS)
        self._compiled: dict[Hashable, _Compiled | None] = {}
        self._misses: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def __call__(self, arguments: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        """Takes each device's arguments, and gives each device's results."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(jax.enable_x64(True))
            for component in self._components:
                stack.enter_context(component.engine.resources.update_lock)
            try:
                return self._run(arguments)
            except jax.errors.JaxRuntimeError as error:
                raise from_xla(error) from error

    def _run(self, arguments: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        known = [
            dict(zip(component.block.params, values, strict=True))
            for component, values in zip(self._components, arguments, strict=True)
        ]
        inputs, keys, rows = [], set(), []
        for component, values in zip(self._components, known, strict=True):
            inputs.append([values.get(x, x.constant) for x in component.inputs.values])
            try:
                key, arrays = component.inputs.flatten(inputs[-1])
            except (NotArrays, AttributeError):  # A table has no shape.
                return None
            keys.add(key)
            rows.append([*arrays, *component.tracer.constants()])
        if len(keys) > 1 or (compiled := self._find(key, inputs[0], rows[0])) is None:
            return None
        results = compiled.executable(*map(self._join, zip(*rows, strict=True)))
        columns = map(self._split, results, compiled.shapes)
        outcomes = [compiled.structure.unflatten(row) for row in zip(*columns, strict=True)]
        if failures := {int(outcome.passed) for outcome in outcomes} - {1}:
            if int(CUT_SHORT) in failures:
                self._compiled[key] = None  # Only the ordinary path can refuel a loop.
            return None
        for component, values, given, outcome in zip(
            self._components, known, inputs, outcomes, strict=True
        ):
            for position, value in outcome.updates.items():
                given[position].assign(value)
            values.update(zip(component.spec.block.outputs, outcome.outputs, strict=True))
        pairs = zip(self._components, known, strict=True)
        return [[_result(y, values) for y in each.block.outputs] for each, values in pairs]

    def _find(self, key: Hashable, inputs: list[Any], arrays: list[Any]) -> _Compiled | None:
        with self._lock:
            if key not in self._compiled:
                if len(self._misses) >= MAX_EXECUTABLES:
                    self._misses.clear()
                self._misses[key] += 1
                is_proven = self._misses[key] >= _CALLS_TO_PROVE_A_SHAPE
                if len(self._compiled) >= FREE_COMPILES and not is_proven:
                    return None
                if len(self._compiled) >= MAX_EXECUTABLES:
                    del self._compiled[next(iter(self._compiled))]
                self._compiled[key] = self._compile(inputs, arrays)
            return self._compiled[key]

    def _compile(self, inputs: list[Any], arrays: list[Any]) -> _Compiled | None:
        trace, count = self._components[0].tracer.function(inputs), len(self._devices)
        found: list[Any] = []

        def on_one_device(*shards: Any) -> list[Any]:
            with acting_as(_MeshMember(count)):
                result = trace(*(x.reshape(a.shape) for x, a in zip(shards, arrays, strict=True)))
            outcome = Outcome(result, {}, np.True_) if type(result) is list else result
            leaves, structure = jax.tree.flatten(outcome)
            if not all(hasattr(leaf, "dtype") and leaf.dtype != object for leaf in leaves):
                raise NeedsValues
            found[:] = structure, [leaf.shape for leaf in leaves]
            return [jnp.atleast_1d(leaf) for leaf in leaves]

        function = jax.shard_map(
            on_one_device, mesh=self._mesh, in_specs=_SHARDS, out_specs=_SHARDS, check_vma=False
        )
        layouts = [jax.ShapeDtypeStruct(self._joined_shape(x), x.dtype) for x in arrays]
        try:
            return _Compiled(Executable(function, layouts, (), self._engine), *found)
        except (Error, NeedsValues, Untraceable):
            return None

    def _joined_shape(self, shard: Any) -> tuple[int, ...]:
        rows, *rest = shard.shape or (1,)
        return rows * len(self._devices), *rest

    def _join(self, values: Sequence[Any]) -> jax.Array:
        shards = [
            component.engine.place(x if x.ndim else np.asarray(x).reshape(1))
            for component, x in zip(self._components, values, strict=True)
        ]
        shape, sharding = self._joined_shape(shards[0]), self._engine.sharding
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    def _split(self, array: jax.Array, shape: tuple[int, ...]) -> list[Any]:
        shards = {shard.device: shard.data for shard in array.addressable_shards}
        parts = [shards[device] for device in self._devices]
        return parts if shape else [np.asarray(part).reshape(()) for part in parts]


def _as_region(block: Block, engine: Engine) -> tuple[Block, RegionSpec] | None:
    for node in walk(block.nodes):
        if node.op in COLLECTIVES and node.kernel is not None:
            node.kernel = dataclasses.replace(node.kernel.rule, runs=Runs.JAX).bind(node.attrs)
    try:
        program = optimize(block, engine.resources)
    except Error:
        return None
    # A collective in a branch that some devices do not take would never complete.
    conditionals = [node for node in walk(block.nodes) if node.op in ("If", "Case")]
    if program.weights.outputs or any(node.op in COLLECTIVES for node in walk(conditionals)):
        return None
    match partition(block, engine.target.platform, Demotions()):
        case [RegionSpec() as spec]:
            return block, spec
    return None


def _result(value: Value, known: dict[Value, Any]) -> Any:
    result = known.get(value, value.constant)
    return jax.tree.map(to_host, result) if isinstance(result, Composite) else result
