"""Ops that make a tensor out of one or two values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.limits import check_tensor_size
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace, namespace_for_sizes


def zero(dtype: Any) -> np.ndarray:
    """The zero of a NumPy dtype; for strings, the empty one."""
    return np.asarray(b"", object) if np.dtype(dtype).hasobject else np.zeros((), dtype)


def zeros(shape: Sequence[int], like: Tensor) -> Tensor:
    """Zeros with the dtype and library of `like`. On NumPy they are a read-only view."""
    return namespace(like).broadcast_to(zero(like.dtype), tuple(shape))


@rule("Fill")
def fill(dims: Static[list[int]], value: Tensor) -> Tensor:
    if value.shape not in ((), (1,)):
        raise InvalidArgumentError(f"value must be a scalar, but has shape {list(value.shape)}")
    check_tensor_size(dims, value.dtype.itemsize)
    return namespace(value).broadcast_to(value.reshape(()), dims)


@rule("Empty", ignores=("init",), effect=Effect.NONE)
def empty(shape: Static[list[int]], *, dtype: DType) -> Tensor:
    check_tensor_size(shape, dtype.numpy.itemsize)
    return np.broadcast_to(zero(dtype.numpy), shape)


@rule("FakeParam")
def fake_param(*, dtype: DType, shape: Shape) -> Tensor:
    """What one branch of a conditional returns where only the other has an intermediate."""
    return empty([max(size, 0) for size in shape.dims or ()], dtype=dtype)


@rule("ZerosLike")
def zeros_like(value: ShapeOnly[Tensor], *, T: DType) -> Tensor:
    if T is DType.resource:
        raise UnimplementedError("a resource handle has no zero")
    if T is DType.variant:
        return np.frompyfunc(lambda item: item.zeros_like(), 1, 1)(boxed(value))
    return namespace_for_sizes(*value.shape).broadcast_to(zero(T.numpy), value.shape)


@rule("OnesLike")
def ones_like(value: ShapeOnly[Tensor], *, T: DType) -> Tensor:
    if not T.is_numeric:
        raise UnimplementedError(f"there are no ones of type {T}")
    return namespace_for_sizes(*value.shape).broadcast_to(np.ones((), T.numpy), value.shape)


def boxed(value: Tensor) -> Tensor:
    """A lone resource or variant as an array of rank 0; arrays are left as they are."""
    if hasattr(value, "reshape"):
        return value
    box = np.empty((), object)
    box[()] = value
    return box


@rule("OneHot")
def one_hot(indices: Tensor, depth: Static[int], on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    xp = namespace(indices, on, off)
    check_rank(on, 0, "on_value")
    check_rank(off, 0, "off_value")
    if not -1 <= axis <= indices.ndim:
        raise InvalidArgumentError(f"axis must be -1 or in [0, {indices.ndim}], but is {axis}")
    if depth < 0:
        raise InvalidArgumentError(f"depth must not be negative, but is {depth}")
    axis %= indices.ndim + 1
    classes = xp.arange(depth, dtype=np.int32).reshape(depth, *[1] * (indices.ndim - axis))
    return stop_gradient(xp.where(xp.expand_dims(indices, axis) == classes, on, off))
