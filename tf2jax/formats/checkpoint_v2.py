"""Reading V2 checkpoints: `<prefix>.index` says where each tensor lies in the data shards."""

import functools
import math
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import DataLossError, NotFoundError, OutOfRangeError, UnimplementedError
from tf2jax.formats.checkpoint_slices import Slice, StoredTensor
from tf2jax.formats.files import os_errors, read_file
from tf2jax.formats.sorted_table import SortedTable, checksum
from tf2jax.formats.tensors import decode_dtype, decode_known_shape
from tf2jax.formats.varints import read_varints, split_strings
from tf2jax.limits import MAX_SHARDS, check_limit
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto

VERSION = 1


def index_path(prefix: str) -> str:
    return f"{prefix}.index"


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


class Index(NamedTuple):
    """Shared between readers, so never edited."""

    header: BundleHeaderProto
    entries: Mapping[bytes, BundleEntryProto]
    tensors: Mapping[bytes, StoredTensor]


def read_index(prefix: str) -> Index:
    return _parse_index(read_file(index_path(prefix)))


# Old graphs restore each variable with a node of its own, and each one opens the checkpoint.
@functools.lru_cache(maxsize=1)
def _parse_index(data: bytes) -> Index:
    records = dict(SortedTable(data))
    if b"" not in records:
        raise DataLossError("its index has no header")
    header = BundleHeaderProto.FromString(records.pop(b""))
    if header.version.min_consumer > VERSION:
        raise UnimplementedError(f"it needs a reader of version {header.version.min_consumer}")
    check_limit(header.num_shards, MAX_SHARDS, "the number of its shards")
    entries = {key: BundleEntryProto.FromString(value) for key, value in records.items()}
    tensors = {key: _describe(entry) for key, entry in entries.items() if key[0] != 0}
    return Index(header, entries, tensors)


def _describe(entry: BundleEntryProto) -> StoredTensor:
    shape = decode_known_shape(entry.shape)
    slices = [Slice.from_proto(shape, proto) for proto in entry.slices]
    return StoredTensor(decode_dtype(entry.dtype), shape, slices or [Slice.whole(shape)])


def pack_lengths(lengths: Iterable[int]) -> bytes:
    """String lengths as their checksums see them, which is not how they are stored."""
    return b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)


class V2Checkpoint:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._header, self._entries, self.tensors = read_index(prefix)

    def read(self, name: bytes, part: Slice) -> np.ndarray:
        dtype, size = self.tensors[name].dtype, math.prod(part.shape)
        entry = self._entries.get(part.key(name) if self._entries[name].slices else name)
        if entry is None:
            raise NotFoundError(f"the index has no entry for its slice {list(part.extents)}")
        if dtype is DType.string:
            return _decode_strings(self._bytes(entry).tobytes(), entry, size).reshape(part.shape)
        if not dtype.is_numeric:
            raise UnimplementedError(f"saved {dtype} tensors are not supported")
        if entry.size != size * dtype.size:
            raise DataLossError(f"{entry.size} bytes are stored for {dtype}{list(part.shape)}")
        data = self._bytes(entry)
        _verify(entry, data)
        array = data.view(dtype.numpy).reshape(part.shape)
        return array.byteswap() if self._header.endianness == BundleHeaderProto.BIG else array

    def _bytes(self, entry: BundleEntryProto) -> np.ndarray:
        path = shard_path(self._prefix, entry.shard_id, self._header.num_shards)
        with os_errors(f"cannot read {path}"), open(path, "rb") as file:
            if not 0 <= entry.size <= os.fstat(file.fileno()).st_size - entry.offset:
                raise OutOfRangeError(f"{path} is cut short")
            return np.fromfile(file, np.uint8, entry.size, offset=entry.offset)


def _decode_strings(data: bytes, entry: BundleEntryProto, count: int) -> np.ndarray:
    try:
        lengths, position = read_varints(data, 0, count)
        _verify(entry, pack_lengths(lengths), data[position:])
        return split_strings(data, position + 4, lengths)
    except (IndexError, OverflowError):
        raise DataLossError("the lengths of its strings are damaged") from None


def _verify(entry: BundleEntryProto, *parts: bytes | np.ndarray) -> None:
    if int.from_bytes(checksum(*parts), "little") != entry.crc32c:
        raise DataLossError("its data does not match the checksum")
