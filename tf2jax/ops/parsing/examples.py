"""Ops that parse tf.train.Example and SequenceExample records.

Every op is a batch parser underneath; given a scalar, it drops the batch axis from its results.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import check_rank
from tf2jax.ops.parsing import features
from tf2jax.ops.parsing.features import FeatureMaps
from tf2jax.ops.ragged.partitions import splits_of
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.rows import SparseParts, elements
from tf2jax_protos.example_pb2 import Example, SequenceExample

type Arrays = Sequence[np.ndarray]
type Keys = Sequence[str]
type DTypes = Sequence[DType]
type Shapes = Sequence[Shape]


class _Features(NamedTuple):
    """One feature map of every record, and the outputs that the ops build from it."""

    maps: FeatureMaps
    is_batch: bool

    def sparse(self, keys: Keys, dtypes: DTypes, *, of_lists: bool = False) -> list[Arrays]:
        read = features.sparse_feature_list if of_lists else features.sparse_feature
        parts: list[SparseParts] = [read(self.maps, *pair) for pair in _paired(keys, dtypes)]
        if not self.is_batch:
            parts = [(indices[:, 1:], values, shape[1:]) for indices, values, shape in parts]
        return [[part[field] for part in parts] for field in range(3)]

    def dense(self, keys: Keys, shapes: Shapes, defaults: Arrays) -> Arrays:
        specs = _paired(keys, shapes, defaults)
        return self._unbatched([features.dense_feature(self.maps, *spec) for spec in specs])

    def dense_context(self, keys: Keys, shapes: Shapes, defaults: Arrays) -> Arrays:
        """Unlike an Example's, a context feature takes its default only if its key is absent."""
        for key in keys:
            if any(key in entries and not entries[key].WhichOneof("kind") for entries in self.maps):
                raise InvalidArgumentError(f"context feature {key!r} holds no list of values")
        return self.dense(keys, shapes, defaults)

    def ragged(self, keys: Keys, dtypes: DTypes) -> list[Arrays]:
        columns = [features.read_feature(self.maps, *pair) for pair in _paired(keys, dtypes)]
        return [
            [item.values for item in columns],
            [self._record_splits(item.lengths) for item in columns],
        ]

    def dense_lists(
        self, keys: Keys, dtypes: DTypes, shapes: Shapes, optional: Collection[str]
    ) -> list[Arrays]:
        values, counts = [], []
        for key, dtype, shape in _paired(keys, dtypes, shapes):
            if key not in optional and not all(key in entries for entries in self.maps):
                raise InvalidArgumentError(f"feature list {key!r} is required, but is missing")
            steps = features.read_feature_list(self.maps, key, dtype)
            values.append(features.dense_feature_list(steps, key, shape))
            counts.append(steps.counts)
        return [self._unbatched(values), self._unbatched(counts)]

    def ragged_lists(self, keys: Keys, dtypes: DTypes) -> list[Arrays]:
        lists = [features.read_feature_list(self.maps, *pair) for pair in _paired(keys, dtypes)]
        return [
            [steps.column.values for steps in lists],
            [self._record_splits(steps.counts) for steps in lists],
            [splits_of(steps.column.lengths) for steps in lists],
        ]

    def _record_splits(self, lengths: np.ndarray) -> np.ndarray:
        # A single record has no rows to split. TensorFlow leaves a scalar unwritten there.
        return splits_of(lengths) if self.is_batch else lengths[0, ...]

    def _unbatched(self, tensors: Arrays) -> Arrays:
        return tensors if self.is_batch else [tensor[0, ...] for tensor in tensors]


def _paired(keys: Keys, *details: Sequence[Any]) -> Iterable[tuple[Any, ...]]:
    if any(len(detail) != len(keys) for detail in details):
        raise InvalidArgumentError(f"the keys {list(keys)} do not match their types and shapes")
    return zip(keys, *details, strict=True)


def _keys(tensor: np.ndarray) -> Keys:
    return [key.decode() for key in elements(tensor)]


def _listed_keys(scalars: Arrays) -> Keys:
    return [key.item().decode() for key in scalars]


def _parse[M: Message](kind: type[M], serialized: np.ndarray, names: np.ndarray | None) -> list[M]:
    if serialized.ndim > 1:
        raise InvalidArgumentError(
            f"serialized must be a scalar or vector, but has shape {list(serialized.shape)}"
        )
    if names is not None and names.size not in (0, serialized.size):
        raise InvalidArgumentError(f"there are {names.size} names for {serialized.size} records")
    try:
        return list(map(kind.FromString, elements(serialized)))
    except DecodeError:
        raise InvalidArgumentError(f"an input is not a serialized {kind.__name__}") from None


def _examples(serialized: np.ndarray, names: np.ndarray | None = None) -> _Features:
    records = _parse(Example, serialized, names)
    return _Features([record.features.feature for record in records], serialized.ndim == 1)


def _sequences(serialized: np.ndarray, names: np.ndarray) -> tuple[_Features, _Features]:
    records, is_batch = _parse(SequenceExample, serialized, names), serialized.ndim == 1
    return (
        _Features([record.context.feature for record in records], is_batch),
        _Features([record.feature_lists.feature_list for record in records], is_batch),
    )


@host_rule("ParseExampleV2")
def parse_example_v2(
    serialized: np.ndarray,
    names: np.ndarray,
    sparse_keys: np.ndarray,
    dense_keys: np.ndarray,
    ragged_keys: np.ndarray,
    dense_defaults: Arrays,
    *,
    sparse_types: DTypes,
    ragged_value_types: DTypes,
    dense_shapes: Shapes,
) -> list[Arrays]:
    records = _examples(serialized, names)
    ragged_values, splits = records.ragged(_keys(ragged_keys), ragged_value_types)
    return [
        *records.sparse(_keys(sparse_keys), sparse_types),
        records.dense(_keys(dense_keys), dense_shapes, dense_defaults),
        ragged_values,
        splits if records.is_batch else [np.zeros(0, np.int64)] * len(splits),
    ]


@host_rule("ParseExample")
def parse_example(
    serialized: np.ndarray,
    names: np.ndarray,
    sparse_keys: Arrays,
    dense_keys: Arrays,
    dense_defaults: Arrays,
    *,
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Arrays]:
    check_rank(serialized, 1, "serialized")
    records = _examples(serialized, names)
    return [
        *records.sparse(_listed_keys(sparse_keys), sparse_types),
        records.dense(_listed_keys(dense_keys), dense_shapes, dense_defaults),
    ]


@host_rule("ParseSingleExample")
def parse_single_example(
    serialized: np.ndarray,
    dense_defaults: Arrays,
    *,
    sparse_keys: Keys,
    dense_keys: Keys,
    sparse_types: DTypes,
    dense_shapes: Shapes,
) -> list[Arrays]:
    check_rank(serialized, 0, "serialized")
    record = _examples(serialized)
    return [
        *record.sparse(sparse_keys, sparse_types),
        record.dense(dense_keys, dense_shapes, dense_defaults),
    ]


@host_rule("ParseSequenceExampleV2")
def parse_sequence_example_v2(
    serialized: np.ndarray,
    names: np.ndarray,
    context_sparse_keys: np.ndarray,
    context_dense_keys: np.ndarray,
    context_ragged_keys: np.ndarray,
    list_sparse_keys: np.ndarray,
    list_dense_keys: np.ndarray,
    list_ragged_keys: np.ndarray,
    list_is_optional: np.ndarray,
    context_defaults: Arrays,
    *,
    context_sparse_types: DTypes,
    context_ragged_value_types: DTypes,
    context_dense_shapes: Shapes,
    feature_list_dense_types: DTypes,
    feature_list_sparse_types: DTypes,
    feature_list_ragged_value_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Arrays]:
    contexts, lists = _sequences(serialized, names)
    dense_keys = _keys(list_dense_keys)
    optional = [key for key, flag in _paired(dense_keys, elements(list_is_optional)) if flag]
    return [
        *contexts.sparse(_keys(context_sparse_keys), context_sparse_types),
        contexts.dense_context(_keys(context_dense_keys), context_dense_shapes, context_defaults),
        *contexts.ragged(_keys(context_ragged_keys), context_ragged_value_types),
        *lists.sparse(_keys(list_sparse_keys), feature_list_sparse_types, of_lists=True),
        *lists.dense_lists(
            dense_keys, feature_list_dense_types, feature_list_dense_shapes, optional
        ),
        *lists.ragged_lists(_keys(list_ragged_keys), feature_list_ragged_value_types),
    ]


@host_rule("ParseSequenceExample", ignores=("Ncontext_dense",))
def parse_sequence_example(
    serialized: np.ndarray,
    names: np.ndarray,
    context_defaults: Arrays,
    *,
    feature_list_dense_missing_assumed_empty: Keys,
    context_sparse_keys: Keys,
    context_dense_keys: Keys,
    feature_list_sparse_keys: Keys,
    feature_list_dense_keys: Keys,
    context_sparse_types: DTypes,
    context_dense_shapes: Shapes,
    feature_list_dense_types: DTypes,
    feature_list_sparse_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Arrays]:
    check_rank(serialized, 1, "serialized")
    contexts, lists = _sequences(serialized, names)
    return [
        *contexts.sparse(context_sparse_keys, context_sparse_types),
        contexts.dense_context(context_dense_keys, context_dense_shapes, context_defaults),
        *lists.sparse(feature_list_sparse_keys, feature_list_sparse_types, of_lists=True),
        *lists.dense_lists(
            feature_list_dense_keys,
            feature_list_dense_types,
            feature_list_dense_shapes,
            feature_list_dense_missing_assumed_empty,
        ),
    ]


@host_rule("ParseSingleSequenceExample")
def parse_single_sequence_example(
    serialized: np.ndarray,
    optional_keys: np.ndarray,
    context_sparse_keys: Arrays,
    context_dense_keys: Arrays,
    list_sparse_keys: Arrays,
    list_dense_keys: Arrays,
    context_defaults: Arrays,
    name: np.ndarray,
    *,
    context_sparse_types: DTypes,
    context_dense_shapes: Shapes,
    feature_list_dense_types: DTypes,
    feature_list_sparse_types: DTypes,
    feature_list_dense_shapes: Shapes,
) -> list[Arrays]:
    check_rank(serialized, 0, "serialized")
    context, lists = _sequences(serialized, name)
    dense_lists, _ = lists.dense_lists(
        _listed_keys(list_dense_keys),
        feature_list_dense_types,
        feature_list_dense_shapes,
        _keys(optional_keys),
    )
    return [
        *context.sparse(_listed_keys(context_sparse_keys), context_sparse_types),
        context.dense_context(
            _listed_keys(context_dense_keys), context_dense_shapes, context_defaults
        ),
        *lists.sparse(_listed_keys(list_sparse_keys), feature_list_sparse_types, of_lists=True),
        dense_lists,
    ]
