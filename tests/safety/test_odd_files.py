"""Incomplete downloads, wrong paths and unusual arrays, as users bring them."""

import shutil

import numpy as np
import pytest

import tf2jax
from tests.safety.fixtures import SPIRALS

INDEX, DATA = "variables/variables.index", "variables/variables.data-00000-of-00001"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n"
POINTS = np.float32([[0.5, 0], [0, 0.5]])


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SPIRALS, tmp_path / "[a] * é")


def arms(path, **options):
    return tf2jax.load(path, **options).signatures.default(points=POINTS)["arm"].tolist()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *[(name, POINTER, "git lfs pull") for name in ("saved_model.pb", INDEX, DATA)],
        ("saved_model.pb", b"", "empty"),
        (INDEX, b"", "empty"),
        (DATA, b"", "cut short"),
        ("saved_model.pb", None, "no saved_model.pb"),
        (INDEX, None, "no variables/variables.index .* whole folder"),
        (DATA, None, "data-00000-of-00001: No such file"),
    ],
)
def test_an_incomplete_download_says_what_is_missing(folder, name, content, message):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(tf2jax.Error, match=message):
        arms(folder)


def test_a_lone_graph_runs_once_it_is_given_its_checkpoint(folder):
    shutil.rmtree(folder / "variables")
    with pytest.raises(tf2jax.FailedPreconditionError, match="checkpoint="):
        arms(folder / "saved_model.pb")
    assert arms(folder / "saved_model.pb", checkpoint=SPIRALS / INDEX) == [0, 1]


@pytest.mark.parametrize("name", [INDEX, DATA, "variables", "variables/variables"])
def test_a_checkpoint_is_no_model(folder, name):
    with pytest.raises(tf2jax.Error, match=r"checkpoint.* no graph"):
        tf2jax.load(folder / name)


@pytest.mark.parametrize("path", ["a\0/b", 3])
def test_what_is_no_path_is_refused(path):
    model = tf2jax.load(SPIRALS)
    for use in (
        tf2jax.load,
        tf2jax.CheckpointReader,
        model.save_checkpoint,
        model.export,
        lambda path: tf2jax.load(SPIRALS, checkpoint=path),
        lambda path: tf2jax.load(SPIRALS, allow_read=path),
    ):
        with pytest.raises(tf2jax.InvalidArgumentError, match="the path"):
            use(path)


def test_a_chunked_saved_model_is_named(folder):
    (folder / "saved_model.pb").rename(folder / "saved_model.cpb")
    with pytest.raises(tf2jax.UnimplementedError, match="chunked"):
        tf2jax.load(folder)


def test_arrays_of_any_layout(g, mode, tmp_path):
    x = g.input(shape=(2, 2))
    y = g.Neg(x, name="y")
    (tmp_path / "graph.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    model, session, context = tf2jax.load(tmp_path), tf2jax.Session(g.graph), tf2jax.Context()
    plain = np.float32([[1, 2], [3, 4]])
    for value in (
        plain.astype(">f4"),
        plain.T,
        plain[::-1],
        np.broadcast_to(plain[0], (2, 2)),
        np.frombuffer(b"." + plain.tobytes(), np.float32, offset=1).reshape(2, 2),
        plain.tolist(),
        list(plain.astype(">f4")),
    ):
        for result in (
            model.run(["y"], {"x": value})[0],
            session.run([y], {x: value})[0],
            session.make_callable([y], [x])(value)[0],
            context.ops.Neg(np.asarray(value)).numpy(),
        ):
            np.testing.assert_array_equal(result, np.negative(value))


@pytest.mark.parametrize("values", [(np.float64([1]),), (), (1, 2)])
def test_a_callable_checks_its_values(g, values):
    x = g.input()
    with pytest.raises(tf2jax.InvalidArgumentError):
        tf2jax.Session(g.graph).make_callable([g.Neg(x)], [x])(*values)
