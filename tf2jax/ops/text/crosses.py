"""Feature crosses: in each row, every way to pick one value from each column."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_indices, check_rank
from tf2jax.ops.ragged.partitions import check_splits, splits_of
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static
from tf2jax.ops.text.editing import string_join
from tf2jax.ops.text.hashing import combine_fingerprints, farm_hash, row_bytes, sip_hash
from tf2jax.ops.text.rows import (
    SparseParts,
    as_sparse,
    map_elements,
    positions_of,
)

type Arrays = Sequence[np.ndarray]

_SEPARATOR = b"_X_"


class _Column(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray


@host_rule("SparseCross", ignores=("internal_type",))
def sparse_cross(
    indices: Arrays,
    values: Arrays,
    shapes: Arrays,
    dense: Arrays,
    *,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
) -> SparseParts:
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    if hashed_output:
        return as_sparse(*_hashed_cross(columns, num_buckets, hash_key))
    return as_sparse(*_joined_cross(columns, _SEPARATOR))


@host_rule("SparseCrossV2")
def sparse_cross_v2(
    indices: Arrays, values: Arrays, shapes: Arrays, dense: Arrays, separator: Static[bytes]
) -> SparseParts:
    columns = _sparse_columns(indices, values, shapes) + _dense_columns(dense)
    return as_sparse(*_joined_cross(columns, separator))


@host_rule("SparseCrossHashed")
def sparse_cross_hashed(
    indices: Arrays,
    values: Arrays,
    shapes: Arrays,
    dense: Arrays,
    num_buckets: Static[int],
    strong_hash: Static[bool],
    salt: Static[list[int]],
) -> SparseParts:
    if strong_hash and any(part.dtype != object for part in dense):
        raise UnimplementedError("dense integers have no strong hash; make them sparse or strings")
    # TensorFlow hashes the low four bytes of a sparse integer, and takes a dense one as it is.
    texts = [
        part if part.dtype == object else row_bytes(part.astype("<i4")[:, None]) for part in values
    ]
    columns = _sparse_columns(indices, texts, shapes) + _dense_columns(dense)
    if strong_hash:
        columns = [_Column(sip_hash(column.values, salt), column.lengths) for column in columns]
    return as_sparse(*_hashed_cross(columns, num_buckets, None))


@host_rule("RaggedCross")
def ragged_cross(
    ragged_values: Arrays,
    ragged_splits: Arrays,
    sparse_indices: Arrays,
    sparse_values: Arrays,
    sparse_shapes: Arrays,
    dense: Arrays,
    *,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
) -> tuple[np.ndarray, np.ndarray]:
    kinds = {
        "R": [_ragged_column(*parts) for parts in zip(ragged_values, ragged_splits, strict=True)],
        "S": _sparse_columns(sparse_indices, sparse_values, sparse_shapes),
        "D": _dense_columns(dense),
    }
    if sorted(input_order) != sorted(kind for kind in kinds for _ in kinds[kind]):
        raise InvalidArgumentError(f"input_order {input_order!r} does not match the inputs")
    columns = [kinds[kind].pop(0) for kind in input_order]
    if hashed_output:
        values, lengths = _hashed_cross(columns, num_buckets, hash_key)
    else:
        values, lengths = _joined_cross(columns, _SEPARATOR)
    return values, splits_of(lengths)


def _ragged_column(values: np.ndarray, splits: np.ndarray) -> _Column:
    check_rank(values, 1, "ragged values")
    check_splits(splits, values.size)
    return _Column(values, np.diff(splits).astype(np.int64))


def _sparse_columns(indices: Arrays, values: Arrays, shapes: Arrays) -> list[_Column]:
    columns = []
    for where, items, shape in zip(indices, values, shapes, strict=True):
        if items.ndim != 1 or where.shape != (len(items), 2) or shape.shape != (2,):
            raise InvalidArgumentError(
                f"indices {list(where.shape)}, values {list(items.shape)} and shape {shape} "
                "do not form a sparse matrix"
            )
        rows = where[:, 0]
        check_indices(rows, shape[0], "row")
        if (rows[1:] < rows[:-1]).any():
            raise InvalidArgumentError("the rows of a sparse input are out of order")
        columns.append(_Column(items, np.bincount(rows, minlength=shape[0])))
    return columns


def _dense_columns(inputs: Arrays) -> list[_Column]:
    for matrix in inputs:
        check_rank(matrix, 2, "a dense input")
    return [_Column(matrix.ravel(), np.full(len(matrix), matrix.shape[1])) for matrix in inputs]


def _picks(columns: list[_Column]) -> tuple[list[np.ndarray], np.ndarray]:
    """For each column, which of its values every cross takes; and the crosses in each row."""
    batches = {len(column.lengths) for column in columns}
    if len(batches) != 1:
        raise InvalidArgumentError(f"the inputs must have one batch size, not {sorted(batches)}")
    lengths = functools.reduce(np.multiply, [column.lengths for column in columns])
    rows, remaining = positions_of(lengths).T
    picks = []
    for column in reversed(columns):  # The last column varies fastest.
        remaining, offset = np.divmod(remaining, column.lengths[rows])
        picks.append(splits_of(column.lengths)[rows] + offset)
    return picks[::-1], lengths


def _joined_cross(columns: list[_Column], separator: bytes) -> _Column:
    picks, lengths = _picks(columns)
    parts = [
        (values if values.dtype == object else map_elements(b"%d".__mod__, values))[pick]
        for (values, _), pick in zip(columns, picks, strict=True)
    ]
    return _Column(string_join(parts, separator=separator), lengths)


def _hashed_cross(columns: list[_Column], num_buckets: int, key: int | None) -> _Column:
    picks, lengths = _picks(columns)
    parts = [
        (farm_hash(values) if values.dtype == object else values.astype(np.uint64))[pick]
        for (values, _), pick in zip(columns, picks, strict=True)
    ]
    if key is not None:
        parts.insert(0, np.array([key % 2**64], np.uint64))
    hashes = functools.reduce(combine_fingerprints, parts)
    return _Column(hashes % (num_buckets if num_buckets > 0 else 2**63 - 1), lengths)
