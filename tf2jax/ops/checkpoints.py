"""Ops that read and write checkpoints and other files."""

import contextlib
import glob
import os
from collections.abc import Sequence

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats import files
from tf2jax.formats.attr_values import attr_text
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_v2 import index_path
from tf2jax.formats.checkpoint_writer import merge_v2, write_v2
from tf2jax.formats.checkpoints import CheckpointReader
from tf2jax.ops.registry import host_rule
from tf2jax.ops.resources import OpContext
from tf2jax.ops.rules import Effect
from tf2jax.ops.sealed import seal
from tf2jax.ops.signature import Static, Tensor


def _parts(
    names: list[bytes], specs: list[bytes], tensors: Sequence[Tensor], dtypes: Sequence[DType]
) -> list[TensorPart]:
    _check_counts(names, specs, dtypes)
    parts = []
    for name, spec, tensor, dtype in zip(names, specs, tensors, dtypes, strict=True):
        part = Slice.parse(spec.decode()) if spec else Slice.whole(tensor.shape)
        if part.shape != tensor.shape:
            raise InvalidArgumentError(
                f"the slice {spec.decode()!r} of {os.fsdecode(name)} has shape "
                f"{list(part.shape)}, but its value has shape {list(tensor.shape)}"
            )
        parts.append(TensorPart(name, dtype, tensor, part))
    return parts


def _check_counts(names: list[bytes], specs: list[bytes], dtypes: Sequence[DType]) -> None:
    if not len(names) == len(specs) == len(dtypes):
        raise InvalidArgumentError(
            f"there are {len(names)} names and {len(specs)} slices for {len(dtypes)} tensors"
        )


@host_rule("SaveV2")
def save_v2(
    prefix: Static[bytes],
    tensor_names: Static[list[bytes]],
    shape_and_slices: Static[list[bytes]],
    tensors: Sequence[Tensor],
    *,
    dtypes: Sequence[DType],
    context: OpContext,
) -> None:
    path = context.resources.files.checkpoint_for_writing(prefix)
    write_v2(path, _parts(tensor_names, shape_and_slices, tensors, dtypes))


@host_rule("SaveSlices")
def save_slices(
    filename: Static[bytes],
    tensor_names: Static[list[bytes]],
    shapes_and_slices: Static[list[bytes]],
    data: Sequence[Tensor],
    *,
    T: Sequence[DType],
    context: OpContext,
) -> None:
    path = context.resources.files.for_writing(filename)
    write_v1(path, _parts(tensor_names, shapes_and_slices, data, T))


@host_rule("Save")
def save(
    filename: Static[bytes],
    tensor_names: Static[list[bytes]],
    data: Sequence[Tensor],
    *,
    T: Sequence[DType],
    context: OpContext,
) -> None:
    save_slices(filename, tensor_names, [b""] * len(tensor_names), data, T=T, context=context)


@host_rule("RestoreV2", effect=Effect.READS)
def restore_v2(
    prefix: Static[bytes],
    tensor_names: Static[list[bytes]],
    shape_and_slices: Static[list[bytes]],
    *,
    dtypes: Sequence[DType],
    context: OpContext,
) -> list[Tensor]:
    _check_counts(tensor_names, shape_and_slices, dtypes)
    reader = CheckpointReader(context.resources.files.checkpoint_for_reading(prefix))
    tensors = []
    for key, spec, dtype in zip(tensor_names, shape_and_slices, dtypes, strict=True):
        name = attr_text(key)
        if reader.dtype(name) is not dtype:
            raise InvalidArgumentError(
                f"{name!r} is {reader.dtype(name)} in {reader.prefix}, but {dtype} in the graph"
            )
        part = Slice.parse(spec.decode()) if spec else None
        tensors.append(seal(reader.get_tensor(name, part)))
    return tensors


@host_rule("Restore", "RestoreSlice", ignores=("preferred_shard",), effect=Effect.READS)
def restore(
    file_pattern: Static[bytes],
    tensor_name: Static[bytes],
    shape_and_slice: Static[bytes] = b"",
    *,
    dt: DType,
    context: OpContext,
) -> Tensor:
    return restore_v2(file_pattern, [tensor_name], [shape_and_slice], dtypes=[dt], context=context)[
        0
    ]


@host_rule("MergeV2Checkpoints")
def merge_v2_checkpoints(
    checkpoint_prefixes: Static[list[bytes]],
    destination_prefix: Static[bytes],
    *,
    delete_old_dirs: bool,
    allow_missing_files: bool,
    context: OpContext,
) -> None:
    access = context.resources.files
    prefixes = list(map(access.checkpoint_for_writing, checkpoint_prefixes))  # They are moved.
    missing = [prefix for prefix in prefixes if not os.path.exists(index_path(prefix))]
    if len(missing) == len(prefixes) or (missing and not allow_missing_files):
        raise InvalidArgumentError(f"there is no checkpoint to merge at {missing}")
    sources = [prefix for prefix in prefixes if prefix not in missing]
    merge_v2(sources, access.checkpoint_for_writing(destination_prefix))
    for folder in filter(access.may_write, map(os.path.dirname, prefixes * delete_old_dirs)):
        with contextlib.suppress(OSError):  # A folder that holds anything else stays.
            os.rmdir(folder)


@host_rule("ShardedFilename")
def sharded_filename(
    basename: Static[bytes], shard: Static[int], num_shards: Static[int]
) -> Tensor:
    return b"%b-%05d-of-%05d" % (basename, shard, num_shards)


@host_rule("ShardedFilespec")
def sharded_filespec(basename: Static[bytes], num_shards: Static[int]) -> Tensor:
    return b"%b-?????-of-%05d" % (basename, num_shards)


# TensorFlow calls the next two stateless, but files change between runs, so they cannot be folded.
@host_rule("ReadFile", effect=Effect.READS)
def read_file(filename: Static[bytes], *, context: OpContext) -> Tensor:
    return files.read_file(context.resources.files.for_reading(filename))


@host_rule("MatchingFiles", effect=Effect.READS)
def matching_files(pattern: Static[list[bytes]], *, context: OpContext) -> Tensor:
    access = context.resources.files
    patterns = list(map(access.for_reading, pattern))
    # TensorFlow's `**` does not cross folders, and its wildcards match a leading dot.
    matches = [path for each in patterns for path in glob.glob(each, include_hidden=True)]
    return np.array(sorted(map(os.fsencode, filter(access.may_read, matches))), object)


@host_rule("WriteFile")
def write_file(filename: Static[bytes], contents: Static[bytes], *, context: OpContext) -> None:
    path = context.resources.files.for_writing(filename)
    files.make_parent(path)
    with files.atomic_write(path) as file:
        file.write(contents)
