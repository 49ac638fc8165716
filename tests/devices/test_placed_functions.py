import threading

import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tests.devices.helpers import all_reduce, compiled_on, cpu, read, xla_device
from tf2jax import InvalidArgumentError, PassGroup
from tf2jax.runtime.plan import Plan

X = np.arange(6, dtype=np.float32)


def define(context, name, build, *dtypes):
    g = Terse(tf2jax.Graph(context.library))
    inputs = [g.input(f"x{at}", dtype) for at, dtype in enumerate(dtypes)]
    context.add_function(g.graph.to_function(name, inputs, build(g, *inputs)))


def test_nodes_run_where_they_are_placed_and_outputs_stay_there(any_context, compiles):
    def build(g, x):
        square = g.Square(x, device="/cpu:2")
        return [g.Identity(square), g.Neg(square, device="/device:CPU:1"), g.Abs(x)]

    define(any_context, "f", build, "float32")
    outputs = any_context.execute("f", [X])
    assert [y.backing_device_name for y in outputs] == [cpu(2), cpu(1), cpu(0)]
    assert [xla_device(y.value) for y in outputs] == [2, 1, 0]
    assert compiled_on(compiles) == [[0], [1], [2]]
    np.testing.assert_array_equal([y.numpy() for y in outputs], [X * X, -X * X, X])


def test_read_on_one_device_double_on_another_and_return_on_a_third(any_context):
    def build(g, v):
        doubled = g.Mul(g.ReadVariableOp(v, dtype="float32"), 2.0, device="/cpu:1")
        return [g.Identity(doubled, device="/cpu:0")]

    define(any_context, "f", build, "resource")
    y = any_context.ops.f(any_context.variable(2.0, device="CPU:2"))
    assert (float(y), y.device.name) == (4, cpu(0))


def test_variables_on_two_devices_in_one_call(any_context, mode):
    @tf2jax.function
    def swap(context, a, b):
        x, y = read(context, a), read(context, b)
        context.ops.AssignVariableOp(a, y + 1.0)
        context.ops.AssignAddVariableOp(b, x, device="CPU:3")
        return read(context, a), read(context, b)

    a, b = any_context.variable(X, device="CPU:1"), any_context.variable(-X * 3, device="CPU:2")
    outputs = swap(any_context, a, b)
    assert [y.device.name for y in outputs] == [cpu(1), cpu(2)]
    np.testing.assert_array_equal([y.numpy() for y in outputs], [1 - 3 * X, -2 * X])
    if mode == "compiled":
        assert [xla_device(each.value.value) for each in (a, b)] == [1, 2]


def test_a_function_on_one_device_is_one_program(context, compiles):
    def build(g, x):
        scaled = g.Mul(x, g.const(2.0, device="/cpu:3"), device="/cpu:0")
        return [g.Neg(g.Abs(scaled, device="/job:ps/task:7"), device="/gpu:5")]

    define(context, "f", build, "float32")
    assert context.ops.f(X).numpy().tolist() == (-2 * X).tolist()
    assert compiled_on(compiles) == [[0]]


def test_colocation_overrides_a_request(context):
    def build(g, x):
        leader = g.Neg(x, name="Leader", device="/cpu:3")
        return [leader, g.Abs(x, device="/cpu:1", _class=["loc:@Leader"])]

    define(context, "f", build, "float32")
    assert [y.device.name for y in context.execute("f", [X])] == [cpu(3)] * 2


def test_independent_parts_run_at_the_same_time(context, monkeypatch):
    define(context, "f", lambda g, x: [g.Neg(x, device=cpu(at)) for at in (1, 2, 3)], "float32")
    barrier, original = threading.Barrier(3, timeout=120), Plan.__call__
    monkeypatch.setattr(Plan, "__call__", lambda *args: (barrier.wait(), original(*args))[1])
    assert [float(y) for y in context.execute("f", [1.0])] == [-1] * 3


def test_a_failure_stops_what_waits_for_it(context):
    def build(g, v, x):
        check = g.CheckNumerics(x, message="bad", device="/cpu:1")
        g.AssignAddVariableOp(v, 1.0, after=[g.NoOp(after=[check.operation], device="/cpu:3")])
        return []

    define(context, "f", build, "resource", "float32")
    v = context.variable(0.0, device="CPU:2")
    with pytest.raises(InvalidArgumentError, match="bad"):
        context.ops.f(v, float("nan"))
    context.ops.f(v, 1.0)
    assert float(read(context, v)) == 1


def test_nested_calls_loops_and_conditionals_span_devices(any_context):
    context = any_context

    def add_to(g, i, a, b):
        total = g.AddV2(g.ReadVariableOp(a, dtype="float32"), 1.0, device="/cpu:3")
        g.AssignAddVariableOp(b, total)
        return [g.AddV2(i, 1), g.Identity(a), b]

    kinds = ["int32", "resource", "resource"]
    define(context, "step", add_to, *kinds)
    define(context, "skip", lambda g, *inputs: inputs, *kinds)
    define(context, "test", lambda g, i, a, b: [g.Less(i, 3)], *kinds)

    def outer(g, flag, a, b):
        i, a, b = g.While(0, a, b, cond="test", body="step")
        i, a, b = g.If(flag, i, a, b, then_branch="step", else_branch="skip", Tout=kinds)
        i, a, b = g.StatefulPartitionedCall(i, a, b, f="step", Tout=kinds)
        return [i, g.ReadVariableOp(b, dtype="float32")]

    define(context, "outer", outer, "bool", "resource", "resource")
    a, b = context.variable(1.0, device="CPU:1"), context.variable(0.0, device="CPU:2")
    assert [float(y) for y in context.execute("outer", [True, a, b])] == [5, 10]
    count, total = context.execute("outer", [False, a, b])
    assert (int(count), float(total), total.device.name) == (4, 18, cpu(2))
    context.ops.While([2, a, b], cond="test", body="step")
    assert float(read(context, b)) == 20


def test_a_gradient_inside_a_function_sees_the_forward_state(context):
    @tf2jax.function
    def noisy(context, v):
        return read(context, v) * context.ops.RandomUniform([6], dtype="float32")

    @tf2jax.function
    def step(context, v, w):
        with tf2jax.GradientTape(context) as tape:
            [y] = context.execute(name, [v])
            z = context.ops.Mul(y, read(context, w), device="CPU:3")
        context.ops.AssignVariableOp(v, X)
        return y, tape.gradient(z, [v, w])

    v, w = (context.variable(np.ones(6, np.float32), device=cpu(at)) for at in (1, 2))
    name = noisy.get_function(context, v).name
    y, gradients = step(context, v, w)
    np.testing.assert_array_equal([dx.numpy() for dx in gradients], [y.numpy()] * 2)


def test_a_tape_differentiates_a_function_on_several_devices(context):
    @tf2jax.function
    def f(context, a, b):
        noise = context.ops.RandomUniform([6], dtype="float32", device="CPU:3")
        return noise, noise * read(context, a) * read(context, b)

    a, b = context.variable(X, device="CPU:1"), context.variable(2 * X, device="CPU:2")
    for _ in range(3):
        with tf2jax.GradientTape(context) as tape:
            noise, y = f(context, a, b)
        gradients = [dx.numpy() for dx in tape.gradient(y, [a, b])]
        np.testing.assert_allclose(gradients, noise.numpy() * [2 * X, X], rtol=1e-6)


def test_a_traced_function_holds_all_members_of_a_collective(context):
    @tf2jax.function
    def total(context, *variables):
        pairs = [(read(context, v), cpu(at)) for at, v in enumerate(variables)]
        return [all_reduce(context.ops, x, 3, device=device) for x, device in pairs]

    variables = [context.variable(float(at + 1), device=cpu(at)) for at in range(3)]
    assert [(float(y), y.device.index) for y in total(context, *variables)] == [
        (6, 0),
        (6, 1),
        (6, 2),
    ]


def test_cancelling_ends_a_function_that_waits_in_a_collective(context):
    define(context, "f", lambda g, x: [all_reduce(g, x)], "float32")
    manager = tf2jax.CancellationManager()
    threading.Timer(0.2, manager.start_cancel).start()
    with pytest.raises(tf2jax.CancelledError):
        context.execute("f", [1.0], cancellation=manager)


class TestPasses:
    @pytest.fixture
    def register(self):
        registered = []
        yield lambda group, f: registered.append(tf2jax.register_graph_pass(group)(f))
        for function in registered:
            tf2jax.unregister_pass(function)

    @pytest.fixture
    def counter(self, context):
        def build(g, v):
            g.AssignAddVariableOp(v, 1.0, name="bump")
            return [g.Abs(g.Neg(2.0, device="/cpu:2"), device="/cpu:3")]

        define(context, "f", build, "resource")
        return context.variable(0.0, device="CPU:1")

    def test_early_ones_run_once_and_the_last_once_for_each_part(self, context, counter, register):
        seen = {group: [] for group in PassGroup}
        for group in PassGroup:
            register(group, lambda options, group=group: seen[group].append(options.graph))
        assert [float(context.ops.f(counter, device="CPU:0")) for _ in range(2)] == [2, 2]
        assert [len(graphs) for graphs in seen.values()] == [1, 1, 1, 3]
        assert seen[PassGroup.POST_PLACEMENT][0].operation_by_name("bump").device == cpu(1)
        parts = [
            {op.op_type for op in graph.operations} for graph in seen[PassGroup.POST_PARTITIONING]
        ]
        plumbing = {"Const", "Identity", "Placeholder"}
        assert sorted(op for [op] in (part - plumbing for part in parts)) == [
            "Abs",
            "AssignAddVariableOp",
            "Neg",
        ]

    def test_a_failure_in_one_part_runs_no_other(self, context, counter, register):
        def refuse(options):
            if options.graph.find_operation("Abs"):
                raise tf2jax.InternalError("injected")

        register(PassGroup.POST_PARTITIONING, refuse)
        with pytest.raises(tf2jax.InternalError, match="injected"):
            context.ops.f(counter)
        assert float(read(context, counter)) == 0
