"""A private, bounded folder of entries that any number of processes may share.

An entry appears by a rename and carries a checksum of its key and content, so no locks are needed.
Nothing here raises: whatever cannot be read is missing, and whatever cannot be written is dropped.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.files import remove_if_present, scratch_beside

_DEFAULT_MEGABYTES = "1024"
_MAX_ENTRIES = 4096
_CHECKSUM_BYTES = 32
_OUR_FILE = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{32}\.tmp")


class DiskStore:
    """Keys are SHA-256 digests in hex."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._room = 0  # what may be written before the folder is measured again

    def read(self, key: str) -> bytes | None:
        path = os.path.join(self._folder, key)
        try:
            if not _is_private(os.stat(self._folder)):
                return None
            with open(path, "rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # The least recently used go first.
        return content if checksum == _checksum(key, content) else None

    def can_write(self) -> bool:
        try:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            return _is_private(os.stat(self._folder)) and os.access(self._folder, os.W_OK)
        except OSError:
            return False

    def write(self, key: str, content: bytes) -> None:
        cost = self._cost(_CHECKSUM_BYTES + len(content))
        if cost > self._max_bytes or not self.can_write():
            return
        path = os.path.join(self._folder, key)
        with contextlib.suppress(OSError, Error), scratch_beside(path) as scratch:
            if cost > self._room:
                self._make_room(cost)
            self._room -= cost
            with open(scratch, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
                file.writelines([_checksum(key, content), content])
            os.replace(scratch, path)

    def _cost(self, size: int) -> int:
        # A floor bounds the number of entries too, which keeps measuring quick.
        return max(size, self._max_bytes // _MAX_ENTRIES)

    def _make_room(self, needed: int) -> None:
        """Removes the oldest files, among them what killed writers left."""
        files = []
        with os.scandir(self._folder) as entries:
            for entry in entries:
                if _OUR_FILE.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat()
                        files.append((status.st_mtime_ns, self._cost(status.st_size), entry.path))
        self._room = max(needed, self._max_bytes // 32)
        total = sum(cost for _, cost, _ in files)
        for _, cost, path in sorted(files):
            if total + self._room <= self._max_bytes:
                break
            remove_if_present(path)
            total -= cost


def configured_store() -> DiskStore | None:
    """The store that the environment asks for, if any."""
    if os.environ.get("TF2JAX_CACHE", "").lower() in ("0", "off", "false", "no"):
        return None
    caches = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(caches):
        caches = os.path.expanduser(os.path.join("~", ".cache"))
    folder = os.path.expanduser(os.environ.get("TF2JAX_CACHE_DIR", ""))
    if not folder and not os.path.isabs(caches):
        return None  # The user has no home.
    megabytes = os.environ.get("TF2JAX_CACHE_MB") or _DEFAULT_MEGABYTES
    if not megabytes.isdecimal():
        raise InvalidArgumentError(
            f"TF2JAX_CACHE_MB must be a whole number of megabytes, not {megabytes!r}"
        )
    folder = os.path.join(folder or os.path.join(caches, "tf2jax"), "regions")
    return _store(os.path.abspath(folder), int(megabytes) << 20) if int(megabytes) else None


_store = functools.cache(DiskStore)


def _checksum(key: str, content: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(content)
    return digest.digest()


def _is_private(status: os.stat_result) -> bool:
    """Entries are machine code, so nobody else may have been able to write them."""
    if os.name != "posix":
        return True  # Windows guards a user's profile with access lists instead.
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
