"""Ops that turn sparse tensors into strings, variants or handles, and batch them again."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from google.protobuf.message import DecodeError

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.tensors import decode_tensor, encode_tensor
from tf2jax.formats.varints import pack_varints
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax.ops.resources import OpContext
from tf2jax.ops.signature import Tensor
from tf2jax.ops.sparse.coordinates import (
    Sparse,
    check_coordinates,
    check_ordered,
    check_sparse,
    sort_keys,
)
from tf2jax_protos.tensor_pb2 import TensorProto


@dataclass(frozen=True, eq=False)
class _Wrapped:
    """A tensor held in a variant."""

    array: np.ndarray


@dataclass
class _SparseStore:
    tensors: dict[int, Sparse] = field(default_factory=dict)
    handles: "itertools.count[int]" = field(default_factory=itertools.count)

    def add(self, tensor: Sparse) -> int:
        handle = next(self.handles)
        indices, values, shape = map(np.array, tensor)
        self.tensors[handle] = indices, values, shape
        return handle

    def take(self, handle: int) -> Sparse:
        try:
            return self.tensors.pop(handle)
        except KeyError:
            raise InvalidArgumentError(f"no sparse tensor has the handle {handle}") from None


def _unbatched(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> list[Sparse]:
    check_sparse(indices, values, shape)
    if len(shape) < 2:
        raise InvalidArgumentError(f"a batch needs rank 2 or more, but has shape {shape}")
    check_coordinates(indices, shape.tolist())
    check_ordered(indices, sort_keys(indices))
    bounds = itertools.pairwise(np.searchsorted(indices[:, 0], np.arange(shape[0] + 1)).tolist())
    return [(indices[start:end, 1:], values[start:end], shape[1:]) for start, end in bounds]


def _batched(tensors: Sequence[Sparse], batch: tuple[int, ...], dtype: DType) -> Sparse:
    """Stacks the tensors, which lie in row-major order along the new axes `batch`."""
    if not tensors:
        raise InvalidArgumentError("there must be at least one sparse tensor")
    for tensor in tensors:
        check_sparse(*tensor)
        if [part.dtype for part in tensor] != [np.int64, dtype.numpy, np.int64]:
            raise InvalidArgumentError(f"wanted {dtype} values, but found {tensor[1].dtype}")
    indices, values, shapes = zip(*tensors, strict=True)
    owners = np.arange(len(tensors)).repeat([len(part) for part in values])
    leading = np.unravel_index(owners, batch) if batch else ()
    return (
        np.column_stack([*leading, np.concatenate(indices)]),
        np.concatenate(values),
        [*batch, *np.max(shapes, 0)],
    )


def _packed(tensor: Sparse, dtype: DType, out_type: DType) -> list[object]:
    if out_type is DType.variant:
        return [_Wrapped(np.array(part)) for part in tensor]
    return list(map(_serialized, tensor, (DType.int64, dtype, DType.int64)))


def _serialized(array: np.ndarray, dtype: DType) -> bytes:
    proto = encode_tensor(array, dtype)
    # Here, unlike in SerializeTensor, TensorFlow packs strings into the content field too.
    if strings := list(proto.string_val):
        proto.ClearField("string_val")
        proto.tensor_content = pack_varints(map(len, strings)) + b"".join(strings)
    return proto.SerializeToString()


def _unpacked(item: object) -> np.ndarray:
    if isinstance(item, _Wrapped):
        return item.array
    if not isinstance(item, bytes):
        raise InvalidArgumentError("the variant does not hold part of a sparse tensor")
    try:
        return decode_tensor(TensorProto.FromString(item))
    except DecodeError:
        raise InvalidArgumentError("the string is not a serialised tensor") from None


@host_rule("SerializeSparse")
def serialize(
    indices: Tensor, values: Tensor, shape: Tensor, *, T: DType, out_type: DType
) -> Tensor:
    check_sparse(indices, values, shape)
    return np.array(_packed((indices, values, shape), T, out_type), object)


@host_rule("SerializeManySparse")
def serialize_many(
    indices: Tensor, values: Tensor, shape: Tensor, *, T: DType, out_type: DType
) -> Tensor:
    rows = [_packed(row, T, out_type) for row in _unbatched(indices, values, shape)]
    return np.array(rows, object).reshape(-1, 3)


@host_rule("DeserializeSparse", "DeserializeManySparse")
def deserialize(packed: Tensor, *, dtype: DType) -> Sparse:
    if np.shape(packed)[-1:] != (3,):
        raise InvalidArgumentError(f"the last axis must have size 3 in shape {np.shape(packed)}")
    tensors = [(_unpacked(i), _unpacked(v), _unpacked(s)) for i, v, s in packed.reshape(-1, 3)]
    return _batched(tensors, packed.shape[:-1], dtype)


def _store(context: OpContext, container: str, shared_name: str) -> _SparseStore:
    name = shared_name or context.node_name
    return context.resources.lookup_or_create(container, name, _SparseStore, _SparseStore)


@host_rule("AddSparseToTensorsMap")
def add_to_map(
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    *,
    container: str,
    shared_name: str,
    context: OpContext,
) -> int:
    check_sparse(indices, values, shape)
    return _store(context, container, shared_name).add((indices, values, shape))


@host_rule("AddManySparseToTensorsMap")
def add_many_to_map(
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    *,
    container: str,
    shared_name: str,
    context: OpContext,
) -> list[int]:
    store = _store(context, container, shared_name)
    return [store.add(row) for row in _unbatched(indices, values, shape)]


@host_rule("TakeManySparseFromTensorsMap")
def take_many_from_map(
    handles: Tensor, *, dtype: DType, container: str, shared_name: str, context: OpContext
) -> Sparse:
    check_rank(handles, 1, "sparse_handles")
    store = _store(context, container, shared_name)
    return _batched([store.take(handle) for handle in handles.tolist()], handles.shape, dtype)
