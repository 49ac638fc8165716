"""Ref and resource variables: handles, reads and whole-value assignments."""

from collections.abc import Sequence

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, NotFoundError, OutOfRangeError
from tf2jax.formats.attr_values import Attrs, Shape
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.registry import rule
from tf2jax.ops.resources import ANONYMOUS, OpContext, Variable
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Tensor


def read_resource(variable: Variable, dtype: DType | None = None) -> Tensor:
    """The value behind a handle. To TensorFlow an unassigned resource does not exist."""
    _check_handle(variable, dtype)
    if variable.value is None:
        raise NotFoundError(
            f"variable {variable.name!r} has no value; run its initializer or restore a checkpoint"
        )
    return variable.read()


def check_same_shape(value: Tensor, other: Tensor, name: str) -> None:
    if value.shape != other.shape:
        raise InvalidArgumentError(
            f"the variable has shape {list(value.shape)}, but {name} has shape {list(other.shape)}"
        )


def _check_handle(variable: Variable, dtype: DType | None) -> None:
    if not isinstance(variable, Variable):
        raise InvalidArgumentError(f"expected a handle to a variable, but got {variable!r}")
    if dtype not in (None, variable.dtype):
        raise InvalidArgumentError(
            f"variable {variable.name!r} holds {variable.dtype}, but is used as {dtype}"
        )


def _lookup_effect(attrs: Attrs) -> Effect:
    names = attrs.get("shared_names", [attrs.get("shared_name")])
    return Effect.READS if ANONYMOUS in names else Effect.NONE


@rule(
    "VarHandleOp",
    "Variable",
    "VariableV2",
    effect=_lookup_effect,
    ignores=("debug_name", "allowed_devices"),
)
def variable_handle(
    *, container: str, shared_name: str, dtype: DType, shape: Shape, context: OpContext
) -> Variable:
    name = shared_name or context.node_name
    label = context.node_name if name == ANONYMOUS else name
    variable = context.resources.lookup_or_create(
        container, name, Variable, lambda: Variable(label, dtype, shape)
    )
    if variable.value is None:
        # The name of a destroyed variable is free for one of another type.
        variable.dtype, variable.shape = dtype, shape
    return variable


@rule("_VarHandlesOp", effect=_lookup_effect)
def variable_handles(
    *,
    containers: Sequence[str],
    shared_names: Sequence[str],
    dtypes: Sequence[DType],
    shapes: Sequence[Shape],
    context: OpContext,
) -> list[Variable]:
    return [
        variable_handle(container=where, shared_name=name, dtype=kind, shape=shape, context=context)
        for where, name, kind, shape in zip(containers, shared_names, dtypes, shapes, strict=True)
    ]


@rule("TemporaryVariable", effect=Effect.READS)
def temporary_variable(
    *, shape: Shape, dtype: DType, var_name: str, context: OpContext
) -> Variable:
    if shape.dims is None or not shape.is_known:
        return Variable(var_name or context.node_name, dtype, shape)
    blank = np.full(shape.dims, 0 if dtype.is_numeric else b"", dtype.numpy)
    return Variable(var_name or context.node_name, dtype, shape, blank)


@rule("DestroyTemporaryVariable", ignores=("var_name",))
def destroy_temporary_variable(variable: Variable) -> Tensor:
    return variable.read()


@rule("ReadVariableOp", effect=Effect.READS)
def read_variable(variable: Variable, *, dtype: DType) -> Tensor:
    _check_handle(variable, dtype)
    return variable.read()


@rule("_ReadVariablesOp", effect=Effect.READS)
def read_variables(variables: Sequence[Variable], *, dtypes: Sequence[DType]) -> list[Tensor]:
    pairs = zip(variables, dtypes, strict=True)
    return [read_variable(variable, dtype=dtype) for variable, dtype in pairs]


@rule("VarIsInitializedOp", "IsVariableInitialized", effect=Effect.READS)
def is_initialized(variable: Variable) -> bool:
    return isinstance(variable, Variable) and variable.value is not None


@rule("VariableShape", effect=Effect.READS)
def variable_shape(variable: Variable) -> Tensor:
    return np.array(np.shape(read_resource(variable)), np.int64)


@rule("DisableCopyOnRead", effect=Effect.READS)
def disable_copy_on_read(variable: Variable) -> None:
    """Values are never edited in place, so no read has to copy."""
    read_variable(variable, dtype=variable.dtype)


@rule("DestroyResourceOp")
def destroy_resource(resource: object, *, ignore_lookup_error: bool, context: OpContext) -> None:
    if not isinstance(resource, Variable):
        context.resources.discard(resource)
        return
    if not ignore_lookup_error:
        read_resource(resource)
    resource.assign(None)


@rule("AssignVariableOp")
def assign_variable(
    variable: Variable, value: Tensor, *, dtype: DType, validate_shape: bool
) -> None:
    _check_handle(variable, dtype)
    if validate_shape and variable.value is not None and dtype is not DType.variant:
        check_same_shape(variable.read(), value, "the new value")
    variable.assign(value)


@rule("Assign", ignores=("use_locking",))
def assign(variable: Variable, value: Tensor, *, validate_shape: bool) -> Variable:
    if validate_shape and variable.value is not None:
        check_same_shape(variable.read(), value, "the new value")
    elif validate_shape and not variable.shape.accepts(value.shape):
        raise InvalidArgumentError(
            f"the variable has shape {variable.shape}, "
            f"but the new value has shape {list(value.shape)}"
        )
    variable.assign(value)
    return variable


@rule("AssignAdd", ignores=("use_locking",))
def assign_add(variable: Variable, value: Tensor) -> Variable:
    check_same_shape(variable.read(), value, "the increment")
    variable.assign(as_array(variable.read() + value))
    return variable


@rule("AssignSub", ignores=("use_locking",))
def assign_sub(variable: Variable, value: Tensor) -> Variable:
    check_same_shape(variable.read(), value, "the decrement")
    variable.assign(as_array(variable.read() - value))
    return variable


@rule("AssignAddVariableOp")
def assign_add_variable(variable: Variable, value: Tensor, *, dtype: DType) -> None:
    read_resource(variable, dtype)
    assign_add(variable, value)


@rule("AssignSubVariableOp")
def assign_sub_variable(variable: Variable, value: Tensor, *, dtype: DType) -> None:
    read_resource(variable, dtype)
    assign_sub(variable, value)


@rule("CountUpTo", "ResourceCountUpTo")
def count_up_to(variable: Variable, *, limit: int) -> Tensor:
    count = variable.read()
    check_rank(count, 0, "the counter")
    limit = min(limit, np.iinfo(count.dtype).max)
    require(count < limit, f"reached the limit of {limit}", OutOfRangeError)
    variable.assign(as_array(count + 1))
    return count


def as_array(value: Tensor) -> Tensor:
    """Undoes NumPy's habit of turning the result of arithmetic on 0-d arrays into a scalar."""
    return np.asarray(value) if isinstance(value, np.generic) else value
