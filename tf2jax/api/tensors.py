"""What the C API does with a TF_Tensor and NumPy does not already do with an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax.dtypes import as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.tensors import as_array, decode_tensor, encode_tensor
from tf2jax.graph.messages import parse
from tf2jax_protos import tensor_pb2


def tensor_from_proto(tensor_proto: Any) -> np.ndarray:
    """The value of a TensorProto, given as bytes or as a message."""
    return decode_tensor(parse(tensor_pb2.TensorProto, tensor_proto))


def tensor_to_proto(value: Any, dtype: Any = None) -> tensor_pb2.TensorProto:
    return encode_tensor(value, None if dtype is None else as_dtype(dtype))


def bitcast(value: Any, dtype: Any, shape: Sequence[int]) -> np.ndarray:
    """The same bytes as another dtype and shape; a contiguous array shares its memory."""
    array, dtype = as_array(value), as_dtype(dtype)
    source = as_dtype(array.dtype)
    if not (source.is_numeric and dtype.is_numeric):
        raise InvalidArgumentError(f"cannot bitcast {source} to {dtype}: both need a fixed size")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.size != array.nbytes:
        raise InvalidArgumentError(
            f"cannot bitcast the {array.nbytes} bytes of {source}{list(array.shape)} "
            f"to {dtype}{list(shape)}"
        )
    return np.reshape(array.ravel().view(np.uint8).view(dtype.numpy), shape)
