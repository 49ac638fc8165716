import numpy as np
import pytest
from google.protobuf import text_format

import tf2jax
from tf2jax import Session
from tf2jax_protos.graph_pb2 import GraphDef


def imported(text):
    graph = tf2jax.Graph()
    graph.import_graph_def(text_format.Parse(text, GraphDef()), validate=False)
    return graph


UNSUPPORTED = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "a" op: "Mystery" input: "x" }
node { name: "b" op: "PyFunc" input: "x"
       attr { key: "token" value { s: "t" } }
       attr { key: "Tin" value { list { type: DT_FLOAT } } }
       attr { key: "Tout" value { list { type: DT_FLOAT } } } }
node { name: "sum" op: "AddV2" input: "a" input: "b" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "neg" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "waits" op: "Neg" input: "x" input: "^a" attr { key: "T" value { type: DT_FLOAT } } }
"""


def test_missing_ops_are_reported_together_before_compiling(compiles):
    with pytest.raises(tf2jax.UnimplementedError) as caught:
        Session(imported(UNSUPPORTED)).run(["sum"], {"x": 1.0})
    for part in "'a'", "Mystery", "'b'", "PyFunc", "feed 'b:0'":
        assert part in caught.value.message
    assert not compiles


def test_missing_ops_matter_only_on_the_path():
    session = Session(imported(UNSUPPORTED))
    assert session.run(["neg"], {"x": 1.0}) == [-1]
    assert session.run(["sum"], {"a": 1.0, "b": 2.0}) == [3]
    with pytest.raises(tf2jax.UnimplementedError, match="Mystery"):
        session.run(["waits"], {"x": 1.0})


def test_a_long_chain_needs_no_recursion(g):
    y = g.input()
    for _ in range(5000):
        y = g.Identity(y)
    assert Session(g.graph).run([y], {"x": 1.0}) == [1]


def test_the_retired_placeholder_can_be_fed(g):
    x = g.PlaceholderV2(dtype=np.float32, shape=[])
    assert Session(g.graph).run([g.Neg(x)], {x: 2.0}) == [-2]


def test_a_constant_predicate_hides_the_other_branch(g):
    off, on = g.Switch(g.input(), True)
    unsupported = g.PyFunc(off, token="t", Tout=[np.float32])
    assert Session(g.graph).run(g.Merge(unsupported, g.Neg(on)), {"x": 1.0}) == [-1, 1]


@pytest.mark.parametrize("unsupported", ["PyFunc", "Mystery"])
def test_a_branch_that_cannot_run_fails_only_when_taken(g, mode, unsupported):
    off, on = g.Switch(g.input(), g.input("training", np.bool_))
    callback = g.PyFunc(on, name="augment", token="t", Tout=[np.float32])
    g.Square(g.Merge(g.Neg(off), callback)[0], name="y")
    text = text_format.MessageToString(g.graph.to_graph_def())
    session = Session(imported(text.replace("PyFunc", unsupported)))
    with pytest.raises(tf2jax.UnimplementedError, match=f"'augment' .op {unsupported}"):
        session.run(["y:0"], {"x:0": 3.0, "training:0": True})
    assert session.run(["y:0"], {"x:0": 3.0, "training:0": False}) == [9]


def test_a_tf1_cond_compiles_whole(g, compiles):
    x = g.input()
    off, on = g.Switch(x, g.Greater(x, 0.0))
    y, session = g.Merge(g.Neg(off), g.Square(on))[0], Session(g.graph)
    assert [session.run([y], {x: value})[0] for value in (3.0, -2.0)] == [9, 2]
    assert len(compiles) == 1


def test_a_tf1_loop_compiles_whole(g, compiles):
    _, y = g.tf1_loop(
        [g.input("n", np.int32), g.input()],
        lambda n, y: g.Greater(n, 0),
        lambda n, y: [g.Sub(n, 1), g.Mul(y, 2.0)],
    )
    session = Session(g.graph)
    assert [session.run([y], {"n": n, "x": 1.0})[0] for n in (0, 3, 10)] == [1, 8, 1024]
    assert len(compiles) == 1


def test_a_loop_with_host_ops_still_runs(g, mode):
    [text] = g.tf1_loop(
        [g.const(b"a")], lambda s: g.Less(g.StringLength(s), 5), lambda s: [g.StringJoin(s, s)]
    )
    assert Session(g.graph).run([text]) == [b"a" * 8]


def test_a_ref_travels_through_a_loop(g, mode):
    v = g.VariableV2(dtype=np.int32, shape=[])
    [final] = g.tf1_loop(
        [g.Assign(v, 0)], lambda v: g.Less(v, 7), lambda v: [g.AssignAdd(g.RefIdentity(v), 2)], True
    )
    session = Session(g.graph)
    assert session.run([final]) == session.run([v]) == [8]


def test_an_identity_of_a_ref_sees_later_writes(g, mode):
    """TensorFlow's shares the variable's buffer, and TF1 programs rely on it."""
    v = g.VariableV2(dtype=np.float32, shape=[])
    snapshot, session = g.Identity(v), Session(g.graph)
    session.run([g.Assign(v, 1.0)])
    assert session.run([g.Neg(snapshot, after=[g.AssignAdd(v, 1.0).operation])]) == [-2]


def test_a_tensor_inside_a_loop_cannot_be_fetched(g):
    g.tf1_loop([0], lambda i: g.Less(i, 3), lambda i: [g.AddV2(i, 1, name="inner")])
    with pytest.raises(tf2jax.InvalidArgumentError, match="inside a loop"):
        Session(g.graph).run(["inner"])


def test_a_loop_variable_may_wait_for_another_of_its_loop(g, mode):
    start = g.const(0)
    x, count = g.tf1_loop(
        [g.input(), start], lambda x, _: g.Less(x, 5.0), lambda x, n: [g.Mul(x, 2.0), g.AddV2(n, 1)]
    )
    g.Square(x, name="loss")
    graph_def = g.graph.to_graph_def()
    next(node for node in graph_def.node if node.name == start.operation.name).input.append("^loss")
    session = Session(imported(text_format.MessageToString(graph_def)))
    assert session.run([count.name], {"x": 1.0}) == [3]
    assert session.run(["loss", count.name], {"x": 1.0}) == [64, 3]
