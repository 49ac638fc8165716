"""Damaged inputs load or raise our own errors. `python -m bench.fuzz` tries many more."""

import warnings

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import scaling_graph
from tests.building import Terse
from tests.safety.fixtures import frozen_graph, write_tf2_model
from tests.safety.targets import TARGETS, is_accepted
from tf2jax.formats import checkpoint_v1
from tf2jax_protos.tensor_pb2 import TensorProto


@pytest.mark.parametrize("mode", ["numpy"], indirect=True)
@pytest.mark.parametrize("name", TARGETS)
def test_damage_raises_only_our_errors(tmp_path, mode, name):
    attempt = TARGETS[name](tmp_path)
    assert {is_accepted(attempt, seed) for seed in range(200)} == {True, False}


def test_an_array_header_that_upsets_the_tokenizer(tmp_path):
    assert not is_accepted(TARGETS["arrays"](tmp_path), 58545)


def load(graph_def, folder):
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
    return tf2jax.load(folder)


@pytest.mark.parametrize("op", ["Enter", "Merge", "LoopCond", "Switch", "NextIteration", "Exit"])
def test_a_loop_whose_frame_lacks_inputs(g, tmp_path, op):
    [y] = g.tf1_loop([0], lambda i: g.Less(i, 3), lambda i: [g.AddV2(i, 1)])
    graph_def = g.graph.to_graph_def()
    next(node for node in graph_def.node if node.op == op).ClearField("input")
    with pytest.raises(tf2jax.InvalidArgumentError):
        load(graph_def, tmp_path).run([y.name])


def test_an_attr_placeholder_outside_a_function(g, tmp_path):
    y, graph_def = g.const(1), g.graph.to_graph_def()
    graph_def.node[0].attr["value"].placeholder = "T"
    with pytest.raises(tf2jax.InvalidArgumentError, match="placeholder"):
        load(graph_def, tmp_path).run([y.name])


def test_half_a_complex_number_in_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(
        checkpoint_v1, "encode_value_list", lambda *_: TensorProto(scomplex_val=[1])
    )
    tf2jax.Context().ops.Save(str(tmp_path / "v1"), ["c"], [np.complex64([1])])
    with pytest.raises(tf2jax.DataLossError):
        tf2jax.CheckpointReader(tmp_path / "v1").get_tensor("c")


def point_outside_the_tree(meta_graph):
    meta_graph.object_graph_def.nodes[0].children[0].node_id = 99


def restore_from_a_cycle(meta_graph):
    for function in meta_graph.graph_def.library.function:
        for node in function.node_def:
            if node.op == "Identity" and "traced_restore" in function.signature.name:
                node.input[:] = [f"{node.name}:output:0"]


@pytest.mark.parametrize("damage", [point_outside_the_tree, restore_from_a_cycle])
def test_a_damaged_model_without_signatures(tmp_path, damage):
    model = write_tf2_model(tmp_path / "model")
    del model.meta_graphs[0].signature_def["serving_default"]
    damage(model.meta_graphs[0])
    (tmp_path / "model/saved_model.pb").write_bytes(model.SerializeToString())
    with warnings.catch_warnings(action="ignore"), pytest.raises(tf2jax.Error):
        tf2jax.load(tmp_path / "model")


@pytest.mark.parametrize(
    "fields", [{"type": "kind"}, {"has_minimum": True}, {"allowed_values": {"i": 1}}]
)
def test_a_function_that_declares_an_attr_wrongly(tmp_path, fields):
    graph_def = frozen_graph()
    [attr, _] = graph_def.library.function[-1].signature.attr
    attr.MergeFrom(type(attr)(**fields))
    with pytest.raises(tf2jax.InvalidArgumentError, match="declared wrongly"):
        load(graph_def, tmp_path).run(["result"], {"x": [[1, 2]]})


def test_a_handle_is_fed_beside_the_output_of_an_unknown_op(g, tmp_path):
    variable, start = g.variable(1.0)
    y = g.ReadVariableOp(g.input("handle", tf2jax.resource), dtype="float32", after=[start])
    graph_def = g.graph.to_graph_def()
    graph_def.node.add(name="odd", op="Mystery")
    session = load(graph_def, tmp_path).session
    [handle] = session.run([variable.name])
    assert session.run([y.name], {"handle": handle, "odd": 1}) == [1]
    with pytest.raises(tf2jax.InvalidArgumentError, match="that an earlier run fetched"):
        session.run([y.name], {"handle": b"a path", "odd": 1})


def test_the_shape_of_a_variable_is_a_placeholder(g):
    y, graph_def = g.read(g.variable(1.0)[0]), g.graph.to_graph_def()
    next(node for node in graph_def.node if node.name == "v").attr["shape"].placeholder = "S"
    graph = tf2jax.Graph()
    graph.import_graph_def(graph_def)
    assert graph.get_tensor_shape(y.name) == tf2jax.Shape()


@pytest.mark.parametrize(
    ("name", "value"),
    [("_sources", 0), ("_sources", (0, 0)), ("_targets", "a"), ("_hidden", -9), ("_node", 1)],
)
def test_a_gradient_with_damaged_notes(tmp_path, name, value):
    g = Terse(tf2jax.Graph())
    x = g.input()
    [dx] = g.graph.add_gradients([g.Neg(x)], [x])
    dx.operation.set_attr(name, value)
    with pytest.raises(tf2jax.InvalidArgumentError, match=name):
        load(g.graph.to_graph_def(), tmp_path).run([dx.name], {"x": 1})


def test_a_stray_byte_in_an_enum_name(tmp_path):
    text = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: \xff } } }'
    (tmp_path / "graph.pbtxt").write_bytes(text)
    with pytest.raises(tf2jax.DataLossError):
        tf2jax.load(tmp_path / "graph.pbtxt")


def test_assigning_to_what_is_no_variable(tmp_path):
    graph_def = scaling_graph().to_graph_def()
    next(node for node in graph_def.node if node.name == "double").input[:] = ["x", "x"]
    with pytest.raises(tf2jax.InvalidArgumentError, match="must be a variable"):
        load(graph_def, tmp_path).run(["double:0"], {"x": [[1, 2]]})


def test_a_loop_body_that_uses_the_exit_side_of_its_switch(g):
    [y] = g.tf1_loop([0], lambda i: g.Less(i, 3), lambda i: [g.Neg(i.operation.outputs[0])])
    with pytest.raises(tf2jax.InvalidArgumentError, match="no value inside the loop"):
        tf2jax.Session(g.graph).run([y])
