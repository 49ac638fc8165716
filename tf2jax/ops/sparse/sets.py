"""Set operations along the last axis of dense or sparse tensors."""

import math

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.sparse.coordinates import (
    Sparse,
    check_coordinates,
    check_ordered,
    check_sparse,
    group_rows,
    sort_keys,
)

# The members of a batch of sets, the flat position of each one's set, and the batch's shape.
type _Sets = tuple[np.ndarray, np.ndarray, list[int]]

_KEEPS = {
    "a-b": np.greater,
    "b-a": np.less,
    "intersection": np.logical_and,
    "union": np.logical_or,
}


def _batch_shape(shape: list[int]) -> list[int]:
    if len(shape) < 2:
        raise InvalidArgumentError(f"sets need rank 2 or more, but have shape {shape}")
    return shape[:-1]


def _dense_sets(values: np.ndarray) -> _Sets:
    batch = _batch_shape(list(values.shape))
    return values.reshape(-1), np.arange(math.prod(batch)).repeat(values.shape[-1]), batch


def _sparse_sets(indices: Tensor, values: Tensor, shape: Tensor, validate: bool) -> _Sets:
    check_sparse(indices, values, shape)
    batch = _batch_shape(shape.tolist())
    if validate:
        check_coordinates(indices, shape.tolist())
        check_ordered(indices, sort_keys(indices))
    return values, check_coordinates(indices[:, :-1], batch), batch


def _distinct(members: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct members and their owners, sorted, and which of those each input is."""
    values, codes = np.unique(members, return_inverse=True)
    pairs, groups = group_rows(np.stack([owners, codes], 1))
    return values[pairs[:, 1]], pairs[:, 0], groups


def _combine(first: _Sets, second: _Sets, operation: str) -> Sparse:
    if operation.lower() not in _KEEPS:
        raise InvalidArgumentError(f"set_operation {operation!r} is not one of {list(_KEEPS)}")
    batch = first[2]
    if batch != second[2]:
        raise InvalidArgumentError(f"the batches of sets have shapes {batch} and {second[2]}")
    members, owners, groups = _distinct(
        np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
    )
    present = np.zeros((2, len(members)), bool)
    present[0, groups[: len(first[0])]] = present[1, groups[len(first[0]) :]] = True
    kept = _KEEPS[operation.lower()](*present)
    members, owners = members[kept], owners[kept]
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    indices = np.stack([*np.unravel_index(owners, batch), places], 1)
    return indices, members, [*batch, places.max(initial=-1) + 1]


@host_rule("DenseToDenseSetOperation", ignores=("validate_indices",))
def dense_to_dense(first: Tensor, second: Tensor, *, set_operation: str) -> Sparse:
    return _combine(_dense_sets(first), _dense_sets(second), set_operation)


@host_rule("DenseToSparseSetOperation")
def dense_to_sparse(
    first: Tensor,
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    *,
    set_operation: str,
    validate_indices: bool,
) -> Sparse:
    second = _sparse_sets(indices, values, shape, validate_indices)
    return _combine(_dense_sets(first), second, set_operation)


@host_rule("SparseToSparseSetOperation")
def sparse_to_sparse(
    first_indices: Tensor,
    first_values: Tensor,
    first_shape: Tensor,
    second_indices: Tensor,
    second_values: Tensor,
    second_shape: Tensor,
    *,
    set_operation: str,
    validate_indices: bool,
) -> Sparse:
    first = _sparse_sets(first_indices, first_values, first_shape, validate_indices)
    second = _sparse_sets(second_indices, second_values, second_shape, validate_indices)
    return _combine(first, second, set_operation)


@host_rule("SetSize")
def set_size(indices: Tensor, values: Tensor, shape: Tensor, *, validate_indices: bool) -> Tensor:
    members, owners, batch = _sparse_sets(indices, values, shape, validate_indices)
    return np.bincount(_distinct(members, owners)[1], minlength=math.prod(batch)).reshape(batch)
