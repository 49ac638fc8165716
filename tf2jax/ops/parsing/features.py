"""Turns one feature of a batch of Example or SequenceExample messages into tensors."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.text.rows import (
    SparseParts,
    as_padded,
    as_sparse,
    concatenated,
    lengths_of,
    positions_of,
)

_KINDS = {DType.float32: "float_list", DType.int64: "int64_list", DType.string: "bytes_list"}
_GETTERS = {dtype: operator.attrgetter(f"{kind}.value") for dtype, kind in _KINDS.items()}
_LONG_LIST = 16  # From here on, it is faster to let protobuf fill an array for each list.

type FeatureMaps = Sequence[Any]
"""For each record, its protobuf map from key to Feature, or to FeatureList."""


class Column(NamedTuple):
    """The values of some Features, end to end."""

    values: np.ndarray
    lengths: np.ndarray
    missing: list[int]  # Which Features hold no list at all, as opposed to an empty one.


class Steps(NamedTuple):
    """The Features of some FeatureLists, and how many each list has."""

    column: Column
    counts: np.ndarray


def read_feature(maps: FeatureMaps, key: str, dtype: DType) -> Column:
    # Indexing a protobuf map adds an empty Feature for an absent key, and that counts as missing.
    return _read(list(map(operator.itemgetter(key), maps)), key, dtype)


def read_feature_list(maps: FeatureMaps, key: str, dtype: DType) -> Steps:
    lists = [entries[key].feature if key in entries else () for entries in maps]
    column = _read(list(itertools.chain.from_iterable(lists)), key, dtype)
    return Steps(column, lengths_of(lists))


def _read(features: list[Any], key: str, dtype: DType) -> Column:
    rows = list(map(_GETTERS[dtype], features))
    lengths = lengths_of(rows)
    missing = []
    for index in (lengths == 0).nonzero()[0].tolist():
        kind = features[index].WhichOneof("kind")
        if kind is None:
            missing.append(index)
        elif kind != _KINDS[dtype]:
            raise InvalidArgumentError(f"feature {key!r} should be {dtype}, but holds a {kind}")
    return Column(_joined(rows, dtype), lengths, missing)


def _joined(rows: list[Any], dtype: DType) -> np.ndarray:
    if dtype.is_numeric and rows and len(rows[0]) >= _LONG_LIST:
        return np.concatenate([np.asarray(row, dtype.numpy) for row in rows])
    # Slicing copies a repeated field in one call, which beats iterating over it.
    return concatenated(map(operator.itemgetter(slice(None)), rows), dtype.numpy)


def dense_feature(maps: FeatureMaps, key: str, shape: Shape, default: np.ndarray) -> np.ndarray:
    """An empty `default` makes the feature required; with an unknown first size, it is padding."""
    column = read_feature(maps, key, as_dtype(default.dtype))
    if shape.dims and shape.dims[0] < 0:
        return _padded_feature(column, key, _known(Shape(shape.dims[1:]), key), default)
    dims = _known(shape, key)
    size = math.prod(dims)
    if default.size and default.shape != dims:
        raise InvalidArgumentError(
            f"feature {key!r} has shape {shape}, but its default has {list(default.shape)}"
        )
    if not column.missing:
        _check_lengths(column.lengths, size, key)
        return column.values.reshape(len(maps), *dims)
    if not default.size:
        raise InvalidArgumentError(
            f"feature {key!r} is required, but record {column.missing[0]} lacks it"
        )
    is_present = np.ones(len(maps), bool)
    is_present[column.missing] = False
    _check_lengths(column.lengths[is_present], size, key)
    result = default[None].repeat(len(maps), axis=0)
    result[is_present] = column.values.reshape(-1, *dims)
    return result


def _padded_feature(
    column: Column, key: str, step_shape: tuple[int, ...], padding: np.ndarray
) -> np.ndarray:
    if padding.size != 1:
        raise InvalidArgumentError(f"feature {key!r} varies in length, so needs one padding value")
    steps, left_over = np.divmod(column.lengths, math.prod(step_shape) or 1)
    if left_over.any():
        raise InvalidArgumentError(
            f"the values of feature {key!r} do not fill steps of shape {list(step_shape)}"
        )
    return as_padded(column.values.reshape(steps.sum(), *step_shape), steps, padding.item())


def dense_feature_list(steps: Steps, key: str, shape: Shape) -> np.ndarray:
    dims = _known(shape, key)
    values, lengths, _ = steps.column
    _check_lengths(lengths, math.prod(dims), key)
    padding = b"" if values.dtype == object else 0
    return as_padded(values.reshape(len(lengths), *dims), steps.counts, padding)


def sparse_feature(maps: FeatureMaps, key: str, dtype: DType) -> SparseParts:
    values, lengths, _ = read_feature(maps, key, dtype)
    return as_sparse(values, lengths)


def sparse_feature_list(maps: FeatureMaps, key: str, dtype: DType) -> SparseParts:
    (values, lengths, _), counts = read_feature_list(maps, key, dtype)
    steps, offsets = positions_of(lengths).T
    indices = np.column_stack([positions_of(counts)[steps], offsets])
    return indices, values, np.array([len(maps), counts.max(initial=0), lengths.max(initial=0)])


def _known(shape: Shape, key: str) -> tuple[int, ...]:
    if shape.dims is None or not shape.is_known:
        raise InvalidArgumentError(f"feature {key!r} needs a known shape, not {shape}")
    return shape.dims


def _check_lengths(lengths: np.ndarray, size: int, key: str) -> None:
    if np.count_nonzero(wrong := lengths != size):
        raise InvalidArgumentError(
            f"feature {key!r} should have {size} values, but has {lengths[wrong][0]}"
        )
