import numpy as np
import pytest

import tf2jax
from tf2jax import InvalidArgumentError, Session
from tf2jax_protos.config_pb2 import ConfigProto

ONE = np.float32(1)


def test_only_ancestors_run_and_fetches_may_repeat(g):
    y = g.Neg(g.input())
    g.Neg(g.input("never_fed"))
    assert Session(g.graph).run([y, y.name], {"x:0": 2.0}) == [-2, -2]


def test_interior_tensors_can_be_fed(g):
    middle = g.Neg(g.input())
    assert Session(g.graph).run([g.Square(middle)], {middle: 3.0}) == [9]


def test_feed_shapes_are_not_checked_against_placeholders(g):
    [y] = Session(g.graph).run([g.Neg(g.input(shape=[2]))], {"x": np.ones(3, np.float32)})
    assert y.tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    ("fetches", "feeds", "message"),
    [
        (["y"], {}, "feed 'x:0'"),
        (["y"], {"x": np.int32(1)}, "expected float32"),
        (["y"], {"x": ONE, "x:0": ONE}, "fed twice"),
        (["x"], {"x": ONE}, "both fed and fetched"),
        (["switch:0"], {"x": ONE}, "not taken"),
        ([], {}, "at least one"),
        (["elsewhere"], {"x": ONE}, "no device"),
        (["missing"], {}, "no node 'missing'"),
        ("y", {}, "lists"),
    ],
)
def test_bad_requests(g, fetches, feeds, message):
    x = g.input()
    g.Neg(x, name="y")
    g.Neg(x, name="elsewhere", device="/device:GPU:9")
    g.Switch(x, True, name="switch")
    with pytest.raises(InvalidArgumentError, match=message):
        Session(g.graph).run(fetches, feeds)


def test_soft_placement_ignores_absent_devices(g):
    y = g.Neg(1.0, device="/job:ps/task:3/gpu:7")
    assert Session(g.graph, soft_placement=True).run([y]) == [-1]
    assert Session(g.graph, config=ConfigProto(allow_soft_placement=True)).run([y]) == [-1]


def test_variables_belong_to_their_session(g):
    v, initialize = g.variable(1.0)
    first, second = Session(g.graph), Session(g.graph)
    first.run([], targets=[initialize])
    assert first.run([g.read(v)]) == [1]
    with pytest.raises(tf2jax.FailedPreconditionError, match="'v' has no value"):
        second.run([g.read(v)])


def test_later_nodes_run_and_state_is_kept(g):
    v, initialize = g.variable(1.0)
    session = Session(g.graph)
    session.run([], targets=[initialize])
    assert session.run([g.read(v, after=[g.AssignAddVariableOp(v, 2.0)])]) == [3]


def test_edits_to_existing_nodes_take_effect(g):
    y = g.Neg(1.0)
    session = Session(g.graph)
    assert session.run([y]) == [-1]
    g.graph.update_edge(g.const(5.0), y.operation, 0)
    assert session.run([y]) == [-5]


def test_reset_forgets_variables(g):
    v, initialize = g.variable(1.0)
    session, value = Session(g.graph), g.read(v)
    session.run([], targets=[initialize])
    session.reset()
    with pytest.raises(tf2jax.FailedPreconditionError):
        session.run([value])


def test_closing(g):
    y, session = g.Neg(1.0), Session(g.graph)
    run = session.make_callable([y])
    session.close()
    session.close()
    for call in run, lambda: session.run([y]):
        with pytest.raises(tf2jax.CancelledError):
            call()


def test_bad_options(g):
    with pytest.raises(InvalidArgumentError, match="ConfigProto"):
        Session(g.graph, config=b"\xff\xff")
    with pytest.raises(InvalidArgumentError, match="choices are CPU:0"):
        Session(g.graph, device="CPU:99")
    with pytest.raises(InvalidArgumentError, match="choices are default"):
        Session(g.graph, precision="double")
    with pytest.raises(tf2jax.NotFoundError):
        Session(g.graph, target="nowhere://")


def test_device_count(g):
    session = Session(g.graph, device="cpu:2", config=ConfigProto(device_count={"CPU": 3}))
    names = [device.name for device in session.list_devices() if device.type == "CPU"]
    assert names == [f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in range(3)]
    assert session.device.name == names[2]
    assert session.run([g.Neg(g.input(), device="/cpu:1")], {"x": 1.0}) == [-1]


def test_results_and_feeds_are_not_shared(g, mode):
    x = g.input()
    v, _ = g.variable(0.0)
    session, value = Session(g.graph), np.ones(64, np.float32)
    [same] = session.run([g.Identity(x)], {x: value}, [g.AssignVariableOp(v, x)])
    value[:] = 2
    [stored] = session.run([read := g.read(v)])
    stored[:] = 3
    assert same.tolist() == session.run([read])[0].tolist() == [1] * 64


class TestPartialRun:
    @pytest.fixture
    def handle(self, g):
        """(a + 2) + b, where computing a + 2 also counts."""
        v, initialize = g.variable(0)
        plus_two = g.AddV2(g.input("a"), 2.0, name="plus_two", after=[g.AssignAddVariableOp(v, 1)])
        g.AddV2(plus_two, g.input("b"), name="sum")
        self.session, self.count = Session(g.graph), g.read(v)
        self.session.run([], targets=[initialize])
        return self.session.partial_run_setup(["plus_two", "sum"], ["a", "b"])

    def test_each_node_runs_once(self, handle):
        assert handle.run(["plus_two"], {"a": 1.0}) == [3]
        assert handle.run(["sum"], {"b": 4.0}) == [7]
        assert self.session.run([self.count]) == [1]
        with pytest.raises(InvalidArgumentError, match="finished"):
            handle.run(["sum"])

    def test_a_fetch_may_follow_its_consumer(self, handle):
        assert handle.run(["sum"], {"a": 1.0, "b": 4.0}) == [7]
        assert handle.run(["plus_two"]) == [3]
        assert self.session.run([self.count]) == [1]

    def test_misuse_loses_nothing(self, handle):
        for fetches, feeds in (["sum"], {"a": 1.0}), (["v"], {}), ([], {"plus_two": 1.0}):
            with pytest.raises(InvalidArgumentError):
                handle.run(fetches, feeds)
        assert handle.run(["plus_two"], {"a": 1.0}) == [3]
        for fetches, feeds in (["plus_two"], {}), (["sum"], {"a": 1.0, "b": 1.0}):
            with pytest.raises(InvalidArgumentError, match="used before"):
                handle.run(fetches, feeds)
