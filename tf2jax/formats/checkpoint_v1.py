"""V1 checkpoints: one sorted table per shard, holding both the list of tensors and their values."""

import functools
import glob
import math
import mmap
import os
from collections.abc import Mapping, Sequence

import numpy as np

from tf2jax.errors import AlreadyExistsError, DataLossError, NotFoundError
from tf2jax.formats.checkpoint_slices import Slice, StoredTensor, TensorPart
from tf2jax.formats.files import atomic_write, os_errors
from tf2jax.formats.sorted_table import SortedTable, write_table
from tf2jax.formats.tensors import (
    decode_dtype,
    decode_known_shape,
    decode_value_list,
    encode_dtype,
    encode_known_shape,
    encode_value_list,
)
from tf2jax.formats.versions import CHECKPOINT_VERSION, check_version
from tf2jax_protos.checkpoint_pb2 import (
    SavedSlice,
    SavedSliceMeta,
    SavedTensorSliceMeta,
    SavedTensorSlices,
)
from tf2jax_protos.graph_pb2 import VersionDef


def shard_files(pattern: str) -> list[str]:
    paths = [pattern] if os.path.isfile(pattern) else sorted(glob.glob(pattern))
    return list(filter(os.path.isfile, paths))


class V1Checkpoint:
    def __init__(self, pattern: str) -> None:
        self._tables = list(map(_open_table, shard_files(pattern)))
        if not self._tables:
            raise NotFoundError(f"there is no {pattern}.index, and no V1 file of that name")
        listings = tuple(table.get(b"") or b"" for table in self._tables)
        self.tensors, self._shards = _parse_listings(listings)

    def read(self, name: bytes, part: Slice) -> np.ndarray:
        table = self._tables[self._shards[name, part]]
        record = SavedTensorSlices.FromString(table.get(part.key(name)) or b"")
        values = decode_value_list(record.data.data, self.tensors[name].dtype)
        if len(values) != math.prod(part.shape):
            raise DataLossError(f"{len(values)} values are stored for shape {list(part.shape)}")
        return values.reshape(part.shape)


# Graphs of this age restore each variable with a node of its own, which opens the checkpoint.
@functools.lru_cache(maxsize=1)
def _parse_listings(
    listings: tuple[bytes, ...],
) -> tuple[Mapping[bytes, StoredTensor], Mapping[tuple[bytes, Slice], int]]:
    """The tensors, and the shard that has each slice."""
    tensors: dict[bytes, StoredTensor] = {}
    shards = {}
    for shard, record in enumerate(map(SavedTensorSlices.FromString, listings)):
        if not record.HasField("meta"):
            raise DataLossError("it lists no tensors; for a V2 checkpoint, leave out '.index'")
        check_version(record.meta.versions, CHECKPOINT_VERSION, "it")
        for meta in record.meta.tensor:
            name, dtype = meta.name.encode(), decode_dtype(meta.type)
            shape = decode_known_shape(meta.shape)
            stored = tensors.setdefault(name, StoredTensor(dtype, shape, []))
            if (stored.dtype, stored.shape) != (dtype, shape):
                raise DataLossError(f"its shards disagree on the dtype or shape of {meta.name!r}")
            for proto in meta.slice:
                stored.slices.append(Slice.from_proto(shape, proto))
                shards[name, stored.slices[-1]] = shard
    return tensors, shards


def _open_table(path: str) -> SortedTable:
    with os_errors(f"cannot read {path}"), open(path, "rb") as file:
        if not os.path.getsize(path):
            raise DataLossError(f"{path} is empty")
        return SortedTable(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def write_v1(path: str, parts: Sequence[TensorPart]) -> None:
    metas: dict[bytes, SavedSliceMeta] = {}
    entries: dict[bytes, bytes] = {}
    for name, dtype, array, part in parts:
        shape = encode_known_shape(part.full_shape)
        meta = metas.setdefault(
            name, SavedSliceMeta(name=name.decode(), shape=shape, type=encode_dtype(dtype))
        )
        if part.key(name) in entries or (meta.type, meta.shape) != (dtype.value, shape):
            raise AlreadyExistsError(f"{meta.name!r} is given twice")
        meta.slice.append(part.to_proto())
        data = SavedSlice(
            name=meta.name, slice=meta.slice[-1], data=encode_value_list(array, dtype)
        )
        entries[part.key(name)] = SavedTensorSlices(data=data).SerializeToString()
    versions = VersionDef(producer=CHECKPOINT_VERSION)
    listing = SavedTensorSliceMeta(tensor=metas.values(), versions=versions)
    entries[b""] = SavedTensorSlices(meta=listing).SerializeToString()
    with atomic_write(path) as file:
        write_table(file, entries)
