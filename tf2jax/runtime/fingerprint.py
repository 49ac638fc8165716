"""Digests of everything that decides what a region compiles to.

Only kinds of object that are listed here can be described. Any other raises Opaque, so a new kind
of node, attr or input stays out of the disk cache instead of colliding in it.
"""

import dataclasses
import enum
import functools
import hashlib
import os
import platform
import sys
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jaxlib
import ml_dtypes
import numpy as np

from tf2jax.compiler.partition import RegionSpec
from tf2jax.compiler.program import DEAD, Block, Node, Value
from tf2jax.formats.attr_values import Shape, TensorValue
from tf2jax.ops.registry import indexed_ops
from tf2jax.ops.resources import Composite, Variable
from tf2jax.ops.rules import FusedRule, Kernel
from tf2jax.runtime.engine import Engine
from tf2jax.sources import source_digest
from tf2jax_kernels import unmeasured
from tf2jax_kernels.options import compiler_options

# oneDNN lays out its filters by the instructions, caches and threads that it finds.
_VARIABLES = (
    *("XLA_FLAGS", "LIBTPU_INIT_ARGS", "NVIDIA_TF32_OVERRIDE", unmeasured.VARIABLE),
    *("ONEDNN_MAX_CPU_ISA", "ONEDNN_CPU_ISA_HINTS", "DNNL_MAX_CPU_ISA", "NPROC", "PJRT_NPROC"),
)
_CPU_FACTS = (
    *("flags", "Features", "vendor_id", "cpu family", "model", "CPU ", "isa"),
    *("cache size", "siblings", "cpu cores"),
)
# Settings that only report, or that steer JAX's own cache. All the others count.
_IDLE_SETTINGS = (
    "jax_compilation_cache",
    "jax_debug_log_modules",
    "jax_dump_ir",
    "jax_enable_compilation_cache",
    "jax_explain_cache_misses",
    "jax_log",
    "jax_no_tracing",
    "jax_persistent_cache",
    "jax_traceback_filtering",
)
_NODE_FIELDS = [f.name for f in dataclasses.fields(Node) if f.name not in ("attrs", "source")]


class Opaque(Exception):
    """Something that affects the program cannot be described."""


def program_digest(spec: RegionSpec, inputs: Sequence[Value], weights: Collection[Value]) -> str:
    """`weights` are the constants that become arguments, whose values therefore do not count."""
    program = _Program(spec.concrete, set(weights))
    return _digest([program.describe(part) for part in (spec.block, inputs, list(weights))])


def compile_digest(
    program: str, inputs: Sequence[Any], static: Collection[int], engine: Engine
) -> str:
    """The key of a program's executable for these inputs; those at `static` count by value."""
    variables: dict[Variable, int] = {}
    layouts = [
        _content(np.asarray(value)) if at in static else _layout(value, variables)
        for at, value in enumerate(inputs)
    ]
    return _digest([program, layouts, _installation(), _settings(engine)])


class _Program:
    def __init__(self, concrete: Collection[Value], weights: Collection[Value]) -> None:
        self._concrete, self._weights = concrete, weights
        self._numbers: dict[Value, int] = {}

    def describe(self, part: Any) -> Any:
        if type(part) is Value:
            return self._value(part)
        if type(part) is list:
            return [self.describe(item) for item in part]
        if type(part) is Block:
            return [self.describe(item) for item in vars(part).values()]
        if type(part) is Node:
            # A kernel sees no notes such as _output_shapes.
            names = part.kernel.rule.op_def.attrs if part.kernel else part.attrs
            attrs = [(name, _content(part.attrs.get(name))) for name in sorted(names)]
            return attrs, [self.describe(getattr(part, field)) for field in _NODE_FIELDS]
        if type(part) is Kernel and (
            part.rule.op_type in indexed_ops() or type(part.rule) is FusedRule
        ):
            return part.rule.op_type
        return _content(part)

    def _value(self, value: Value) -> Any:
        if value in self._numbers:
            return self._numbers[value]
        self._numbers[value] = len(self._numbers)
        if value in self._weights:
            constant = _layout(value.constant, {})
        elif type(value.constant) is Variable:
            constant = "an input"
        else:
            constant = _content(value.constant)
        return value.dtype.name, constant, value in self._concrete, value.weight is not None


def _content(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str, bytes):
        return value
    if type(value) is tuple:
        return tuple(map(_content, value))
    if type(value) is Shape:
        return "shape", value.dims
    if isinstance(value, enum.Enum):
        return type(value).__name__, value.name
    if value is DEAD:
        return ("dead",)
    if isinstance(value, np.ndarray | np.generic | float | TensorValue):
        array = np.asarray(value)
        if array.dtype == object:
            data = _content(tuple(array.ravel().tolist()))
        else:
            data = hashlib.sha256(array.tobytes()).digest()
        return type(value).__name__, _dtype_name(array.dtype), array.shape, data
    raise Opaque(type(value).__name__)


def _layout(value: Any, variables: dict[Variable, int]) -> Any:
    if type(value) is Variable:
        number = variables.setdefault(value, len(variables))
        return number, value.dtype.name, value.shape.dims, _layout(value.value, variables)
    if isinstance(value, np.ndarray | np.generic | jax.Array | jax.ShapeDtypeStruct):
        return _dtype_name(value.dtype), value.shape
    if isinstance(value, Composite) and dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return type(value).__qualname__, _layout(tuple(fields), variables)
    if type(value) is tuple:
        return [_layout(item, variables) for item in value]
    return _content(value)


_dtype_name = functools.cache(str)


def _settings(engine: Engine) -> Any:
    device = engine.device.jax_device
    settings = sorted(jax.config.values.items())
    return (
        engine.target,
        (device.id, device.process_index, device.device_kind, device.client.platform_version),
        getattr(device, "compute_capability", None),
        device.client.device_count(),  # XLA has at least as many threads
        sorted(compiler_options(engine.target).items()),
        [os.environ.get(name) for name in _VARIABLES],
        [setting for setting in settings if not setting[0].startswith(_IDLE_SETTINGS)],
        jax.sharding.get_abstract_mesh(),
    )


@functools.cache
def _installation() -> str:
    import scipy

    versions = [module.__version__ for module in (jax, jaxlib, ml_dtypes, np, scipy)]
    return _digest([source_digest(), sys.version, versions, platform.machine(), _processor()])


def _processor() -> Any:
    if sys.platform != "linux":
        return platform.node(), os.cpu_count()  # Without its features, only this host will do.
    facts = []
    with open("/proc/cpuinfo") as lines:
        for line in lines:
            if not line.strip():
                break
            if line.startswith(_CPU_FACTS):
                facts.append(line)
    # XLA splits loops among as many threads as it has.
    return facts or platform.node(), len(os.sched_getaffinity(0))


def _digest(description: Any) -> str:
    return hashlib.sha256(ascii(description).encode()).hexdigest()
