"""Ops that rearrange or reinterpret the elements of one tensor."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.limits import check_tensor_size
from tf2jax.ops.checks import check_axis, check_indices, check_rank
from tf2jax.ops.filling import boxed
from tf2jax.ops.gather import take
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import is_traced, namespace


def resolve_shape(wanted: list[int], actual: tuple[int, ...]) -> list[int]:
    """The shape `wanted`, its -1 worked out so that it holds as many elements as `actual`."""
    if wanted.count(-1) > 1 or any(size < -1 for size in wanted):
        raise InvalidArgumentError(f"shape {wanted} may hold one -1 and no other negative size")
    resolved = wanted
    if -1 in wanted:
        # Empty axes on both sides cancel, which leaves the others to decide.
        count = math.prod(size for size in actual if size or 0 not in wanted)
        missing = count // math.prod(size for size in wanted if size > 0)
        resolved = [missing if size == -1 else size for size in wanted]
    if math.prod(resolved) != math.prod(actual):
        raise InvalidArgumentError(
            f"cannot reshape {math.prod(actual)} elements of shape {list(actual)} to {wanted}"
        )
    return resolved


@rule("Reshape")
def reshape(value: Tensor, shape: Static[list[int]]) -> Tensor:
    if type(value) is np.ndarray and value.size and min(shape, default=0) >= -1:
        try:
            return value.reshape(shape)
        except ValueError:
            pass  # The long way has the better message.
    value = boxed(value)
    return value.reshape(resolve_shape(shape, value.shape))


@rule("ExpandDims")
def expand_dims(value: Tensor, axis: Static[int]) -> Tensor:
    value = boxed(value)
    axis = check_axis(axis, value.ndim + 1)
    return value.reshape(*value.shape[:axis], 1, *value.shape[axis:])


@rule("Squeeze")
def squeeze(value: Tensor, *, squeeze_dims: tuple[int, ...]) -> Tensor:
    axes = {check_axis(axis, value.ndim) for axis in squeeze_dims}
    return value.squeeze(tuple(axes) or None)


@rule("Transpose")
def transpose(value: Tensor, perm: Static[list[int]]) -> Tensor:
    axes = [check_axis(axis, value.ndim) for axis in perm]
    if sorted(axes) != list(range(value.ndim)):
        raise InvalidArgumentError(f"{perm} is not a permutation of {value.ndim} axes")
    return value.transpose(axes)


@rule("ConjugateTranspose")
def conjugate_transpose(value: Tensor, perm: Static[list[int]]) -> Tensor:
    return transpose(value.conj() if value.dtype.kind == "c" else value, perm)


@rule("BroadcastTo")
def broadcast_to(value: Tensor, shape: Static[list[int]]) -> Tensor:
    check_tensor_size(shape, value.dtype.itemsize)
    return namespace(value).broadcast_to(value, shape)


@rule("ReverseV2")
def reverse(value: Tensor, axis: Static[list[int]]) -> Tensor:
    axes = tuple(check_axis(item, value.ndim) for item in axis)
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(f"axis {axis} names an axis twice")
    return namespace(value).flip(value, axes) if axes else value


@rule("Reverse")
def reverse_flagged(value: Tensor, dims: Static[list[bool]]) -> Tensor:
    if not value.ndim:
        return value
    if not len(value):
        raise InvalidArgumentError("the first axis must not be empty; ReverseV2 allows that")
    if len(dims) != value.ndim:
        raise InvalidArgumentError(f"dims must hold {value.ndim} flags, but holds {len(dims)}")
    return reverse(value, [axis for axis, flag in enumerate(dims) if flag])


@rule("ReverseSequence")
def reverse_sequence(value: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    xp = namespace(value, lengths)
    axes = (batch_dim, seq_dim)
    if seq_dim == batch_dim or min(axes) < 0 or max(axes) >= value.ndim:
        raise InvalidArgumentError(
            f"batch_dim {batch_dim} and seq_dim {seq_dim} must be two axes in [0, {value.ndim})"
        )
    if lengths.shape != (value.shape[batch_dim],):
        raise InvalidArgumentError(f"seq_lengths must have shape [{value.shape[batch_dim]}]")
    check_indices(lengths, value.shape[seq_dim] + 1, "sequence length")
    steps, ends = xp.arange(value.shape[seq_dim], dtype=lengths.dtype), lengths[:, None]
    sources = xp.where(steps < ends, ends - 1 - steps, steps)
    return xp.moveaxis(take(xp.moveaxis(value, axes, (0, 1)), sources, 1, 1), (0, 1), axes)


@rule("Roll")
def roll(value: Tensor, shift: Known[Tensor], axis: Static[np.ndarray]) -> Tensor:
    check_rank(value, 1, "input", at_least=True)
    if shift.ndim > 1 or shift.shape != axis.shape:
        raise InvalidArgumentError("shift and axis must be two scalars or vectors of one length")
    axes = [check_axis(item, value.ndim) for item in axis.reshape(-1).tolist()]
    if not axes or not value.size:
        return value
    shifts = shift.reshape(-1)
    return namespace(value).roll(value, shifts if is_traced(shifts) else shifts.tolist(), axes)


@rule("Bitcast")
def bitcast(value: Tensor, *, T: DType, type: DType) -> Tensor:
    if not (T.is_numeric and type.is_numeric):
        raise UnimplementedError(f"cannot reinterpret {T} as {type}")
    shape = value.shape
    if T.size > type.size:
        shape = (*shape, T.size // type.size)
    elif T.size < type.size:
        if shape[-1:] != (type.size // T.size,):
            raise InvalidArgumentError(
                f"a {type} takes {type.size // T.size} of {T} along the last axis, "
                f"but the shape is {list(shape)}"
            )
        shape = shape[:-1]
    if namespace(value) is np:
        return np.ascontiguousarray(value).reshape(-1).view(type.numpy).reshape(shape)
    # JAX's own complex views do arithmetic, which spoils infinities.
    parts = jnp.stack([value.real, value.imag], -1) if T.is_complex else value
    flat = stop_gradient(parts).reshape(-1)
    if not type.is_complex:
        return flat.view(type.numpy).reshape(shape)
    pairs = flat.view(np.finfo(type.numpy).dtype).reshape(*shape, 2)
    return jax.lax.complex(pairs[..., 0], pairs[..., 1])
