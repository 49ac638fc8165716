import gc
import gzip
import io
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_saved_model
from tf2jax.formats import archives


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served" / "11").mkdir(parents=True)  # not yet written
    for version in 9, 10:
        write_saved_model(
            tmp_path / "served" / str(version), scaling_meta_graph(), scale=[version] * 2
        )
    return tmp_path / "served"


def answer(model):
    return model.signatures.default(x=[[1, 1]])["y"].tolist()


def test_a_serving_folder_gives_its_newest_version(served):
    assert answer(tf2jax.load(served)) == [[10, 10]]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_unpacked_while_its_model_lives(kind, served, tmp_path, scratch):
    model = tf2jax.load(shutil.make_archive(tmp_path / "m", kind, tmp_path, "served"))
    assert answer(model) == [[10, 10]] and any(scratch.iterdir())
    del model
    gc.collect()
    assert not any(scratch.iterdir())


def pack(path, name, content=b"", **fields):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
        return path
    member = tarfile.TarInfo(name)
    member.size = len(content)
    for field, value in fields.items():
        setattr(member, field, value)
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("file", ["m.zip", "m.tgz"])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "{scratch}/out"])
def test_members_stay_in_the_folder(file, name, tmp_path, scratch):
    with pytest.raises(tf2jax.InvalidArgumentError, match="leads out of the archive"):
        tf2jax.load(pack(tmp_path / file, name.format(scratch=scratch)))
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_only_plain_files_are_unpacked(kind, tmp_path):
    with pytest.raises(tf2jax.InvalidArgumentError, match="no plain file"):
        tf2jax.load(pack(tmp_path / "m.tgz", "link", type=kind, linkname=".."))


@pytest.mark.parametrize("file", ["m.zip", "m.tgz"])
def test_expansion_is_limited(file, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_UNPACKED_BYTES", 50_000)
    with pytest.raises(tf2jax.ResourceExhaustedError, match="more than 50,000 bytes"):
        tf2jax.load(pack(tmp_path / file, "zeros", bytes(50_001)))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_cut_archive_is_reported(kind, served, tmp_path):
    path = tmp_path / shutil.make_archive(tmp_path / "m", kind, served)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(tf2jax.DataLossError, match="cannot unpack"):
        tf2jax.load(path)


def test_a_zip_member_whose_checksum_and_length_are_wiped(served, tmp_path):
    path = tmp_path / shutil.make_archive(tmp_path / "m", "zip", served / "9")
    data = path.read_bytes()
    at = data.rindex(b"PK\x01\x02", 0, data.rindex(b"saved_model.pb")) + 16
    path.write_bytes(data[:at] + bytes(8) + data[at + 8 :])
    with pytest.raises(tf2jax.DataLossError, match="has 0 of its"):
        tf2jax.load(path)


def test_a_compressed_tar_is_read_up_to_its_checksum(served, tmp_path):
    tar = (tmp_path / shutil.make_archive(tmp_path / "m", "tar", served / "9")).read_bytes()
    stored = gzip.compress(tar + bytes(1 << 18), compresslevel=0)
    (tmp_path / "m.tgz").write_bytes(stored.replace(b"\x03Mul", b"\x03Sub"))
    with pytest.raises(tf2jax.DataLossError, match="CRC"):
        tf2jax.load(tmp_path / "m.tgz")


def test_a_damaged_tar_header_is_not_the_end(served, tmp_path):
    path = tmp_path / shutil.make_archive(tmp_path / "m", "tar", served / "9")
    with tarfile.open(path) as tar:
        at, data = tar.getmembers()[-1].offset, path.read_bytes()
    path.write_bytes(data[:at] + b"?" + data[at + 1 :])
    with pytest.raises(tf2jax.DataLossError, match="header"):
        tf2jax.load(path)


def test_a_pytorch_file_is_named(tmp_path):
    path = pack(pack(tmp_path / "m.zip", "m/data.pkl"), "m/data/0")
    with pytest.raises(tf2jax.DataLossError, match="PyTorch"):
        tf2jax.load(path)


def test_a_keras_file_is_named(tmp_path):
    path = pack(pack(tmp_path / "m.zip", "config.json"), "model.weights.h5")
    with pytest.raises(tf2jax.DataLossError, match=r"model\.export"):
        tf2jax.load(path)
