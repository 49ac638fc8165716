"""Each collective on two logical CPUs. Members are given in the order CPU:2, CPU:0."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tf2jax
from tf2jax import InternalError, InvalidArgumentError, UnimplementedError
from tf2jax_protos.config_pb2 import ConfigProto

DEVICES = ["CPU:2", "CPU:0"]
KEYS = {"group_size": 2, "group_key": 1, "instance_key": 1}
V2 = KEYS | {"ordering_token": []}
NO_GROUPS = np.int32([])
f32, i32 = np.float32, np.int32


def v3(ops, member):
    communicator = ops.CollectiveInitializeCommunicator(
        group_key=KEYS["instance_key"], rank=member, group_size=2
    )
    return {"communicator": communicator, "group_assignment": NO_GROUPS}


def broadcast(ops, x, member):
    if member:
        return ops.CollectiveBcastSend(input=x, shape=[2], **KEYS)
    return ops.CollectiveBcastRecv(T="float32", shape=[2], **KEYS)


def broadcast_v2(ops, x, member, shape=(2,)):
    if member:
        return ops.CollectiveBcastSendV2(input=x, **KEYS)
    return ops.CollectiveBcastRecvV2(T="float32", shape=i32(shape), **KEYS)


def reduce_v2(merge_op, final_op):
    return lambda ops, x, _: ops.CollectiveReduceV2(
        input=x, merge_op=merge_op, final_op=final_op, **V2
    )


PAIR = [f32([1, 2]), f32([3, 4])]
# Each has a function of the ops, the member's input and its number, then the inputs and outputs.
ON_TENSORFLOWS_CPU = {
    "product": (
        lambda ops, x, _: ops.CollectiveReduce(
            input=x, merge_op="Mul", final_op="Id", subdiv_offsets=[0], **KEYS
        ),
        PAIR,
        [f32([3, 8])] * 2,
    ),
    "mean": (reduce_v2("Add", "Div"), PAIR, [f32([2, 3])] * 2),
    "integer_mean": (reduce_v2("Add", "Div"), [i32([-3, 3]), i32([0, 0])], [i32([-1, 1])] * 2),
    "nan": (reduce_v2("Max", "Id"), [f32([np.nan, 3]), f32([0, 8])], [f32([np.nan, 8])] * 2),
    "least": (
        lambda ops, x, at: ops.CollectiveReduceV3(input=x, reduction="Min", **v3(ops, at)),
        PAIR,
        [f32([1, 2])] * 2,
    ),
    "gather": (
        lambda ops, x, _: ops.CollectiveGather(input=x, shape=[4], **KEYS),
        PAIR,
        [f32([3, 4, 1, 2])] * 2,
    ),
    "gather_v2": (
        lambda ops, x, _: ops.CollectiveGatherV2(input=x, **V2),
        [f32([[1, 2]]), f32([[3, 4]])],
        [f32([[3, 4], [1, 2]])] * 2,
    ),
    "all_to_all": (
        lambda ops, x, _: ops.CollectiveAllToAllV2(input=x, **V2),
        PAIR,
        [f32([4, 2]), f32([3, 1])],
    ),
    "all_to_all_by_rank": (
        lambda ops, x, at: ops.CollectiveAllToAllV3(input=x, **v3(ops, at)),
        PAIR,
        [f32([2, 4]), f32([1, 3])],
    ),
    "broadcast": (broadcast, PAIR, [f32([3, 4])] * 2),
    "broadcast_v2": (broadcast_v2, PAIR, [f32([3, 4])] * 2),
    "assign_group": (
        lambda ops, x, _: ops.CollectiveAssignGroupV2(
            group_assignment=i32([[0, 3], [2, 1]]), device_index=x, base_key=100
        )[1],
        [i32(1), i32(3)],
        [i32(101), i32(100)],
    ),
}
CASES = ON_TENSORFLOWS_CPU | {
    "nccl": (
        lambda ops, x, _: ops.NcclAllReduce(x, reduction="sum", num_devices=2, shared_name="s"),
        PAIR,
        [f32([4, 6])] * 2,
    ),
    "scatter": (
        lambda ops, x, _: ops.CollectiveReduceScatterV2(x, merge_op="Add", final_op="Id", **V2),
        PAIR,
        [f32([6]), f32([4])],
    ),
}


class OpsOn:
    def __init__(self, context, device):
        self.ops, self.device = context.ops, device

    def __getattr__(self, op):
        return lambda *args, **attrs: getattr(self.ops, op)(*args, device=self.device, **attrs)


@pytest.fixture
def context():
    return tf2jax.Context("CPU:1", config=ConfigProto(device_count={"CPU": 3}))


def run_on_threads(context, function, inputs):
    def member(at):
        with tf2jax.time_limit(120):
            return function(OpsOn(context, DEVICES[at]), inputs[at], at).numpy()

    with ThreadPoolExecutor(2) as pool:
        return [future.result() for future in [pool.submit(member, at) for at in (0, 1)]]


@pytest.mark.parametrize("name", CASES)
def test_values(context, name):
    function, inputs, wanted = CASES[name]
    np.testing.assert_array_equal(run_on_threads(context, function, inputs), wanted, strict=True)


def test_one_thread_drives_all_members_through_asynchronous_executors(context):
    outputs = []
    for at, device in enumerate(DEVICES):
        context.executor = tf2jax.Executor(is_async=True)
        outputs.append(reduce_v2("Add", "Id")(OpsOn(context, device), PAIR[at], at))
    assert [y.numpy().tolist() for y in outputs] == [[4, 6]] * 2


def test_a_group_of_one_needs_no_other_device(g):
    y = g.CollectiveReduceV2(g.input(), 1, 1, 1, merge_op="Add", final_op="Div")
    assert tf2jax.Session(g.graph).confine().run([y], {"x": 3.0}) == [3]


def test_a_model_on_one_device_refuses_a_larger_group(g):
    y = g.CollectiveGatherV2([1.0], 2, 1, 1)
    with pytest.raises(UnimplementedError, match="a group of 2 cannot meet here"):
        tf2jax.Session(g.graph).confine().run([y])


@pytest.mark.parametrize(
    ("function", "inputs", "error"),
    [
        (CASES["gather"][0], [f32(1), f32(2)], InvalidArgumentError),
        (CASES["gather"][0], [f32([1]), f32([2, 3])], InvalidArgumentError),
        (CASES["all_to_all"][0], [f32([1, 2, 3, 4])] * 2, InvalidArgumentError),
        (CASES["scatter"][0], [f32([1, 2, 3])] * 2, InvalidArgumentError),
        (CASES["assign_group"][0], [i32(4)] * 2, InvalidArgumentError),
        (lambda ops, x, at: broadcast_v2(ops, x, at, [3]), PAIR, InvalidArgumentError),
        (lambda ops, x, at: broadcast_v2(ops, x, 0), PAIR, InternalError),
        (lambda ops, x, at: ops.CollectiveGatherV2(x, 0, 1, 1, []), PAIR, InvalidArgumentError),
        (
            lambda ops, x, at: ops.CollectiveGatherV2(x, 2 + at, 1, 1, []),
            PAIR,
            InvalidArgumentError,
        ),
        (lambda ops, x, at: ops.CollectiveAllToAllV3(x, **v3(ops, 0)), PAIR, InvalidArgumentError),
    ],
)
def test_faults_reach_every_member(context, function, inputs, error):
    with pytest.raises(error):
        run_on_threads(context, function, inputs)


def check_tensorflow():
    import tensorflow as tf

    cpus = [tf.config.LogicalDeviceConfiguration()] * 3
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)
    tf.constant(0)
    for number, (function, inputs, wanted) in enumerate(ON_TENSORFLOWS_CPU.values()):
        KEYS["instance_key"] = V2["instance_key"] = 100 + number

        def member(at, function=function, inputs=inputs):
            with tf.device(DEVICES[at]):
                return function(tf.raw_ops, inputs[at], at).numpy()

        with ThreadPoolExecutor(2) as pool:
            np.testing.assert_array_equal(list(pool.map(member, (0, 1))), wanted, strict=True)


@pytest.mark.oracle
def test_tensorflow_agrees():
    """In a process of its own, since TensorFlow fixes its devices when it starts."""
    code = f"from tests.ops.{Path(__file__).stem} import check_tensorflow; check_tensorflow()"
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True, timeout=300
    )
