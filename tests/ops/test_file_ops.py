import os

import numpy as np
import pytest

import tf2jax
from tests.comparing import assert_same
from tf2jax.api.savers import add_constant

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
WORDS = np.array([b"a", b"b\0"], object)


def execute(op_type, *inputs, **attrs):
    graph = tf2jax.Graph()
    constants = [add_constant(graph, "input", value) for value in inputs]
    operation = graph.add_operation(op_type, inputs=constants, attrs=attrs)
    return tf2jax.Session(graph).run(operation.outputs, targets=[operation])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("save", ["SaveV2", "SaveSlices"])
def test_restore_v2_reads_both_versions(save):
    execute(save, "ckpt", ["grid", "words"], ["4 3 2,2:-", ""], GRID, WORDS)
    dtypes = [tf2jax.string, tf2jax.float32]
    words, row = execute("RestoreV2", "ckpt", ["words", "grid"], ["", "4 3 3,1:-"], dtypes=dtypes)
    assert_same(words, WORDS)
    assert_same(row, GRID[1:])
    with pytest.raises(tf2jax.InvalidArgumentError, match="is string in ckpt, but int32"):
        execute("RestoreV2", "ckpt", ["words"], [""], dtypes=[tf2jax.int32])


def test_v1_ops():
    execute("Save", "old-0", ["grid"], GRID)
    assert_same(execute("Restore", "old-?", "grid", dt=tf2jax.float32)[0], GRID)
    [column] = execute("RestoreSlice", "old-0", "grid", "2 3 -:1,1", dt=tf2jax.float32)
    assert_same(column, GRID[:, 1:2])


def test_a_slice_must_have_its_values_shape():
    with pytest.raises(tf2jax.InvalidArgumentError, match=r"has shape \[1, 3\], but"):
        execute("SaveV2", "ckpt", ["grid"], ["4 3 0,1:-"], GRID)


def test_merging_joins_partitions_and_tidies_up():
    execute("SaveV2", "temp/0", ["grid"], ["2 3 0,1:-"], GRID[:1])
    execute("SaveV2", "temp/1", ["grid", "words"], ["2 3 1,1:-", ""], GRID[1:], WORDS)
    sources = ["temp/0", "temp/1", "temp/2"]
    with pytest.raises(tf2jax.InvalidArgumentError, match="temp/2"):
        execute("MergeV2Checkpoints", sources, "ckpt")
    execute("MergeV2Checkpoints", sources, "ckpt", allow_missing_files=True)
    shards = ["ckpt.data-00000-of-00002", "ckpt.data-00001-of-00002"]
    assert sorted(os.listdir()) == [*shards, "ckpt.index"]
    reader = tf2jax.CheckpointReader("ckpt")
    assert_same(reader.get_tensor("grid"), GRID)
    assert_same(reader.get_tensor("words"), WORDS)


def test_plain_files():
    execute("WriteFile", "new/b.txt", b"\xff\0")
    execute("WriteFile", "new/.a.txt", b"")
    assert execute("ReadFile", "new/b.txt")[0].item() == b"\xff\0"
    assert execute("MatchingFiles", "new/*.txt")[0].tolist() == [b"new/.a.txt", b"new/b.txt"]


def test_a_file_is_read_again_on_each_run(tmp_path):
    graph = tf2jax.Graph()
    read = graph.add_operation("ReadFile", inputs=[add_constant(graph, "path", "file")])
    session = tf2jax.Session(graph)
    for content in (b"one", b"two"):
        (tmp_path / "file").write_bytes(content)
        assert session.run(read.outputs)[0].item() == content
