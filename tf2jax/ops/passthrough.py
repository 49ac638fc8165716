"""Ops that hand their input on unchanged, perhaps checking it or cutting its gradient."""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.registry import rule
from tf2jax.ops.rules import Effect
from tf2jax.ops.shapes import shape_of
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import is_traced


# Arrays are never edited in place, so a copy cannot be told from its original.
@rule("Snapshot", "DeepCopy", "DebugGradientIdentity", effect=Effect.NONE)
@rule("Copy", "CopyHost", ignores=("tensor_name",))
def copy(value: Tensor) -> Tensor:
    return value


@rule("GuaranteeConst", effect=Effect.NONE)
def guarantee_const(value: Tensor, *, T: DType) -> Tensor:
    if T is DType.resource:
        raise InvalidArgumentError("a resource handle cannot be guaranteed constant; read it first")
    return value


@rule("DeviceIndex", effect=Effect.NONE)
def device_index(*, device_names: Sequence[str]) -> int:
    """It chooses among implementations of one function, and the CPU's compiles everywhere."""
    return [*device_names, "CPU"].index("CPU")


@rule("StopGradient")
def stop(value: Tensor) -> Tensor:
    return stop_gradient(value)


class _NoGradientError(InvalidArgumentError, LookupError):
    """TensorFlow raises LookupError, which programs may catch."""


@rule("PreventGradient")
def prevent_gradient(value: Tensor, *, message: str) -> Tensor:
    if not is_traced(value):
        return value

    def refuse(primals: Any, tangents: Any) -> NoReturn:
        raise _NoGradientError(f"the graph forbids a gradient here: {message}")

    guarded = jax.custom_jvp(copy)
    guarded.defjvp(refuse)
    return guarded(value)


@rule("EnsureShape")
def ensure_shape(value: Tensor, *, shape: Shape, T: DType) -> Tensor:
    actual = shape_of(value, T)
    if not shape.accepts(actual):
        raise InvalidArgumentError(f"shape {list(actual)} is not compatible with {shape}")
    return value
