"""Each way in which tf2jax writes to disk, and a program that interrupts them at every step.

It forks for each step, so it must not start JAX, which is why it is no part of the test's process.
"""

import itertools
import json
import os
import resource
import signal
import sys
from pathlib import Path

import numpy as np

import tf2jax
from tf2jax.formats.array_files import read_arrays, write_npz
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_writer import merge_v2, write_v2
from tf2jax.formats.files import write_folder
from tf2jax.runtime.disk_store import DiskStore

SIZE, KEY = 20_000, "0" * 64


def parts(value, names=(b"a", b"b")):
    array = np.full(SIZE, value, np.uint8)
    return [TensorPart(name, tf2jax.uint8, array, Slice.whole(array.shape)) for name in names]


def merge(path, value):
    sources = [f"{path}_temp/{name}" for name in "ab"]
    for source, part in zip(sources, parts(value), strict=True):
        write_v2(source, [part])
    merge_v2(sources, path)


def read_checkpoint(path):
    return b"".join(tf2jax.CheckpointReader(path).get_tensor(name).tobytes() for name in "ab")


WRITERS = {
    "v1": (lambda path, value: write_v1(path, parts(value)), read_checkpoint),
    "v2": (lambda path, value: write_v2(path, parts(value)), read_checkpoint),
    "merged": (merge, read_checkpoint),
    "output": (
        lambda path, value: write_npz(path, {"a": np.full(2 * SIZE, value, np.uint8)}),
        lambda path: read_arrays(path)["a"].tobytes(),
    ),
    "export": (
        lambda path, value: write_folder(path, dict.fromkeys("ab", bytes([value]) * SIZE)),
        lambda path: b"".join(Path(path, name).read_bytes() for name in "ab"),
    ),
    "cache": (
        lambda path, value: DiskStore(path, 1 << 30).write(KEY, bytes([value]) * 2 * SIZE),
        lambda path: DiskStore(path, 1 << 30).read(KEY),
    ),
}


def kill_at(step):
    """Python reports each opening, renaming, link and removal before it is made."""
    steps = itertools.count()

    def hook(event, _):
        if event.startswith(("open", "os.", "shutil.")) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def fill_disk_at(step):
    resource.setrlimit(resource.RLIMIT_FSIZE, (step * 5000, step * 5000))


def outcomes(folder, write, read, interrupt):
    """What a reader finds after 2 was written over 1, with the interruption later each time."""
    found = []
    for step in itertools.count():
        write(path := f"{folder}{step}", 1)
        if not (child := os.fork()):
            try:
                interrupt(step)
                write(path, 2)
                os._exit(0)
            finally:
                os._exit(1 if isinstance(sys.exception(), tf2jax.Error) else 2)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 1, -signal.SIGKILL), "the writer raised a foreign exception"
        found.append({bytes([value]) * 2 * SIZE: value for value in (1, 2)}[read(path)])
        if status == 0 and found[-1] == 2:
            return found


if __name__ == "__main__":
    results = {
        f"{name} {interrupt.__name__}": outcomes(f"{name}{number}-", *writer, interrupt)
        for name, writer in WRITERS.items()
        for number, interrupt in enumerate([kill_at, fill_disk_at])
    }
    print(json.dumps(results))
