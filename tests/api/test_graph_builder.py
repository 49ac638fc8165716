import inspect
import sys

import numpy as np
import pytest

import tf2jax
from tests.graph.helpers import imported, names, op, run
from tf2jax import (
    FunctionRef,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    Shape,
    float32,
    int32,
)
from tf2jax.formats.attrs import encode_attr
from tf2jax.formats.tensors import encode_shape
from tf2jax.graph.op_def import AttrDef
from tf2jax_protos import graph_pb2


@pytest.fixture
def graph():
    graph = tf2jax.Graph()
    graph.placeholder(float32, name="feed")
    graph.constant(3.0, name="three")
    graph.constant(1, name="one")
    return graph


def test_inputs_imply_type_and_length_attrs(graph):
    add = graph.new_operation("AddN", "add").add_input_list(["feed", "three"]).finish()
    assert add.attrs == {"N": 2, "T": float32}
    assert run(graph, ["add:0"], {"feed:0": np.float32(2)}) == [5]


def test_a_node_describes_itself(graph):
    builder = graph.new_operation("Split", "split").add_input("one").add_input("feed")
    split = builder.set_attr("num_split", 3).set_device("/cpu:0").finish()
    assert (split.name, split.op_type, split.device) == ("split", "Split", "/cpu:0")
    assert [tensor.dtype for tensor in split.inputs] == [int32, float32]
    assert names(split.output_list("output")) == ["split:0", "split:1", "split:2"]
    assert names(split.input_list("value")) == ["feed:0"]
    assert split.to_node_def().input == ["one", "feed"]
    assert graph.operation_by_name("split") is graph.operations[-1] is split
    with pytest.raises(InvalidArgumentError, match="no argument 'nope'"):
        split.input_list("nope")
    with pytest.raises(tf2jax.FailedPreconditionError):
        builder.finish()


def test_lookup_by_name_suggests_what_was_meant(graph):
    assert graph.find_operation("fed") is None
    with pytest.raises(NotFoundError, match="did you mean 'feed'"):
        graph.operation_by_name("fed")
    assert graph.output_by_name("feed") is graph.output_by_name("feed:0")


def neg(graph, name="n"):
    return graph.new_operation("Neg", name)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (lambda g: g.new_operation("Negg", "n"), "did you mean Neg"),
        (lambda g: neg(g, "feed").add_input("three"), "already has a node"),
        (lambda g: neg(g, "a b").add_input("three"), "not a valid node name"),
        (lambda g: g.new_operation("Placeholder", "n"), "'dtype' .* is missing"),
        (lambda g: neg(g), "takes 1 inputs"),
        (lambda g: neg(g).add_input("feed").add_input("feed"), "takes 1 inputs"),
        (lambda g: neg(g).add_input_list(["feed"]), "use add_input"),
        (lambda g: g.new_operation("AddN", "n").add_input("feed"), "use add_input_list"),
        (lambda g: g.new_operation("AddN", "n").add_input_list([]), "missing|minimum"),
        (lambda g: neg(g).add_input("feed:1"), "no output 1"),
        (lambda g: neg(g).add_input((g.operations[0], -1)), "no output -1"),
        (lambda g: neg(g).add_input(3.0), "expected a graph's Output"),
        (lambda g: neg(g).add_input(tf2jax.Graph().constant(1.0)), "not in this graph"),
        (lambda g: neg(g).add_input("feed").set_attr("T", int32), "must be int32"),
        (lambda g: g.new_operation("AddV2", "n").add_input("feed").add_input("one"), "float32"),
        (lambda g: g.new_operation("Tanh", "n").add_input("one"), "cannot be int32"),
        (lambda g: g.new_operation("Assign", "n").add_input("feed").add_input("feed"), "reference"),
        (lambda g: g.new_operation("Pack").add_input_list(["feed"]).set_attr("axis", "0"), "int"),
        (lambda g: neg(g).add_input("feed").set_attr("_odd", object()), "kind of attr"),
    ],
)
def test_a_bad_node_is_refused_and_leaves_nothing(graph, start, message):
    with pytest.raises(InvalidArgumentError, match=message):
        start(graph).finish()
    assert names(graph.operations) == ["feed", "three", "one"]
    assert not graph.output_by_name("feed").consumers


def test_shapes_are_checked_on_finish(graph):
    two, three = graph.constant([1.0, 2.0]), graph.constant([1.0, 2.0, 3.0])
    with pytest.raises(InvalidArgumentError, match=r"\[2\] and \[3\]"):
        graph.new_operation("Add", "add").add_input(two).add_input(three).finish()
    assert graph.find_operation("add") is None
    assert graph.get_tensor_shape(op(graph, "Add", two, two, name="add")) == Shape((2,))


def test_undeclared_attrs_are_tolerated(graph):
    operation = neg(graph).add_input("three").set_attr("novel", [1, 2]).finish()
    assert operation.attrs["novel"] == (1, 2)
    assert run(graph, ["n:0"]) == [-3]


ATTRS = [
    ("string", "a\0é", "a\0é", -1, 4),
    ("string", b"\xff", "\udcff", -1, 1),
    ("int", np.int64(-(2**63)), -(2**63), -1, -1),
    ("float", 0.1, float(np.float32(0.1)), -1, -1),
    ("bool", False, False, -1, -1),
    ("type", np.float16, tf2jax.float16, -1, -1),
    ("shape", [2, None, -1], Shape((2, -1, -1)), -1, 3),
    ("shape", None, Shape(), -1, -1),
    ("shape", encode_shape(Shape((4,))).SerializeToString(), Shape((4,)), -1, 1),
    ("func", "f", FunctionRef("f"), -1, -1),
    ("func", FunctionRef("f", {"T": int32}), FunctionRef("f", {"T": int32}), -1, -1),
    ("list(string)", ["ab", b"c"], ("ab", "c"), 2, 3),
    ("list(int)", np.arange(3), (0, 1, 2), 3, -1),
    ("list(float)", [1, 2.5], (1.0, 2.5), 2, -1),
    ("list(bool)", [True, False], (True, False), 2, -1),
    ("list(type)", ["int32", float32], (int32, float32), 2, -1),
    ("list(shape)", [[1, 2], encode_shape(Shape(()))], (Shape((1, 2)), Shape(())), 2, 2),
    ("list(func)", ["f"], (FunctionRef("f"),), 1, -1),
    ("list(string)", [], (), 0, 0),
    ("list(shape)", [], (), 0, 0),
    *((f"list({kind})", [], (), 0, -1) for kind in ("int", "float", "bool", "type", "tensor")),
]


def holder_of(kind, value):
    """A node with one attr of this kind, after a trip through a GraphDef."""
    graph = tf2jax.Graph()
    signature = tf2jax.OpDef("Holder", attrs={"v": AttrDef("v", kind)})
    proto = graph_pb2.FunctionDef(signature=signature.to_proto())
    graph.copy_function(tf2jax.Function.from_function_def(proto))
    graph.new_operation("Holder", "n").set_attr("v", value).finish()
    return imported(graph.to_graph_def().SerializeToString()).operation_by_name("n")


@pytest.mark.parametrize(("kind", "given", "stored", "list_size", "total_size"), ATTRS)
def test_each_attr_kind_round_trips(kind, given, stored, list_size, total_size):
    operation = holder_of(kind, given)
    assert operation.get_attr("v", kind) == stored
    element = kind.removeprefix("list(").removesuffix(")")
    assert operation.get_attr_metadata("v") == (element, element != kind, list_size, total_size)


def test_tensor_attrs_round_trip():
    assert holder_of("tensor", np.eye(2)).attrs["v"].array.tolist() == [[1, 0], [0, 1]]
    tensors = holder_of("list(tensor)", [[b"a"], tf2jax.tensor_to_proto(2**40)]).attrs["v"]
    assert [np.asarray(tensor).tolist() for tensor in tensors] == [[b"a"], 2**40]


def test_a_constant_does_not_follow_the_array_it_was_made_from(graph):
    value = np.ones(2)
    constant = graph.constant(value)
    value[0] = 5
    assert graph.try_evaluate_constant(constant).tolist() == [1, 1]


def test_python_numbers_take_the_dtype_of_a_const(graph):
    assert run(graph, [op(graph, "Const", dtype=tf2jax.float64, value=0.1)]) == [0.1]


def test_a_const_must_hold_its_dtype(graph):
    graph.operation_by_name("three").set_attr("value", 4)
    assert graph.try_evaluate_constant("three").dtype == np.float32
    with pytest.raises(InvalidArgumentError, match="its value is int32"):
        op(graph, "Const", dtype=float32, value=tf2jax.tensor_to_proto(1))


def test_attrs_can_be_protos(graph):
    proto = encode_attr(int32).SerializeToString()
    operation = graph.new_operation("Placeholder").set_attr_value_proto("dtype", proto).finish()
    assert operation.get_attr_value_proto("dtype").SerializeToString() == proto
    assert list(operation.attrs) == ["dtype", "shape"]


def test_typed_getters(graph):
    feed = graph.operation_by_name("feed")
    with pytest.raises(InvalidArgumentError, match="of kind type, not int"):
        feed.get_attr("dtype", "int")
    with pytest.raises(NotFoundError):
        feed.get_attr("absent", "int")
    with pytest.raises(InvalidArgumentError):
        feed.get_attr_value_proto("absent")


def test_consumers_and_control_edges_are_listed_both_ways(graph):
    feed, three, one = graph.operations
    builder = graph.new_operation("AddN", "add").add_input_list([feed, three])
    add = builder.add_control_input(one).finish()
    assert (feed.outputs[0].consumers, three.outputs[0].consumers) == ([(add, 0)], [(add, 1)])
    assert (add.control_inputs, one.control_outputs, one.outputs[0].consumers) == ([one], [add], [])
    add.add_control_input(feed)
    assert add.to_node_def().input == ["feed", "three", "^one", "^feed"]
    add.remove_all_control_inputs()
    assert add.control_inputs == one.control_outputs == feed.control_outputs == []


def test_setting_a_shape_merges(graph):
    negated = op(graph, "Neg", "feed")
    assert (graph.get_tensor_num_dims("feed"), graph.get_tensor_shape(negated)) == (-1, Shape())
    graph.set_tensor_shape("feed", [2, -1])
    graph.set_tensor_shape("feed", [None, 3])
    graph.set_tensor_shape("feed", None)
    assert graph.get_tensor_shape("feed") == graph.get_tensor_shape(negated) == Shape((2, 3))
    for conflict in ([2, 4], [2]):
        with pytest.raises(InvalidArgumentError, match="feed:0"):
            graph.set_tensor_shape("feed", conflict)
    assert graph.get_tensor_num_dims("feed") == 2


def test_handle_shapes_reach_reads(graph):
    handle = graph.placeholder(tf2jax.resource)
    read = op(graph, "ReadVariableOp", op(graph, "Identity", handle), dtype=float32)
    assert graph.get_handle_shape_and_type(handle) == []
    graph.set_handle_shape_and_type(handle, [([4, None], float32)])
    assert graph.get_handle_shape_and_type(handle) == [(Shape((4, -1)), float32)]
    assert graph.get_tensor_shape(read) == Shape((4, -1))


def test_colocation_is_the_sorted_class_attr(graph):
    def builder():
        return graph.new_operation("NoOp").colocate_with("three").colocate_with("feed")

    assert builder().colocate_with("feed").finish().attrs["_class"] == ("loc:@feed", "loc:@three")
    assert builder().set_attr("_class", ["loc:@one"]).finish().attrs["_class"] == ("loc:@one",)


def test_update_edge_rewires_consumers_and_live_sessions(graph):
    negated, five = op(graph, "Neg", "three"), graph.constant(5.0)
    with tf2jax.Session(graph) as session:
        assert session.run([negated]) == [-3]
        graph.update_edge(five, negated.operation, 0)
        assert session.run([negated]) == [-5]
    assert five.consumers == [(negated.operation, 0)]
    assert graph.output_by_name("three").consumers == []
    assert graph.try_evaluate_constant(negated) == -5


def test_update_edge_refuses_what_does_not_fit(graph):
    negated, version = op(graph, "Neg", "three").operation, graph.version
    with pytest.raises(InvalidArgumentError, match="differ"):
        graph.update_edge(graph.constant([1.0]), negated, 0)
    with pytest.raises(InvalidArgumentError, match="must be float32"):
        graph.update_edge("one", negated, 0)
    with pytest.raises(OutOfRangeError):
        graph.update_edge("feed", negated, 1)
    assert (names(negated.inputs), graph.version) == (["three:0"], version)


def test_finished_nodes_can_be_edited(graph):
    stacked = op(graph, "Pack", graph.constant([1, 2]))
    operation, version = stacked.operation, graph.version
    operation.set_attr("axis", 1)
    assert graph.get_tensor_shape(stacked) == Shape((2, 1))
    operation.clear_attr("axis")
    assert graph.get_tensor_shape(stacked) == Shape((1, 2))
    operation.set_device("/cpu:0")
    assert (operation.to_node_def().device, graph.version) == ("/cpu:0", version + 3)
    with pytest.raises(InvalidArgumentError, match="change its outputs"):
        operation.set_attr("T", float32)
    operation.clear_attr("T")
    assert "'T' (type) is missing" in operation.defect.message


def test_only_unneeded_nodes_can_be_removed(graph):
    op(graph, "Neg", "feed", name="scope/n")
    with pytest.raises(InvalidArgumentError, match="still needs"):
        graph.remove_operations(["feed"])
    graph.remove_operations(["scope/n"])
    assert not graph.output_by_name("feed").consumers
    assert graph.unique_name("scope") == "scope"


def test_constants_are_folded_but_not_below_a_placeholder(graph):
    doubled = op(graph, "AddV2", "three", op(graph, "Identity", "three"))
    assert graph.try_evaluate_constant(doubled) == 6
    assert graph.try_evaluate_constant(op(graph, "AddV2", doubled, "feed")) is None


def test_infer_shapes_needs_no_graph_and_uses_values():
    assert tf2jax.infer_shapes("Reshape", [(float32, [2, 6]), [3, -1]]) == [Shape((3, 4))]
    assert tf2jax.infer_shapes("Reshape", [(float32, [2, 6]), (int32, [2])]) == [Shape((-1, -1))]
    assert tf2jax.infer_shapes("Fill", [(4, 5), (float32, [])]) == [Shape((4, 5))]
    matrices = [(float32, [3, None]), (float32, [3, 7])]
    assert tf2jax.infer_shapes("MatMul", matrices, {"transpose_a": True}) == [Shape((-1, 7))]


def test_attr_builder_finds_kernels():
    tf2jax.AttrBuilder("Add").set_type("T", float32).check_can_run_on_device("CPU")
    tf2jax.AttrBuilder("IdentityN").set_type_list("T", [int32]).check_can_run_on_device("CPU")
    for op_type, dtype, device in [("Add", bool, "CPU"), ("No", bool, "CPU"), ("Add", int32, "X")]:
        with pytest.raises(NotFoundError):
            tf2jax.AttrBuilder(op_type).set_type("T", dtype).check_can_run_on_device(device)


def test_export_has_versions_and_a_readable_form(graph):
    op(graph, "Neg", "feed", name="n")
    assert graph.to_graph_def().versions.producer == graph.versions.producer == 2474
    assert graph.debug_string().splitlines()[-1] == "n = Neg[T=float32](feed:0)"


def test_debug_info_names_the_line_that_built_a_node(graph):
    line = inspect.currentframe().f_lineno + 1
    function = graph.to_function("f", ["feed"], [neg(graph).add_input("feed").finish()])
    graph.copy_function(function)
    info = graph.debug_info()
    for key in ("n", "n_0@f"):
        [frame_id] = info.traces_by_id[info.name_to_trace_id[key]].frame_id
        frame = info.frames_by_id[frame_id]
        assert (info.files[frame.file_index], frame.line) == (__file__, line)
    graph_def = graph.to_graph_def()
    graph_def.debug_info.CopyFrom(info)
    copy = imported(graph_def, prefix="p")
    assert copy.operation_by_name("p/n").source == f"{__file__}:{line}"
    assert copy.library.find("f").instantiate().outputs[0].operation.source == f"{__file__}:{line}"


def test_a_failing_run_names_the_node_its_inputs_and_its_line(graph):
    builder = graph.new_operation("MatMul", "product").add_input("feed").add_input("feed")
    source = builder.finish().source
    with pytest.raises(InvalidArgumentError) as failure:
        run(graph, ["product:0"], {"feed:0": np.ones((2, 3), np.float32)})
    assert all(part in failure.value.message for part in ("product", "MatMul", "[2, 3]", source))


def test_a_deep_chain_needs_no_recursion():
    graph = tf2jax.Graph()
    start = x = graph.constant([1, 2])
    for _ in range(3 * sys.getrecursionlimit()):
        x = op(graph, "Identity", x)
    graph_def = graph.to_graph_def()
    graph_def.node.reverse()
    copy = imported(graph_def)
    assert copy.get_tensor_shape(op(copy, "Fill", x.name, copy.constant(0))) == Shape((1, 2))
    assert graph.to_function("f", [start], [x]).instantiate().outputs[0].dtype is int32
