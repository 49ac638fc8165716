"""Finding checkpoints, and reading tensors from those of either version."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tf2jax.dtypes import DType
from tf2jax.errors import DataLossError, Error, InvalidArgumentError, NotFoundError
from tf2jax.formats.attr_values import attr_bytes, attr_text
from tf2jax.formats.checkpoint_slices import Slice, StoredTensor
from tf2jax.formats.checkpoint_v1 import V1Checkpoint, shard_files
from tf2jax.formats.checkpoint_v2 import V2Checkpoint, index_path
from tf2jax.formats.choices import list_choices
from tf2jax.formats.files import PathLike, as_path, read_file
from tf2jax.limits import check_tensor_size, exhaustion_errors
from tf2jax_protos.checkpoint_pb2 import CheckpointState

_V2_SUFFIX = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


class CheckpointReader:
    """The tensors of a checkpoint, by name. Values are read, and verified, only when asked for.

    `prefix` is a V2 checkpoint's path without `.index`, or a V1 file or pattern of files.
    """

    def __init__(self, prefix: PathLike) -> None:
        self.prefix = as_path(prefix, "a checkpoint")
        version = V2Checkpoint if os.path.exists(index_path(self.prefix)) else V1Checkpoint
        with _within(f"checkpoint {self.prefix}"):
            self._checkpoint = version(self.prefix)

    def __repr__(self) -> str:
        return f"<CheckpointReader of {len(self)} tensors at {self.prefix}>"

    @property
    def names(self) -> list[str]:
        """Sorted. A partitioned variable appears once."""
        return list(map(attr_text, sorted(self._checkpoint.tensors)))

    def __len__(self) -> int:
        return len(self._checkpoint.tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return attr_bytes(name) in self._checkpoint.tensors

    def dtype(self, name: str) -> DType:
        return self._stored(name).dtype

    def shape(self, name: str) -> tuple[int, ...]:
        return self._stored(name).shape

    def get_tensor(self, name: str, part: Slice | None = None) -> np.ndarray:
        """The whole tensor, or one part of it, however it was partitioned when saved."""
        stored = self._stored(name)
        wanted = part or Slice.whole(stored.shape)
        with _within(f"tensor {name!r} of checkpoint {self.prefix}"):
            if wanted.full_shape != stored.shape:
                raise InvalidArgumentError(
                    f"it has shape {list(stored.shape)}, not {list(wanted.full_shape)}"
                )
            for saved in stored.slices:
                if saved.spans == wanted.spans:
                    return self._checkpoint.read(attr_bytes(name), saved)
            return self._assemble(attr_bytes(name), stored, wanted)

    def _assemble(self, name: bytes, stored: StoredTensor, wanted: Slice) -> np.ndarray:
        check_tensor_size(wanted.shape, stored.dtype.numpy.itemsize)
        result = np.empty(wanted.shape, stored.dtype.numpy)
        covered = np.zeros(wanted.shape, bool)
        for saved in stored.slices:
            place = wanted.overlap(saved)
            if covered[place].size:
                result[place] = self._checkpoint.read(name, saved)[saved.overlap(wanted)]
                covered[place] = True
        if not covered.all():
            raise InvalidArgumentError("the saved slices do not cover it")
        return result

    def _stored(self, name: str) -> StoredTensor:
        if name not in self:
            raise NotFoundError(
                f"checkpoint {self.prefix} has no tensor {name!r}; "
                f"it has {list_choices(self.names, name)}"
            )
        return self._checkpoint.tensors[attr_bytes(name)]


@contextlib.contextmanager
def _within(context: str) -> Iterator[None]:
    try:
        with exhaustion_errors():
            yield
    except (DecodeError, ValueError):
        raise DataLossError(f"{context}: a record is malformed") from None
    except Error as error:
        raise error.within(context) from None


def checkpoint_prefix(path: str) -> str:
    """The path without the ending of any of a V2 checkpoint's files."""
    return _V2_SUFFIX.sub("", path)


def find_checkpoint(path: str) -> str | None:
    """The prefix that a user means by a prefix, by one of its files, or by a training folder."""
    prefix = checkpoint_prefix(path)
    candidates = [path, prefix]
    if os.path.isdir(path):
        indexes = glob.glob(os.path.join(glob.escape(path), "*.index"), include_hidden=True)
        candidates += [*_latest_in(path), os.path.join(path, "variables", "variables")]
        candidates += map(checkpoint_prefix, indexes if len(indexes) == 1 else [])
    for candidate in candidates:
        if os.path.exists(index_path(candidate)):
            return candidate
        if checkpoint_prefix(candidate) == candidate:
            for pattern in (candidate, f"{glob.escape(candidate)}-?????-of-?????"):
                if shard_files(pattern):
                    return pattern
    return None


def _latest_in(folder: str) -> list[str]:
    path = os.path.join(folder, "checkpoint")
    if not os.path.isfile(path):
        return []
    try:
        text = read_file(path).decode("utf-8-sig")
        latest = text_format.Parse(text, CheckpointState()).model_checkpoint_path
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise DataLossError(f"{path} does not name a checkpoint: {error}") from None
    # The path is often that of the machine that trained the model, so look in this folder first.
    names = re.split(r"[/\\]", latest)[-1], latest
    paths = [os.path.join(folder, name) for name in names if "\0" not in name]
    # The file came with the model, so it may not choose a place outside the folder.
    root = os.path.realpath(folder)
    parents = {path: PurePath(os.path.realpath(os.path.dirname(path))) for path in paths}
    return [path for path, parent in parents.items() if parent.is_relative_to(root)]
