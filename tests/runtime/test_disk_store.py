import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import tf2jax
from tf2jax.runtime.disk_store import DiskStore, configured_store

A, B, C, D = (letter * 64 for letter in "abcd")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "regions"


def test_the_least_recently_used_and_abandoned_files_go_first(folder):
    store = DiskStore(str(folder), 3500)
    for key in A, B, C:
        store.write(key, bytes(1000))
    abandoned = f".{'0' * 32}.tmp"
    for name in abandoned, "notes":
        (folder / name).write_bytes(bytes(1000))
    for time, name in enumerate(["notes", abandoned, A, B, C]):
        os.utime(folder / name, (time, time))
    store.read(A)
    store.write(D, bytes(1000))
    store.write(B, bytes(4000))
    assert sorted(os.listdir(folder)) == [A, C, D, "notes"]


def test_an_entry_under_another_key_is_refused(folder):
    store = DiskStore(str(folder), 1000)
    store.write(A, b"code")
    (folder / A).rename(folder / B)
    assert store.read(B) is None


@pytest.mark.parametrize("name", ["", A])
def test_what_others_could_have_written_is_refused(folder, name):
    store = DiskStore(str(folder), 1000)
    store.write(A, b"code")
    assert store.read(A) == b"code"
    assert not (folder / name).stat().st_mode & 0o077
    (folder / name).chmod(0o777)
    assert store.read(A) is None


def test_readers_see_whole_entries_while_others_write_and_evict(folder):
    def work(number):
        store = DiskStore(str(folder), 250_000)
        store.write((A, B, C)[number % 3], bytes([number]) * 100_000)
        return store.read(A)

    with ThreadPoolExecutor(4) as pool:
        found = list(filter(None, pool.map(work, range(60))))
    assert found
    assert all(content == content[:1] * 100_000 for content in found)


def test_the_default_folder_and_a_bad_size(tmp_path, monkeypatch):
    monkeypatch.delenv("TF2JAX_CACHE")
    monkeypatch.delenv("TF2JAX_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    configured_store().write(A, b"code")
    assert (tmp_path / "tf2jax" / "regions" / A).exists()
    monkeypatch.setenv("TF2JAX_CACHE_MB", "2G")
    with pytest.raises(tf2jax.InvalidArgumentError, match="TF2JAX_CACHE_MB"):
        configured_store()
