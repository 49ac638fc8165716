"""Writing and merging V2 checkpoints.

A checkpoint is several files, and only one can be replaced atomically. So data goes in place first,
under names that the current index does not use, and replacing the index commits it. At every
moment, even if the process is killed, the prefix holds either the earlier checkpoint or the new.
"""

import contextlib
import copy
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, UnimplementedError
from tf2jax.formats.checkpoint_slices import TensorPart
from tf2jax.formats.checkpoint_v2 import (
    Index,
    index_path,
    pack_lengths,
    read_index,
    shard_path,
)
from tf2jax.formats.files import (
    atomic_write,
    copy_permissions,
    make_parent,
    os_errors,
    remove_if_present,
    scratch_beside,
)
from tf2jax.formats.sorted_table import checksum, write_table
from tf2jax.formats.tensors import encode_dtype, encode_known_shape
from tf2jax.formats.varints import pack_varints
from tf2jax.formats.versions import CHECKPOINT_VERSION
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto
from tf2jax_protos.graph_pb2 import VersionDef

type _Entries = dict[bytes, BundleEntryProto]


def write_v2(prefix: str, parts: Sequence[TensorPart]) -> None:
    entries: _Entries = {}
    make_parent(prefix)
    with scratch_beside(prefix) as scratch:
        with open(scratch, "xb") as file:
            for name, dtype, array, part in parts:
                entry = _write_tensor(file, dtype, array)
                if part.shape != part.full_shape:
                    _add(entries, part.key(name), entry)
                    shape = encode_known_shape(part.full_shape)
                    entry = BundleEntryProto(dtype=entry.dtype, shape=shape)
                    entry.slices.append(part.to_proto())
                _add(entries, name, entry)
            file.flush()
            os.fsync(file.fileno())
        _commit(prefix, [scratch], entries)


def _write_tensor(file: BinaryIO, dtype: DType, array: np.ndarray) -> BundleEntryProto:
    start = file.tell()
    if dtype is DType.string:
        strings = array.ravel().tolist()
        lengths = pack_lengths(map(len, strings))
        body = b"".join([checksum(lengths), *strings])
        file.writelines([pack_varints(map(len, strings)), body])
        crc = checksum(lengths, body)
    elif dtype.is_numeric:
        data = array.ravel().view(np.uint8)
        file.write(data.data)
        crc = checksum(data)
    else:
        raise UnimplementedError(f"{dtype} tensors cannot be saved")
    return BundleEntryProto(
        dtype=encode_dtype(dtype),
        shape=encode_known_shape(array.shape),
        offset=start,
        size=file.tell() - start,
        crc32c=int.from_bytes(crc, "little"),
    )


def _add(entries: _Entries, key: bytes, entry: BundleEntryProto) -> None:
    """Only a partitioned tensor may come up again, with more slices."""
    if not key:
        raise InvalidArgumentError("a tensor in a checkpoint needs a name")
    earlier = entries.setdefault(key, entry)
    if earlier is entry:
        return
    alike = (earlier.dtype, earlier.shape) == (entry.dtype, entry.shape)
    if not (alike and earlier.slices and entry.slices):
        raise InvalidArgumentError(f"the tensor {key.decode(errors='replace')!r} is given twice")
    earlier.slices.extend(entry.slices)


def merge_v2(sources: Sequence[str], destination: str) -> None:
    """Moves the tensors of several checkpoints into one."""
    entries: _Entries = {}
    shards: list[str] = []
    for source in sources:
        index = read_index(source)
        if index.header.endianness != BundleHeaderProto.LITTLE:
            raise UnimplementedError(f"{source} is big-endian, and cannot be merged")
        for key, stored in index.entries.items():
            entry = copy.copy(stored)
            entry.shard_id += len(shards)
            _add(entries, key, entry)
        shards += _shard_paths(source, index.header.num_shards)
    make_parent(destination)
    with os_errors(f"cannot write {destination}"):
        _commit(destination, shards, entries)
    for path in map(index_path, sources):
        if os.path.realpath(path) != os.path.realpath(index_path(destination)):
            remove_if_present(path)


def _commit(prefix: str, shards: Sequence[str], entries: _Entries) -> None:
    count = len(shards)
    try:
        earlier = read_index(prefix)
    except (Error, DecodeError):
        stale = []  # There is nothing to keep.
    else:
        stale = _shard_paths(prefix, earlier.header.num_shards)
        if len(stale) == count:
            stale = _step_aside(prefix, earlier)
    for source, target in zip(shards, _shard_paths(prefix, count), strict=True):
        copy_permissions(index_path(prefix), source)
        os.replace(source, target)
    header = BundleHeaderProto(num_shards=count, version=VersionDef(producer=CHECKPOINT_VERSION))
    _write_index(prefix, header, entries)
    for path in stale:
        remove_if_present(path)


def _step_aside(prefix: str, earlier: Index) -> list[str]:
    """Frees the names of a checkpoint's shards, which hold their count, by adding an empty one."""
    header = copy.copy(earlier.header)
    header.num_shards += 1
    *moved, empty = paths = _shard_paths(prefix, header.num_shards)
    for source, target in zip(_shard_paths(prefix, len(moved)), moved, strict=True):
        remove_if_present(target)
        with contextlib.suppress(FileNotFoundError):
            try:
                os.link(source, target)
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(source, target)
    with atomic_write(empty):
        pass
    _write_index(prefix, header, earlier.entries)
    return paths


def _shard_paths(prefix: str, count: int) -> list[str]:
    return [shard_path(prefix, shard, count) for shard in range(count)]


def _write_index(
    prefix: str, header: BundleHeaderProto, entries: Mapping[bytes, BundleEntryProto]
) -> None:
    records = {key: entry.SerializeToString() for key, entry in entries.items()}
    with atomic_write(index_path(prefix)) as file:
        write_table(file, records | {b"": header.SerializeToString()})
