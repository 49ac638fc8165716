"""Checking, ordering and matching the index matrices of sparse tensors."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.gather import flat_positions, require_in_range
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

type Sparse = tuple[Tensor, Tensor, Tensor]


def check_sparse(indices: Tensor, values: Tensor, shape: Tensor) -> None:
    if values.ndim != 1 or shape.ndim != 1 or indices.shape != (len(values), len(shape)):
        raise InvalidArgumentError(
            "a sparse tensor needs indices [N, rank], values [N] and shape [rank], but these have "
            f"shapes {list(indices.shape)}, {list(values.shape)} and {list(shape.shape)}"
        )


def check_sizes(shape: Tensor) -> None:
    """Kept apart from `check_sparse`, since many ops let a shape with an unknown size through."""
    require(shape >= 0, lambda: f"the dense shape {shape} has a negative size")


def check_coordinates(
    indices: Tensor, shape: Sequence[int], error: type[Error] = InvalidArgumentError
) -> Tensor:
    """Requires that `indices` lie inside `shape`, and returns their row-major positions."""
    positions, valid = flat_positions(indices, shape)
    require_in_range(indices, valid, shape, error)
    return positions


def check_ordered(indices: Tensor, keys: Tensor) -> None:
    """Requires strictly rising `keys`, which stand for the rows of `indices`."""
    rising = keys[1:] > keys[:-1]
    require(
        rising,
        lambda: (
            f"index {indices[1 + np.argmin(rising)].tolist()} is repeated or out of order; "
            "SparseReorder sorts a sparse tensor"
        ),
    )


def sort_keys(indices: np.ndarray) -> np.ndarray:
    """One integer for each row, which compares as the rows do."""
    check_rank(indices, 2, "indices")
    if indices.shape[1] == 1:
        return indices[:, 0]
    sizes = [int(column.max(initial=0)) + 1 for column in indices.T]
    if indices.min(initial=0) < 0 or math.prod(sizes) >= 2**63:
        return np.unique(indices, return_inverse=True, axis=0)[1].reshape(-1)
    keys = np.zeros(len(indices), np.int64)
    for size, column in zip(sizes, indices.T, strict=True):
        keys = keys * size + column
    return keys


def row_major_order(indices: Tensor) -> Tensor:
    """The stable permutation that sorts the rows."""
    if namespace(indices) is np:
        return np.argsort(sort_keys(indices), kind="stable")
    unchanged = jnp.arange(len(indices))
    if not indices.size:
        return unchanged
    in_order = jnp.ones(len(indices) - 1, bool)
    for column in indices.T[::-1]:
        in_order = jnp.where(column[:-1] == column[1:], in_order, column[:-1] < column[1:])
    # Most are sorted already, and XLA's sort gains nothing from that.
    return jax.lax.cond(in_order.all(), lambda: unchanged, lambda: jnp.lexsort(indices.T[::-1]))


def run_ids(indices: Tensor) -> Tensor:
    """For sorted rows, the rank of each among the distinct ones."""
    xp = namespace(indices)
    changes = (indices[1:] != indices[:-1]).any(1)
    return xp.concatenate([xp.zeros(min(len(indices), 1), bool), changes]).cumsum()


def group_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and which of them each row is."""
    _, firsts, groups = np.unique(sort_keys(indices), return_index=True, return_inverse=True)
    return indices.take(firsts, 0), groups


def find_rows(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each row of `wanted`, its position in `among`, or `len(among)` if it is not there."""
    distinct, groups = group_rows(np.concatenate([wanted, among]))
    positions = np.full(len(distinct), len(among))
    positions[groups[len(wanted) :]] = np.arange(len(among))
    return positions.take(groups[: len(wanted)])
