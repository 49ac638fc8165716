"""What keeps large models in proportion. `python -m bench.scaling` measures it."""

import gc
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest

import tf2jax
from bench import scaling, soak
from tests.api.model_files import write_checkpoint
from tests.safety.fixtures import SPIRALS
from tf2jax.compiler import partition
from tf2jax.ops.sealed import is_sealed, seal


def test_a_long_region_is_compiled_in_pieces(tmp_path, monkeypatch, compiles):
    def run():
        model = tf2jax.load(tmp_path / "graph.pb", checkpoint=tmp_path / "weights")
        return model.run(["y"], {"x": x})[0]

    scaling.write_transformer(tmp_path, 0.008)
    x = np.random.default_rng(0).standard_normal((2, 3, scaling.WIDTH), np.float32)
    whole = run()
    assert len(compiles) == 1
    monkeypatch.setattr(partition, "MAX_CPU_REGION_NODES", 60)
    np.testing.assert_allclose(run(), whole, atol=1e-5)
    assert len(compiles) > 5


def test_a_model_holds_each_weight_once(g, tmp_path):
    value = np.ones(1 << 22, np.float32)
    weight = g.read(g.VarHandleOp(name="w", dtype=value.dtype, shape=value.shape), name="y")
    g.Sum(g.Mul(weight, g.input()), 0, name="total")
    (tmp_path / "graph.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    write_checkpoint(tmp_path / "weights", w=value)
    load = tf2jax.load
    tracemalloc.start()
    try:
        model = load(tmp_path / "graph.pb", checkpoint=tmp_path / "weights")
        assert tracemalloc.get_traced_memory()[1] < 1.5 * value.nbytes
        assert model.run(["total"], {"x": 2}) == [2 * value.size]
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
        assert sum(trace.size for trace in traces) < 1.5 * value.nbytes
    finally:
        tracemalloc.stop()
    model.run(["y"])[0][:] = 2
    assert (model.run(["y"])[0] == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, ml_dtypes.bfloat16])
def test_only_a_whole_sealed_array_is_trusted(dtype):
    sealed = seal(np.ones((2, 3), dtype))
    assert (sealed.dtype, sealed.tolist()) == (dtype, [[1] * 3] * 2)
    assert is_sealed(sealed) and is_sealed(sealed.ravel())
    read_only = np.broadcast_to(np.ones(6, dtype), (6,))
    assert not any(map(is_sealed, [sealed[0], sealed.T, sealed.copy(), read_only]))
    with pytest.raises(ValueError, match="WRITEABLE"):
        sealed.flags.writeable = True


def test_closing_frees_a_model_that_is_still_referred_to(compiles):
    with tf2jax.load(SPIRALS) as model:
        model.signatures.default(points=[[1, 2]])
    executable = weakref.ref(compiles.pop())
    gc.collect()
    assert executable() is None
    with pytest.raises(tf2jax.CancelledError):
        model.signatures.default(points=[[1, 2]])


def test_a_short_soak_gives_no_wrong_answer(tmp_path):
    results = soak.Workload(tmp_path).serve(seed=0, calls=300, loads=1)
    assert len(results) == 7 and all(is_right for _, is_right in results)
