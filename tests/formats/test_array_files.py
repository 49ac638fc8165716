import os

import numpy as np
import pytest

import tf2jax
from tests.comparing import assert_same
from tf2jax.formats.array_files import read_arrays, write_npz

TENSORS = {
    "scope/y:0": np.float32([[1, 2]]),
    "file": np.array(2**64 - 1, np.uint64),
    "words": np.array([b"a", b"", b"b\0c"], object),
    "padded": np.array([[b"a\0\0", b"\0"]], object),
    "blank": np.array(b"", object),
    "none": np.empty((0, 2), object),
    "brain": np.array([1.5, -0.0, np.inf, 1e38], tf2jax.bfloat16.numpy),
    "nibbles": np.array([-8, 7], tf2jax.int4.numpy),
}


def test_npz_loses_nothing_and_needs_no_pickle(tmp_path):
    write_npz(tmp_path / "out.npz", TENSORS)
    tensors = read_arrays(tmp_path / "out.npz")
    assert list(tensors) == list(TENSORS)
    for name, tensor in TENSORS.items():
        assert_same(tensors[name], tensor, name)
    assert tensors["brain"].tobytes() == TENSORS["brain"].tobytes()
    with np.load(tmp_path / "out.npz", allow_pickle=False) as plain:
        assert set(plain) - set(TENSORS) == {"padded::lengths", "brain::dtype", "nibbles::dtype"}
        assert plain["words"].tolist() == [b"a", b"", b"b\0c"]
        assert (plain["brain"].dtype, plain["brain"][0]) == (np.float32, 1.5)


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    (tmp_path / "out.npz").write_bytes(b"earlier")
    with pytest.raises(tf2jax.UnimplementedError, match="handle"):
        write_npz(tmp_path / "out.npz", {"y": np.zeros(3), "handle": np.array(object())})
    assert os.listdir(tmp_path) == ["out.npz"]
    assert (tmp_path / "out.npz").read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.save(path, TENSORS["words"]), "pickled"),
        (lambda path: np.save(path, TENSORS["brain"]), "bfloat16"),
        (lambda path: path.write_text("1,2,3"), "not an .npy"),
        (lambda path: path.write_bytes(b"PK\3\4"), "cannot read"),
        (lambda path: (np.save(path, np.zeros(99)), os.truncate(path, 200)), "cannot read"),
    ],
)
def test_unreadable_arrays(tmp_path, write, message):
    write(tmp_path / "x.npy")
    with pytest.raises(tf2jax.InvalidArgumentError, match=message):
        read_arrays(tmp_path / "x.npy")
