"""The three kinds of lookup table. Each maps a key to a row of one array of values."""

import itertools
import math
import threading
from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import (
    AbortedError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
)
from tf2jax.ops.text.hashing import murmur_hash
from tf2jax.ops.text.rows import elements

_ABSENT = -1
# Integer keys are looked up by position if their range is at most this many times their count.
_MAX_SPREAD = 8


def blank(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """Zeros, or empty strings."""
    return np.full(shape, b"" if dtype is DType.string else 0, dtype.numpy)


class Table:
    """A table that can be edited. The last row of `_values` is spare, so _ABSENT indexes it."""

    key_shape: tuple[int, ...] = ()

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...]) -> None:
        if DType.variant in (key_dtype, value_dtype):
            raise UnimplementedError("tables of variants are not supported")
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.value_shape = value_shape
        self._lock = threading.RLock()
        self._clear()

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        batch = self._check(keys, default)
        if default.shape not in (self.value_shape, batch + self.value_shape):
            raise InvalidArgumentError(
                f"the default must have shape {list(self.value_shape)} or that of the result, "
                f"but has shape {list(default.shape)}"
            )
        with self._lock:
            rows = self._find_rows(keys)
            values = self._values.take(rows, axis=0).reshape(batch + self.value_shape)
        is_absent = (rows == _ABSENT).reshape(batch + (1,) * len(self.value_shape))
        np.copyto(values, self._default(default), where=is_absent)
        return values

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._check_pairs(keys, values)
        latest = dict(zip(self._hashable(keys), itertools.count()))
        with self._lock:
            new = [key for key in latest if key not in self._rows]
            shortfall = len(new) - len(self._free)
            if shortfall > 0:
                self._grow(max(shortfall, len(self._values)))
            self._rows.update((key, self._free.pop()) for key in new)
            rows = list(map(self._rows.__getitem__, latest))
            self._values[rows] = values.reshape(-1, *self.value_shape)[list(latest.values())]

    def remove(self, keys: np.ndarray) -> None:
        self._check(keys)
        with self._lock:
            for key in self._hashable(keys):
                if key in self._rows:
                    self._free.append(self._rows.pop(key))

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Replaces the contents with what `export` gave."""
        self._check_pairs(keys, values)
        with self._lock:
            self._clear()
            self.insert(keys, values)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            keys = np.array(list(self._rows), self.key_dtype.numpy)
            return keys, self._values[list(self._rows.values())]

    def _clear(self) -> None:
        self._rows: dict[Any, int] = {}
        self._free: list[int] = []
        self._values = blank((1, *self.value_shape), self.value_dtype)

    def _grow(self, count: int) -> None:
        spare = len(self._values) - 1
        self._free += range(spare + count - 1, spare - 1, -1)
        extra = blank((count, *self.value_shape), self.value_dtype)
        self._values = np.concatenate([self._values, extra])

    def _hashable(self, keys: np.ndarray) -> list[Any]:
        return elements(keys)

    def _find_rows(self, keys: np.ndarray) -> np.ndarray:
        items = self._hashable(keys)
        rows = map(self._rows.get, items, itertools.repeat(_ABSENT))
        return np.fromiter(rows, np.intp, len(items))

    def _default(self, given: np.ndarray) -> np.ndarray:
        return given

    def _check(self, keys: np.ndarray, values: np.ndarray | None = None) -> tuple[int, ...]:
        """Checks dtypes, and returns the shape in which the keys are laid out."""
        if keys.dtype != self.key_dtype.numpy:
            raise InvalidArgumentError(f"the table's keys are {self.key_dtype}, not {keys.dtype}")
        if values is not None and values.dtype != self.value_dtype.numpy:
            raise InvalidArgumentError(
                f"the table's values are {self.value_dtype}, not {values.dtype}"
            )
        batch = keys.shape[: keys.ndim - len(self.key_shape)]
        if batch + self.key_shape != keys.shape:
            raise InvalidArgumentError(
                f"the keys' shape {list(keys.shape)} must end with {list(self.key_shape)}"
            )
        return batch

    def _check_pairs(self, keys: np.ndarray, values: np.ndarray) -> None:
        expected = self._check(keys, values) + self.value_shape
        if values.shape != expected:
            raise InvalidArgumentError(
                f"the values must have shape {list(expected)}, but have {list(values.shape)}"
            )


class StaticTable(Table):
    """A table that is filled once. Integer keys are then found without Python's help."""

    def __init__(self, key_dtype: DType, value_dtype: DType) -> None:
        super().__init__(key_dtype, value_dtype, ())
        self._sorted_keys: np.ndarray | None = None
        self._row_by_offset: np.ndarray | None = None

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        raise UnimplementedError("a HashTable cannot be edited; use a MutableHashTable")

    def remove(self, keys: np.ndarray) -> None:
        self.insert(keys, keys)

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._check_pairs(keys, values)
        if not keys.size:
            raise InvalidArgumentError("a HashTable cannot be initialised with no keys")
        keys, values = keys.ravel(), values.ravel()
        if keys.dtype != object:
            order = keys.argsort()
            keys, values = keys[order], values[order]
        items = elements(keys)
        rows = dict(zip(items, itertools.count()))
        if len(rows) < len(items):
            differs = values != values[list(map(rows.__getitem__, items))]
            if differs.any():
                raise FailedPreconditionError(f"the key {keys[differs][0]!r} has two values")
        with self._lock:
            if self._rows:
                if len(rows) != len(self):
                    raise FailedPreconditionError(
                        "the table is already initialised with other data"
                    )
                return
            self._values = np.concatenate([values, self._values])
            self._rows = rows
            if keys.dtype != object:
                self._sorted_keys = keys
                if (span := items[-1] - items[0] + 1) <= _MAX_SPREAD * len(items):
                    self._row_by_offset = np.full(span + 1, _ABSENT)
                    self._row_by_offset[keys - keys[0]] = np.arange(len(items))

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        if not self._rows:
            raise AbortedError("the table cannot be exported before it is initialised")
        return super().export()

    def _find_rows(self, keys: np.ndarray) -> np.ndarray:
        if not self._rows:
            raise FailedPreconditionError("the table is not initialised; run its initializer")
        if self._sorted_keys is None:
            return super()._find_rows(keys)
        keys = keys.ravel()
        if self._row_by_offset is not None:
            # As unsigned numbers, keys below the range are beyond it too.
            offsets = (keys.astype(np.int64) - self._sorted_keys[0]).view(np.uint64)
            last = len(self._row_by_offset) - 1
            return self._row_by_offset.take(np.asarray(np.minimum(offsets, last), np.intp))
        rows = self._sorted_keys.searchsorted(keys)
        return np.where(self._sorted_keys.take(rows, mode="clip") == keys, rows, _ABSENT)

    def _default(self, given: np.ndarray) -> np.ndarray:
        # Of a default for every key, TensorFlow reads only the first.
        return given.ravel()[:1] if given.ndim else given


class DenseTable(Table):
    """A table whose keys may be vectors, and which is exported as TensorFlow's hash buckets."""

    def __init__(
        self,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        markers: list[np.ndarray],
        bucket_count: int,
        max_load: float,
    ) -> None:
        """`markers` are the key of an empty bucket and, optionally, that of a deleted one."""
        super().__init__(key_dtype, value_dtype, value_shape)
        self.key_shape = markers[0].shape
        if len(self.key_shape) > 1 or len(value_shape) > 1:
            raise InvalidArgumentError("keys and values must be scalars or vectors")
        if markers[-1].shape != self.key_shape:
            raise InvalidArgumentError("empty_key and deleted_key must have one shape")
        if len(markers) == 2 and np.array_equal(markers[0], markers[1]):
            raise InvalidArgumentError("empty_key and deleted_key must differ")
        if not 0 < max_load < 1:
            raise InvalidArgumentError(f"max_load_factor {max_load} is not between 0 and 1")
        self._markers = np.array([marker.ravel() for marker in markers])
        self._max_load = max_load
        self._set_bucket_count(bucket_count)

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        with self._lock:
            most = len(self) + math.prod(self._check(keys))
            super().insert(keys, values)
            while most > self._bucket_count * self._max_load:
                self._bucket_count *= 2

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        if keys.shape[1:] != self._markers.shape[1:] or len(keys) != len(values):
            raise InvalidArgumentError(
                f"keys {list(keys.shape)} and values {list(values.shape)} are not this table's "
                "buckets"
            )
        used = ~self._is_marker(keys)
        with self._lock:
            self._set_bucket_count(len(keys))
            super().load(
                keys[used].reshape(-1, *self.key_shape), values[used].reshape(-1, *self.value_shape)
            )

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            (keys, values), count = super().export(), self._bucket_count
        keys = keys.reshape(len(keys), self._markers.shape[1])
        buckets = _place(_bucket_hashes(keys), count)
        key_buckets = self._markers[:1].repeat(count, axis=0)
        key_buckets[buckets] = keys
        value_buckets = blank((count, math.prod(self.value_shape)), self.value_dtype)
        value_buckets[buckets] = values.reshape(len(keys), value_buckets.shape[1])
        return key_buckets, value_buckets

    def _set_bucket_count(self, count: int) -> None:
        if count < 4 or count.bit_count() != 1:
            raise InvalidArgumentError(f"{count} buckets is not a power of 2 that is at least 4")
        self._bucket_count = count

    def _is_marker(self, keys: np.ndarray) -> np.ndarray:
        rows = keys.reshape(-1, 1, self._markers.shape[1])
        return np.asarray((rows == self._markers).all(axis=2).any(axis=1))

    def _hashable(self, keys: np.ndarray) -> list[Any]:
        if self._is_marker(keys).any():
            raise InvalidArgumentError("the table's empty_key and deleted_key cannot be keys")
        if not self.key_shape:
            return elements(keys)
        return list(map(tuple, keys.reshape(-1, *self.key_shape).tolist()))

    def _default(self, given: np.ndarray) -> np.ndarray:
        size = math.prod(self.value_shape)
        return given.ravel()[:size].reshape(self.value_shape) if given.size else given


def _bucket_hashes(keys: np.ndarray) -> np.ndarray:
    parts = murmur_hash(keys) if keys.dtype == object else keys.astype(np.uint64)
    if keys.shape[1] == 1:
        return np.ravel(parts)
    hashes = np.zeros(len(keys), np.uint64)
    for part in parts.T:
        hashes ^= part + 0x9E3779B97F4A7800 + (hashes << 10) + (hashes >> 4)
    return hashes


def _place(hashes: np.ndarray, count: int) -> np.ndarray:
    """A bucket for each hash, where TensorFlow's quadratic probing will find it."""
    buckets: np.ndarray = (hashes % count).astype(np.intp)
    is_taken = np.zeros(count, bool)
    waiting = np.arange(len(hashes))
    step = 0
    while waiting.size:
        wanted, first = np.unique(buckets[waiting], return_index=True)
        waiting = np.delete(waiting, first[~is_taken[wanted]])
        is_taken[wanted] = True
        step += 1
        buckets[waiting] = (buckets[waiting] + step) % count
    return buckets
