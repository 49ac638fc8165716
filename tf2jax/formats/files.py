"""File access that raises our errors, and writes that never leave half a file."""

import contextlib
import ctypes
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.limits import MAX_FILE_BYTES, check_limit

type PathLike = str | os.PathLike[str]

# These are links, which lead to a plain file when the shell has redirected the stream.
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def as_path(path: PathLike, what: str = "a file") -> str:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"expected the path of {what}, not {type(path).__name__}")
    if "\0" in (text := os.fsdecode(path)):
        raise InvalidArgumentError(f"the path {text!r} holds a NUL")
    return text


@contextlib.contextmanager
def os_errors(context: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error.from_os_error(error, context) from None


def read_file(path: PathLike) -> bytes:
    with os_errors(f"cannot read {path}"), open(path, "rb") as file:
        check_limit(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES, f"the size of {path}")
        return file.read()


def make_parent(path: str) -> None:
    with os_errors(f"cannot write {path}"):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)


def copy_permissions(earlier: PathLike, replacement: str) -> None:
    """So that a private file stays private when it is written again."""
    with contextlib.suppress(OSError):  # It may be new, or on a disk without permissions.
        os.chmod(replacement, os.stat(earlier).st_mode & 0o777)


def remove_if_present(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)


@contextlib.contextmanager
def scratch_beside(path: PathLike) -> Iterator[str]:
    """An unused name in the same folder, where a rename is atomic. It is removed afterwards."""
    scratch = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with os_errors(f"cannot write {path}"):
            yield scratch
    finally:
        remove_if_present(scratch)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has finished without an error."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    if is_special or os.path.abspath(path).startswith(_STREAMS):
        # A rename would put a plain file in the place of a device or a pipe.
        with os_errors(f"cannot write {path}"), open(path, "wb") as file:
            yield file
        return
    with scratch_beside(path) as scratch:
        with open(scratch, "xb") as file:
            copy_permissions(path, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)


def write_folder(path: str, files: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all, and a failure leaves an earlier one in place."""
    make_parent(path)
    with scratch_beside(path) as scratch:
        new, old = os.path.join(scratch, "new"), os.path.join(scratch, "old")
        try:
            os.makedirs(new)
            copy_permissions(path, new)
            for name, content in files.items():
                with atomic_write(os.path.join(new, name)) as file:
                    file.write(content)
            if os.path.exists(path):
                if _exchange(new, path):
                    return
                os.rename(path, old)
            os.rename(new, path)
        finally:
            if os.path.exists(old) and not os.path.exists(path):
                os.rename(old, path)
            shutil.rmtree(scratch, ignore_errors=True)


def _exchange(one: str, other: str) -> bool:
    """Swaps two folders in one step, if the system can. Python has no call for it."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if rename is None:
        return False
    return not rename(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE)
