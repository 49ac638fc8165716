"""Which files a graph's ops may reach. Every op that takes a path asks here first."""

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Self

from tf2jax.errors import PermissionDeniedError
from tf2jax.formats.files import PathLike, as_path

type Places = PathLike | Iterable[PathLike]

# What TensorFlow's savers append to a prefix: V2 files, V1 shards, and their scratch folders.
_SAVER_ENDINGS = r"(\.index|(\.data)?-\d+-of-\d+|_temp(_[0-9a-f]{32})?([/\\].*)?)?"
_save_target: ContextVar[re.Pattern[str] | None] = ContextVar("save_target", default=None)


@dataclass(frozen=True)
class FileAccess:
    """Files and folders, by their real paths. A path counts as where its links lead."""

    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    model_file: str | None = None
    is_confined: bool = True
    restorable: frozenset[str] = frozenset()

    @classmethod
    def for_model(cls, model_file: str, read: Places = (), write: Places = ()) -> Self:
        """The model's folder, to read, and the places that the caller adds."""
        folder = os.path.realpath(os.path.dirname(model_file))
        writable = real_paths(write)
        model_file = os.path.join(folder, os.path.basename(model_file))
        return cls((folder, *real_paths(read), *writable), writable, model_file)

    def also_restoring(self, prefix: str) -> Self:
        """Lets a checkpoint's files be read as a checkpoint, wherever their links lead."""
        return replace(self, restorable=frozenset(real_paths(_checkpoint_files(prefix))))

    def may_read(self, path: str) -> bool:
        if not self.is_confined:
            return True
        real = os.path.realpath(path)
        return _is_in(real, self.readable) or _is_saving(real) or self._is_cached(path, real)

    def may_write(self, path: str) -> bool:
        if not self.is_confined:
            return True
        # Writing replaces a link rather than following it, and makes the folders on the way.
        detours = [folder for folder in PurePath(path).parents if folder.name == ".."]
        places = os.path.realpath(path), _entry(path)
        is_allowed = all(_is_in(place, self.writable) or _is_saving(place) for place in places)
        return is_allowed and all(map(os.path.isdir, detours))

    def for_reading(self, name: str | bytes) -> str:
        """The name as a path, if it may be read."""
        if not self.may_read(path := _decode(name)):
            raise _refusal("read", path)
        return path

    def for_writing(self, name: str | bytes) -> str:
        if not self.may_write(path := _decode(name)):
            raise _refusal("write", path)
        return path

    def checkpoint_for_reading(self, name: str | bytes) -> str:
        prefix = _decode(name)
        for path in (_checkpoint_files(prefix) or [prefix]) if self.is_confined else ():
            if not (self.may_read(path) or os.path.realpath(path) in self.restorable):
                raise _refusal("read", prefix)
        return prefix

    def checkpoint_for_writing(self, name: str | bytes) -> str:
        """For V2, whose files lie beside the prefix."""
        prefix = _decode(name)
        if not all(map(self.may_write, _v2_files(prefix))):
            raise _refusal("write", prefix)
        return prefix

    def _is_cached(self, path: str, real: str) -> bool:
        """Download caches make every file of a model a link into one folder of blobs."""
        if self.model_file is None:
            return False
        store = os.path.dirname(os.path.realpath(self.model_file))
        is_blob = os.path.basename(store) == "blobs" and os.path.dirname(real) == store
        return is_blob and _is_in(_entry(path), [os.path.dirname(self.model_file)])


UNCONFINED = FileAccess(is_confined=False)


@contextlib.contextmanager
def saving_to(prefix: PathLike) -> Iterator[None]:
    """Lets the runs of this thread write one checkpoint."""
    entry = _entry(as_path(prefix, "a checkpoint"))
    token = _save_target.set(re.compile(re.escape(entry) + _SAVER_ENDINGS))
    try:
        yield
    finally:
        _save_target.reset(token)


def _checkpoint_files(prefix: str) -> list[str]:
    """The files that reading a checkpoint of either version may open."""
    if os.path.exists(f"{prefix}.index"):
        return _v2_files(prefix)
    return [prefix] if os.path.isfile(prefix) else list(filter(os.path.isfile, glob.glob(prefix)))


def _v2_files(prefix: str) -> list[str]:
    return [f"{prefix}.index", *glob.glob(f"{glob.escape(prefix)}.data-*-of-*")]


def _decode(name: str | bytes) -> str:
    return as_path(os.fsdecode(name))


def real_paths(places: Places) -> tuple[str, ...]:
    is_one = isinstance(places, str) or not isinstance(places, Iterable)
    listed: Any = [places] if is_one else places
    return tuple(os.path.realpath(as_path(place, "a file or folder")) for place in listed)


def _entry(path: str) -> str:
    """The real path, except that a link at its end is not followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _is_in(real: str, places: Iterable[str]) -> bool:
    return any(map(PurePath(real).is_relative_to, places))


def _is_saving(real: str) -> bool:
    target = _save_target.get()
    return bool(target and target.fullmatch(real))


def _refusal(verb: str, path: str) -> PermissionDeniedError:
    reason = (
        "it leads out of the model's folder" if verb == "read" else "writing is not allowed there"
    )
    return PermissionDeniedError(
        f"the model may not {verb} {path!r}: {reason}; if it should, name the place with "
        f"allow_{verb}= on loading, or --allow-{verb}"
    )
