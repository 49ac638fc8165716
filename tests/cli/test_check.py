import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_saved_model
from tests.building import Terse
from tf2jax.api.tools import benchmarking, tensorflow_worker
from tf2jax.api.tools.differences import Tolerance, compare

f32 = np.float32
LOSSY = "--precision bfloat16 --rtol 1e-5"


@pytest.fixture
def nested(g, save):
    """Only the product, which is inside a call, depends on the precision."""
    inner = Terse(tf2jax.Graph())
    x = inner.input()
    kernel = np.random.default_rng(0).normal(size=(64, 64)).astype(f32)
    y = inner.Tanh(inner.MatMul(inner.Abs(x), kernel, name="product"))
    g.graph.library.add(inner.graph.to_function("layer", inputs=[x], outputs=[y]))
    call = g.PartitionedCall(
        g.Neg(g.input(shape=(-1, 64))), f=tf2jax.FunctionRef("layer"), Tout=[f32], name="call"
    )
    g.Identity(g.Unique(g.Reshape(call, [-1]), name="unique")[1], name="ids")
    g.Exp(call, name="y")
    save()


@pytest.mark.parametrize(
    ("value", "reference", "passed"),
    [
        (f32([1, np.nan, np.inf]), f32([1.00001, np.nan, np.inf]), True),
        (f32([1, np.nan]), f32([1, 2]), False),
        (f32([1, 2]), f32([1, np.nan]), False),
        (f32([1, 2]), f32([1, np.inf]), False),
        (f32([1e-9, 2e-9]), f32([2e-9, 1e-9]), False),
        (f32([1, 2, 3.1, -1e9]), f32([1, 2, 3, -1e9]), False),
        (f32([5, 1e-6, 1e-12, 1e-12, 1e-12]), f32([5, 2e-6, 1e-12, 1e-12, 1e-12]), True),
        (f32([1, 1e-6]), np.float64([1, 0]), True),
        (f32([1, 1]), f32([[1, 1]]), False),
        (f32(1), np.int32(1), False),
        (np.int64(2**60), np.int64(2**60 + 1), False),
        (np.complex64(1j), np.complex64(-1j), False),
        (np.array(b"a", object), np.array(b"b", object), False),
        (np.array([b"a"], object), np.array([b"a"]), True),
        (np.array([True]), np.array([False]), False),
        (f32([]), f32([]), True),
    ],
)
def test_what_counts_as_a_difference(value, reference, passed):
    assert compare("y", value, reference, Tolerance()).passed == passed


def test_the_first_divergence_is_found_inside_a_call(nested, cli):
    command = f"check m.pb --fetch y --batch 8 {LOSSY} --against-precision highest"
    result = cli(f"{command} --json", status=3)
    assert result["first_divergence"]["node"] == "call/product"
    assert 1e-4 < result["outputs"][0]["max_error"] < 1 and not result["passed"]
    assert cli(f"{command} --atol 1").endswith("PASSED\n")


def test_a_region_behind_a_host_op_is_checked_as_compiled(g, save, cli):
    rows = g.Reshape(g.Unique(g.input(shape=(512,)))[0], [-1, 64])
    g.MatMul(rows, np.random.default_rng(0).normal(size=(64, 64)).astype(f32), name="y")
    save()
    text = cli(f"check m.pb --fetch y {LOSSY} --against-precision highest", status=3)
    assert "diverges: y (MatMul)" in text


def test_a_recorded_reference_is_checked_again(nested, cli):
    cli("check m.pb --against-precision highest --batch 8 --record ref.npz")
    assert [y["passed"] for y in cli("check m.pb --reference ref.npz --json")["outputs"]] == [1, 1]
    assert "y:0" in cli(f"check m.pb --reference ref.npz {LOSSY}", status=3)


def test_references_for_inner_tensors_place_the_divergence(g, save, cli):
    g.Neg(g.Abs(g.Square(g.input(), name="a"), name="b"), name="c")
    save()
    np.savez("ref.npz", c=f32(np.nan), a=f32(4), b=f32(5))
    text = cli("check m.pb -i 2 --reference ref.npz", status=3)
    assert "First node that diverges: b (Abs)" in text and "got 4.0, expected 5.0" in text
    assert cli("check m.pb -i 2 --reference ref.npz --json", 3)["outputs"][0]["max_error"] == "inf"
    np.savez("ref.npz", c=f32(-4), typo=f32(1))
    assert "the reference has typo" in cli("check m.pb -i 2 --reference ref.npz", status=1)
    np.savez("ref.npz")
    assert "error" in cli("check m.pb -i 2 --reference ref.npz", status=1)


def test_both_sides_start_from_the_saved_state(cli, tmp_path):
    write_saved_model(tmp_path / "saved", scaling_meta_graph())
    cli("check saved --signature double --against-device cpu --record ref.npz")
    assert np.load("ref.npz")["scale"].tolist() == [4, 6]


def test_without_tensorflow(nested, cli, monkeypatch):
    for module in benchmarking, tensorflow_worker:
        monkeypatch.setattr(module, "has_tensorflow", lambda: False)
    assert "TensorFlow is not installed" in cli("check m.pb", status=1)
    result = cli("bench m.pb --calls 7 --batch 3 --json")
    [timing] = result["engines"].values()
    assert (result["batch"], timing["calls"]) == (3, 7)
    assert 0 < timing["fastest"] <= timing["p50"] <= timing["p99"] and timing["compile"] > 0
    assert timing["load"] > 0 and timing["resident_bytes"] > 1e7


def test_a_profile_names_compiled_and_host_nodes(nested, cli):
    text = cli("bench m.pb --calls 1 --batch 32 --no-tensorflow --profile trace.json.gz")
    events = json.loads(gzip.decompress(Path("trace.json.gz").read_bytes()))["traceEvents"]
    assert {"call/product", "unique"} <= {event.get("name") for event in events}
    assert "items a second" in text and "call/product" in text


@pytest.mark.oracle
def test_against_tensorflow(nested, cli, tmp_path):
    result = cli(f"check m.pb --fetch y --batch 8 {LOSSY} --json", status=3)
    assert result["against"].startswith("TensorFlow 2")
    assert result["first_divergence"]["node"] == "call/product"
    write_saved_model(tmp_path / "saved", scaling_meta_graph())
    assert cli("check saved --signature double").endswith("PASSED\n")
    assert len(cli("bench saved --calls 3 --json")["engines"]) == 2
    assert cli.stderr == ""
