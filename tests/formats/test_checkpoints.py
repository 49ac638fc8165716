import errno
import itertools
import os
import shutil
import struct

import cramjam
import ml_dtypes
import numpy as np
import pytest

import tf2jax
from tests.comparing import assert_same
from tf2jax.formats import sorted_table
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_writer import merge_v2, write_v2
from tf2jax.formats.checkpoints import find_checkpoint
from tf2jax.formats.varints import pack_varints
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto

GRID = np.arange(12, dtype=np.float32).reshape(4, 3)
TENSORS = {
    "grid": GRID.T,
    "big": np.array(2**62 + 1),
    "empty": np.zeros((0, 2), np.int8),
    "flags": np.array([True, False]),
    "half": np.array([1.5], ml_dtypes.bfloat16),
    "waves": np.complex64([1 + 2j]),
    "words": np.array([[b"", b"a\0"], [b"x" * 300, b"\xff"]], object),
}
END = struct.pack("<II", 0, 1)  # of a block with one restart point
each_writer = pytest.mark.parametrize("write", [write_v1, write_v2])


def part(name, array, spec=None):
    where = Slice.parse(spec) if spec else Slice.whole(array.shape)
    return TensorPart(name.encode(), tf2jax.as_dtype(array.dtype), array, where)


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "model[1].ckpt")


@each_writer
def test_round_trip(write, prefix):
    write(prefix, [part(name, array) for name, array in TENSORS.items()])
    reader = tf2jax.CheckpointReader(prefix)
    assert list(reader) == reader.names == sorted(TENSORS)
    assert (len(reader), "grid" in reader, "gri" in reader) == (len(TENSORS), True, False)
    assert (reader.dtype("words"), reader.shape("words")) == (tf2jax.string, (2, 2))
    for name, array in TENSORS.items():
        assert_same(reader.get_tensor(name), array, name)
    with pytest.raises(tf2jax.NotFoundError, match=r"no tensor 'gri'; it has .*grid"):
        reader.get_tensor("gri")


@each_writer
def test_partitions_read_whole_or_cut_another_way(write, prefix):
    write(prefix, [part("w", GRID[:1], "4 3 0,1:-"), part("w", GRID[1:], "4 3 1,3:0,3")])
    reader = tf2jax.CheckpointReader(prefix)
    assert (reader.names, reader.shape("w")) == (["w"], (4, 3))
    assert_same(reader.get_tensor("w"), GRID)
    assert_same(reader.get_tensor("w", Slice.parse("4 3 0,2:1,2")), GRID[:2, 1:])
    assert_same(reader.get_tensor("w", Slice.parse("4 3 2,1:-")), GRID[2:3])
    with pytest.raises(tf2jax.InvalidArgumentError, match=r"shape \[4, 3\], not \[5, 3\]"):
        reader.get_tensor("w", Slice.parse("5 3 0,1:-"))


@each_writer
def test_missing_slices_are_an_error(write, prefix):
    write(prefix, [part("w", GRID[:1], "4 3 0,1:-")])
    with pytest.raises(tf2jax.InvalidArgumentError, match="do not cover"):
        tf2jax.CheckpointReader(prefix).get_tensor("w")


def test_slice_keys_use_tensorflows_ordered_code():
    assert Slice.parse("200 3 100,1:-").key(b"w") == b"\0w\0\1\1\2\xc0\x64\x81\x80\x7f"


@pytest.mark.parametrize("spec", ["4", "4 0,5", "4 3 0,1", "4 a,b", "4 -1,1"])
def test_bad_slice_specs(spec):
    with pytest.raises(tf2jax.InvalidArgumentError):
        Slice.parse(spec)


def damage(path, change):
    with open(path, "rb") as file:
        data = file.read()
    with open(path, "wb") as file:
        file.write(change(data))


@pytest.mark.parametrize("name", ["grid", "words"])
@pytest.mark.parametrize(
    ("harm", "error"),
    [
        (lambda path: damage(path, lambda data: data[:-1] + b"?"), tf2jax.DataLossError),
        (lambda path: damage(path, lambda data: b"\x7f" + data[1:]), tf2jax.DataLossError),
        (lambda path: damage(path, lambda data: data[:-1]), tf2jax.OutOfRangeError),
        (os.remove, tf2jax.NotFoundError),
    ],
)
def test_data_faults_surface_on_reading(prefix, name, harm, error):
    write_v2(prefix, [part(name, TENSORS[name])])
    harm(f"{prefix}.data-00000-of-00001")
    reader = tf2jax.CheckpointReader(prefix)
    with pytest.raises(error, match=name):
        reader.get_tensor(name)


@pytest.mark.parametrize("change", [lambda x: b"", lambda x: x[:-1], lambda x: b"?" + x[1:]])
def test_a_bad_index_is_data_loss(prefix, change):
    write_v2(prefix, [part("w", GRID)])
    damage(f"{prefix}.index", change)
    with pytest.raises(tf2jax.DataLossError):
        tf2jax.CheckpointReader(prefix)


def test_an_unknown_prefix_is_not_found(prefix):
    with pytest.raises(tf2jax.NotFoundError):
        tf2jax.CheckpointReader(prefix)


def table_of(entries, kind=b"\0", repeats=1):
    def block(body, kind):
        return body + kind + sorted_table.checksum(body, kind)

    data = block(entries, kind)
    handle = pack_varints([0, len(data) - 5])
    index = block((pack_varints([0, 1, len(handle)]) + b"b" + handle) * repeats + END, b"\0")
    footer = pack_varints([0, 0, len(data), len(index) - 5]).ljust(40, b"\0") + sorted_table.MAGIC
    return sorted_table.SortedTable(data + index + footer)


def test_tables_with_snappy_blocks_and_shared_prefixes():
    table = table_of(bytes(cramjam.snappy.compress_raw(b"\0\2\1abX" + b"\1\1\1cY" + END)), b"\1")
    assert list(table) == [(b"ab", b"X"), (b"ac", b"Y")]
    assert [table.get(key) for key in (b"ac", b"ad", b"z")] == [b"Y", None, None]


LONG_KEY = pack_varints([0, 9000, 0]) + bytes(9000)
SWELLING_KEYS = b"".join(pack_varints([9000 + at, 1, 0]) + b"k" for at in range(999))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pack_varints([2**32 - 1]), b"\1"), "more than it can hold"),
        ((LONG_KEY + SWELLING_KEYS + END,), "malformed"),
        ((b"\0\1\x7fk" + END,), "malformed"),
        ((b"\5\1\0k" + END,), "malformed"),
        ((b"\0\1\0k" + END, b"\0", 2), "out of order"),
    ],
    ids=["snappy size", "shared keys", "long value", "nothing to share", "one block twice"],
)
def test_a_small_table_cannot_stand_for_a_huge_one(arguments, message):
    with pytest.raises(tf2jax.DataLossError, match=message):
        list(table_of(*arguments))


def write_by_hand(prefix, header, **tensors):
    """Each tensor is its dtype, the bytes to store and those that its checksum covers."""
    records, offset = {b"": BundleHeaderProto(num_shards=1, **header).SerializeToString()}, 0
    with open(f"{prefix}.data-00000-of-00001", "wb") as file:
        for name, (dtype, stored, summed) in tensors.items():
            crc = int.from_bytes(sorted_table.checksum(summed), "little")
            entry = BundleEntryProto(dtype=dtype, offset=offset, size=len(stored), crc32c=crc)
            records[name.encode()] = entry.SerializeToString()
            offset += file.write(stored)
    with open(f"{prefix}.index", "wb") as file:
        sorted_table.write_table(file, records)


def test_a_big_endian_machines_checkpoint(prefix):
    pair, length = struct.pack(">2f", 1, 2), struct.pack(">I", 2)
    text = sorted_table.checksum(length)[::-1] + b"ab"
    tensors = {"c": ("DT_COMPLEX64", pair, pair), "s": ("DT_STRING", b"\2" + text, length + text)}
    write_by_hand(prefix, {"endianness": "BIG"}, **tensors)
    reader = tf2jax.CheckpointReader(prefix)
    assert [reader.get_tensor(name).item() for name in reader] == [1 + 2j, b"ab"]


@pytest.mark.parametrize("version", [{"min_consumer": 2}, {"bad_consumers": [1]}])
def test_a_checkpoint_for_another_reader(prefix, version):
    write_by_hand(prefix, {"version": version})
    with pytest.raises(tf2jax.InvalidArgumentError, match="needs a reader"):
        tf2jax.CheckpointReader(prefix)


@each_writer
def test_opening_a_checkpoint_again_does_not_parse_it_again(write, prefix):
    write(prefix, [part("w", GRID)])
    first, second = (tf2jax.CheckpointReader(prefix)._checkpoint.tensors for _ in range(2))
    assert first is second
    write(prefix, [part("v", GRID)])
    assert tf2jax.CheckpointReader(prefix).names == ["v"]


def save_directly(prefix, value):
    write_v2(prefix, [part("a", np.array(value)), part("b", np.array(value))])


def save_by_merging(prefix, value):
    sources = [f"{prefix}_temp/part-{name}" for name in "ab"]
    for source in sources:
        write_v2(source, [part(source[-1], np.array(value))])
    merge_v2(sources, prefix)


def saved_values(prefix):
    reader = tf2jax.CheckpointReader(prefix)
    return [reader.get_tensor(name).item() for name in reader]


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("save", [save_directly, save_by_merging])
def test_a_save_that_fails_at_any_step_leaves_the_earlier_checkpoint(
    save, has_links, prefix, tmp_path, monkeypatch
):
    def full_disk(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    def failing(function, failing_step):
        def step(*args):
            # This is also what a process killed here would leave.
            assert saved_values(prefix) == [1, 1]
            return full_disk() if next(steps) == failing_step else function(*args)

        return step

    for failing_step in itertools.count():
        shutil.rmtree(tmp_path)
        save(prefix, 1)
        clean_listing = sorted(os.listdir(tmp_path))
        steps = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing(os.replace, failing_step))
            patch.setattr(os, "fsync", failing(os.fsync, failing_step))
            patch.setattr(os, "link", os.link if has_links else full_disk)
            try:
                save(prefix, 2)
                break
            except tf2jax.ResourceExhaustedError:
                assert saved_values(prefix) == [1, 1]
        save(prefix, 3)
        assert (saved_values(prefix), sorted(os.listdir(tmp_path))) == ([3, 3], clean_listing)
    assert failing_step > 3
    assert (saved_values(prefix), sorted(os.listdir(tmp_path))) == ([2, 2], clean_listing)


def test_a_name_cannot_be_saved_twice(prefix, tmp_path):
    with pytest.raises(tf2jax.InvalidArgumentError, match="'w' is given twice"):
        write_v2(prefix, [part("w", GRID), part("w", GRID)])
    assert not os.listdir(tmp_path)


def test_finds_the_checkpoint_that_a_path_means(prefix, tmp_path):
    write_v2(prefix, [part("w", GRID)])
    spellings = [prefix, f"{prefix}.index", f"{prefix}.data-00000-of-00001", str(tmp_path)]
    assert [find_checkpoint(path) for path in spellings] == [prefix] * 4
    write_v2(str(tmp_path / "later"), [part("w", GRID)])
    assert find_checkpoint(str(tmp_path)) is None
    (tmp_path / "checkpoint").write_text(r'model_checkpoint_path: "C:\\runs\\later"')
    assert find_checkpoint(str(tmp_path)) == str(tmp_path / "later")
    for shard, name in enumerate("ab"):
        write_v1(str(tmp_path / f"old-0000{shard}-of-00002"), [part(name, GRID)])
    assert tf2jax.CheckpointReader(find_checkpoint(str(tmp_path / "old"))).names == ["a", "b"]
