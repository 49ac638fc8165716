import pytest

import tf2jax
from tests.graph.helpers import unary_function
from tf2jax import InvalidArgumentError, NotFoundError, OpDef, float32, int32, int64, op_def
from tf2jax.api import custom_ops
from tf2jax.graph.op_spec import parse_op_def


def test_the_op_list_holds_every_op():
    names = [op.name for op in tf2jax.op_list().op if op.name not in custom_ops._owners]
    assert (len(names), sum(name.startswith("_") for name in names)) == (1911, 176)


def test_every_op_def_decodes_and_encodes():
    for proto in tf2jax.op_list().op:
        for arg in proto.output_arg:
            arg.ClearField("experimental_full_type")
        ours = OpDef.from_proto(proto).to_proto()
        assert (ours.input_arg, ours.output_arg) == (proto.input_arg, proto.output_arg)
        assert (ours.attr, ours.deprecation) == (proto.attr, proto.deprecation), proto.name


def test_lookup_also_finds_a_graphs_functions():
    graph = tf2jax.Graph()
    graph.copy_function(unary_function())
    assert graph.get_op_def("negate").outputs[0].dtype is float32
    assert graph.get_op_def("Neg") is op_def("Neg")
    for lookup in (graph.get_op_def, op_def):
        with pytest.raises(NotFoundError):
            lookup("Ghost")


def test_statefulness_and_version():
    assert (op_def("RandomUniform").is_stateful, op_def("Neg").is_stateful) == (True, False)
    assert int(tf2jax.__version__.split(".")[0]) >= 1


def test_the_number_attr_of_a_list_input():
    assert op_def("AddN").number_attr_for_input(0) == "N"
    with pytest.raises(NotFoundError):
        op_def("Neg").number_attr_for_input(0)
    with pytest.raises(InvalidArgumentError):
        op_def("Neg").number_attr_for_input(1)


def test_kernels_are_listed_by_op():
    def devices(op_type):
        return [kernel.device_type for kernel in tf2jax.registered_kernels(op_type)]

    assert (devices("Neg"), devices("StringJoin")) == (["CPU", "GPU", "TPU"], ["CPU"])
    assert devices("Ghost") == []
    assert float32 in tf2jax.registered_kernels("Neg")[0].constraints["T"]
    assert {"Const", "MatMul"} < {kernel.op for kernel in tf2jax.registered_kernels()}


@pytest.mark.parametrize(
    ("name", "given", "dtypes", "implied"),
    [
        ("ConcatV2", {}, [float32] * 3 + [int64], {"N": 3, "T": float32, "Tidx": int64}),
        ("DynamicStitch", {}, [int32, int32, float32, float32], {"N": 2, "T": float32}),
        ("IdentityN", {}, [int32, float32], {"T": (int32, float32)}),
        ("Cast", {"DstT": "int64"}, [int32], {"SrcT": int32, "DstT": int64, "Truncate": False}),
        ("Identity", {"T": "quint8", "_x": [1]}, [tf2jax.uint8], {"T": tf2jax.quint8, "_x": [1]}),
    ],
)
def test_flat_inputs_imply_attrs(name, given, dtypes, implied):
    assert op_def(name).complete_attrs(given, dtypes) == implied


@pytest.mark.parametrize(
    ("name", "given", "dtypes", "message"),
    [
        ("DynamicStitch", {}, [int32] * 3, "but got 3"),
        ("AddN", {"N": 3}, [int32] * 2, "takes 3 inputs"),
        ("ConcatV2", {}, [int32] * 2, "minimum of 2"),
        ("SparseCross", {}, [int64] * 4, "several lists"),
        ("Identity", {"T": "quint8"}, [tf2jax.int8], "must be quint8"),
        ("MatMul", {"transpose_a": "yes"}, [float32] * 2, "kind bool"),
        ("Pack", {"axis": 1.5}, [float32], "kind int"),
        ("Squeeze", {"squeeze_dims": 1}, [float32], r"kind list\(int\)"),
        ("BiasAdd", {"data_format": "CHWN"}, [float32] * 2, "choices are 'NHWC'"),
    ],
)
def test_attrs_that_do_not_fit_are_invalid(name, given, dtypes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        op_def(name).complete_attrs(given, dtypes)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "attrs"),
    [
        ("Pack", "values: N * T", "output: T", ["N: int >= 1", "T: type", "axis: int = 0"]),
        ("IdentityN", "input: T", "output: T", ["T: list(type)"]),
        ("RefIdentity", "input: Ref(T)", "output: Ref(T)", ["T: type"]),
        ("Squeeze", "input: T", "output: T", ["T: type", "squeeze_dims: list(int) >= 0 = []"]),
        (
            "Placeholder",
            [],
            "output: dtype",
            ["dtype: type", "shape: shape = { unknown_rank: true }"],
        ),
        ("InvertPermutation", "x: T", "y: T", ["T: {int32, int64} = DT_INT32"]),
        ("DecodeBase64", ["input: string"], ["output: string"], []),
        (
            "StringLength",
            "input: string",
            "output: int32",
            "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
        ),
    ],
)
def test_spec_strings_give_tensorflows_op_defs(name, inputs, outputs, attrs):
    ours, theirs = parse_op_def(name, inputs, outputs, attrs, False), op_def(name)
    assert (ours.inputs, ours.outputs, ours.attrs) == (theirs.inputs, theirs.outputs, theirs.attrs)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("lower", [], []),
        ("Op", ["x float"], []),
        ("Op", ["x: T"], []),
        ("Op", ["x: N * float"], ["N: float"]),
        ("Op", ["x: float", "x: float"], []),
        ("Op", [], ["a: integer"]),
        ("Op", [], ["a: float >= 1"]),
        ("Op", [], ["a: int = many"]),
        ("Op", [], ["a: int >= 2 = 1"]),
        ("Op", [], ["T: {float, real}"]),
    ],
)
def test_bad_spec_strings_are_invalid(name, inputs, attrs):
    with pytest.raises(InvalidArgumentError):
        parse_op_def(name, inputs, [], attrs, False)
