import errno

import numpy as np
import pytest

import tf2jax
from tf2jax import Code, DType, Error, InvalidArgumentError


def test_status_codes_are_numbered_as_in_tensorflow():
    names = """OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
        PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED
        INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"""
    assert [Code(number).name for number in range(17)] == names.split()
    assert [Error.from_code(number, "").code for number in range(1, 17)] == list(Code)[1:]


def test_errors_keep_their_message_and_payloads():
    error = tf2jax.AbortedError("stop", {"key": b"\0value"}).within("step 3")
    assert (error.code, error.message) == (Code.ABORTED, "step 3: stop")
    assert error.payloads == {"key": b"\0value"}


def test_a_missing_file_is_not_found():
    assert Error.from_os_error(OSError(errno.ENOENT, "gone"), "x").code is Code.NOT_FOUND


def test_dtypes_and_their_sizes():
    assert [dtype.value for dtype in DType] == list(range(1, 34))
    assert {dtype.name for dtype in DType if dtype.size == 0} == {"string", "resource", "variant"}
    narrow = ["int4", "uint4", "int2", "uint2", "float4_e2m1fn"]
    assert [DType[name].size for name in narrow] == [1] * 5
    assert (DType.bfloat16.size, DType.qint32.size, DType.complex128.size) == (2, 4, 16)


@pytest.mark.parametrize(
    "value",
    [
        np.array([2**63 - 1, -(2**63)]),
        np.array([0.1, 1e300]),
        np.zeros((0, 3), np.float32),
        np.array([b"a\0b\0", b""], object),
        np.arange(6, dtype=np.int32).reshape(2, 3).T,
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_tensors_round_trip(value):
    back = tf2jax.tensor_from_proto(tf2jax.tensor_to_proto(value).SerializeToString())
    assert (back.dtype, back.shape, back.tolist()) == (value.dtype, value.shape, value.tolist())


def test_data_is_row_major():
    proto = tf2jax.tensor_to_proto(np.asfortranarray([[1, 2], [3, 4]], np.uint8))
    assert proto.tensor_content == bytes([1, 2, 3, 4])


def test_bad_bytes_are_no_tensor():
    with pytest.raises(InvalidArgumentError, match="TensorProto"):
        tf2jax.tensor_from_proto(b"\xff\xff")


def test_bitcast_shares_the_bytes():
    value = np.array([1.0, -2.0], np.float32)
    bits = tf2jax.bitcast(value, tf2jax.uint16, [2, 2])
    assert bits.tolist() == [[0, 0x3F80], [0, 0xC000]]
    assert np.shares_memory(bits, value)
    assert tf2jax.bitcast(np.float32(1), tf2jax.int32, []).tolist() == 0x3F800000


@pytest.mark.parametrize(("dtype", "shape"), [("int64", [2]), ("int32", [-2, -1]), ("string", [2])])
def test_bitcast_keeps_the_byte_size(dtype, shape):
    with pytest.raises(InvalidArgumentError, match="cannot bitcast"):
        tf2jax.bitcast(np.zeros(2, np.float32), dtype, shape)
