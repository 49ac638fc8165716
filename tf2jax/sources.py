"""Identifies the code that this process runs, so that results of other code are not reused."""

import hashlib
import importlib.util
import os
import time
from collections.abc import Iterator

_PACKAGES = ("tf2jax", "tf2jax_kernels")
_CLOCK_SLACK = 0.05  # File times come from a coarser clock.
_imported_at = time.time()


def source_digest() -> str:
    digest = hashlib.sha256()
    for name, path in _files():
        with open(path, "rb") as file:
            digest.update(name.encode() + hashlib.sha256(file.read()).digest())
    return digest.hexdigest()


def sources_changed() -> bool:
    """Whether an edit or upgrade since the import may have parted the files from what runs."""
    start, end = _imported_at - _CLOCK_SLACK, time.time() + _CLOCK_SLACK
    return any(start < os.stat(path).st_ctime < end for _, path in _files())


def _files() -> Iterator[tuple[str, str]]:
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        root = os.path.dirname(spec.origin)
        os.stat(spec.origin)  # In an archive there are no files to go by.
        for folder, folders, names in os.walk(root):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(names):
                if not name.startswith("."):
                    path = os.path.join(folder, name)
                    yield package + path.removeprefix(root), path
