"""Serialised tf.Example records that fit the node which parses them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tf2jax.api.tensor_specs import TensorSpec
from tf2jax.api.tools.inlining import fitting_body
from tf2jax.compiler.shapes.inference import ShapeInference
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape, attr_bytes
from tf2jax.formats.choices import list_choices
from tf2jax.formats.tensors import as_array
from tf2jax.graph.graph import Operation, Output
from tf2jax_protos.example_pb2 import Example

PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
_LISTS = {DType.float32: "float_list", DType.int64: "int64_list", DType.string: "bytes_list"}
_PASS_ON = ("ExpandDims", "Identity", "Pack", "Reshape", "Squeeze", "StridedSlice", "Switch")


class Feature(NamedTuple):
    dtype: DType
    length: int
    reader: Operation | None  # what decodes it, if it is a string


def find_reader(tensor: Output) -> Operation | None:
    """The node that decodes or parses a string tensor, within calls too."""
    pending, seen = [tensor], {tensor}
    while pending:
        for operation, index in pending.pop().consumers:
            if operation.op_type.startswith(("Decode", "Parse", "StringToNumber")):
                return None if operation.defect else operation
            onward = operation.outputs if operation.op_type in _PASS_ON else []
            if body := fitting_body(operation):
                onward = [body.inputs[index]]
            pending += [each for each in onward if each not in seen]
            seen.update(onward)
    return None


def with_batch(spec: TensorSpec, tensor: Output) -> TensorSpec:
    """An input that declares no rank is still a vector if a batch parser reads it."""
    readers = [use.operation.op_type for use in tensor.consumers if use.index == 0]
    is_vector = spec.shape.dims is None and {"ParseExample", "ParseExampleV2"} & {*readers}
    return spec._replace(shape=Shape((-1,))) if is_vector else spec


def features_of(parser: Operation) -> dict[str, Feature]:
    attrs, features = parser.attrs, {}
    for key, dtype in zip(_keys(parser, "sparse_keys"), attrs["sparse_types"], strict=False):
        features[key] = Feature(dtype, 1, None)
    ragged_dtypes = attrs.get("ragged_value_types", ())
    for key, dtype in zip(_keys(parser, "ragged_keys"), ragged_dtypes, strict=False):
        features[key] = Feature(dtype, 1, None)
    dense = _keys(parser, "dense_keys"), attrs["dense_shapes"], parser.output_list("dense_values")
    for key, shape, tensor in zip(*dense, strict=False):
        length = abs(math.prod(shape.dims or ()))
        features[key] = Feature(tensor.dtype or DType.string, length, find_reader(tensor))
    return features


def serialize(values: Mapping[str, Any], features: Mapping[str, Feature]) -> bytes:
    example = Example()
    for key, value in values.items():
        if key not in features:
            choices = list_choices(features, key)
            raise InvalidArgumentError(f"the model reads no feature {key!r}; it reads {choices}")
        dtype = features[key].dtype
        try:
            items = np.ravel(as_array(value, dtype)).tolist()
        except InvalidArgumentError as error:
            raise error.within(f"feature {key!r}") from None
        getattr(example.features.feature[key], _LISTS[dtype]).value.extend(items)
    return example.SerializeToString(deterministic=True)


def _keys(parser: Operation, name: str) -> list[str]:
    """Some parsers have their keys as attrs, and others as constant inputs."""
    if name in parser.attrs:
        keys = list(map(attr_bytes, parser.attrs[name]))
    elif parser.op_def and any(arg.name == name for arg in parser.op_def.inputs):
        arrays = map(ShapeInference().constant, parser.input_list(name))
        keys = [key for array in arrays if array is not None for key in array.ravel()]
    else:
        keys = []
    return [key.decode(errors="replace") for key in keys]
