"""Checks and conversions of row partitions."""

from collections.abc import Sequence

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

_FEW_ROWS = 64


def check_splits(splits: Tensor, total: int, *, exact: bool = True) -> None:
    """Requires splits that rise from 0 to `total` or, if not `exact`, anywhere between."""
    if splits.ndim != 1 or not len(splits):
        raise InvalidArgumentError(f"row splits must be a vector of one or more values: {splits}")
    if type(splits) is np.ndarray and len(splits) <= _FEW_ROWS:  # Python is the faster.
        items = splits.tolist()
        if items[0] == 0 and items[-1] == total and items == sorted(items):
            return
    first, last = splits[0], splits[-1]
    bounded = (first == 0) & (last == total) if exact else (first >= 0) & (last <= total)
    require(
        bounded & (splits[1:] >= splits[:-1]).all(),
        lambda: f"row splits must rise from 0 to {total}, but are {splits}",
    )


def check_ragged(nested: Sequence[Tensor], values: Tensor, *, exact: bool = True) -> None:
    check_rank(values, 1, "the flat values", at_least=True)
    total = len(values)
    for splits in reversed(nested):
        check_splits(splits, total, exact=exact)
        total = len(splits) - 1


def row_ids(splits: Tensor, total: int) -> Tensor:
    """The row of each of the `total` values."""
    xp = namespace(splits)
    if xp is np:
        return np.arange(len(splits) - 1).repeat(splits[1:] - splits[:-1])
    return xp.zeros(total, np.int64).at[splits[1:]].add(1, mode="drop").cumsum()


def splits_of(lengths: Tensor) -> np.ndarray:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=splits[1:])
    return splits


def runs(starts: Tensor, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row splits and the values of the ranges `starts[i] : starts[i] + lengths[i]`."""
    splits = splits_of(lengths)
    return splits, np.arange(splits[-1]) + (starts - splits[:-1]).repeat(lengths)


def uniform_splits(shape: Sequence[int]) -> list[np.ndarray]:
    """The row splits of all axes of a dense shape but the first."""
    counts = np.cumprod(shape[:-1], dtype=np.int64)
    return [np.arange(count + 1) * size for count, size in zip(counts, shape[1:], strict=True)]
