"""Matrix factorisations, and the determinants and matrix functions computed from them."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops import unary
from tf2jax.ops.checks import check_rank, check_same_shape, require
from tf2jax.ops.diagonals import matrix_diag, matrix_diag_part
from tf2jax.ops.registry import jax_rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient

# What TensorFlow leaves in an output that was not asked for is an unspecified scalar.
_UNUSED = np.zeros(())


def check_square(matrix: Tensor) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise InvalidArgumentError(f"expected square matrices, but got shape {list(matrix.shape)}")


def conjugate_transpose(matrix: Tensor) -> Tensor:
    return matrix.mT.conj()


def _hermitian_part(matrix: Tensor) -> Tensor:
    return (matrix + conjugate_transpose(matrix)) / 2


@jax.custom_jvp
def _with_hermitian_gradient(matrix: Tensor) -> Tensor:
    return matrix


_with_hermitian_gradient.defjvps(lambda change, *_: _hermitian_part(change))


@jax_rule("Cholesky", "BatchCholesky", widen=True)
def cholesky(matrix: Tensor) -> Tensor:
    """Reads the lower triangle. A matrix that is not positive definite gives NaNs, not an error."""
    check_square(matrix)
    return jax.lax.linalg.cholesky(_with_hermitian_gradient(matrix), symmetrize_input=False)


@jax_rule("CholeskyGrad", "BatchCholeskyGrad", widen=True)
def cholesky_grad(factor: Tensor, gradient: Tensor) -> Tensor:
    check_square(factor)
    check_same_shape(factor, gradient)
    middle = jnp.tril(jnp.tril(factor).mT @ jnp.tril(gradient))
    middle -= matrix_diag(matrix_diag_part(middle)) / 2
    solve = functools.partial(jax.lax.linalg.triangular_solve, factor, lower=True)
    return _hermitian_part(solve(solve(middle, left_side=True, transpose_a=True)))


@jax_rule("Lu", widen=True)
def lu(matrix: Tensor) -> tuple[Tensor, Tensor]:
    check_square(matrix)
    factors, _, permutation = jax.lax.linalg.lu(matrix)
    pivots = abs(matrix_diag_part(stop_gradient(factors)))
    # TensorFlow's search for the smallest pivot notices a NaN only in first place.
    require((pivots != 0) & (pivots[..., :1] > 0), "the matrix is not invertible")
    return factors, permutation


@jax_rule("Qr", widen=True)
def qr(matrix: Tensor, *, full_matrices: bool) -> tuple[Tensor, Tensor]:
    check_rank(matrix, 2, "the input", at_least=True)
    rows, columns = matrix.shape[-2:]
    if rows >= columns or not rows:
        return jax.lax.linalg.qr(matrix, full_matrices=full_matrices and rows != columns)
    # The leading square decides Q, and JAX can differentiate that.
    q, r = jax.lax.linalg.qr(matrix[..., :rows], full_matrices=False)
    return q, jnp.concatenate([r, conjugate_transpose(q) @ matrix[..., rows:]], -1)


def _damped_reciprocal(x: Tensor) -> Tensor:
    """Zero at zero, which keeps gradients finite at repeated values, as in TensorFlow."""
    return x / (x * x + 1e-20)


def _inverse_gaps(values: Tensor) -> Tensor:
    return _damped_reciprocal(values[..., None, :] - values[..., :, None])


@jax_rule("Svd", "BatchSvd", widen=True)
def svd(matrix: Tensor, *, compute_uv: bool, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
    check_rank(matrix, 2, "the input", at_least=True)
    if not compute_uv:
        return jax.lax.linalg.svd(matrix, full_matrices=False, compute_uv=False), _UNUSED, _UNUSED
    return _svd(matrix, full_matrices)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _svd(matrix: Tensor, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
    u, s, v_adjoint = jax.lax.linalg.svd(matrix, full_matrices=full_matrices)
    return s, u, conjugate_transpose(v_adjoint)


@_svd.defjvp
def _svd_jvp(full_matrices: bool, inputs: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    s, all_u, all_v = outputs = _svd(inputs[0], full_matrices)
    rank, row = s.shape[-1], s[..., None, :]
    u, v = all_u[..., :rank], all_v[..., :rank]
    rotated = conjugate_transpose(u) @ changes[0] @ v
    diagonal = matrix_diag_part(rotated)
    # The phase of a complex pair of vectors is free; TensorFlow lets V's take up the change.
    phase = matrix_diag((diagonal.conj() - diagonal) / 2 * _damped_reciprocal(s))

    # With fused multiply-adds, the difference of two equal squares would not be zero.
    inverse_gaps = _damped_reciprocal((row - row.mT) * (row + row.mT))

    def vectors_change(basis: Tensor, within: Tensor, image: Tensor, turn: Tensor) -> Tensor:
        kept, others = basis[..., :rank], basis[..., rank:]
        change = kept @ (2 * _hermitian_part(within * row) * inverse_gaps + turn)
        if basis.shape[-2] > rank:
            change += (image - kept @ within) * _damped_reciprocal(row)
        return jnp.concatenate([change, -kept @ (conjugate_transpose(change) @ others)], -1)

    u_change = vectors_change(all_u, rotated, changes[0] @ v, 0)
    v_change = vectors_change(
        all_v, conjugate_transpose(rotated), conjugate_transpose(changes[0]) @ u, phase
    )
    return outputs, (diagonal.real, u_change, v_change)


def _require_no_nans(values: Tensor) -> None:
    require(~jnp.isnan(values), "the eigendecomposition failed; is the input finite?")


@jax_rule("SelfAdjointEigV2", "BatchSelfAdjointEigV2", widen=True)
def self_adjoint_eig(matrix: Tensor, *, compute_v: bool) -> tuple[Tensor, Tensor]:
    check_square(matrix)
    hermitian = jnp.tril(matrix) + conjugate_transpose(jnp.tril(matrix, -1))
    if matrix.shape[-1] > 1:
        _require_no_nans(hermitian)
    values, vectors = _eigh(hermitian)
    return values, vectors if compute_v else _UNUSED


@jax.custom_jvp
def _eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    vectors, values = jax.lax.linalg.eigh(matrix, symmetrize_input=False)
    return values, vectors


@_eigh.defjvp
def _eigh_jvp(inputs: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = outputs = _eigh(*inputs)
    rotated = conjugate_transpose(vectors) @ changes[0] @ vectors
    return outputs, (matrix_diag_part(rotated).real, vectors @ (rotated * _inverse_gaps(values)))


@jax_rule("SelfAdjointEig", "BatchSelfAdjointEig", widen=True)
def self_adjoint_eig_stacked(matrix: Tensor) -> Tensor:
    values, vectors = self_adjoint_eig(matrix, compute_v=True)
    return jnp.concatenate([values[..., None, :], vectors], -2)


@jax_rule("Eig", cpu_only=True)
def eig(matrix: Tensor, *, compute_v: bool) -> tuple[Tensor, Tensor]:
    check_square(matrix)
    values, vectors = _eig(matrix) if compute_v else (jnp.linalg.eigvals(matrix), _UNUSED)
    _require_no_nans(values)
    if matrix.dtype.kind == "c":
        # TensorFlow sorts by magnitude, but only for complex input.
        order = jnp.argsort(abs(stop_gradient(values)))
        values = jnp.take_along_axis(values, order, -1)
        if compute_v:
            vectors = jnp.take_along_axis(vectors, order[..., None, :], -1)
    return values, vectors


@jax.custom_jvp
def _eig(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = jnp.linalg.eig(matrix)
    return values, vectors


@_eig.defjvp
def _eig_jvp(inputs: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = outputs = _eig(*inputs)
    rotated = jnp.linalg.solve(vectors, changes[0].astype(vectors.dtype) @ vectors)
    change = vectors @ (rotated * _inverse_gaps(values))
    stretch = (vectors.conj() * change).real.sum(-2, keepdims=True)  # the vectors stay unit long
    return outputs, (matrix_diag_part(rotated), change - vectors * stretch)


@jax_rule("MatrixDeterminant", "BatchMatrixDeterminant", widen=True)
def determinant(matrix: Tensor) -> Tensor:
    check_square(matrix)
    return _determinant(matrix) if matrix.size else np.ones(matrix.shape[:-2])


@jax.custom_jvp
def _determinant(matrix: Tensor) -> Tensor:
    # Summing logarithms avoids overflowing on the way to a result that fits.
    sign, logarithm = _log_determinant(matrix)
    return sign * jnp.exp(logarithm)


def _determinant_change(change: Tensor, value: Tensor, matrix: Tensor) -> Tensor:
    """The derivative is the matrix of cofactors, which a singular matrix has too."""
    is_regular = ((value != 0) & jnp.isfinite(value))[..., None, None]
    identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape)
    regular = jnp.where(is_regular, matrix, identity)
    usual = _determinant(regular)[..., None, None] * jnp.linalg.inv(regular)
    adjugate = jax.lax.cond(
        is_regular.all(), lambda: usual, lambda: jnp.where(is_regular, usual, _adjugate(matrix))
    )
    return (adjugate.mT * change).sum((-2, -1))


def _adjugate(matrix: Tensor) -> Tensor:
    s, u, v = _svd(matrix, False)
    others = jnp.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    phase = _determinant(u) * _determinant(v).conj()
    return (v * (phase[..., None] * others)[..., None, :]) @ conjugate_transpose(u)


_determinant.defjvps(_determinant_change)


@jax_rule("LogMatrixDeterminant", widen=True)
def log_determinant(matrix: Tensor) -> tuple[Tensor, Tensor]:
    check_square(matrix)
    return _log_determinant(matrix)


@jax.custom_jvp
def _log_determinant(matrix: Tensor) -> tuple[Tensor, Tensor]:
    factors, swaps, _ = jax.lax.linalg.lu(matrix)
    pivots = matrix_diag_part(factors)
    signs = jnp.where(swaps == jnp.arange(matrix.shape[-1]), 1, -1) * unary.sign(pivots)
    # Pivots after a zero one may be NaN.
    singular = (pivots == 0).any(-1)
    sign = jnp.where(singular, 0, signs.prod(-1))
    logarithm = jnp.where(singular, -math.inf, jnp.log(abs(pivots)).sum(-1))
    return sign.astype(matrix.dtype), logarithm.astype(matrix.dtype)


@_log_determinant.defjvp
def _log_determinant_jvp(inputs: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    sign, _ = outputs = _log_determinant(*inputs)
    # The pseudo-inverse keeps TensorFlow's gradient finite for singular matrices.
    return outputs, (jnp.zeros_like(sign), (pseudo_inverse(*inputs).mT * changes[0]).sum((-2, -1)))


def pseudo_inverse(matrix: Tensor) -> Tensor:
    return jnp.linalg.pinv(matrix, rtol=min(matrix.shape[-2:]) * jnp.finfo(matrix.dtype).eps)


def _for_each(function: Callable[[Tensor], Tensor], matrices: Tensor) -> Tensor:
    """One matrix at a time, since these functions loop for as long as their input needs."""
    check_square(matrices)
    if not matrices.size:
        return matrices
    return jax.lax.map(function, matrices.reshape(-1, *matrices.shape[-2:])).reshape(matrices.shape)


@jax_rule("MatrixExponential", widen=True)
def matrix_exponential(matrix: Tensor) -> Tensor:
    from jax.scipy.linalg import expm

    return _for_each(functools.partial(expm, max_squarings=64), matrix)


@jax_rule("MatrixSquareRoot", widen=True, cpu_only=True)
def matrix_square_root(matrix: Tensor) -> Tensor:
    return _for_each(_square_root, matrix)


@jax.custom_jvp
def _square_root(matrix: Tensor) -> Tensor:
    triangle, basis = jax.lax.linalg.schur(
        matrix.astype(np.result_type(matrix.dtype, np.complex64))
    )
    root = basis @ _triangular_root(triangle) @ conjugate_transpose(basis)
    if matrix.dtype.kind == "c":
        return root
    # A negative eigenvalue leaves no real root.
    noise = math.sqrt(jnp.finfo(matrix.dtype).eps) * abs(root).max()
    return jnp.where(abs(root.imag).max() <= noise, root.real, math.nan)


def _triangular_root(triangle: Tensor) -> Tensor:
    """Each column above the diagonal solves a triangular system in the columns before it."""
    size = len(triangle)
    identity, rows = jnp.eye(size, dtype=triangle.dtype), jnp.arange(size)[:, None]

    def fill(column: Tensor, root: Tensor) -> Tensor:
        system = jnp.where(rows < column, root + root[column, column] * identity, identity)
        wanted = jnp.where(rows < column, triangle[:, column, None], 0)
        found = jax.lax.linalg.triangular_solve(system, wanted, left_side=True)
        return root.at[:, column].add(found[:, 0])

    return jax.lax.fori_loop(1, size, fill, jnp.diag(jnp.sqrt(jnp.diag(triangle))))


def _square_root_change(change: Tensor, root: Tensor, _: Tensor) -> Tensor:
    """Solves root @ X + X @ root = change."""
    identity = jnp.eye(len(root), dtype=root.dtype)
    system = jnp.kron(root, identity) + jnp.kron(identity, root.T)
    return jnp.linalg.solve(system, change.reshape(-1)).reshape(root.shape)


_square_root.defjvps(_square_root_change)


@jax_rule("MatrixLogarithm", cpu_only=True)
def matrix_logarithm(matrix: Tensor) -> Tensor:
    return _for_each(_logarithm, matrix.astype(np.complex128))


def _logarithm(matrix: Tensor) -> Tensor:
    """Takes square roots until it nears the identity, where a short quadrature is exact."""
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    roots, near = jax.lax.while_loop(
        lambda state: (jnp.linalg.norm(state[1] - identity, 1) > 0.5) & (state[0] < 64),
        lambda state: (state[0] + 1, _square_root(state[1])),
        (0, matrix),
    )
    # log(I + E) is the integral of E / (I + tE) for t from 0 to 1.
    nodes, weights = np.polynomial.legendre.leggauss(12)
    excess = near - identity
    samples = jnp.linalg.solve(identity + (nodes[:, None, None] + 1) / 2 * excess, excess[None])
    return jnp.where(roots < 64, 2.0**roots * jnp.tensordot(weights / 2, samples, 1), math.nan)
