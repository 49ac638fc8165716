import numpy as np
import pytest

import tf2jax
from tests.ops.dsl import normal
from tf2jax.formats.attrs import decode_attr
from tf2jax.formats.frozen_graphs import read_frozen_graph

WEIGHTS = normal(64, 64)


@pytest.fixture
def graph_def(g):
    g.MatMul(g.input(), g.const(WEIGHTS, name="w"), name="y")
    g.const(np.array([b"word"] * 2000, object), name="words")
    return g.graph.to_graph_def()


def write(tmp_path, data):
    (tmp_path / "model.pb").write_bytes(data)
    return str(tmp_path / "model.pb")


def test_the_device_shares_the_array_that_was_read(tmp_path, graph_def, compiles):
    model = tf2jax.load(write(tmp_path, graph_def.SerializeToString()))
    [y] = model.run(["y:0"], {"x:0": np.eye(64, dtype=np.float32)})
    np.testing.assert_array_equal(y, WEIGHTS)
    array = model.graph.operation_by_name("w").attrs["value"].array
    assert compiles[0]._engine.place(array).unsafe_buffer_pointer() == array.ctypes.data
    written = {node.name: node for node in model.graph.to_graph_def().node}
    np.testing.assert_array_equal(decode_attr(written["w"].attr["value"]).array, WEIGHTS)
    assert len(written["words"].attr["value"].tensor.string_val) == 2000


def test_a_weight_does_not_go_to_another_node_of_its_name(tmp_path, graph_def):
    graph_def.node.insert(0, type(graph_def.node[0])(name="w", op="NoOp"))
    assert read_frozen_graph(write(tmp_path, graph_def.SerializeToString())) is None


def test_anything_irregular_is_left_to_protobuf(tmp_path, graph_def):
    whole = graph_def.SerializeToString()
    assert list(read_frozen_graph(write(tmp_path, whole)).weights) == ["w"]
    [weights] = [node for node in graph_def.node if node.name == "w"]
    weights.attr["value"].tensor.tensor_shape.dim[0].size = 65
    for data in b"", whole[:5000], str(graph_def).encode(), graph_def.SerializeToString():
        assert read_frozen_graph(write(tmp_path, data)) is None
