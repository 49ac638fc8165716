"""Ops that make a tensor out of one or two values."""

import math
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

_MAX_FILLED = 1024


def zero(dtype: Any) -> np.ndarray:
    """The zero of a NumPy dtype; for strings, the empty one."""
    return np.asarray(b"", object) if np.dtype(dtype).hasobject else np.zeros((), dtype)


def _repeated(scalar: Tensor, shape: Sequence[int]) -> Tensor:
    """On NumPy this may be a read-only view, which takes longer to make than a small array."""
    if type(scalar) is not np.ndarray or not all(type(size) is int for size in shape):
        xp = namespace_for_sizes(*shape)
        return (namespace(scalar) if xp is np else xp).broadcast_to(scalar, tuple(shape))
    if scalar.dtype.hasobject or math.prod(shape) > _MAX_FILLED:
        return np.broadcast_to(scalar, shape)
    result = np.empty(shape, scalar.dtype)
    result[...] = scalar
    return result


def zeros(shape: Sequence[int], like: Tensor) -> Tensor:
    """Zeros with the dtype and library of `like`. On NumPy they may be a read-only view."""
    if namespace(like) is np:
        return _repeated(zero(like.dtype), shape)
    return namespace(like).broadcast_to(zero(like.dtype), tuple(shape))


@rule("Fill")
def fill(dims: Static[list[int]], value: Tensor) -> Tensor:
    if value.shape not in ((), (1,)):
        raise InvalidArgumentError(f"value must be a scalar, but has shape {list(value.shape)}")
    check_tensor_size(dims, value.dtype.itemsize)
    return _repeated(value.reshape(()), dims)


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
    return _repeated(zero(T.numpy), value.shape)


@rule("OnesLike")
def ones_like(value: ShapeOnly[Tensor], *, T: DType) -> Tensor:
    if not T.is_numeric:
        raise UnimplementedError(f"there are no ones of type {T}")
    return _repeated(np.ones((), T.numpy), value.shape)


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
