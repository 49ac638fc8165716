"""Unpacks a .zip or a tar archive of a model, in bounded space and within one folder."""

import contextlib
import errno
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PureWindowsPath
from typing import IO, NamedTuple

from tf2jax.errors import DataLossError, Error, InvalidArgumentError, ResourceExhaustedError
from tf2jax.formats.files import make_parent, os_errors
from tf2jax.limits import ALWAYS_UNPACKED_BYTES, MAX_ARCHIVE_MEMBERS, MAX_ARCHIVE_RATIO

_ZIP = b"PK\x03\x04"
_TAR = re.compile(rb"\x1f\x8b|BZh|\xfd7zXZ|.{257}ustar", re.DOTALL)
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
DAMAGE = (
    EOFError,
    OverflowError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_MAX_PADDING = 1 << 24  # after the last member of a tar archive
_UNPACK_IT = "if you trust it, unpack it yourself and give the folder"


class _Member(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], IO[bytes] | None]


def is_archive(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    head = _head(path)
    # A GraphDef could spell "ustar" at that place by chance.
    return head.startswith(_ZIP) or (bool(_TAR.match(head)) and _is_tar(path))


def unpack(path: str, folder: str) -> None:
    """Writes plain files only. Both libraries stop reading a member at its declared size."""
    room = limit = max(ALWAYS_UNPACKED_BYTES, MAX_ARCHIVE_RATIO * os.path.getsize(path))
    with _damage_errors(f"cannot unpack {path}"):
        for count, member in enumerate(_members(path), 1):
            room -= abs(member.size)  # A tar header can declare a negative size.
            if room < 0 or count > MAX_ARCHIVE_MEMBERS:
                raise ResourceExhaustedError(
                    f"{path} expands to more than {limit:,} bytes or {MAX_ARCHIVE_MEMBERS:,} "
                    f"files; {_UNPACK_IT}"
                )
            _write(member, folder, path)


@contextlib.contextmanager
def _damage_errors(context: str) -> Iterator[None]:
    try:
        yield
    except (OSError, *DAMAGE) as error:
        # gzip and bz2 report damage as an OSError without a number.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise Error.from_os_error(error, context) from None
        raise DataLossError(f"{context}: {error}") from None


def _head(path: str) -> bytes:
    with os_errors(f"cannot read {path}"), open(path, "rb") as file:
        return file.read(tarfile.BLOCKSIZE)


def _is_tar(path: str) -> bool:
    try:
        return tarfile.is_tarfile(path)
    except (OSError, *DAMAGE):
        return True  # Unpacking will say what is wrong with it.


def _members(path: str) -> Iterator[_Member]:
    if _head(path).startswith(_ZIP):
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                is_file = not stat.S_ISLNK(entry.external_attr >> 16)
                read = partial(zipped.open, entry)
                yield _Member(entry.filename, entry.file_size, entry.is_dir(), is_file, read)
    else:
        with tarfile.open(path) as tar:
            for info in tar:
                extract = partial(tar.extractfile, info)
                yield _Member(info.name, info.size, info.isdir(), info.isfile(), extract)
            _check_end(tar)


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile takes a damaged header for the end, and stops short of the compression's checksum."""
    assert tar.fileobj is not None
    tar.fileobj.seek(tar.offset)
    if any(tar.fileobj.read(_MAX_PADDING)[: 2 * tarfile.BLOCKSIZE]):
        raise tarfile.ReadError("the header of a member is damaged")


def _write(member: _Member, folder: str, archive: str) -> None:
    name = PureWindowsPath(member.name)  # It knows both kinds of separator.
    if name.anchor or ".." in name.parts or "\0" in member.name:
        raise InvalidArgumentError(f"{member.name!r} in {archive} leads out of the archive")
    # macOS adds a shadow of each file, which would look like a second model.
    if member.is_folder or "__MACOSX" in name.parts or name.name.startswith("._"):
        return
    if not member.is_file or not name.parts or (source := member.open()) is None:
        raise InvalidArgumentError(f"{member.name!r} in {archive} is no plain file; {_UNPACK_IT}")
    target = os.path.join(folder, *name.parts)
    make_parent(target)
    with source, open(target, "wb") as file:
        shutil.copyfileobj(source, file)
        # Zeros in a zip's directory are a valid checksum of no data.
        if file.tell() != member.size:
            raise EOFError(f"{member.name!r} has {file.tell():,} of its {member.size:,} bytes")
