import jax
import numpy as np
import pytest

import tf2jax
from tests.devices.helpers import cpu, read, xla_device
from tf2jax import InvalidArgumentError, Session
from tf2jax.runtime.devices import Device

BIG = np.ones((100, 100), np.float32)


def test_each_xla_device_has_tensorflows_name(context):
    devices = context.list_devices()
    assert [device.name for device in devices] == [cpu(index) for index in range(4)]
    assert [device.jax_device for device in devices] == jax.devices("cpu")


def test_memory_bytes_is_the_platforms_limit_or_else_zero(context):
    class Card:
        def memory_stats(self):
            return {"bytes_limit": 1 << 34, "bytes_in_use": 5}

    assert Device("GPU", 0, Card()).memory_bytes == 1 << 34
    assert context.device.memory_bytes == 0


def test_an_incarnation_is_steady_and_no_other_devices(g):
    sessions = [Session(g.graph) for _ in range(2)]
    found = [device.incarnation for session in sessions for device in session.list_devices()]
    assert len(set(found)) == 8 and all(0 < number < 1 << 64 for number in found)
    assert [device.incarnation for device in sessions[0].list_devices()] == found[:4]


def test_ops_run_and_copies_land_on_the_xla_device(any_context):
    y = any_context.ops.MatMul(BIG, BIG, device="CPU:2")
    copy = y.copy_to_device("CPU:3")
    z = any_context.ops.AddV2(y, copy, device="CPU:1")
    assert [xla_device(handle.value) for handle in (y, copy, z)] == [2, 3, 1]
    assert z.backing_device_name == cpu(1) and (z.numpy() == 200).all()


def test_a_variable_pins_its_ops(context):
    v = context.variable(BIG, device="CPU:3")
    context.ops.AssignAddVariableOp(v, BIG, device="CPU:1")
    y = read(context, v)
    assert (y.device.name, xla_device(y.value), y.numpy()[0, 0]) == (cpu(3), 3, 2)


def test_an_op_on_the_variables_of_two_devices(context):
    v, m = (context.variable(BIG, device=name) for name in ("CPU:1", "CPU:2"))
    context.ops.AssignAddVariableOp(m, BIG)
    context.ops.ResourceApplyMomentum(v, m, 1.0, BIG, 0.5)
    context.ops.AssignAddVariableOp(m, BIG)
    assert [read(context, each).numpy()[0, 0] for each in (v, m)] == [-1, 3]


def test_each_device_has_its_own_names_and_random_sequences(context):
    def named(device):
        return context.ops.VarHandleOp(dtype="float32", shape=[], shared_name="v", device=device)

    def draw(device):
        return float(
            context.ops.RandomUniform(np.int32([]), dtype="float32", seed=1, device=device)
        )

    context.ops.AssignVariableOp(named("CPU:1"), 1.0)
    assert float(read(context, named("CPU:1"))) == 1
    with pytest.raises(tf2jax.FailedPreconditionError):
        read(context, named("CPU:2"))
    assert draw("CPU:1") == draw("CPU:2") != draw("CPU:1")


def test_a_tape_replays_the_random_state_of_the_ops_own_device(context):
    @tf2jax.function
    def noisy(context, x):
        return x * context.ops.RandomUniform([4], dtype="float32")

    x = context.constant(np.ones(4, np.float32))
    name = noisy.get_function(context, x).name
    for _ in range(2):
        with tf2jax.GradientTape(context) as tape:
            tape.watch(x)
            [y] = context.execute(name, [x], device="CPU:2")
        assert tape.gradient(y, x).numpy().tolist() == y.numpy().tolist()


def test_renaming_the_task_keeps_local_handles(context):
    v = context.variable(2.0, device="CPU:1")
    context.set_devices("/job:worker/replica:0/task:3")
    y = read(context, v)
    assert (float(y), y.device.name) == (2, "/job:worker/replica:0/task:3/device:CPU:1")
    with pytest.raises(InvalidArgumentError, match="no device"):
        context.ops.Neg(1.0, device=cpu(0))


class TestPackedHandles:
    @pytest.fixture
    def packed(self, any_context):
        variables = [any_context.variable(float(at), device=cpu(at)) for at in (1, 2, 3)]
        return any_context.create_packed_handle(variables)

    @pytest.mark.parametrize("caller", [None, "CPU:2"])
    def test_a_function_reads_each_component_on_its_device(self, packed, g, caller):
        assert packed.device.name.endswith("/device:COMPOSITE:0")
        assert (packed.dtype, packed.shape) == (tf2jax.resource, ())
        handle = g.input("handle", "resource")
        alias = g.Identity(handle)
        parts = [g.ReadVariableOp(alias, dtype="float32", device=cpu(at)) for at in (1, 2, 3)]
        packed.context.add_function(g.graph.to_function("total", [handle], [g.AddN(*parts)]))
        assert float(packed.context.ops.total(packed, device=caller)) == 6

    def test_an_op_takes_its_own_devices_component(self, packed):
        context = packed.context
        context.ops.AssignAddVariableOp(packed, 10.0, device="CPU:2")
        assert [float(read(context, packed, device=cpu(at))) for at in (1, 2, 3)] == [1, 12, 3]
        with pytest.raises(InvalidArgumentError, match="has no part on"):
            read(context, packed, device="CPU:0")

    def test_each_list_of_devices_has_its_own_composite_device(self, context):
        a, b = (context.constant(1.0, device=cpu(at)) for at in (0, 1))
        packs = [context.create_packed_handle(pair) for pair in ([a, b], [b, a], [a, b])]
        assert [each.device.index for each in packs] == [0, 1, 0]

    def test_what_cannot_be_packed(self, packed):
        one = packed.context.constant(1.0)
        for handles in [], [1.0], [packed], [one, packed.context.constant([1.0])]:
            with pytest.raises(InvalidArgumentError):
                packed.context.create_packed_handle(handles)
