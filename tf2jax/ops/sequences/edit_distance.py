"""Levenshtein distances between the innermost rows of two sparse tensors."""

import math

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.rows import as_padded


@host_rule("EditDistance")
def edit_distance(
    hypothesis_indices: np.ndarray,
    hypothesis_values: np.ndarray,
    hypothesis_shape: np.ndarray,
    truth_indices: np.ndarray,
    truth_values: np.ndarray,
    truth_shape: np.ndarray,
    *,
    normalize: bool,
) -> np.ndarray:
    if truth_shape.ndim != 1 or truth_shape.size < 2 or hypothesis_shape.shape != truth_shape.shape:
        raise InvalidArgumentError(
            f"the shapes {hypothesis_shape} and {truth_shape} must have one rank, of 2 or more"
        )
    shape = tuple(np.maximum(hypothesis_shape, truth_shape)[:-1].tolist())
    hypotheses, hypothesis_lengths = _rows(hypothesis_indices, hypothesis_values, shape)
    truths, truth_lengths = _rows(truth_indices, truth_values, shape)

    # One line of every pair's table at a time. Entry j is stored less j, which turns the chain of
    # insertions along a line into a running minimum.
    line = np.zeros((len(truths), truths.shape[1] + 1), np.int32)
    distances = truth_lengths.copy()
    for done, symbols in enumerate(hypotheses.T, 1):
        line[:, 1:] = np.minimum(line[:, 1:] + 1, line[:, :-1] - (truths == symbols[:, None]))
        line[:, 0] = done
        np.minimum.accumulate(line, axis=1, out=line)
        ended = np.flatnonzero(hypothesis_lengths == done)
        distances[ended] += line[ended, truth_lengths[ended]]
    if not normalize:
        return distances.reshape(shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(distances, distances / truth_lengths, 0).reshape(shape)


def _rows(
    indices: np.ndarray, values: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    if values.ndim != 1 or indices.shape != (len(values), len(shape) + 1):
        raise InvalidArgumentError(
            f"indices {list(indices.shape)} and values {list(values.shape)} do not form a sparse "
            f"tensor of rank {len(shape) + 1}"
        )
    rows = np.ravel_multi_index(tuple(indices[:, :-1].T), shape) if values.size else indices[:, 0]
    lengths = np.bincount(rows, minlength=math.prod(shape))
    return as_padded(values[rows.argsort(kind="stable")], lengths, 0), lengths
