import numpy as np
import pytest

import tf2jax
from tests.graph.helpers import function, graph_def, imported, node, op, placeholder
from tf2jax import InvalidArgumentError, Shape, float32, int32
from tf2jax.compiler.shapes.node import SHAPE_FUNCTIONS
from tf2jax.graph.op_registry import find_op_def

_ = -1
WINDOW = {"strides": [1, 2, 2, 1], "padding": "VALID"}


def f(*dims):
    return float32, dims


def i(*dims):
    return int32, dims


ANY = float32, None

CASES = [
    ("AddV2", [f(_, 1, 3), f(4, _)], {}, [(_, 4, 3)]),
    ("AddV2", [f(1), f(_)], {}, [(_,)]),
    ("AddV2", [ANY, f(2)], {}, [None]),
    ("AddN", [f(2, _), ANY, f(_, 3)], {}, [(2, 3)]),
    ("Equal", [f(2), f(3)], {"incompatible_shape_error": False}, [None]),
    ("Select", [(tf2jax.bool, [4]), f(_, 2), ANY], {}, [(4, 2)]),
    ("MatMul", [ANY, f(5, 7)], {"transpose_b": True}, [(_, 5)]),
    ("BatchMatMulV2", [f(_, 1, 2, 3), f(5, 3, 4)], {}, [(_, 5, 2, 4)]),
    ("Sum", [f(_, 2, 3), [-1, 0]], {}, [(2,)]),
    ("Sum", [f(_, 2), i(1)], {"keep_dims": True}, [(_, _)]),
    ("ArgMax", [f(_, 2, 3), 1], {}, [(_, 3)]),
    ("UnsortedSegmentSum", [f(_, 2), i(_), 5], {}, [(5, 2)]),
    ("Range", [7, 0, -2], {}, [(4,)]),
    ("TopKV2", [f(_, 9), 3], {}, [(_, 3), (_, 3)]),
    ("Reshape", [f(_, 6), [-1, 2, 3]], {}, [(_, 2, 3)]),
    ("Reshape", [f(0, _), [-1, 2]], {}, [(0, 2)]),
    ("ExpandDims", [f(_, 2), -1], {}, [(_, 2, 1)]),
    ("Squeeze", [f(_, 1)], {}, [None]),
    ("Squeeze", [f(_, 1)], {"squeeze_dims": [0]}, [(1,)]),
    ("Transpose", [f(_, 2, 3), [2, 0, 1]], {}, [(3, _, 2)]),
    ("ConcatV2", [f(_, 2), f(4, 3), -1], {}, [(4, 5)]),
    ("Concat", [0, f(1, 2), ANY], {}, [(_, 2)]),
    ("Pack", [f(_), f(3)], {"axis": -1}, [(3, 2)]),
    ("Unpack", [f(_, 3)], {"num": 2}, [(3,), (3,)]),
    ("Split", [1, f(_, 6)], {"num_split": 2}, [(_, 3), (_, 3)]),
    ("SplitV", [f(_, 6), [2, -1], 0], {"num_split": 2}, [(2, 6), (_, 6)]),
    ("Slice", [f(_, 6, _), [0, 2, 0], [1, -1, -1]], {}, [(1, 4, _)]),
    (
        "StridedSlice",
        [f(_, 5, 6, 7), [0, 0, 1, 0], [0, 0, 0, 1], [1, 1, 2, 1]],
        {"new_axis_mask": 1, "ellipsis_mask": 2, "end_mask": 4, "shrink_axis_mask": 8},
        [(1, _, 5, 3)],
    ),
    ("Tile", [f(_, 2), [2, 3]], {}, [(_, 6)]),
    ("Pad", [f(_, 2), [[1, 1], [0, 3]]], {}, [(_, 5)]),
    ("OneHot", [i(_), 4, 1.0, 0.0], {"axis": 0}, [(4, _)]),
    ("GatherV2", [f(_, 5, 6), i(_, 3), 2], {"batch_dims": 1}, [(_, 5, 3)]),
    ("GatherNd", [f(4, 5, 6), i(_, 2)], {}, [(_, 6)]),
    ("Where", [f(2, _, 2)], {}, [(_, 3)]),
    ("Conv2D", [f(_, 9, _, 6), f(3, 3, 3, 8)], WINDOW, [(_, 4, _, 8)]),
    (
        "Conv2D",
        [f(_, 3, 9, 9), f(3, 3, 3, 8)],
        {"strides": [1] * 4, "dilations": [1, 1, 2, 1], "data_format": "NCHW"}
        | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 1, 0, 2, 2]},
        [(_, 8, 6, 11)],
    ),
    ("DepthwiseConv2dNative", [f(1, 9, 9, _), f(3, 3, 4, 2)], WINDOW, [(1, 4, 4, 8)]),
    (
        "MaxPool",
        [f(_, 9, 8, 3)],
        WINDOW | {"ksize": [1, 3, 3, 1], "padding": "SAME"},
        [(_, 5, 4, 3)],
    ),
    ("BiasAdd", [f(_, _), f(3)], {}, [(_, 3)]),
    ("ResizeBilinear", [f(_, _, _, 3), [4, 5]], {}, [(_, 4, 5, 3)]),
    ("SparseSoftmaxCrossEntropyWithLogits", [f(_, 3), i(8)], {}, [(8,), (8, 3)]),
    ("Merge", [f(2, 3), f(2, 4)], {}, [(2, _), ()]),
    ("Enter", [f(2)], {"frame_name": "loop"}, [None]),
    ("Einsum", [f(_, 7, 2, _), f(4, 5)], {"equation": "...ab,bc->a...c"}, [(2, _, 7, 5)]),
    ("SpaceToDepth", [f(_, 4, _, 3)], {"block_size": 2}, [(_, 2, _, 12)]),
    ("DepthToSpace", [f(1, 8, _, 3)], {"block_size": 2, "data_format": "NCHW"}, [(1, 2, _, 6)]),
    ("SpaceToBatchND", [f(1, 4, _), [2], [[0, 2]]], {}, [(2, 3, _)]),
    ("BatchToSpaceND", [f(4, _, 3, 1), [2, 2], [[0, 0], [1, 0]]], {}, [(1, _, 5, 1)]),
    # These have no shape function: their rule is traced if it can be, and else they are unknown.
    ("Diag", [f(2, 3)], {}, [(2, 3, 2, 3)]),
    ("Diag", [f(_, 3)], {}, [None]),
    ("MirrorPadGrad", [f(7), [[1, 2]]], {"mode": "REFLECT"}, [(4,)]),
    ("MirrorPadGrad", [f(7), i(1, 2)], {"mode": "REFLECT"}, [None]),
]

MISFITS = [
    ("AddN", [f(2, _), f(3, _)], {}),
    ("MatMul", [f(_, 2), f(3, _)], {}),
    ("MatMul", [f(2), ANY], {}),
    ("Sum", [f(_), 1], {}),
    ("Range", [0, 5, -1], {}),
    ("TopKV2", [f(_, 2), 3], {}),
    ("Reshape", [f(2, 3), [4, -1]], {}),
    ("Reshape", [ANY, [-1, -1]], {}),
    ("Fill", [[-2], 0.0], {}),
    ("ConcatV2", [f(_, 2), f(_, 3), 0], {}),
    ("Unpack", [f(3, _)], {"num": 2}),
    ("Split", [0, f(5, _)], {"num_split": 2}),
    ("SplitV", [f(5), [2, 2], 0], {"num_split": 2}),
    ("StridedSlice", [f(_), [0, 0], [1, 1], [1, 1]], {}),
    ("Conv2D", [f(_, 9, 9, 4), f(3, 3, 3, 8)], WINDOW),
    ("Conv2D", [ANY, ANY], WINDOW | {"strides": [1, 0, 1]}),
    ("SpaceToDepth", [f(1, 3, 3, 1)], {"block_size": 2}),
    ("Einsum", [f(_, 2), f(3, _)], {"equation": "ab,bc->ac"}),
    ("MatrixInverse", [f(2, 3)], {}),
]


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "want"), CASES, ids=[c[0] for c in CASES])
def test_partial_shapes(op_type, inputs, attrs, want):
    assert tf2jax.infer_shapes(op_type, inputs, attrs) == list(map(Shape, want))


@pytest.mark.parametrize(("op_type", "inputs", "attrs"), MISFITS, ids=[c[0] for c in MISFITS])
def test_misfits_are_invalid(op_type, inputs, attrs):
    with pytest.raises(InvalidArgumentError, match="input shapes"):
        tf2jax.infer_shapes(op_type, inputs, attrs)


def test_shape_functions_name_real_ops():
    assert [name for name in SHAPE_FUNCTIONS if find_op_def(name) is None] == []


def test_known_sizes_survive_shape_arithmetic_beside_unknown_ones():
    graph = tf2jax.Graph()
    x, const = graph.placeholder(float32, [None, 4, 6]), graph.constant
    shape = op(graph, "Shape", x)

    def size(axis):
        bounds = map(const, ([axis], [axis + 1], [1]))
        return op(graph, "StridedSlice", shape, *bounds, shrink_axis_mask=1)

    fed = graph.placeholder(int32, [])
    sizes = op(graph, "Pack", size(0), op(graph, "Mul", size(1), size(2)), fed)
    assert graph.get_tensor_shape(op(graph, "Reshape", x, sizes)) == Shape((_, 24, _))
    assert (graph.try_evaluate_constant(size(2)), graph.try_evaluate_constant(shape)) == (6, None)


def test_state_defaults_and_failures_are_not_constants():
    graph = tf2jax.Graph()
    one = graph.constant([1])
    for tensor in (
        op(graph, "RandomUniform", one, dtype=float32),
        op(graph, "PlaceholderWithDefault", one, shape=[1]),
        op(graph, "FloorDiv", one, graph.constant(0)),
    ):
        assert graph.try_evaluate_constant(tensor) is None


def test_constants_keep_64_bits_and_strings():
    graph = tf2jax.Graph()
    total = op(graph, "AddV2", graph.constant(2**53), graph.constant(np.int64(1)))
    assert graph.try_evaluate_constant(total) == 2**53 + 1
    joined = op(graph, "StringJoin", graph.constant("a"), graph.constant("b"))
    assert graph.try_evaluate_constant(joined).item() == b"ab"


def test_shapes_pass_through_calls_and_variables():
    body = tf2jax.Graph()
    x, handle = body.placeholder(float32), body.placeholder(tf2jax.resource)
    y = op(body, "MatMul", x, op(body, "ReadVariableOp", handle, dtype=float32))
    graph = tf2jax.Graph()
    graph.copy_function(body.to_function("dense", [x, handle], [y]))
    weights = op(graph, "VarHandleOp", dtype=float32, shape=[3, 5])
    for rows in (2, 7):
        inputs = graph.placeholder(float32, [rows, 3]), weights
        called = op(graph, "StatefulPartitionedCall", *inputs, f="dense", Tout=[float32])
        for result in (op(graph, "dense", *inputs), called):
            assert graph.get_tensor_shape(result) == Shape((rows, 5))


def test_a_recursive_function_has_unknown_shapes():
    graph = tf2jax.Graph()
    graph.copy_function(
        function("""
        signature { name: 'again' input_arg { name: 'x' type: 1 } output_arg { name: 'y' type: 1 } }
        node_def { name: 'call' op: 'again' input: 'x' }
        ret { key: 'y' value: 'call:y:0' }""")
    )
    assert graph.get_tensor_shape(op(graph, "again", graph.constant(1.0))) == Shape()


def test_an_imported_misfit_fails_only_questions_about_itself():
    def vector(name, size):
        return placeholder(
            name, f"attr {{ key: 'shape' value {{ shape {{ dim {{ size: {size} }} }} }} }}"
        )

    graph = imported(graph_def(vector("a", 2), vector("b", 3), node("sum", "AddV2", "a", "b")))
    assert graph.get_tensor_shape(op(graph, "Neg", "sum")) == Shape()
    with pytest.raises(InvalidArgumentError, match=r"'sum'.*\[2\], \[3\]"):
        graph.get_tensor_shape("sum")


def test_recorded_shapes_help_unless_they_are_stale():
    graph = tf2jax.Graph()
    x = graph.placeholder(float32, [None, 2])
    for recorded, want in [((5, _), (5, 2)), ((5, 3), (_, 2))]:
        y = op(graph, "Neg", x, _output_shapes=[Shape(recorded)])
        assert graph.get_tensor_shape(y) == Shape(want)
