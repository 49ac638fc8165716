from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tests.devices.helpers import all_reduce, compiled_on, cpu, xla_device
from tf2jax import InvalidArgumentError, Session

X = np.arange(6, dtype=np.float32)


def ref_variable(g, value, device, name):
    v = g.VariableV2(dtype="float32", shape=np.shape(value), device=device, name=name)
    return v, g.Assign(v, value).operation


def test_towers_run_on_their_devices(g, compiles):
    x = g.input()
    towers = [g.Mul(g.Square(x, device=cpu(at)), float(at), device=cpu(at)) for at in (1, 2, 3)]
    [y] = Session(g.graph).run([g.AddN(*towers)], {x: X})
    assert y.tolist() == (6 * X * X).tolist()
    assert compiled_on(compiles) == [[0], [1], [2], [3]]


def test_variables_on_two_devices_in_one_run(g):
    a, b = (g.VarHandleOp(dtype="float32", shape=[6], name=f"v{n}", device=cpu(n)) for n in (1, 2))
    session = Session(g.graph)
    session.run([], targets=[g.AssignVariableOp(a, X), g.AssignVariableOp(b, X)])
    steps = [g.AssignAddVariableOp(a, g.Neg(g.read(b), device="/cpu:3"), device="/cpu:0")]
    steps.append(g.AssignAddVariableOp(b, g.Square(g.read(b, after=steps))))
    found = session.run([g.read(a, after=steps), g.read(b, after=steps)])
    np.testing.assert_array_equal(found, [0 * X, X + X * X])
    held = {name: xla_device(v.value) for (_, name), v in session.resources.items()}
    assert held == {"v1": 1, "v2": 2}


def test_a_ref_is_read_where_and_when_it_is_used(g, mode):
    v, initialize = ref_variable(g, X, "/cpu:1", "v")
    before = g.Neg(g.Identity(v, device="/cpu:1"), device="/cpu:2")
    bumped = g.AssignAdd(v, X + 1, device="/cpu:3", after=[before.operation])
    after = g.Neg(bumped, device="/cpu:2")
    last = g.AssignAdd(v, after)
    session = Session(g.graph)
    session.run([], targets=[initialize])
    found = session.run([v, before, after], targets=[last.operation])
    np.testing.assert_array_equal(found, [0 * X, -X, -2 * X - 1])


def test_a_tf1_conditional_and_loop_each_stay_whole(g):
    x, flag = g.input(), g.input("flag", bool)
    square = g.Square(x, device="/cpu:1")
    no, yes = g.Switch(square, flag)[0], g.Switch(square, g.Identity(flag, device="/cpu:3"))[1]
    merged, _ = g.Merge(g.Neg(no, device="/cpu:2"), g.Sqrt(yes, device="/cpu:3"))
    _, y = g.tf1_loop(
        [0, merged],
        lambda i, y: g.Less(i, 3, device="/cpu:1"),
        lambda i, y: [g.AddV2(i, 1), g.AddV2(y, y, device="/cpu:2")],
    )
    session, z = Session(g.graph), g.Neg(y, device="/cpu:3")
    assert session.run([z], {x: 3.0, flag: True}) + session.run([z], {x: 3.0, flag: False}) == [
        -24,
        72,
    ]
    with pytest.raises(InvalidArgumentError, match="not taken"):
        session.run([no, z], {x: 3.0, flag: True})


def test_strings_tables_and_lists_cross_devices(g):
    table = g.MutableHashTableV2(key_dtype="string", value_dtype="float32", device="/cpu:1")
    key = g.AsString(g.Neg(g.input("n", "int32"), device="/cpu:2"), device="/cpu:3")
    insert = g.LookupTableInsertV2(table, key, 5.0)
    found = g.LookupTableFindV2(table, b"-7", 0.0, after=[insert])
    empty = g.EmptyTensorList(np.int32([]), -1, element_dtype="float32", device="/cpu:3")
    items = g.TensorListPushBack(empty, found, device="/cpu:2")
    y = g.TensorListStack(items, np.int32([]), element_dtype="float32")
    assert Session(g.graph).run([y], {"n": 7})[0].tolist() == [5]


def test_a_partial_run_spans_devices(g):
    a, b = g.input("a"), g.input("b")
    first = g.AddV2(a, 2.0, device="/cpu:1")
    second = g.AddV2(g.Neg(first, device="/cpu:3"), b, device="/cpu:2")
    run = Session(g.graph).partial_run_setup([first, second], [a, b])
    assert run.run([first], {a: 1.0}) + run.run([second], {b: 10.0}) == [3, 7]


def test_graph_gradients_span_devices():
    g = Terse(tf2jax.Graph())
    x = g.input()
    noise = g.RandomUniform([6], dtype="float32", device="/cpu:2")
    y = g.Mul(g.Square(x, device="/cpu:1"), noise, device="/cpu:3")
    [dx] = g.graph.add_gradients([y], [x])
    drawn, found = Session(g.graph).run([noise, dx], {x: X})
    np.testing.assert_allclose(found, 2 * X * drawn, rtol=1e-6)


def test_an_absent_device_needs_soft_placement(g):
    y = g.Neg(g.Neg(g.input(), device="/cpu:9"), device="/cpu:1")
    with pytest.raises(InvalidArgumentError, match="no device"):
        Session(g.graph).run([y], {"x": 1.0})
    assert Session(g.graph, soft_placement=True).run([y], {"x": 1.0}) == [1]


class TestCollectives:
    def test_members_wait_for_one_another_and_for_nothing_else(self, g):
        """Each tower reads a central variable before its collective, and writes it afterwards."""
        v, initialize = ref_variable(g, 1.0, "/cpu:0", "v")
        first = g.Mul(v, g.input(), device="/cpu:1")
        second = g.Neg(g.Square(g.Mul(first, v, device="/cpu:2"), device="/cpu:1"), device="/cpu:2")
        sums = [all_reduce(g, y, device=y.operation.device) for y in (first, second)]
        again = [all_reduce(g, y, instance=2, device=y.operation.device) for y in sums]
        steps = [g.AssignAdd(v, g.Neg(y, device=y.operation.device)) for y in again]
        session = Session(g.graph)
        session.run([], targets=[initialize])
        assert session.run([*steps, *sums], {"x": 3.0}) == [25, 25, -6, -6]

    def test_a_failed_member_frees_the_others_and_the_next_run_works(self, g):
        x = g.input()
        inputs = x, g.CheckNumerics(x, message="bad", device="/cpu:2")
        sums = [all_reduce(g, y, device=cpu(at)) for at, y in enumerate(inputs)]
        session = Session(g.graph)
        with pytest.raises(InvalidArgumentError, match="bad"):
            session.run(sums, {x: np.nan})
        assert session.run(sums, {x: 2.0}) == [4, 4]

    def test_runs_at_the_same_time_keep_to_their_own_members(self, g):
        x, session = g.input(), Session(g.graph)
        terms = [g.Mul(x, factor, device=cpu(at)) for at, factor in enumerate([1.0, 1000.0])]
        sums = [all_reduce(g, y, device=y.operation.device) for y in terms]
        with ThreadPoolExecutor(4) as threads:
            found = threads.map(lambda n: session.run(sums, {x: float(n)}, timeout=60), range(200))
        assert list(found) == [[1001 * n] * 2 for n in range(200)]

    def test_members_may_be_in_different_runs(self, g):
        x, session = g.input(), Session(g.graph)
        sums = [all_reduce(g, x, device=cpu(at)) for at in (0, 0, 1, 1)]
        with ThreadPoolExecutor(4) as threads:
            found = threads.map(
                lambda y, value: session.run([y], {x: value}, timeout=60), sums, [1, 1, 4, 4]
            )
        assert list(found) == [[5]] * 4

    def test_members_that_fall_back_to_one_device_still_meet(self, g):
        sums = [all_reduce(g, at + 1.0, device=f"/cpu:{at + 8}") for at in range(2)]
        assert Session(g.graph, soft_placement=True).run(sums) == [3, 3]

    @pytest.mark.parametrize("version", [1, 2])
    def test_keys_can_be_used_again_only_in_order(self, g, version):
        def reduce(x, **options):
            if version == 1:
                return all_reduce(g, x, **options)
            return g.CollectiveReduceV2(x, 2, 1, 1, merge_op="Add", final_op="Id", **options)

        firsts = [reduce(at + 1.0, device=cpu(at)) for at in range(2)]
        seconds = [reduce(10.0, device=y.operation.device, after=[y.operation]) for y in firsts]
        assert Session(g.graph).run(firsts + seconds) == [3, 3, 20, 20]
        with pytest.raises(InvalidArgumentError, match="instance_key of its own"):
            Session(g.graph).run(firsts + [reduce(10.0, device=cpu(at)) for at in range(2)])

    def test_a_missing_member_meets_a_timeout(self, g):
        session = Session(g.graph)
        with pytest.raises(tf2jax.DeadlineExceededError, match="only 1 of its group of 2"):
            session.run([all_reduce(g, 1.0, timeout_seconds=0.05)])
        with pytest.raises(tf2jax.DeadlineExceededError):
            session.run([all_reduce(g, 1.0)], timeout=0.1)


class TestLoading:
    def load(self, g, tmp_path, devices, **options):
        y = g.input()
        for at, device in enumerate(devices):
            y = g.AddV2(g.Square(y, device=device), 1.0, name=f"y{at}")
        (tmp_path / "model.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
        [found] = tf2jax.load(tmp_path / "model.pb", **options).run(["y1"], {"x": 2.0})
        assert found == 26

    def test_the_default_device_and_absent_ones_split_nothing(self, g, tmp_path, compiles):
        self.load(g, tmp_path, ["/cpu:0", "/job:worker/task:1/gpu:3"])
        assert compiled_on(compiles) == [[0]]

    def test_a_chosen_device_runs_everything(self, g, tmp_path, compiles):
        self.load(g, tmp_path, ["/cpu:0", "/cpu:1"], device="cpu:2")
        assert compiled_on(compiles) == [[2]]

    def test_devices_that_exist_are_used(self, g, tmp_path, mode, compiles):
        self.load(g, tmp_path, ["/cpu:0", "/cpu:3"])
        assert compiled_on(compiles) == [[0], [0], [3]] * (mode == "compiled")
