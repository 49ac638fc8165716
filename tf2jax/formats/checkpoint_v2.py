"""Reading V2 checkpoints: `<prefix>.index` says where each tensor lies in the data shards."""

import functools
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import DataLossError, NotFoundError, OutOfRangeError, UnimplementedError
from tf2jax.formats.checkpoint_slices import Slice, StoredTensor
from tf2jax.formats.files import os_errors, read_file
from tf2jax.formats.lookalikes import LFS_POINTER, LFS_START
from tf2jax.formats.sorted_table import SortedTable, checksum
from tf2jax.formats.tensors import decode_dtype, decode_known_shape, read_content
from tf2jax.formats.varints import read_varints, split_strings
from tf2jax.formats.versions import CHECKPOINT_VERSION, check_version
from tf2jax.limits import MAX_SHARDS, check_limit
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto

type ByteOrder = Literal["little", "big"]

_MAX_POINTER_SIZE = 1024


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
    check_version(header.version, CHECKPOINT_VERSION, "it")
    check_limit(header.num_shards, MAX_SHARDS, "the number of its shards")
    entries = {key: BundleEntryProto.FromString(value) for key, value in records.items()}
    tensors = {key: _describe(entry) for key, entry in entries.items() if key[0] != 0}
    return Index(header, entries, tensors)


def _describe(entry: BundleEntryProto) -> StoredTensor:
    shape = decode_known_shape(entry.shape)
    slices = [Slice.from_proto(shape, proto) for proto in entry.slices]
    return StoredTensor(decode_dtype(entry.dtype), shape, slices or [Slice.whole(shape)])


def pack_lengths(lengths: Iterable[int], order: ByteOrder = "little") -> bytes:
    """String lengths as their checksums see them, which is not how they are stored."""
    return b"".join(length.to_bytes(4 if length < 2**32 else 8, order) for length in lengths)


class V2Checkpoint:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._header, self._entries, self.tensors = read_index(prefix)
        self._order: ByteOrder = (
            "big" if self._header.endianness == BundleHeaderProto.BIG else "little"
        )

    def read(self, name: bytes, part: Slice) -> np.ndarray:
        dtype, size = self.tensors[name].dtype, math.prod(part.shape)
        entry = self._entries.get(part.key(name) if self._entries[name].slices else name)
        if entry is None:
            raise NotFoundError(f"the index has no entry for its slice {list(part.extents)}")
        if dtype is DType.string:
            return self._strings(entry, size).reshape(part.shape)
        if not dtype.is_numeric:
            raise UnimplementedError(f"saved {dtype} tensors are not supported")
        if entry.size != size * dtype.size:
            raise DataLossError(f"{entry.size} bytes are stored for {dtype}{list(part.shape)}")
        data = self._bytes(entry)
        _verify(entry, data)
        array = data.view(dtype.numpy).reshape(part.shape)
        return array if self._order == sys.byteorder else array.byteswap(inplace=True)

    def _strings(self, entry: BundleEntryProto, count: int) -> np.ndarray:
        data = self._bytes(entry).tobytes()
        try:
            lengths, position = read_varints(data, 0, count)
            _verify(entry, pack_lengths(lengths, self._order), data[position:])
            return split_strings(data, position + 4, lengths)
        except (IndexError, OverflowError):
            raise DataLossError("the lengths of its strings are damaged") from None

    def _bytes(self, entry: BundleEntryProto) -> np.ndarray:
        path = shard_path(self._prefix, entry.shard_id, self._header.num_shards)
        with os_errors(f"cannot read {path}"), open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size < _MAX_POINTER_SIZE and file.read().startswith(LFS_START):
                raise DataLossError(f"{path} is {LFS_POINTER}")
            if min(entry.offset, entry.size) < 0 or entry.offset + entry.size > size:
                raise OutOfRangeError(f"{path} is cut short")
            return read_content(file, entry.offset, entry.size)


def _verify(entry: BundleEntryProto, *parts: bytes | np.ndarray) -> None:
    if int.from_bytes(checksum(*parts), "little") != entry.crc32c:
        raise DataLossError("its data does not match the checksum")
