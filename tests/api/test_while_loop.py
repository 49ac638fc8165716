import pytest

import tf2jax
from tests.graph.helpers import imported, op, run
from tf2jax import InvalidArgumentError, int32


@pytest.fixture
def graph():
    graph = tf2jax.Graph()
    graph.placeholder(int32, name="a")
    graph.placeholder(int32, name="b")
    return graph


def less(part, a, b):
    return op(part, "Less", a, b, name="less")


def step(part, a, b):
    return [op(part, "AddV2", op(part, "AddV2", a, b), part.constant(1), name="add"), b]


def filled_loop(graph):
    loop = graph.new_while(["a", "b"])
    loop.name = "loop"
    loop.cond_output = less(loop.cond_graph, *loop.cond_inputs)
    loop.body_outputs = step(loop.body_graph, *loop.body_inputs)
    return loop


def test_starting_or_aborting_leaves_the_graph_unchanged(graph):
    before = graph.to_graph_def()
    loop = filled_loop(graph)
    assert graph.to_graph_def() == before
    loop.abort()
    with pytest.raises(tf2jax.FailedPreconditionError):
        loop.finish()
    assert graph.to_graph_def() == before


def test_a_loop_runs_and_its_nodes_land_under_its_name(graph):
    outputs = filled_loop(graph).finish()
    assert run(graph, outputs, {"a": -9, "b": 2}) == [3, 2]
    assert run(graph, outputs, {"a": 5, "b": 2}) == [5, 2]
    assert graph.operation_by_name("loop/cond/less").op_type == "Less"
    assert "helpers.py" in graph.operation_by_name("loop/body/add").source


def test_loops_nest(graph):
    def outer_step(part, a, b):
        total, _ = part.while_loop(less, step, [part.constant(0), b])
        return [op(part, "AddV2", a, total), b]

    outputs = graph.while_loop(less, outer_step, ["a", "b"], "outer")
    assert run(graph, outputs, {"a": -9, "b": 3}) == [3, 3]
    assert graph.find_operation("outer/body/while/cond/less")


def test_a_body_may_return_constants_and_swap_its_variables(graph):
    outputs = graph.while_loop(less, lambda part, a, b: [b, part.constant(-1)], ["a", "b"])
    assert run(graph, outputs, {"a": 0, "b": 4}) == [4, -1]


def test_two_imports_of_a_loop_get_frames_of_their_own(graph):
    filled_loop(graph).finish()
    both = imported(graph.to_graph_def())
    both.import_graph_def(graph.to_graph_def(), uniquify_names=True, input_map={"a": "loop/Exit"})
    frames = {x.attrs["frame_name"] for x in both.operations if x.op_type == "Enter"}
    assert frames == {"loop", "loop_1"}


def test_a_loop_needs_a_variable(graph):
    with pytest.raises(InvalidArgumentError, match="at least one"):
        graph.new_while([])


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("name", lambda loop, outer: None, "`name` is not set"),
        ("name", lambda loop, outer: "a", "already uses"),
        ("cond_output", lambda loop, outer: None, "`cond_output` is not set"),
        ("cond_output", lambda loop, outer: loop.cond_inputs[0], "must be bool"),
        ("cond_output", lambda loop, outer: loop.cond_graph.constant([True] * 2), "rank 0"),
        ("cond_output", lambda loop, outer: outer, "own graph"),
        ("body_outputs", lambda loop, outer: [loop.body_inputs[0], None], "is not set"),
        ("body_outputs", lambda loop, outer: [loop.body_inputs[0]], "2 variables"),
        ("body_outputs", lambda loop, outer: [outer, outer], "own graph"),
    ],
)
def test_an_incomplete_loop_is_invalid_and_adds_nothing(graph, field, value, message):
    before, loop = graph.to_graph_def(), filled_loop(graph)
    setattr(loop, field, value(loop, graph.output_by_name("a")))
    with pytest.raises(InvalidArgumentError, match=message):
        loop.finish()
    assert graph.to_graph_def() == before
    assert not graph.output_by_name("a").consumers
