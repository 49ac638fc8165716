import gc

import pytest

import tf2jax
from tests.devices.helpers import TASK, cpu, read
from tf2jax import InvalidArgumentError

NAME, OTHER = f"{TASK}/device:CUSTOM:0", f"{TASK}/device:CUSTOM:1"


class Wrapped(tf2jax.DeviceValue):
    def __init__(self, inner):
        self.inner = inner

    @property
    def shape(self):
        return self.inner.shape


class Logging(tf2jax.CustomDevice):
    """Keeps its tensors on CPU:1."""

    def __init__(self):
        self.log = []

    def wrap(self, inner, device):
        return tf2jax.TensorHandle(Wrapped(inner), inner.dtype, device, inner.context)

    def copy_in(self, handle, device):
        self.log.append("in")
        return self.wrap(handle.copy_to_device(cpu(1)), device)

    def copy_out(self, handle, device):
        self.log.append("out")
        return handle.value.inner.copy_to_device(device)

    def execute(self, call):
        self.log.append(call.op)
        inputs = [x.value.inner if x.device is call.device else x for x in call.inputs]
        return [self.wrap(y, call.device) for y in call.execute_on(cpu(1), inputs)]

    def delete(self):
        self.log.append("delete")


@pytest.fixture
def log(any_context):
    device = Logging()
    any_context.register_custom_device(NAME, device)
    return device.log


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("/device:CUSTOM:1", InvalidArgumentError),
        (f"{TASK}/device:CUSTOM:*", InvalidArgumentError),
        ("not a name", InvalidArgumentError),
        (NAME, tf2jax.AlreadyExistsError),
        (cpu(0), tf2jax.AlreadyExistsError),
    ],
)
def test_a_bad_name_is_refused_and_delete_still_runs(any_context, log, name, error):
    with pytest.raises(error):
        any_context.register_custom_device(name, device := Logging())
    assert (device.log, log) == (["delete"], [])


def test_delete_runs_once_when_the_context_goes():
    context, device = tf2jax.Context(), Logging()
    device.context, log = context, device.log
    context.register_custom_device(NAME, device)
    assert context.is_custom_device(NAME) and not context.is_custom_device(cpu(0))
    assert NAME not in [each.name for each in context.list_devices()]
    del context, device
    gc.collect()
    assert log == ["delete"]


def test_copies_go_through_the_device(any_context, log):
    x = any_context.constant([1.0, 2.0]).copy_to_device(NAME)
    assert (x.device.name, x.backing_device_name, x.shape, log) == (NAME, NAME, (2,), ["in"])
    assert (x.numpy().tolist(), log) == ([1, 2], ["in", "out"])


def test_placed_ops_and_those_with_an_input_there_reach_it(any_context, log):
    x = any_context.ops.Neg(2.0, device=NAME)
    y = x * any_context.constant(3.0)
    assert (y.device.name, float(y), log) == (NAME, -6, ["Neg", "Mul", "out"])


def test_explicit_placement_wins(any_context, log):
    y = any_context.ops.Abs(any_context.ops.Neg(2.0, device=NAME), device="CPU:2")
    assert (y.device.name, log, float(y)) == (cpu(2), ["Neg", "out"], 2)


def test_variable_ops_reach_it(any_context, log):
    v = any_context.variable(1.0, device=NAME)
    any_context.ops.AssignAddVariableOp(v, 2.0)
    assert float(read(any_context, v, device="CPU:0")) == 3
    assert log == [
        "VarHandleOp",
        "AssignVariableOp",
        "AssignAddVariableOp",
        "ReadVariableOp",
        "out",
    ]


def test_a_function_and_its_gradient_reach_it(any_context, log):
    x = any_context.constant(3.0, device=NAME)
    with tf2jax.GradientTape(any_context) as tape:
        tape.watch(x)
        y = tf2jax.function(lambda context, x: x * x)(any_context, x)
    dx = tape.gradient(y, x)
    assert (dx.device.name, log[-1], float(y), float(dx)) == (NAME, "SymbolicGradient", 9, 6)


def test_inputs_on_two_custom_devices_fail_naming_both(any_context, log):
    any_context.register_custom_device(OTHER, Logging())
    x, y = (any_context.constant(1.0, device=name) for name in (NAME, OTHER))
    with pytest.raises(InvalidArgumentError, match=f"{NAME} and {OTHER}"):
        x + y


def test_packing_is_unimplemented_by_default(any_context, log):
    x = any_context.constant(1.0, device=NAME)
    with pytest.raises(tf2jax.UnimplementedError, match="cannot pack"):
        any_context.create_packed_handle([x, x])


def test_a_device_may_pack_and_may_decline_to_pin(context):
    class Choosy(Logging):
        def pins(self, call):
            return call.op == "Neg"

        def pack_handles(self, handles, device):
            return self.wrap(context.ops.Pack([x.value.inner for x in handles]), device)

    context.register_custom_device(NAME, Choosy())
    x = context.constant(1.0, device=NAME)
    assert [y.device.name for y in (-x, abs(x))] == [NAME, cpu(0)]
    assert context.create_packed_handle([x, -x]).numpy().tolist() == [1, -1]
