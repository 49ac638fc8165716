"""Moves between Python lists, where string work is fastest, and dense, ragged or sparse tensors."""

import itertools
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np

from tf2jax.ops.ragged.partitions import check_splits, splits_of

type SparseParts = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Indices, values and dense shape."""


def elements(tensor: np.ndarray) -> list[Any]:
    items: list[Any] = tensor.ravel().tolist()
    return items


def map_elements(
    function: Callable[[Any], Any], tensor: np.ndarray, dtype: Any = object
) -> np.ndarray:
    return np.fromiter(map(function, elements(tensor)), dtype, tensor.size).reshape(tensor.shape)


def lengths_of(rows: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def concatenated(rows: Iterable[Iterable[Any]], dtype: Any = object) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(rows), dtype)


def positions_of(lengths: np.ndarray) -> np.ndarray:
    """The row and column of every element of rows with these lengths."""
    if len(lengths) == 1:  # Graphs often split one text at a time, in a loop.
        positions = np.zeros((lengths.item(), 2), np.int64)
        positions[:, 1] = np.arange(len(positions))
        return positions
    rows = np.arange(len(lengths)).repeat(lengths)
    positions = np.empty((len(rows), 2), np.int64)
    positions[:, 0] = rows
    positions[:, 1] = np.arange(len(rows)) - splits_of(lengths)[rows]
    return positions


def as_sparse(values: np.ndarray, lengths: np.ndarray) -> SparseParts:
    return positions_of(lengths), values, np.array([len(lengths), max(lengths.tolist(), default=0)])


def as_padded(values: np.ndarray, lengths: np.ndarray, fill: Any) -> np.ndarray:
    """Rows cut from the first axis of `values`, each filled up to the length of the longest."""
    width = lengths.max(initial=0)
    padded = np.empty((len(lengths), width, *values.shape[1:]), values.dtype)
    padded.fill(fill)
    padded[np.arange(width) < lengths[:, None]] = values
    return padded


def row_bounds(splits: np.ndarray, size: int) -> list[tuple[int, int]]:
    """The start and end of each row, for splits that must divide `size` values."""
    check_splits(splits, size)
    return list(itertools.pairwise(elements(splits)))
