import copy
import logging
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tf2jax import InvalidArgumentError, NotFoundError, PlacementPolicy
from tf2jax.runtime.eager.calls import SMALL

M = np.array([[1, 2], [3, 4]], np.float32)
CPU = "/job:localhost/replica:0/task:0/device:CPU:"


def test_matmul_and_min(any_context):
    m = any_context.constant(M)
    assert any_context.execute("MatMul", [m, m])[0].numpy().tolist() == [[7, 10], [15, 22]]
    assert any_context.ops.Min(m, 1).numpy().tolist() == [1, 3]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "error", "message"),
    [
        ("MatMull", [M, M], {}, NotFoundError, "MatMul"),
        ("MatMul", [M, np.ones((3, 2), np.float32)], {}, InvalidArgumentError, r"\[3, 2\]"),
        ("MatMul", [M, M.astype(np.int32)], {}, InvalidArgumentError, "must be float32"),
        ("MatMul", [M], {}, InvalidArgumentError, "takes 2 inputs"),
        ("MatMul", [M, M], {"transposed": True}, InvalidArgumentError, "no attr 'transposed'"),
        ("AddV2", [np.int32(1), 0.5], {}, InvalidArgumentError, "input 1 of AddV2"),
        ("AddV2", [np.int8(1), 300], {}, InvalidArgumentError, "cannot hold"),
    ],
)
def test_a_failure_affects_nothing_later(context, op, inputs, attrs, error, message):
    with pytest.raises(error, match=message):
        context.execute(op, inputs, attrs)
    assert float(context.ops.Neg(1.0)) == -1
    context.async_wait()


def test_ops_take_lists_and_names_and_group_their_outputs(context):
    ops = context.ops
    assert ops.MatMul(M, b=M, transpose_a=True).numpy().tolist() == (M.T @ M).tolist()
    halves = ops.Split(0, ops.ConcatV2([M, -M], 0), num_split=2)
    assert [half.numpy().tolist() for half in halves] == [M.tolist(), (-M).tolist()]
    values, indices = ops.TopKV2([1.0, 5.0], 1)
    assert (values.numpy().tolist(), indices.numpy().tolist()) == ([5], [1])
    assert ops.NoOp() is None
    assert "MatMul" in dir(ops) and not hasattr(ops, "MatMull")


def test_python_numbers_take_the_dtype_of_their_place(context):
    for dtype in np.float64, np.int64, np.float16:
        result = context.ops.Mul(dtype(3), 2).numpy()
        assert (result, result.dtype) == (6, dtype)
    assert context.ops.AddV2(np.float64(0), 0.1).numpy() == 0.1
    constants = [context.constant(value) for value in (1, 1.0, True, [1], [True], 2**40)]
    names = "int32 float32 bool int32 bool int64"
    assert [x.dtype.name for x in constants] == names.split()


def test_values_that_only_compare_equal_are_kept_apart(context):
    for zero in 0.0, -0.0:
        for result in context.constant(zero), context.ops.Const(value=zero, dtype="float32"):
            assert np.signbit(result) == np.signbit(zero)
    context.ops.MatMul(M, M, transpose_a=True)
    with pytest.raises(InvalidArgumentError, match="kind bool"):
        context.ops.MatMul(M, M, transpose_a=1)


@pytest.mark.parametrize("size", [4, 2 * SMALL])
def test_results_depend_on_nothing_that_the_caller_holds(any_context, size):
    array, shape = np.ones(size, np.float32), [2, size // 2]
    results = [
        any_context.constant(array),
        any_context.ops.Identity(array),
        any_context.ops.Reshape(array, shape),
        any_context.ops.Abs(array),
    ]
    array[:], shape[0] = 2, 1
    for result in results:
        result.numpy()[...] = 3
        with pytest.raises(ValueError, match="read-only"):
            np.asarray(result)[...] = 3
        assert (result.numpy() == 1).all()
    assert results[2].shape == (2, size // 2)


def test_donating_a_jax_array_leaves_handles_alone(context):
    consume = jax.jit(lambda x: x + 1, donate_argnums=0)
    array = jnp.asarray(M) + 0
    handle = context.constant(array)
    consume(array), consume(jnp.asarray(handle))
    assert handle.numpy().tolist() == M.tolist()


def test_tracers_are_refused(context):
    with pytest.raises(InvalidArgumentError, match="to_jax"):
        jax.jit(lambda x: context.ops.Neg(x).value)(M)


def test_a_read_keeps_its_value_when_the_variable_changes(any_context):
    ops, v = any_context.ops, any_context.variable(M)
    before = ops.ReadVariableOp(v, dtype="float32")
    ops.AssignAddVariableOp(v, M)
    assert ops.ReadVariableOp(v, dtype="float32").numpy().tolist() == (2 * M).tolist()
    assert before.numpy().tolist() == M.tolist()


@pytest.mark.parametrize("size", [4, 2 * SMALL])
def test_64_bit_values_are_exact(context, size):
    result = context.ops.AddV2(np.full(size, 2**53, np.int64), 1)
    assert result.numpy().tolist() == [2**53 + 1] * size


def test_clearing_caches_restarts_seeded_sequences(any_context):
    def draw():
        return any_context.ops.RandomUniform([2], dtype="float32", seed=1, seed2=2)

    first, second = draw(), draw()
    any_context.clear_caches()
    assert draw().numpy().tolist() == first.numpy().tolist() != second.numpy().tolist()


def test_steps_nest(context):
    with context.step():
        context.start_step()
        context.end_step()
    with pytest.raises(tf2jax.FailedPreconditionError, match="start_step"):
        context.end_step()


class TestHandles:
    def test_details(self, two_cpus):
        m = two_cpus.constant(M[:1], device="CPU:1")
        assert (m.dtype, m.shape, m.ndim, m.size, m.dim(1)) == (tf2jax.float32, (1, 2), 2, 2, 2)
        assert (m.device.name, m.device.type, m.device.index) == (f"{CPU}1", "CPU", 1)
        with pytest.raises(InvalidArgumentError, match="no dimension 2"):
            m.dim(2)
        twin = copy.copy(m)
        assert twin is not m and twin.value is m.value and twin.device is m.device

    def test_printing(self, two_cpus):
        assert repr(two_cpus.constant([1, 2])) == "<int32[2] on CPU:0: [1 2]>"
        assert repr(two_cpus.constant(M)) == "<float32[2, 2] on CPU:0:\n[[1. 2.]\n [3. 4.]]>"
        assert repr(two_cpus.constant("a")) == "<string[] on CPU:0: b'a'>"
        assert "variable" in repr(two_cpus.variable(M))

    def test_numpy_and_jax_accept_them(self, context):
        m = context.constant(M)
        assert np.asarray(m, np.int32).tolist() == jnp.asarray(m).tolist() == M.tolist()
        assert np.sum(m) == jnp.sum(jnp.asarray(m)) == 10
        with pytest.raises(InvalidArgumentError, match="no NumPy value"):
            context.variable(M).numpy()

    @pytest.mark.parametrize(
        "formula",
        [
            lambda x: (1 + x) * (x - 2) - 3 * -x,
            lambda x: abs(2 - x) / 4 + 12 / x,
            lambda x: x // 2 + 7 // x + x % 3 + 7 % x,
            lambda x: x**2 + 2**x,
            lambda x: x @ M.T.astype(str(x.dtype)) + M.T.astype(str(x.dtype)) @ x,
            lambda x: ((x > 1) & (x <= 2)) | ~(x < 4) | (x >= 9),
        ],
    )
    @pytest.mark.parametrize("dtype", [np.float64, np.int32])
    def test_operators(self, formula, dtype):
        result = formula(tf2jax.Context("CPU").constant(M.astype(dtype)))
        assert isinstance(result, tf2jax.TensorHandle)
        np.testing.assert_array_equal(result, formula(M.astype(dtype)), strict=True)


class TestPlacement:
    @pytest.mark.parametrize(
        ("policy", "copied", "warnings"),
        [
            (PlacementPolicy.SILENT, ["float32", "int32"], 0),
            (PlacementPolicy.WARN, ["float32", "int32"], 2),
            (PlacementPolicy.EXPLICIT, [], 0),
            (PlacementPolicy.SILENT_FOR_INT32, ["int32"], 0),
        ],
    )
    def test_policies(self, two_cpus, caplog, policy, copied, warnings):
        assert two_cpus.placement_policy is PlacementPolicy.SILENT
        two_cpus.placement_policy = policy
        for dtype in "float32", "int32":
            x = two_cpus.constant(1, dtype, device="CPU:1")
            if dtype in copied:
                assert int(two_cpus.ops.Neg(x)) == -1
            else:
                with pytest.raises(InvalidArgumentError, match="copy_to_device"):
                    two_cpus.ops.Neg(x)
            assert int(two_cpus.ops.Neg(x.copy_to_device("CPU:0"))) == -1
        assert len(caplog.records) == warnings

    def test_a_policy_belongs_to_its_thread(self):
        context, seen = tf2jax.Context(placement_policy=PlacementPolicy.WARN), []
        context.placement_policy = PlacementPolicy.EXPLICIT
        thread = threading.Thread(target=lambda: seen.append(context.placement_policy))
        thread.start()
        thread.join()
        assert (context.placement_policy, *seen) == (PlacementPolicy.EXPLICIT, PlacementPolicy.WARN)

    def test_absent_and_malformed_devices(self, context):
        with pytest.raises(InvalidArgumentError, match="no device"):
            context.ops.Neg(M, device="GPU:99")
        context.soft_placement = True
        assert context.ops.Neg(M, device="GPU:99").device is context.device
        with pytest.raises(InvalidArgumentError, match="not a device name"):
            context.ops.Neg(M, device="/job:/what?")

    def test_a_handle_is_where_its_op_ran(self, two_cpus):
        y = two_cpus.ops.Neg(two_cpus.constant(M), device="/device:CPU:1")
        assert y.device.name == y.backing_device_name == f"{CPU}1"

    def test_host_results_are_backed_by_the_cpu(self, context):
        text, number = context.ops.AsString(M), context.ops.Neg(M)
        assert text.device is number.device is context.device
        assert (text.backing_device_name, number.backing_device_name) == (
            f"{CPU}0",
            context.device.name,
        )

    def test_an_op_follows_its_resource(self, two_cpus):
        two_cpus.placement_policy = PlacementPolicy.EXPLICIT
        v = two_cpus.variable(M, device="CPU:1")
        for device in None, "CPU:0":
            assert two_cpus.ops.ReadVariableOp(v, dtype="float32", device=device).device.index == 1

    def test_logical_cpus_can_be_added(self, two_cpus):
        m = two_cpus.constant(M)
        two_cpus.set_logical_cpu_devices(3)
        names = [device.name for device in two_cpus.list_devices() if device.type == "CPU"]
        assert names == [f"{CPU}{index}" for index in range(3)]
        assert two_cpus.ops.Neg(m, device="CPU:2").device.name == names[2]
        with pytest.raises(InvalidArgumentError, match="3 CPUs already"):
            two_cpus.set_logical_cpu_devices(1)

    def test_placements_are_logged_on_request(self, context, caplog):
        caplog.set_level(logging.INFO, "tf2jax")
        context.ops.Abs(M)
        context.log_placement = True
        context.ops.Neg(M)
        assert caplog.messages == [f"executing Neg on {context.device.name}"]
