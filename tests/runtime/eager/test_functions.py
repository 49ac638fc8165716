import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tf2jax import InvalidArgumentError, NotFoundError


def function(name, body, *callees):
    g = Terse(tf2jax.Graph())
    for callee in callees:
        g.graph.copy_function(callee)
    x = g.input()
    return g.graph.to_function(name, [x], [body(g, x)])


def negate(name="f"):
    return function(name, lambda g, x: g.Neg(x))


def square(name="f"):
    return function(name, lambda g, x: g.Square(x))


def caller(callee):
    return function("caller", lambda g, x: g.f(x), callee)


def test_an_added_function_runs_by_name(any_context):
    identity = function("identity", lambda g, x: x)
    any_context.add_function_def(identity.to_function_def().SerializeToString())
    assert any_context.execute("identity", [[1.0, 2.0]])[0].numpy().tolist() == [1, 2]
    assert (
        any_context.get_function_def("identity").attr["_construction_context"].s == b"kEagerRuntime"
    )
    assert any_context.list_function_names() == ["identity"]


def test_a_call_op_keeps_its_functions_order_of_arguments(context, g):
    a, b = g.input("a"), g.input("b")
    context.add_function(g.graph.to_function("f", [a, b], [g.Sub(b, a)]))
    [y] = context.ops.PartitionedCall([1.0, 3.0], f="f", Tout=["float32"])
    assert float(y) == 2
    with pytest.raises(InvalidArgumentError, match=r"returns \[float32\]"):
        context.ops.PartitionedCall([1.0, 3.0], f="f", Tout=["int32"])


def test_adds_are_counted_and_the_last_removal_notifies(context):
    fired = []
    context.add_function(negate())
    context.add_function(negate())
    context.add_removal_notifier("f", lambda: fired.append(1))
    context.add_removal_notifier("f", lambda: fired.append(2))
    context.remove_function("f")
    assert (float(context.ops.f(1.0)), fired) == (-1, [])
    context.remove_function("f")
    assert (context.has_function("f"), fired) == (False, [1, 2])
    with pytest.raises(NotFoundError):
        context.execute("f", [1.0])
    context.add_function(square())
    assert float(context.ops.f(3.0)) == 9
    context.remove_function("f")
    assert fired == [1, 2]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda context: context.add_function(square()),
        lambda context: context.add_function(caller(square())),
        lambda context: context.add_function(negate("Neg")),
        lambda context: context.add_function(b"bytes"),
        lambda context: context.add_function_def(b"\xff\xff"),
        lambda context: context.remove_function("absent"),
        lambda context: context.execute("f", [np.int32(1)]),
    ],
)
def test_misuse_changes_nothing(context, misuse):
    context.add_function(negate())
    with pytest.raises(InvalidArgumentError):
        misuse(context)
    assert (context.list_function_names(), float(context.ops.f(1.0))) == (["f"], -1)


def test_callees_come_and_go_with_their_caller(context):
    context.add_function(caller(negate()))
    context.add_function(negate())
    context.remove_function("f")
    assert float(context.ops.caller(1.0)) == -1
    with pytest.raises(InvalidArgumentError, match="came with"):
        context.remove_function("f")
    context.remove_function("caller")
    assert context.list_function_names() == []


def test_control_flow_sees_a_replaced_function(context):
    for make, expected in (negate, -3), (square, 9):
        context.add_function(make())
        [y] = context.ops.If(True, [3.0], then_branch="f", else_branch="f", Tout=["float32"])
        assert float(y) == expected
        context.remove_function("f")


@pytest.mark.parametrize("getter", ["get_function", "get_function_def", "get_graph_debug_info"])
def test_unknown_names(context, getter):
    with pytest.raises(NotFoundError, match="'absent'"):
        getattr(context, getter)("absent")
    with pytest.raises(NotFoundError, match="'absent'"):
        context.add_removal_notifier("absent", print)


def test_debug_info(context):
    graph = tf2jax.Graph()
    x = graph.placeholder("float32")
    context.add_function(graph.to_function("f", [x], graph.add_operation("Neg", "N", [x]).outputs))
    context.add_function_def(negate("bare").to_function_def())
    info = context.get_graph_debug_info("f")
    assert (list(info.name_to_trace_id), info.files) == (["N"], [__file__])
    assert context.get_graph_debug_info("bare").ByteSize() == 0


def test_the_op_log_lists_the_ops_of_functions(any_context):
    any_context.add_function(function("f", lambda g, x: g.Neg(g.Square(x))))
    any_context.ops.f(any_context.ops.f(any_context.ops.Abs(1.0)))
    assert any_context.get_executed_op_names() == "Square, Neg, Square, Neg, "


def test_exporting_run_metadata_waits_and_clears(any_context):
    any_context.add_function(negate())
    any_context.ops.Square(1.0)
    any_context.enable_run_metadata()
    any_context.ops.f(any_context.ops.f(any_context.ops.Abs(1.0)))
    any_context.disable_run_metadata()
    any_context.ops.Square(1.0)
    metadata = any_context.export_run_metadata()
    [device], [graphs] = metadata.step_stats.dev_stats, metadata.function_graphs
    assert device.device == any_context.device.name
    assert [stats.node_name for stats in device.node_stats] == ["Abs", "f", "f"]
    assert [node.op for node in graphs.pre_optimization_graph.node] == ["Placeholder", "Neg"]
    assert any_context.export_run_metadata().ByteSize() == 0
