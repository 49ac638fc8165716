"""Linear systems: dense, triangular, banded, tridiagonal and least squares."""

import math

import jax
import jax.numpy as jnp
from jax.lax.linalg import triangular_solve

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, check_same_shape, require
from tf2jax.ops.decompositions import check_square, conjugate_transpose, lu, pseudo_inverse
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace


def _check_rhs(rhs: Tensor, leading: tuple[int, ...]) -> None:
    if rhs.shape[:-1] != leading:
        raise InvalidArgumentError(
            f"the right-hand side has shape {list(rhs.shape)}, but must start with {list(leading)}"
        )


def _broadcast_batches(matrix: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    check_rank(matrix, 2, "the matrix", at_least=True)
    check_rank(rhs, 2, "the right-hand side", at_least=True)
    batch = jnp.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    matrix, rhs = (jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (matrix, rhs))
    _check_rhs(rhs, batch + matrix.shape[-1:])
    return matrix, rhs


@jax_rule("MatrixSolve", "BatchMatrixSolve", widen=True)
def matrix_solve(matrix: Tensor, rhs: Tensor, *, adjoint: bool) -> Tensor:
    check_square(matrix)
    _check_rhs(rhs, matrix.shape[:-1])
    if not rhs.size:
        return rhs
    if adjoint:
        matrix = conjugate_transpose(matrix)
    factors, order = lu(stop_gradient(matrix))

    def substitute(x: Tensor, lower: bool, transpose: bool) -> Tensor:
        return triangular_solve(
            factors, x, left_side=True, lower=lower, unit_diagonal=lower, transpose_a=transpose
        )

    def solve(_: object, x: Tensor) -> Tensor:
        x = jnp.take_along_axis(x, order[..., None], -2)
        return substitute(substitute(x, True, False), False, False)

    def solve_transposed(_: object, x: Tensor) -> Tensor:
        x = substitute(substitute(x, False, True), True, True)
        return jnp.take_along_axis(x, jnp.argsort(order)[..., None], -2)

    # Gradients then reuse the factors instead of differentiating them.
    return jax.lax.custom_linear_solve(lambda x: matrix @ x, rhs, solve, solve_transposed)


@jax_rule("MatrixInverse", "BatchMatrixInverse", widen=True)
def matrix_inverse(matrix: Tensor, *, adjoint: bool) -> Tensor:
    check_square(matrix)
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)
    return matrix_solve(matrix, identity, adjoint=adjoint)


@jax_rule("MatrixTriangularSolve", "BatchMatrixTriangularSolve", widen=True)
def matrix_triangular_solve(matrix: Tensor, rhs: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    check_square(matrix)
    matrix, rhs = _broadcast_batches(matrix, rhs)
    if adjoint:
        matrix, lower = conjugate_transpose(matrix), not lower
    return triangular_solve(matrix, rhs, left_side=True, lower=lower) if rhs.size else rhs


@jax_rule("MatrixSolveLs", "BatchMatrixSolveLs", widen=True)
def matrix_solve_ls(matrix: Tensor, rhs: Tensor, penalty: Tensor, *, fast: bool) -> Tensor:
    check_rank(matrix, 2, "the matrix", at_least=True)
    check_rank(penalty, 0, "l2_regularizer")
    _check_rhs(rhs, matrix.shape[:-1])
    require(penalty >= 0, "l2_regularizer must not be negative")
    adjoint = conjugate_transpose(matrix)
    if not (matrix.size and rhs.size):
        return adjoint @ rhs
    if not fast:
        return pseudo_inverse(matrix) @ rhs
    is_tall = matrix.shape[-2] >= matrix.shape[-1]
    gram = adjoint @ matrix if is_tall else matrix @ adjoint
    gram += stop_gradient(penalty).astype(gram.dtype) * jnp.eye(gram.shape[-1], dtype=gram.dtype)
    factor = jnp.linalg.cholesky(gram)
    require(
        ~jnp.isnan(factor[..., 0, 0]) | jnp.isnan(gram).any((-2, -1)),
        "the matrix is rank deficient or ill-conditioned; set fast=False or raise l2_regularizer",
    )
    x = adjoint @ rhs if is_tall else rhs
    for backwards in (False, True):
        x = matrix_triangular_solve(factor, x, lower=True, adjoint=backwards)
    return x if is_tall else adjoint @ x


@jax_rule("BandedTriangularSolve", widen=True)
def banded_triangular_solve(bands: Tensor, rhs: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    bands, rhs = _broadcast_batches(bands, rhs)
    if not (bands.size and rhs.size):
        raise InvalidArgumentError("the bands and the right-hand side must not be empty")
    # From here on, bands[..., k, i] is the entry of row i that lies k steps from the diagonal.
    size = rhs.shape[-2]
    bands = (bands if lower else bands[..., ::-1, :])[..., :size, :]
    require(bands[..., 0, :] != 0, "the matrix is not invertible")
    width = bands.shape[-2]
    step, row = jnp.arange(width)[:, None], jnp.arange(size)
    forwards = lower != adjoint
    column = row - step if forwards else row + step
    if adjoint:
        bands = bands[..., step, column].conj()
    bands = jnp.where((column >= 0) & (column < size), bands, 0)

    def substitute(recent: Tensor, equation: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        entries, total = equation
        x = (total - (entries[..., 1:, None] * recent).sum(-2)) / entries[..., :1]
        return jnp.concatenate([x[..., None, :], recent], -2)[..., :-1, :], x

    equations = jnp.moveaxis(bands, -1, 0), jnp.moveaxis(rhs, -2, 0)
    nothing = jnp.zeros_like(rhs[..., : width - 1, :])
    _, solution = jax.lax.scan(substitute, nothing, equations, reverse=not forwards)
    return jnp.moveaxis(solution, 0, -2)


@rule("TridiagonalMatMul")
def tridiagonal_matmul(above: Tensor, main: Tensor, below: Tensor, rhs: Tensor) -> Tensor:
    check_rank(rhs, 2, "the right-hand side", at_least=True)
    check_same_shape(main, above, below)
    if main.shape != (wanted := (*rhs.shape[:-2], 1, rhs.shape[-2])):
        raise InvalidArgumentError(
            f"diagonals must have shape {list(wanted)}, not {list(main.shape)}"
        )
    xp = namespace(main, rhs)
    edge = xp.zeros_like(rhs[..., :1, :])
    from_next = xp.concatenate([above.mT[..., :-1, :] * rhs[..., 1:, :], edge], -2)
    from_previous = xp.concatenate([edge, below.mT[..., 1:, :] * rhs[..., :-1, :]], -2)
    return main.mT * rhs + from_next + from_previous


@jax_rule("TridiagonalSolve")
def tridiagonal_solve(
    diagonals: Tensor, rhs: Tensor, *, partial_pivoting: bool, perturb_singular: bool
) -> Tensor:
    """A singular system gives NaNs unless it is to be perturbed."""
    if diagonals.shape[-2:-1] != (3,):
        raise InvalidArgumentError(f"expected 3 diagonals, but got shape {list(diagonals.shape)}")
    if perturb_singular and not partial_pivoting:
        raise InvalidArgumentError("perturb_singular needs partial_pivoting")
    _check_rhs(rhs, diagonals.shape[:-2] + diagonals.shape[-1:])
    if not rhs.size:
        return rhs
    above, main, below = jnp.moveaxis(diagonals, (-2, -1), (0, 1))[..., None]
    (pivots, first, second), totals = _eliminate(
        above.at[-1].set(0), main, below, jnp.moveaxis(rhs, -2, 0), partial_pivoting
    )
    if perturb_singular:
        info = jnp.finfo(rhs.dtype)
        largest = abs(stop_gradient(jnp.stack([pivots, first, second]))).max((0, 1))
        pivots = jnp.where(pivots == 0, jnp.maximum(info.eps * largest, info.tiny), pivots)

    def substitute(known: tuple[Tensor, Tensor], row: Tensor) -> tuple[Tensor, Tensor]:
        pivot, first, second, total = row
        x = (total - first * known[0] - second * known[1]) / pivot
        return (x, known[0]), x

    zero = jnp.zeros_like(totals[0])
    rows = pivots, first, second, totals
    _, solution = jax.lax.scan(substitute, (zero, zero), rows, reverse=True)
    return jnp.moveaxis(jnp.where((pivots == 0).any(0), math.nan, solution), 0, -2)


def _eliminate(
    above: Tensor, main: Tensor, below: Tensor, rhs: Tensor, pivoting: bool
) -> tuple[list[Tensor], Tensor]:
    """Gaussian elimination down axis 0: the three diagonals of U, and the new right-hand side."""

    def step(held: list[Tensor], incoming: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        if pivoting:
            swap = abs(incoming[0]) > abs(held[0])
            pairs = list(zip(held, incoming, strict=True))
            held = [jnp.where(swap, new, old) for old, new in pairs]
            incoming = [jnp.where(swap, old, new) for old, new in pairs]
        ratio = incoming[0] / jnp.where(held[0] == 0, 1, held[0])
        pivot, first, total = (incoming[at] - ratio * held[at] for at in (1, 2, 3))
        return [pivot, first, jnp.zeros_like(first), total], held

    top = [main[0], above[0], jnp.zeros_like(main[0]), rhs[0]]
    last, rows = jax.lax.scan(step, top, [below[1:], main[1:], above[1:], rhs[1:]])
    *upper, totals = (jnp.concatenate([x, end[None]]) for x, end in zip(rows, last, strict=True))
    return upper, totals
