"""Reading and writing the diagonals of matrices."""

import math
from typing import Any, Self

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import namespace

_MAIN = [0]


class _Band:
    """Diagonals `low` to `high` of a matrix, packed one a row with the highest first."""

    def __init__(self, k: list[int], rows: int, columns: int, align: str) -> None:
        self.low, self.high = _limits(k)
        self.rows, self.columns, self.align = rows, columns, align
        self.count = self.high - self.low + 1
        self.length = min(rows + min(self.high, 0), columns - max(self.low, 0))
        self.packed_shape = (self.length,) if self.count == 1 else (self.count, self.length)

    @classmethod
    def within(cls, matrix: Tensor, k: list[int], align: str) -> Self:
        check_rank(matrix, 2, "the input", at_least=True)
        rows, columns = matrix.shape[-2:]
        for index in k:
            if index and not -rows < index < columns:
                raise InvalidArgumentError(f"a {rows}x{columns} matrix has no diagonal {index}")
        return cls(k, rows, columns, align)

    def _margin(self, xp: Any, diagonal: Tensor) -> Tensor:
        """How much padding comes before a diagonal in its packed row."""
        length = xp.minimum(
            self.rows + xp.minimum(diagonal, 0), self.columns - xp.maximum(diagonal, 0)
        )
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        on_right = ((diagonal < 0) | above) & ((diagonal > 0) | below)
        return xp.where(on_right, self.length - length, 0)

    def read(self, matrix: Tensor, padding: Tensor) -> Tensor:
        xp = namespace(matrix, padding)
        if self.count == 1:
            return xp.diagonal(matrix, self.low, -2, -1)
        diagonal = xp.arange(self.high, self.low - 1, -1)[:, None]
        position = xp.arange(self.length) - self._margin(xp, diagonal)
        row, column = position - xp.minimum(diagonal, 0), position + xp.maximum(diagonal, 0)
        inside = (position >= 0) & (row < self.rows) & (column < self.columns)
        return xp.where(inside, matrix[..., row * inside, column * inside], padding)

    def write(self, packed: Tensor, background: Tensor) -> Tensor:
        xp = namespace(packed, background)
        if not self.length:
            batch = packed.shape[: -len(self.packed_shape)]
            return xp.broadcast_to(background, (*batch, self.rows, self.columns))
        row, column = _grid(xp, self.rows, self.columns)
        diagonal = column - row
        inside = (diagonal >= self.low) & (diagonal <= self.high)
        if self.count == 1:
            # Broadcasting along rows is much faster than a gather.
            before = max(self.low, 0)
            widths = [(0, 0)] * (packed.ndim - 1) + [(before, self.columns - self.length - before)]
            return xp.where(inside, xp.pad(packed, widths)[..., None, :], background)
        position = xp.minimum(row, column) + self._margin(xp, diagonal)
        values = packed[..., (self.high - diagonal) * inside, position * inside]
        return xp.where(inside, values, background)


def _grid(xp: Any, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    return xp.arange(rows, dtype=np.int32)[:, None], xp.arange(columns, dtype=np.int32)


def _limits(k: list[int]) -> tuple[int, int]:
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise InvalidArgumentError(f"k must be one diagonal, or a lowest and a highest, not {k}")
    return k[0], k[-1]


def _padding(value: Tensor, like: Tensor) -> Tensor:
    if value is None:
        return np.zeros((), like.dtype)
    check_rank(value, 0, "padding_value")
    return stop_gradient(value)


@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "BatchMatrixDiag")
def matrix_diag(
    packed: Tensor,
    k: Static[list[int]] = _MAIN,
    num_rows: Static[int] = -1,
    num_cols: Static[int] = -1,
    padding: Tensor = None,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
    low, high = _limits(k)
    check_rank(packed, 1 if low == high else 2, "the diagonal", at_least=True)
    fewest_rows, fewest_columns = packed.shape[-1] - min(high, 0), packed.shape[-1] + max(low, 0)
    if num_rows == num_cols == -1:
        num_rows = num_cols = max(fewest_rows, fewest_columns)
    rows = fewest_rows if num_rows == -1 else num_rows
    columns = fewest_columns if num_cols == -1 else num_cols
    if min(rows - fewest_rows, columns - fewest_columns) != 0:
        raise InvalidArgumentError(
            f"diagonals {low} to {high} of a {rows}x{columns} matrix "
            f"do not have length {packed.shape[-1]}"
        )
    if low != high and packed.shape[-2] != high - low + 1:
        raise InvalidArgumentError(f"k names {high - low + 1} diagonals, not {packed.shape[-2]}")
    return _Band(k, rows, columns, align).write(packed, _padding(padding, packed))


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", "BatchMatrixDiagPart")
def matrix_diag_part(
    matrix: Tensor,
    k: Static[list[int]] = _MAIN,
    padding: Tensor = None,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
    return _Band.within(matrix, k, align).read(matrix, _padding(padding, matrix))


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "BatchMatrixSetDiag")
def matrix_set_diag(
    matrix: Tensor,
    packed: Tensor,
    k: Static[list[int]] = _MAIN,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
    band = _Band.within(matrix, k, align)
    if packed.shape != (wanted := matrix.shape[:-2] + band.packed_shape):
        raise InvalidArgumentError(
            f"the diagonal must have shape {list(wanted)}, not {list(packed.shape)}"
        )
    return band.write(packed, matrix)


@rule("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(matrix: Tensor, below: Known[Tensor], above: Known[Tensor]) -> Tensor:
    check_rank(matrix, 2, "the input", at_least=True)
    check_rank(below, 0, "num_lower")
    check_rank(above, 0, "num_upper")
    rows, columns = matrix.shape[-2:]
    require(below <= rows, f"num_lower must not exceed the number of rows, {rows}")
    require(above <= columns, f"num_upper must not exceed the number of columns, {columns}")
    xp = namespace(matrix, below, above)
    row, column = _grid(xp, rows, columns)
    inside = ((below < 0) | (row - column <= below)) & ((above < 0) | (column - row <= above))
    return xp.where(inside, matrix, np.zeros((), matrix.dtype))


@rule("Diag")
def diag(x: Tensor) -> Tensor:
    check_rank(x, 1, "the diagonal", at_least=True)
    return matrix_diag(x.reshape(x.size)).reshape(x.shape * 2)


@rule("DiagPart")
def diag_part(x: Tensor) -> Tensor:
    half = x.shape[: x.ndim // 2]
    if not half or x.shape != half * 2:
        raise InvalidArgumentError(f"the shape {list(x.shape)} is not one shape repeated twice")
    size = math.prod(half)
    return matrix_diag_part(x.reshape(size, size)).reshape(half)
