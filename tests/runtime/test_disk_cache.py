"""What a later session or process may take from the disk, and what it must build again."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tests.ops.dsl import normal
from tf2jax import Session, sources
from tf2jax.compiler import profiling
from tf2jax.runtime import disk_cache, fingerprint
from tf2jax.runtime.executable import Executable

X = np.float32([[-1, 2], [3, -4]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TF2JAX_CACHE")
    monkeypatch.setenv("TF2JAX_CACHE_DIR", str(tmp_path))
    # Editing the checkout while the tests run should not fail them.
    monkeypatch.setattr(disk_cache, "sources_changed", lambda: False)
    return tmp_path / "regions"


def run(build, x=X, **options):
    g = Terse()
    y = build(g, g.input(dtype=x.dtype))
    return Session(g.graph, "cpu", **options).run([y], {"x": x})[0]


def negate(g, x):
    return g.Neg(x)


def forbid_tracing(monkeypatch):
    monkeypatch.setattr(Executable, "__init__", lambda *args: pytest.fail("it traced"))


def test_other_weights_share_an_entry(monkeypatch):
    run(lambda g, x: g.MatMul(x, normal(64, 2), transpose_b=True))
    forbid_tracing(monkeypatch)
    weights = normal(64, 2) + 1
    got = run(lambda g, x: g.MatMul(x, weights, transpose_b=True))
    np.testing.assert_allclose(got, X @ weights.T, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "choices"),
    [
        (lambda g, x, c: getattr(g, c)(x), ("Neg", "Abs")),
        (lambda g, x, c: g.LeakyRelu(x, alpha=c), (0.25, 0.5)),
        (lambda g, x, c: g.Mul(x, np.float32(c)), (0.0, -0.0)),
        (lambda g, x, c: g.Sub(*[x, g.Abs(x)][::c]), (1, -1)),
        (
            lambda g, x, c: g.Pad(g.Reshape(x, [1] * 8 + [4]), c),
            np.int32([[[0, 0]] * 8 + [p] for p in ([0, 1], [1, 0])]),
        ),
    ],
    ids=["op", "attr", "literal", "wiring", "large compile-time constant"],
)
def test_programs_that_differ_do_not_collide(build, choices):
    first, second = (run(lambda g, x, c=c: build(g, x, c)) for c in choices)
    assert first.tobytes() != second.tobytes()


def test_inputs_and_settings_are_in_the_key(compiles, monkeypatch):
    run(negate)
    run(negate)
    assert len(compiles) == 1
    run(negate, X[0])
    run(negate, X.astype(np.float64))
    run(negate, precision="bfloat16")
    with jax.numpy_rank_promotion("raise"):
        run(negate)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=false")
    run(negate)
    monkeypatch.setattr(fingerprint, "_installation", lambda: "an upgrade")
    run(negate)
    assert len(compiles) == 7


def test_a_fed_shape_is_in_the_key():
    def reshape(g, shape):
        return g.Neg(g.Reshape(normal(24), shape))

    for shape in (4, 6), (6, 4):
        assert run(reshape, np.int32(shape)).shape == shape


def test_restored_regions_update_variables_and_raise(monkeypatch):
    for _ in range(2):
        g = Terse()
        v, initialize = g.variable([1.0, 2.0])
        picked = g.GatherV2([10.0, 20.0], g.input(dtype=np.int32), 0)
        update = g.AssignAddVariableOp(v, picked)
        session = Session(g.graph, "cpu")
        session.run([], {}, [initialize])
        session.run([], {"x": [1, 0]}, [update])
        with pytest.raises(tf2jax.InvalidArgumentError, match="5 is not in"):
            session.run([], {"x": [5, 0]}, [update])
        assert session.run([g.read(v)])[0].tolist() == [21, 12]
        forbid_tracing(monkeypatch)


def test_a_node_that_cannot_be_traced_is_remembered(monkeypatch):
    def grow(g, x):
        [y] = g.tf1_loop([x], lambda y: g.Less(g.Size(y), 9), lambda y: [g.ConcatV2(y, y, 0)])
        return g.Neg(y)

    for _ in range(2):
        np.testing.assert_array_equal(run(grow), -np.tile(X, (4, 1)))
        forbid_tracing(monkeypatch)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", bytes.swapcase])
def test_a_damaged_entry_is_replaced(folder, compiles, damage):
    run(negate)
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(run(negate), -X)
    assert len(compiles) == 2


def test_users_rules_are_not_kept(folder):
    tf2jax.define_op("DiskCacheTriple", inputs=["x: float"], outputs=["y: float"])
    tf2jax.rule("DiskCacheTriple")(lambda x: 3 * x)
    try:
        np.testing.assert_array_equal(run(lambda g, x: g.DiskCacheTriple(x)), 3 * X)
    finally:
        del tf2jax.ops.registry.all_rules()["DiskCacheTriple"]
        tf2jax.graph.op_registry.unregister_op_def("DiskCacheTriple")
    assert not folder.exists()


def test_a_profile_compiles_its_own_regions():
    run(negate)
    with profiling.labelling() as regions:
        run(negate)
    assert len(regions) == 1


def test_nothing_is_kept_once_the_source_has_changed(folder, monkeypatch):
    run(negate)
    monkeypatch.setattr(disk_cache, "sources_changed", sources.sources_changed)
    monkeypatch.setattr(sources, "_imported_at", 0)
    run(negate, X[0])
    assert len(os.listdir(folder)) == 1


def test_it_can_be_off_or_unwritable(tmp_path, monkeypatch):
    monkeypatch.setenv("TF2JAX_CACHE", "off")
    run(negate)
    assert not os.listdir(tmp_path)
    monkeypatch.delenv("TF2JAX_CACHE")
    (tmp_path / "regions").write_text("a file is in the way")
    np.testing.assert_array_equal(run(negate), -X)


_INVERT = """
import numpy as np, tf2jax
from tf2jax.runtime import disk_cache, statistics
disk_cache.sources_changed = lambda: False
[y] = tf2jax.Context("cpu").execute("MatrixInverse", [np.float32([[2, 0], [0, 4]])])
print(y.numpy().tolist(), statistics.totals.compiles)
"""


def test_a_second_process_compiles_nothing_even_for_lapack():
    for count in 1, 0:
        done = subprocess.run([sys.executable, "-c", _INVERT], capture_output=True, text=True)
        assert done.stdout == f"[[0.5, 0.0], [0.0, 0.25]] {count}\n", done.stderr
