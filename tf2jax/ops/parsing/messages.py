"""Ops that convert whole messages: tensors to and from TensorProto, and JSON to Example."""

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.tensors import decode_dtype, decode_tensor, encode_tensor
from tf2jax.graph.messages import parse
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.rows import map_elements
from tf2jax_protos.example_pb2 import Example
from tf2jax_protos.tensor_pb2 import TensorProto


@host_rule("SerializeTensor")
def serialize_tensor(tensor: np.ndarray, *, T: DType) -> bytes:
    return encode_tensor(tensor, T).SerializeToString()


@host_rule("ParseTensor")
def parse_tensor(serialized: np.ndarray, *, out_type: DType) -> np.ndarray:
    check_rank(serialized, 0, "serialized")
    proto = parse(TensorProto, serialized.item())
    if (dtype := decode_dtype(proto.dtype)) is not out_type:
        raise InvalidArgumentError(f"the serialized tensor is {dtype}, not {out_type}")
    return decode_tensor(proto)


@host_rule("DecodeJSONExample")
def decode_json_example(texts: np.ndarray) -> np.ndarray:
    from google.protobuf import json_format

    try:
        return map_elements(
            lambda text: json_format.Parse(text, Example()).SerializeToString(deterministic=True),
            texts,
        )
    except json_format.ParseError as error:
        raise InvalidArgumentError(f"an input is not an Example in JSON: {error}") from None
