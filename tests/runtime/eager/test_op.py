import numpy as np
import pytest

import tf2jax
from tf2jax import FunctionRef, InvalidArgumentError, NotFoundError, Shape, float32, int32
from tf2jax_protos.graph_pb2 import AttrValue, NameAttrList

M = np.array([[1, 2], [3, 4]], np.float32)


def test_inputs_imply_types_and_lengths(any_context):
    op = any_context.new_op("ConcatV2").add_input_list([M, M]).add_input(0)
    assert op.attrs == {"T": float32, "N": 2, "Tidx": int32}
    assert op.execute()[0].shape == (4, 2)
    op = any_context.new_op("IdentityN").add_input_list([M, 1])
    assert op.attrs == {"T": (float32, int32)}
    assert [y.dtype for y in op.execute()] == [float32, int32]


def test_a_list_can_be_added_one_tensor_at_a_time(context):
    op = context.new_op("ConcatV2").add_input(M).add_input(M).add_input(1)
    assert op.execute()[0].shape == (2, 4)


def test_lengths_are_unknown_before_the_inputs(context):
    op = context.new_op("IdentityN")
    for length, name in (op.input_length, "input"), (op.output_length, "output"):
        with pytest.raises(NotFoundError, match="attr 'T'"):
            length(name)
    op.add_input_list([M, M])
    assert op.input_length("input") == op.output_length("output") == 2
    assert context.new_op("Neg").input_length("x") == 1


@pytest.mark.parametrize(
    "misuse",
    [
        lambda op: op.input_length("cheese"),
        lambda op: op.output_length("cheese"),
        lambda op: op.get_attr_type("cheese"),
        lambda op: op.set_attr("transpose_a", "yes"),
        lambda op: op.set_attr_value_proto("T", b"\xff\xff"),
        lambda op: op.add_input_list([M, M]),
        lambda op: op.set_device("/job:/what?"),
        lambda op: op.add_input(M).add_input(M).set_device("GPU:99").execute(),
        lambda op: op.add_input(M).add_input(M).add_input(M).execute(),
        lambda op: op.add_input(M).add_input(M).set_attr("T", int32).execute(),
    ],
)
def test_misuse(context, misuse):
    with pytest.raises(InvalidArgumentError):
        misuse(context.new_op("MatMul"))


def test_attrs_of_each_kind(context):
    op = context.new_op("FIFOQueueV2").set_attr("shapes", [[2, None]]).set_attr("container", b"c")
    op.set_attr("component_types", ["int32"]).set_attr_value_proto("capacity", AttrValue(i=3))
    assert op.attrs == {
        "shapes": (Shape((2, -1)),),
        "container": "c",
        "component_types": (int32,),
        "capacity": 3,
    }
    assert (op.get_attr_type("shapes"), op.get_attr_type("capacity")) == ("list(shape)", "int")
    op.reset("Case").set_attr("branches", ["f", context.new_op("Neg").set_attr("T", int32)])
    assert op.attrs == {"branches": (FunctionRef("f"), FunctionRef("Neg", {"T": int32}))}
    op.reset("Const").set_attr("dtype", float32).set_attr("value", M)
    assert op.execute()[0].numpy().tolist() == M.tolist()


def test_add_attrs_never_overwrites_and_attrs_serialise(context):
    source = context.new_op("VarHandleOp").set_attr("dtype", "int64").set_attr("shape", [])
    proto = NameAttrList.FromString(source.serialize_attrs())
    assert (proto.name, proto.attr["dtype"].type) == ("VarHandleOp", tf2jax.int64.value)
    for attrs in source.attrs, proto, source.serialize_attrs():
        op = context.new_op("VarHandleOp").set_attr("dtype", float32).add_attrs(attrs)
        assert op.attrs == {"dtype": float32, "shape": Shape(())}


def test_cloning(two_cpus):
    op = two_cpus.new_op("MatMul", "CPU:1").add_input(M).add_input(M).set_attr("transpose_a", True)
    by_getters = tf2jax.Op(op.context, op.name, op.device).add_attrs(op.attrs)
    for handle in op.inputs:
        by_getters.add_input(handle)
    clones = by_getters, op.copy()
    op.set_attr("transpose_a", False)
    for clone in clones:
        [y] = clone.execute()
        assert (y.numpy().tolist(), y.device.index) == ((M.T @ M).tolist(), 1)


def test_reset(context):
    op = context.new_op("Abs", "CPU:0").add_input(M)
    with pytest.raises(NotFoundError):
        op.reset("Absent")
    assert (op.reset("Neg").name, op.inputs, op.attrs, op.device) == ("Neg", [], {}, "")
    assert int(op.add_input(2).execute()[0]) == -2
