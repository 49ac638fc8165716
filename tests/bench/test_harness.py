import json
import sys

import numpy as np
import pytest

import tf2jax
from bench import race, weightless, worker
from bench.cases import Case, relative_error
from bench.engines import OURS, ours
from tf2jax.formats.attrs import tensor_value

RECIPE = weightless.Recipe(seed=7, scale=0.5)
WEIGHTS = RECIPE.draw((100, 50))


@pytest.fixture
def graph():
    graph = tf2jax.Graph()
    x = graph.new_operation("Placeholder", "x").set_attr("dtype", tf2jax.float32).finish()
    weights = graph.new_operation("Const", "weights").set_attr("dtype", tf2jax.float32)
    weights = weights.set_attr("value", tensor_value(WEIGHTS)).finish()
    product = graph.new_operation("MatMul", "y").add_input(x.outputs[0])
    product.add_input(weights.outputs[0]).finish()
    return graph


@pytest.fixture
def case(graph, tmp_path):
    folder = tmp_path / "dense" / "batch1"
    folder.mkdir(parents=True)
    (folder.parent / "model.pb").write_bytes(graph.to_graph_def().SerializeToString())
    np.savez(folder / "inputs.npz", x=np.ones((1, 100), np.float32))
    np.savez(folder / "expected.npz", y=WEIGHTS.sum(0, keepdims=True))
    names = {"inputs": {"x:0": "x"}, "outputs": {"y:0": "y"}}
    (folder / "case.json").write_text(
        json.dumps({"kind": "graphdef", "model": "../model.pb"} | names)
    )
    return Case.read(folder)


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([1.0, -4.5], [1.0, -4.0], 0.125),
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 2.0], 0.5),
        ([np.nan, 1.0], [1.0, 1.0], np.inf),
        ([[1.0]], [1.0], np.inf),
        ([10**9], [10**9 + 1], np.inf),
        ([b"a"], [b"a"], 0),
    ],
)
def test_relative_error(got, want, error):
    assert relative_error({"y": np.array(got)}, {"y": np.array(want)}) == error


def test_race_times_what_runs_and_shows_what_does_not(case, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "CACHE", tmp_path)
    pythons = dict.fromkeys([OURS, "absent"], sys.executable)
    workers = race.race("dense", case, pythons, rounds=2, seconds=0.01)
    assert len(workers[OURS].rounds) == 2 and workers[OURS].is_close
    assert "cannot run: KeyError" in race.report("dense", workers)
    assert race.check_command(case)[1]
    assert not case.check({"y:0": case.expected()["y:0"] * 1.001})[1]


def test_weightless_copy_is_small_and_gives_the_same_outputs(graph, case, tmp_path, monkeypatch):
    monkeypatch.setattr(weightless, "FOLDER", tmp_path / "exported")
    recipes = {weightless.digest(WEIGHTS.tobytes()): RECIPE}
    weightless.write_stripped(graph.to_graph_def(), recipes, case.folder.parent)
    weightless.export(case.folder.parent)
    assert sum(path.stat().st_size for path in weightless.FOLDER.rglob("*.*")) < WEIGHTS.nbytes / 10
    weightless.restore(weightless.FOLDER / "dense", tmp_path / "restored")
    restored = Case.read(tmp_path / "restored" / "batch1")
    assert case.check(ours(restored)(restored.feeds()))[1]
