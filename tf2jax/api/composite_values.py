"""Sparse and ragged values, and the plain tensors that a signature passes for them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax_protos.model_pb2 import TensorInfo, TypeSpecProto


class SparseValue(NamedTuple):
    """Row i of `indices` is the position of `values[i]`."""

    indices: Any
    values: Any
    dense_shape: Any


class RaggedValue(NamedTuple):
    """`nested_row_splits` has the row boundaries of each ragged axis, outermost first."""

    flat_values: Any
    nested_row_splits: Sequence[Any]

    def to_list(self) -> list[Any]:
        rows: list[Any] = np.asarray(self.flat_values).tolist()
        for splits in reversed(self.nested_row_splits):
            rows = [rows[start:end] for start, end in itertools.pairwise(splits)]
        return rows


class Layout(NamedTuple):
    """How one signature value is split into tensors, named `key + suffix`, and joined again."""

    tensor_names: dict[str, str]  # by suffix
    split: Callable[[Any], Sequence[Any]]
    join: Callable[[Sequence[Any]], Any]


def layout_of(info: TensorInfo) -> Layout:
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        return _sparse(
            [sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
        )
    if not info.HasField("composite_tensor"):
        return Layout({"": info.name}, lambda value: (value,), lambda parts: parts[0])
    components = info.composite_tensor.components
    names = [name for part in components for name in layout_of(part).tensor_names.values()]
    kind = info.composite_tensor.type_spec.type_spec_class
    if kind == TypeSpecProto.SPARSE_TENSOR_SPEC and len(names) == 3:
        return _sparse(names)
    if kind == TypeSpecProto.RAGGED_TENSOR_SPEC and names:
        return _ragged(names)
    return Layout(
        {f".{number}": name for number, name in enumerate(names)},
        lambda value: _counted(value, len(names), f"a tuple of {len(names)} arrays"),
        tuple,
    )


def _counted(parts: Any, count: int, expected: str) -> Sequence[Any]:
    if not isinstance(parts, tuple) or len(parts) != count:
        raise InvalidArgumentError(f"expected {expected}")
    return parts


def _sparse(names: list[str]) -> Layout:
    def split(value: Any) -> Sequence[Any]:
        if hasattr(value, "dense_shape"):
            return value.indices, value.values, value.dense_shape
        return _counted(value, 3, "a tf2jax.SparseValue(indices, values, dense_shape)")

    suffixes = [f".{field}" for field in SparseValue._fields]
    return Layout(dict(zip(suffixes, names, strict=True)), split, SparseValue._make)


def _ragged(names: list[str]) -> Layout:
    rank = len(names) - 1
    expected = f"nested lists, or a tf2jax.RaggedValue with {rank} arrays of row splits"

    def split(value: Any) -> Sequence[Any]:
        if hasattr(value, "nested_row_splits"):
            return _counted((value.flat_values, *value.nested_row_splits), len(names), expected)
        nested_row_splits = []
        try:
            for _ in range(rank):
                if any(isinstance(row, str | bytes) for row in value):
                    raise TypeError
                nested_row_splits.append([0, *itertools.accumulate(map(len, value))])
                value = [item for row in value for item in row]
        except TypeError:
            raise InvalidArgumentError(f"expected {expected}") from None
        return value, *nested_row_splits

    suffixes = [".flat_values", *(f".row_splits_{axis}" for axis in range(rank))]
    return Layout(
        dict(zip(suffixes, names, strict=True)),
        split,
        lambda parts: RaggedValue(parts[0], tuple(parts[1:])),
    )
