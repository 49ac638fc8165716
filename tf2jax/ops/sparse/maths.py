"""Arithmetic, products and reductions of sparse tensors."""

import math
from collections.abc import Callable

import numpy as np

from tf2jax.errors import InternalError, InvalidArgumentError
from tf2jax.ops.arithmetic import add, divide, multiply
from tf2jax.ops.checks import NeedsValues, check_axis, check_indices, check_rank, require
from tf2jax.ops.gather import flat_positions, require_in_range, take
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.scatter import put
from tf2jax.ops.segments import extreme_rows, reduce_rows, sum_rows
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.sparse.coordinates import (
    Sparse,
    check_coordinates,
    check_sizes,
    check_sparse,
    group_rows,
    row_major_order,
    run_ids,
)
from tf2jax.ops.sparse.structure import spread_back
from tf2jax.ops.support import Update, stop_gradient
from tf2jax_kernels.arrays import is_traced, namespace


def _aligned(a: Sparse, b: Sparse) -> tuple[np.ndarray, Tensor, Tensor, np.ndarray]:
    """The union of two tensors' indices, the values of each there, and where both have one."""
    check_sparse(*a)
    check_sparse(*b)
    if not np.array_equal(a[2], b[2]) or not len(a[2]):
        raise InvalidArgumentError(f"the operands need one shape of rank 1 or more: {a[2]}, {b[2]}")
    indices, groups = group_rows(np.concatenate([a[0], b[0]]))
    left = reduce_rows(a[1], groups[: len(a[0])], len(indices), "add")
    right = reduce_rows(b[1], groups[len(a[0]) :], len(indices), "add")
    return indices, left, right, np.bincount(groups) > 1


@host_rule("SparseAdd")
def sparse_add(
    a_indices: Static[np.ndarray],
    a_values: Tensor,
    a_shape: Static[np.ndarray],
    b_indices: Static[np.ndarray],
    b_values: Tensor,
    b_shape: Static[np.ndarray],
    threshold: Static[float],
) -> Sparse:
    a, b = (a_indices, a_values, a_shape), (b_indices, b_values, b_shape)
    indices, left, right, shared = _aligned(a, b)
    sums = left + right
    # Only true sums are held to the threshold.
    small = abs(stop_gradient(sums)) < threshold
    if not is_traced(small):
        kept = np.flatnonzero(~(shared & np.asarray(small)))
        return indices.take(kept, 0), take(sums, kept), a_shape
    if threshold > 0:
        raise NeedsValues
    return indices, sums, a_shape


@host_rule("SparseAddGrad")
def sparse_add_grad(
    grad: Tensor,
    a_indices: Static[np.ndarray],
    b_indices: Static[np.ndarray],
    sum_indices: Static[np.ndarray],
) -> tuple[Tensor, Tensor]:
    return spread_back(grad, sum_indices, a_indices), spread_back(grad, sum_indices, b_indices)


def _register_extreme(op_type: str, pick: np.ufunc) -> None:
    @host_rule(op_type)
    def extreme(
        a_indices: Tensor,
        a_values: Tensor,
        a_shape: Tensor,
        b_indices: Tensor,
        b_values: Tensor,
        b_shape: Tensor,
    ) -> tuple[Tensor, Tensor]:
        a, b = (a_indices, a_values, a_shape), (b_indices, b_values, b_shape)
        indices, left, right, _ = _aligned(a, b)
        check_coordinates(indices, a_shape.tolist())
        return indices, pick(left, right)


_register_extreme("SparseSparseMaximum", np.maximum)
_register_extreme("SparseSparseMinimum", np.minimum)


def _register_with_dense(op_type: str, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(op_type)
    def with_dense(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
        xp = namespace(indices, values, dense)
        check_sparse(indices, values, shape)
        check_sizes(shape)
        lead = len(shape) - dense.ndim
        sizes = np.array(dense.shape, np.int64)
        require(
            lead >= 0 and (shape[lead:] == sizes) | (sizes == 1),
            lambda: f"dense shape {list(dense.shape)} does not broadcast to sparse shape {shape}",
        )
        require_in_range(indices, ((indices >= 0) & (indices < shape)).all(1), shape)
        positions, _ = flat_positions(xp.where(sizes == 1, 0, indices[:, lead:]), dense.shape)
        return combine(values, take(dense.reshape(-1), positions))


def _divide_by_nonzero(values: Tensor, divisors: Tensor) -> Tensor:
    require(divisors != 0, "cannot divide a sparse value by a zero of the dense tensor")
    return divide(values, divisors)


_register_with_dense("SparseDenseCwiseAdd", add)
_register_with_dense("SparseDenseCwiseMul", multiply)
_register_with_dense("SparseDenseCwiseDiv", _divide_by_nonzero)


@rule("SparseTensorDenseAdd")
def add_to_dense(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    check_sparse(indices, values, shape)
    require(
        len(shape) == dense.ndim and shape == np.array(dense.shape),
        lambda: f"the sparse shape is {shape}, but the dense one {list(dense.shape)}",
    )
    positions = check_coordinates(indices, dense.shape)
    return put(dense.reshape(-1), positions, values, "add").reshape(dense.shape)


@rule("SparseTensorDenseMatMul", widen=True)
def matmul(
    indices: Tensor,
    values: Tensor,
    shape: Static[np.ndarray],
    dense: Tensor,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Tensor:
    check_sparse(indices, values, shape)
    check_rank(dense, 2, "b")
    if len(shape) != 2:
        raise InvalidArgumentError(f"a must be a matrix, but has shape {shape}")
    if adjoint_a:
        indices, values, shape = indices[:, ::-1], values.conj(), shape[::-1]
    if adjoint_b:
        dense = dense.conj().T
    height, depth = shape.tolist()
    if depth != len(dense):
        raise InvalidArgumentError(f"cannot multiply {[height, depth]} by {list(dense.shape)}")
    if not height or not dense.size:
        return np.zeros((height, dense.shape[1]))
    check_indices(indices[:, 0], height, "row")
    check_indices(indices[:, 1], depth, "column")
    return sum_rows(dense, indices[:, 1], indices[:, 0], height, values)


@rule("SparseSoftmax", widen=True)
def sparse_softmax(indices: Tensor, values: Tensor, shape: Tensor) -> Tensor:
    """The results come in row-major order, whatever the order of the input."""
    check_sparse(indices, values, shape)
    if len(shape) < 2:
        raise InvalidArgumentError(f"the input must have rank 2 or more, but has rank {len(shape)}")
    check_sizes(shape)
    order = row_major_order(indices)
    values, rows = take(values, order), run_ids(take(indices[:, :-1], order))
    peaks = reduce_rows(stop_gradient(values), rows, len(rows), "max")
    weights = namespace(values).exp(values - take(peaks, rows))
    return weights / take(reduce_rows(weights, rows, len(rows), "add"), rows)


def _collapse(
    indices: Tensor, shape: np.ndarray, axes: np.ndarray, keep_dims: bool
) -> tuple[Tensor, np.ndarray]:
    """The indices and shape that remain when `axes` are reduced."""
    check_sizes(shape)
    kept = np.ones(len(shape), bool)
    kept[[check_axis(axis, len(shape)) for axis in axes.reshape(-1).tolist()]] = False
    if keep_dims:
        return indices * kept, np.where(kept, shape, 1)
    return indices[:, np.flatnonzero(kept)], shape[kept]


def _register_reduction(name: str, how: Update) -> None:
    def reduce(values: Tensor, groups: Tensor, count: int) -> Tensor:
        if how == "add":
            return reduce_rows(values, groups, count, how)
        return extreme_rows(stop_gradient(values), groups, count, how)

    @rule(f"SparseReduce{name}", widen=True)
    def to_dense(
        indices: Tensor,
        values: Tensor,
        shape: Static[np.ndarray],
        axes: Static[np.ndarray],
        *,
        keep_dims: bool,
    ) -> Tensor:
        check_sparse(indices, values, shape)
        indices, shape = _collapse(indices, shape, axes, keep_dims)
        sizes = shape.tolist()
        positions = check_coordinates(indices, sizes, InternalError)
        return reduce(values, positions, math.prod(sizes)).reshape(sizes)

    @host_rule(f"SparseReduce{name}Sparse", widen=True)
    def to_sparse(
        indices: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool
    ) -> Sparse:
        check_sparse(indices, values, shape)
        indices, shape = _collapse(indices, shape, axes, keep_dims)
        indices, groups = group_rows(indices)
        return indices, reduce(values, groups, len(indices)), shape


_register_reduction("Sum", "add")
_register_reduction("Max", "max")
