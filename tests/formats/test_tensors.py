import ml_dtypes
import numpy as np
import pytest
from google.protobuf import text_format

import tf2jax
from tf2jax.formats.attr_values import AttrPlaceholder, FunctionRef, Shape
from tf2jax.formats.attrs import decode_attr, encode_attr, tensor_value
from tf2jax.formats.tensors import as_array, decode_dtype, decode_tensor, encode_tensor
from tf2jax_protos.graph_pb2 import AttrValue
from tf2jax_protos.tensor_pb2 import TensorProto

NUMERIC = [dtype for dtype in tf2jax.DType if dtype.is_numeric]


def tensor(dtype, shape, values):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    return text_format.Parse(f"dtype: DT_{dtype} tensor_shape {{ {dims} }} {values}", TensorProto())


def assert_same(got, want):
    assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())


@pytest.mark.parametrize(
    ("proto", "want"),
    [
        (tensor("FLOAT", [4], "float_val: [1, 2]"), np.float32([1, 2, 2, 2])),
        (tensor("FLOAT", [1], "float_val: [1, 2]"), np.float32([1])),
        (tensor("INT64", [2], ""), np.int64([0, 0])),
        (tensor("INT8", [], "int_val: -3"), np.array(-3, np.int8)),
        (tensor("QUINT8", [1], "int_val: 200"), np.uint8([200])),
        (tensor("UINT64", [1], f"uint64_val: {2**64 - 1}"), np.uint64([2**64 - 1])),
        (tensor("BOOL", [2], "bool_val: true"), np.array([True, True])),
        (tensor("HALF", [1], "half_val: 49152"), np.float16([-2])),
        (tensor("BFLOAT16", [1], "half_val: 16256"), np.array([1], ml_dtypes.bfloat16)),
        (tensor("FLOAT8_E5M2", [2], 'float8_val: "<"'), np.array([1, 1], ml_dtypes.float8_e5m2)),
        (tensor("COMPLEX64", [2], "scomplex_val: [1, 2]"), np.complex64([1 + 2j, 1 + 2j])),
        (tensor("STRING", [2], r'string_val: "a\0"'), np.array([b"a\0", b"a\0"], object)),
        (tensor("STRING", [], ""), np.array(b"", object)),
        (tensor("STRING", [2], r'tensor_content: "\1\2abc"'), np.array([b"a", b"bc"], object)),
        (tensor("INT16", [1], r'tensor_content: "\1\1" int_val: 7'), np.int16([257])),
        (tensor("FLOAT", [0, 3], "float_val: 1"), np.zeros((0, 3), np.float32)),
    ],
)
def test_decodes_every_layout(proto, want):
    assert_same(decode_tensor(proto), want)


@pytest.mark.parametrize(
    "proto",
    [
        tensor("FLOAT", [2], 'tensor_content: "abcd"'),
        tensor("FLOAT", [-1], ""),
        tensor("FLOAT", [2**62, 2**62], ""),
        tensor("INVALID", [], ""),
        tensor("STRING", [2], r'tensor_content: "\1\5abc"'),
    ],
)
def test_malformed_tensors_are_refused(proto):
    with pytest.raises(tf2jax.InvalidArgumentError):
        decode_tensor(proto)


def test_a_bool_is_zero_or_one():
    with pytest.raises(tf2jax.InvalidArgumentError, match="other than 0 and 1"):
        decode_tensor(TensorProto(dtype="DT_BOOL", tensor_content=b"\2"))


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_round_trip(dtype):
    array = np.array([[0, 1, 1], [1, 0, 0]]).astype(dtype.numpy).T
    proto = encode_tensor(array, dtype)
    assert decode_dtype(proto.dtype) is decode_dtype(proto.dtype + 100) is dtype
    assert_same(decode_tensor(proto), array)


@pytest.mark.parametrize(
    ("value", "dtype", "want"),
    [
        (1.5, None, np.array(1.5, np.float32)),
        ([], None, np.float32([])),
        ([], tf2jax.string, np.array([], object)),
        ([[]], tf2jax.int32, np.int32([[]])),
        ([1, 2], None, np.int32([1, 2])),
        (2**40, None, np.array(2**40)),
        ([1, 2**64 - 1], tf2jax.uint64, np.uint64([1, 2**64 - 1])),
        ([1, 2**63 + 1], None, np.uint64([1, 2**63 + 1])),
        ([1.0, 2**60 + 1], tf2jax.int64, np.int64([1, 2**60 + 1])),
        ([1, 1e30], None, np.float32([1, 1e30])),
        (0.1, tf2jax.float64, np.array(0.1)),
        (2.0, tf2jax.int8, np.array(2, np.int8)),
        ([1], tf2jax.bfloat16, np.array([1], ml_dtypes.bfloat16)),
        ([-1], tf2jax.int4, np.array([-1], ml_dtypes.int4)),
        (True, None, np.array(True)),
        (np.float64(1), None, np.array(1.0)),
        ([np.zeros(1)], None, np.zeros((1, 1))),
        (np.array([1], ">i4"), tf2jax.int32, np.int32([1])),
        (["é", b"a\0"], None, np.array(["é".encode(), b"a\0"], object)),
        (np.array([["é"]]), None, np.array([["é".encode()]], object)),
        (np.array(b"ab"), tf2jax.string, np.array(b"ab", object)),
        (np.str_("a"), None, np.array(b"a", object)),
        (tensor_value([1, 2]), None, np.int32([1, 2])),
    ],
)
def test_as_array(value, dtype, want):
    assert_same(as_array(value, dtype), want)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, tf2jax.int32),
        (2**31, tf2jax.int32),
        (-1, tf2jax.uint64),
        (2**70, None),
        ([-1, 2**63 + 1], None),
        ([1.5, 2**60], tf2jax.int64),
        (2, tf2jax.bool),
        (1j, tf2jax.float32),
        (None, None),
        ([[1], [1, 2]], None),
        ([["a"], ["a", "b"]], None),
        ([1, "a"], None),
        ("1", tf2jax.float32),
        (1, tf2jax.string),
        (np.zeros(1), tf2jax.string),
        (np.array([None]), None),
        (np.array(["2020"], "datetime64[Y]"), None),
        (np.array([np.nan]), tf2jax.int32),
        (np.array([2**24 + 1]), tf2jax.float32),
        (np.int32([-1]), tf2jax.uint32),
    ],
)
def test_as_array_never_changes_a_value(value, dtype):
    with pytest.raises(tf2jax.InvalidArgumentError):
        as_array(value, dtype, cast=True)


def test_arrays_are_cast_only_on_request():
    wide = np.array([0.1])
    assert as_array(wide) is as_array(wide, tf2jax.float64) is wide
    with pytest.raises(tf2jax.InvalidArgumentError, match="expected float32, got an array of"):
        as_array(wide, tf2jax.float32)
    assert_same(as_array(wide, tf2jax.float32, cast=True), np.float32([0.1]))
    assert_same(as_array(np.int64([3]), tf2jax.uint8, cast=True), np.uint8([3]))


@pytest.mark.parametrize(
    "value",
    [
        0,
        0.5,
        False,
        "",
        b"\xff".decode(errors="surrogateescape"),
        tf2jax.int64,
        Shape(None),
        Shape(()),
        (Shape((-1, 2)),),
        (),
        (1, 2),
        FunctionRef("f", {"T": AttrPlaceholder("U")}),
    ],
    ids=ascii,
)
def test_attr_round_trip(value):
    decoded = decode_attr(AttrValue.FromString(encode_attr(value).SerializeToString()))
    assert (type(decoded), decoded) == (type(value), value)


def test_tensor_attrs_are_lazy_and_written_back_unchanged():
    proto = AttrValue(tensor=tensor("FLOAT", [2], 'tensor_content: "abc"'))
    value = decode_attr(proto)
    assert (value.dtype, value.shape) == (tf2jax.float32, (2,))
    assert encode_attr(value) == proto
    with pytest.raises(tf2jax.InvalidArgumentError, match="3 bytes"):
        np.asarray(value)


@pytest.mark.parametrize("value", [None, (1, "a"), 2**64, {}])
def test_bad_attrs_are_refused(value):
    with pytest.raises(tf2jax.InvalidArgumentError):
        encode_attr(value)
