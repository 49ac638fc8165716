"""Compares what we write and refuse with TensorFlow's own C API, and runs our graphs there."""

import numpy as np
import pytest

import tf2jax
from tests.graph.c_api import CGraph
from tests.graph.helpers import colocated_with, graph_def, imported, node, op, placeholder
from tf2jax import Shape, float32, int32

pytestmark = pytest.mark.oracle

BASE = graph_def(placeholder("a"), placeholder("other"), node("p/inner", "Neg", "a"))
CHAIN = graph_def(
    node("c", "AddV2", "b", "a", "^gate", extra=colocated_with("b")),
    node("b", "Neg", "a"),
    node("gate", "NoOp", extra="device: '/cpu:1'"),
    placeholder("a"),
)
INT = "attr { key: 'T' value { type: DT_INT32 } }"


def outcome(action):
    try:
        return action()
    except tf2jax.Error as error:
        return error.code


def nodes_by_name(nodes):
    return {
        item.name: (item.op, sorted(item.input), item.device, dict(item.attr)) for item in nodes
    }


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (CHAIN, {}),
        (CHAIN, {"prefix": "q"}),
        (CHAIN, {"prefix": "q/", "default_device": "/cpu:0"}),
        (CHAIN, {"prefix": "a b"}),
        (CHAIN, {"prefix": "p", "uniquify_prefix": True}),
        (CHAIN, {"uniquify_names": True}),
        (CHAIN, {"prefix": "q", "input_map": {"a:0": "other", "^gate": "a"}}),
        (CHAIN, {"prefix": "q", "control_dependencies": ["other", "a"]}),
        (CHAIN, {"prefix": "q", "control_dependencies": ["a"], "input_map": {"a:0": "other"}}),
        (graph_def(placeholder("p"), placeholder("a"), placeholder("a_1")), {"uniquify_names": 1}),
        (graph_def(node("n", "Neg", "ghost")), {}),
        (graph_def(node("n", "Neg", "ghost")), {"input_map": {"ghost:0": "a"}}),
        (graph_def(node("n", "Neg", "ghost", extra=INT)), {"input_map": {"ghost:0": "a"}}),
        (graph_def(placeholder("x"), node("n", "Neg", "x:1")), {}),
        (graph_def(placeholder("x"), node("n", "Neg", "x", "x")), {}),
        (graph_def(placeholder("x"), node("n", "Neg", "x", extra="")), {}),
        (graph_def(placeholder("x"), node("n", "Neg", "^x", "x")), {}),
        (graph_def(placeholder("x"), node("n", "Assign", "x", "x")), {}),
        (graph_def(placeholder("x"), placeholder("x")), {}),
        (graph_def(placeholder("bad name")), {}),
        (graph_def(placeholder("_internal")), {}),
        (graph_def(node("m", "Neg", "n"), node("n", "Neg", "m")), {}),
        (graph_def(node("n", "NoSuchOp")), {}),
        (graph_def(placeholder("x"), node("n", "BatchMatrixInverse", "x")), {}),
        (graph_def(placeholder("x"), node("n", "BatchMatrixInverse", "x"), producer=5), {}),
        (graph_def(placeholder("x"), node("n", "Neg", "x", extra=colocated_with("ghost"))), {}),
    ],
)
def test_import_does_what_tensorflow_does(source, options):
    def after_import(graph):
        graph.import_graph_def(BASE)
        graph.import_graph_def(source, **options)
        return nodes_by_name(graph.to_graph_def().node)

    assert outcome(lambda: after_import(tf2jax.Graph())) == outcome(lambda: after_import(CGraph()))


def function_source():
    graph = tf2jax.Graph()
    x, y = graph.placeholder(float32, [None, 2], "In/X"), graph.placeholder(float32, None, "in.x")
    total = op(graph, "AddN", x, y, name="3Sum")
    split = graph.add_operation("Unpack", "parts", [total], {"num": 2, "axis": 1})
    op(graph, "Neg", split.outputs[1], name="sum")
    graph.add_operation("NoOp", "late", control_inputs=["sum", "In/X"], device="/cpu:0")
    op(graph, "VariableV2", name="v", dtype=float32, shape=[])
    op(graph, "Identity", "v", name="read")
    return graph.to_graph_def()


@pytest.mark.parametrize(
    "arguments",
    [
        {"inputs": ["In/X", "in.x"], "outputs": ["sum", "parts:1", "sum", "In/X"]},
        {"inputs": ["In/X", "in.x"], "outputs": ["sum"], "output_names": ["in_x"]},
        {"inputs": ["In/X", "in.x"], "outputs": ["read"], "control_outputs": ["late"]},
        {"inputs": ["In/X", "in.x"], "outputs": ["in.x", "In/X"], "operations": []},
        {"inputs": ["parts:1"], "outputs": ["sum"], "operations": ["sum"]},
        {"inputs": ["parts:1"], "outputs": ["sum"]},
        {"inputs": ["In/X", "In/X"]},
        {"inputs": ["In/X:3"]},
        {"outputs": ["parts:2"]},
        {"inputs": ["v"]},
        {"outputs": ["v"]},
        {"outputs": ["sum"], "operations": ["sum"]},
        {"outputs": ["sum"], "operations": []},
        {"operations": ["late"]},
        {"outputs": ["sum", "sum"], "output_names": ["same", "same"]},
        {"operations": [], "control_outputs": ["late"]},
    ],
)
def test_to_function_does_what_tensorflow_does(arguments):
    ours, theirs = imported(function_source()), CGraph()
    theirs.import_graph_def(function_source())

    def pair(name):
        operation, _, index = name.partition(":")
        return ours.operation_by_name(operation), int(index or 0)

    def essentials(proto):
        return proto.signature, nodes_by_name(proto.node_def), dict(proto.ret), proto.control_ret

    ports = {key: [pair(name) for name in arguments.get(key, ())] for key in ("inputs", "outputs")}
    got = outcome(lambda: essentials(ours.to_function("f", **arguments | ports).to_function_def()))
    assert got == outcome(lambda: essentials(theirs.to_function_def("f", **arguments)))


def test_attr_metadata_is_tensorflows():
    kinds = ["string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"]
    attrs = {
        "_text": "abc",
        "_texts": ["ab", "", "cde"],
        "_int": 3,
        "_floats": [1.5],
        "_flag": True,
        "_types": [int32, float32],
        "_shape": Shape((2, -1)),
        "_scalar": Shape(()),
        "_unranked": Shape(),
        "_shapes": [Shape((1, 2)), Shape((3,)), Shape()],
        "_tensor": np.ones(2, np.float32),
        "_func": tf2jax.FunctionRef("f"),
    }
    ours, theirs = tf2jax.Graph(), CGraph()
    operation = op(ours, "Squeeze", ours.placeholder(float32), name="n", **attrs).operation
    theirs.import_graph_def(ours.to_graph_def())

    def their_metadata(name):
        found = theirs.attr_metadata("n", name)
        size = found.total_size if kinds[found.kind] in ("string", "shape") else -1
        return kinds[found.kind], bool(found.is_list), found.list_size, size

    for name in [*attrs, "squeeze_dims", "absent"]:
        got = outcome(lambda name=name: tuple(operation.get_attr_metadata(name)))
        assert got == outcome(lambda name=name: their_metadata(name)), name


def run_in_tensorflow(graph, fetches, feeds):
    import tensorflow as tf

    with tf.Graph().as_default() as loaded:
        source = tf.compat.v1.GraphDef.FromString(graph.to_graph_def().SerializeToString())
        tf.graph_util.import_graph_def(source, name="")
    with tf.compat.v1.Session(graph=loaded) as session:
        return session.run(fetches, feeds), loaded.as_graph_def()


def test_tensorflow_runs_our_functions_and_nested_loops():
    body = tf2jax.Graph()
    n = body.placeholder(int32, name="n")
    increment = body.to_function("increment", [n], [op(body, "AddV2", n, body.constant(1))])
    graph = tf2jax.Graph()
    graph.copy_function(increment)

    def less(part, a, b):
        return op(part, "Less", a, b)

    def outer_body(part, a, b):
        start = [part.constant(0), b]
        count, _ = part.while_loop(less, lambda g, i, j: [op(g, "increment", i), j], start)
        return [op(part, "AddV2", a, op(part, "increment", count)), b]

    inputs = [graph.placeholder(int32, name="a"), graph.constant(2)]
    fetches = [tensor.name for tensor in graph.while_loop(less, outer_body, inputs)]
    results, their_graph_def = run_in_tensorflow(graph, fetches, {"a:0": -9})
    assert results == [3, 2]
    with tf2jax.Session(imported(their_graph_def)) as session:
        assert session.run(fetches, {"a:0": -9}) == [3, 2]


def test_tensorflow_runs_a_function_with_a_control_output():
    body = tf2jax.Graph()
    handle = body.placeholder(tf2jax.resource, name="handle")
    store = body.add_operation("AssignVariableOp", "store", [handle, body.constant(7.0)])
    graph = tf2jax.Graph()
    graph.copy_function(body.to_function("set", [handle], control_outputs=[store]))
    variable = op(graph, "VarHandleOp", dtype=float32, shape=[], shared_name="v")
    call = graph.add_operation(
        "StatefulPartitionedCall", None, [variable], {"f": "set", "Tout": []}
    )
    graph.add_operation(
        "ReadVariableOp", "read", [variable], {"dtype": float32}, control_inputs=[call]
    )
    assert run_in_tensorflow(graph, "read:0", {})[0] == 7


def test_the_registry_holds_tensorflows_ops():
    from tensorflow.python.framework import op_def_registry

    for name in ("AddN", "Conv2D", "While", "VariableV2", "_Arg"):
        theirs, ours = op_def_registry.get(name), tf2jax.op_def(name)
        assert [arg.name for arg in theirs.input_arg] == [arg.name for arg in ours.inputs]
        assert [(a.name, a.type) for a in theirs.attr] == [
            (a.name, a.kind) for a in ours.attrs.values()
        ]


def test_partial_shapes_of_a_network_are_tensorflows():
    import tensorflow as tf

    with tf.Graph().as_default() as source:
        image = tf.compat.v1.placeholder(tf.float32, [None, 17, 20, 3])
        x = tf.nn.conv2d(
            tf.pad(image, [[0, 0], [1, 2], [0, 1], [0, 0]]), tf.ones([3, 3, 3, 8]), 2, "VALID"
        )
        x = tf.nn.depthwise_conv2d(
            tf.nn.bias_add(x, tf.ones(8)), tf.ones([2, 2, 8, 2]), [1] * 4, "SAME"
        )
        x = tf.image.resize(tf.nn.max_pool2d(x, 2, 2, "SAME"), [6, 4])
        x = tf.reshape(x, [tf.shape(x)[0], 24, tf.shape(x)[3]])
        scores = tf.nn.softmax(tf.matmul(x, x, transpose_b=True))
        x = tf.concat(tf.split(tf.transpose(scores @ x, [0, 2, 1]), [4, -1], 1)[::-1], -2)
        x = tf.reduce_mean(x[:, None, 1:-2:3, ..., 5], 1) + tf.zeros(tf.shape(x)[:1])[:, None]
        tf.one_hot(tf.argmax(tf.tile(tf.gather(x, [0, 1], axis=1), [1, 3]), 1), 7)
    graph = imported(source.as_graph_def())
    for operation in source.get_operations():
        for tensor in operation.outputs:
            sizes = tuple(-1 if size is None else size for size in tensor.shape)
            assert graph.get_tensor_shape(tensor.name) == Shape(sizes), tensor
