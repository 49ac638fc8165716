"""The TensorMap ops: immutable maps between tensors, on the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_dtype, expect
from tf2jax.ops.list_value import add_items
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor

type _Key = tuple[np.dtype[Any], tuple[int, ...], Any]


@dataclass(frozen=True, eq=False)
class TensorMap:
    entries: Mapping[_Key, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def zeros_like(self) -> "TensorMap":
        return TensorMap()

    def __add__(self, other: "TensorMap") -> "TensorMap":
        entries = dict(self.entries)
        for name, (key, value) in other.entries.items():
            entries[name] = key, add_items(entries.get(name, (key, None))[1], value)
        return TensorMap(entries)


def _hashable(key: np.ndarray) -> _Key:
    return key.dtype, key.shape, tuple(key.flat) if key.dtype == object else key.tobytes()


def _find(handle: TensorMap, key: np.ndarray) -> _Key:
    if not map_has_key(handle, key):
        raise InvalidArgumentError(f"the map has no key {key.tolist()!r}")
    return _hashable(key)


@host_rule("EmptyTensorMap")
def empty_map() -> TensorMap:
    return TensorMap()


@host_rule("TensorMapSize")
def map_size(handle: TensorMap) -> int:
    return len(expect(handle, TensorMap).entries)


@host_rule("TensorMapHasKey")
def map_has_key(handle: TensorMap, key: Static[np.ndarray]) -> bool:
    return _hashable(key) in expect(handle, TensorMap).entries


@host_rule("TensorMapInsert")
def map_insert(handle: TensorMap, key: Static[np.ndarray], value: Tensor) -> TensorMap:
    return TensorMap({**expect(handle, TensorMap).entries, _hashable(key): (key, value)})


@host_rule("TensorMapLookup")
def map_lookup(handle: TensorMap, key: Static[np.ndarray], *, value_dtype: DType) -> Tensor:
    name = _find(handle, key)
    _, value = handle.entries[name]
    check_dtype(value, value_dtype)
    return value


@host_rule("TensorMapErase", ignores=("value_dtype",))
def map_erase(handle: TensorMap, key: Static[np.ndarray]) -> TensorMap:
    erased = _find(handle, key)
    return TensorMap({name: entry for name, entry in handle.entries.items() if name != erased})


@host_rule("TensorMapStackKeys")
def map_stack_keys(handle: TensorMap, *, key_dtype: DType) -> Tensor:
    keys = [key for key, _ in expect(handle, TensorMap).entries.values()]
    if not keys:
        raise InvalidArgumentError("cannot stack the keys of an empty map")
    for key in keys:
        check_dtype(key, key_dtype)
    return np.stack(keys)
