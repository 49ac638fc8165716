"""A write that is killed, or that runs out of room, leaves the earlier file whole."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tf2jax
from tests.safety import writers
from tf2jax.formats.array_files import write_npz
from tf2jax.formats.files import atomic_write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses fork, /dev and renameat2")


def test_an_interrupted_write_leaves_the_old_or_the_new(tmp_path):
    command = [sys.executable, writers.__file__]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert len(results) == 2 * len(writers.WRITERS)
    for case, found in results.items():
        assert found == sorted(found) and found.count(1) > 2 and found[-1] == 2, case


def test_a_full_disk_is_resource_exhausted(tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    with pytest.raises(tf2jax.ResourceExhaustedError, match="No space"):
        write_npz(tmp_path / "full", {"a": np.zeros(10_000)})


@pytest.mark.parametrize("name", ["v1", "v2", "output", "export"])
def test_a_private_file_stays_private(tmp_path, name):
    write, _ = writers.WRITERS[name]
    write(str(tmp_path / "out"), 1)
    for path in tmp_path.iterdir():
        path.chmod(0o700)
    write(str(tmp_path / "out"), 2)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o700}


def test_a_redirected_stream_is_written_and_not_replaced(tmp_path):
    with open(tmp_path / "out", "wb") as stream, atomic_write(f"/dev/fd/{stream.fileno()}") as file:
        file.write(b"result")
    assert (os.listdir(tmp_path), (tmp_path / "out").read_bytes()) == (["out"], b"result")
