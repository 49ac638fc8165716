"""File access that raises our errors, and writes that never leave half a file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import BinaryIO

from tf2jax.errors import Error
from tf2jax.limits import MAX_FILE_BYTES, check_limit

type PathLike = str | os.PathLike[str]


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
    if os.path.exists(path) and not os.path.isfile(path):
        # A rename would put a plain file in the place of a device or a pipe.
        with os_errors(f"cannot write {path}"), open(path, "wb") as file:
            yield file
        return
    with scratch_beside(path) as scratch:
        with open(scratch, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)
