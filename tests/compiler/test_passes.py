import pytest

import tf2jax
from tf2jax import InvalidArgumentError, PassGroup, Session, register_graph_pass
from tf2jax.compiler import passes
from tf2jax_protos.config_pb2 import ConfigProto

THREE_CPUS = ConfigProto(device_count={"CPU": 3})


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(passes, "_passes", [])


@pytest.fixture
def context(g):
    """It has f(x) = -(x * x) + x, whose three nodes name three devices."""
    x = g.input()
    y = g.Neg(g.Square(x, device="/cpu:2"), device="/cpu:1")
    context = tf2jax.Context(config=THREE_CPUS)
    context.add_function(g.graph.to_function("f", [x], [g.AddV2(y, x, device="/cpu:0")]))
    return context


def skip_negations(options):
    for operation in options.graph.operations:
        if operation.op_type == "Neg":
            for consumer, index in list(operation.outputs[0].consumers):
                options.graph.update_edge(operation.inputs[0], consumer, index)


def test_the_function_pass_sees_everything_and_runs_first(context):
    seen = []
    register_graph_pass(PassGroup.PRE_PLACEMENT, -9)(lambda options: seen.append("graph"))
    tf2jax.register_function_pass(seen.append)
    assert float(context.ops.f(3.0)) == -6
    options, later = seen
    assert (options.function_name, options.config, later) == ("f", THREE_CPUS, "graph")
    assert options.devices == [device.name for device in context.list_devices()]
    assert options.outputs[0].operation.op_type == "AddV2" and "f" in options.library


def test_the_function_pass_edits_graph_library_and_control_outputs(context, g):
    x = g.input("argument")
    y = g.Abs(x)
    helper = g.graph.to_function("helper", [x], [y], operations=[y.operation])

    @tf2jax.register_function_pass
    def edit(options):
        graph, [x] = options.graph, options.inputs
        options.library.add(helper)
        options.outputs = graph.add_operation("helper", None, options.outputs).outputs
        check = graph.add_operation("CheckNumerics", None, [x], {"message": "added"})
        options.control_outputs.append(check)

    assert float(context.ops.f(3.0)) == 6
    with pytest.raises(InvalidArgumentError, match="added"):
        context.ops.f(float("nan"))
    tf2jax.unregister_pass(edit)
    context.clear_caches()
    assert (float(context.ops.f(3.0)), context.list_function_names()) == (-6, ["f"])


def test_graph_passes_run_by_group_then_phase(g):
    order, y = [], g.Neg(1.0)
    expected = [(group, phase) for group in PassGroup for phase in (-1, 5)]
    for key in reversed(expected):
        register_graph_pass(*key)(lambda options, key=key: order.append(key))
    tf2jax.register_function_pass(order.append)
    assert Session(g.graph).run([y]) == [-1]
    assert order == expected


def test_later_groups_see_a_placed_and_then_a_pruned_graph(g):
    y, seen = g.Neg(g.input(), name="y", device="/cpu:0"), []
    g.input("unused")
    for group in PassGroup:
        register_graph_pass(group)(
            lambda options: seen.append({op.name: op.device for op in options.graph.operations})
        )
    session = Session(g.graph)
    session.run([y], {"x": 1.0})
    needed = {"x": session.device.name, "y": "/cpu:0"}
    unplaced = {"x": "", "y": "/cpu:0", "unused": ""}
    assert seen == [unplaced, needed | {"unused": session.device.name}, needed, needed]


@pytest.mark.parametrize("group", PassGroup)
def test_a_pass_edits_a_copy_for_sessions_and_functions(context, g, group):
    register_graph_pass(group)(skip_negations)
    before = g.graph.to_graph_def()
    assert Session(g.graph, config=THREE_CPUS).run(["AddV2"], {"x": 3.0}) == [12]
    assert float(context.ops.f(3.0)) == 12
    assert g.graph.to_graph_def() == before


def test_pruning_keeps_a_functions_effects_and_a_partial_runs_progress(g):
    register_graph_pass(PassGroup.POST_PARTITIONING)(lambda options: None)
    handle = g.input("handle", "resource")
    g.AssignAddVariableOp(handle, 1)
    context = tf2jax.Context()
    context.add_function(g.graph.to_function("count", [handle]))
    context.ops.count(counter := context.variable(0))
    assert int(context.ops.ReadVariableOp(counter, dtype="int32")) == 1

    v, initialize = g.variable(0)
    bump = g.AssignAddVariableOp(v, 1)
    first, second = (g.Neg(g.input(name), after=[bump]) for name in "ab")
    session = Session(g.graph)
    session.run([], targets=[initialize])
    run = session.partial_run_setup([first, second], ["a", "b"])
    assert run.run([first], {"a": 1.0}) + run.run([second], {"b": 2.0}) == [-1, -2]
    assert session.run([g.read(v)]) == [1]


def test_a_pass_runs_once_for_a_function_on_several_devices(context):
    seen = []
    register_graph_pass(PassGroup.PRE_PLACEMENT)(seen.append)
    assert [float(context.ops.f(x)) for x in (1.0, 2.0)] == [0, -2]
    context.ops.Neg(1.0)
    [options] = seen
    assert {op.device for op in options.graph.operations} >= {"/cpu:0", "/cpu:1", "/cpu:2"}


def test_a_failing_pass_keeps_its_code_and_nothing_runs(g):
    @register_graph_pass(PassGroup.POST_PARTITIONING)
    def refuse(options):
        if any(op.device == "/cpu:2" for op in options.graph.operations):
            raise tf2jax.InternalError("injected")

    handle = g.input("handle", "resource")
    g.AssignAddVariableOp(handle, 1, device="/cpu:0")
    y = g.Neg(1.0, device="/cpu:2")
    context = tf2jax.Context(config=THREE_CPUS)
    context.add_function(g.graph.to_function("f", [handle], [y]))
    counter = context.variable(0)
    for call in (
        lambda: context.ops.f(counter),
        lambda: Session(g.graph, config=THREE_CPUS).run([y]),
    ):
        with pytest.raises(tf2jax.InternalError, match="pass 'refuse': injected"):
            call()
    assert int(context.ops.ReadVariableOp(counter, dtype="int32")) == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda options: options.outputs.clear(), "must stay"),
        (lambda options: options.graph.remove_operations(["AddV2"]), "not in this graph"),
    ],
)
def test_a_pass_must_keep_the_outputs(context, damage, message):
    tf2jax.register_function_pass(damage)
    with pytest.raises(InvalidArgumentError, match=message):
        context.ops.f(1.0)


def test_bad_registrations():
    with pytest.raises(InvalidArgumentError, match="PassGroup"):
        register_graph_pass(skip_negations)
    with pytest.raises(InvalidArgumentError, match="callable"):
        tf2jax.register_function_pass("name")
    with pytest.raises(tf2jax.NotFoundError, match="skip_negations"):
        tf2jax.unregister_pass(skip_negations)
