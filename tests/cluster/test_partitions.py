"""Functions and parallel devices that span tasks."""

import pytest

import tf2jax
from tests.cluster.tasks import CPU0, CPU1, CPU2, SHARES_RAY, SQUARED, M, read

pytestmark = SHARES_RAY


@pytest.fixture
def register():
    passes = []

    def add(group, function):
        passes.append(tf2jax.register_graph_pass(group)(function))

    yield add
    for function in passes:
        tf2jax.unregister_pass(function)


def read_on(g, handle, device):
    return g.ReadVariableOp(handle, dtype=tf2jax.float32, device=device)


def add_read_and_double(g, context):
    handle = g.input("v", tf2jax.resource)
    value = read_on(g, handle, CPU2)
    result = g.Identity(g.AddV2(value, value, device=CPU1), device=CPU0)
    context.add_function(g.graph.to_function("double", [handle], [result]))


def test_an_output_is_backed_where_it_was_produced(context, g):
    x = g.input()
    context.add_function(g.graph.to_function("square", [x], [g.MatMul(x, x, device=CPU2)]))
    for device in CPU0, CPU1:
        [y] = context.execute("square", [M], device=device)
        assert (y.backing_device_name, y.numpy().tolist()) == (CPU2, SQUARED)


@pytest.mark.parametrize("caller", [CPU0, CPU1])
def test_packed_variables_are_read_on_their_own_tasks(caller, context, g):
    devices = CPU0, CPU1, CPU2
    variables = [context.variable(float(n), device=each) for n, each in enumerate(devices, 1)]
    packed = context.create_packed_handle(variables)
    assert (packed.dtype, packed.shape) == (tf2jax.resource, ())
    assert packed.device.name.endswith("/device:COMPOSITE:0")
    handle = g.input("v", tf2jax.resource)
    total = g.AddN(*(read_on(g, handle, device) for device in devices))
    context.add_function(g.graph.to_function("total", [handle], [total]))
    assert float(*context.execute("total", [packed], device=caller)) == 6


def test_a_function_is_partitioned_over_three_tasks(context, g):
    add_read_and_double(g, context)
    variable = context.variable(2.0, device=CPU2)
    [first] = context.execute("double", [variable])
    context.ops.AssignVariableOp(variable, 5.0)
    [second] = context.execute("double", [variable])
    assert (first.backing_device_name, float(first), float(second)) == (CPU0, 4, 10)


def test_a_pre_placement_pass_runs_once_for_all_partitions(context, g, register):
    seen = []
    register(tf2jax.PassGroup.PRE_PLACEMENT, lambda options: seen.append(options.function_name))
    add_read_and_double(g, context)
    variable = context.variable(2.0, device=CPU2)
    assert [float(*context.execute("double", [variable])) for _ in range(2)] == [4, 4]
    assert seen == ["double"]


def test_a_pass_error_in_one_partition_keeps_its_code_and_cancels_the_rest(context, g, register):
    def refuse(options):
        if any(x.name.startswith("faulty") and x.device == CPU2 for x in options.graph.operations):
            raise tf2jax.InternalError("injected")

    register(tf2jax.PassGroup.POST_PARTITIONING, refuse)
    handle = g.input("v", tf2jax.resource)
    update = g.AssignAddVariableOp(handle, 1.0, device=CPU1)
    y = g.Neg(1.0, name="faulty", device=CPU2)
    context.add_function(g.graph.to_function("both", [handle], [y], control_outputs=[update]))
    variable = context.variable(2.0, device=CPU1)
    with pytest.raises(tf2jax.InternalError, match="injected"):
        context.execute("both", [variable])
        context.async_wait()
    assert read(context, variable) == 2
