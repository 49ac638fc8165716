"""The TensorList ops, which TensorFlow 2 uses for TensorArray and for loops' intermediates."""

from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import NeedsValues, check_rank, require
from tf2jax.ops.list_value import TensorList, shape_of, split_rows
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax_kernels.arrays import is_traced


def grown_to_hold(values: TensorList, indices: Tensor) -> TensorList:
    if is_traced(indices):
        raise NeedsValues
    last = int(np.asarray(indices).max(initial=-1) if indices.ndim else indices)
    return values.resize(max(values.size, last + 1))


def _as_shape(value: np.ndarray) -> Shape:
    dims = value.tolist()
    if dims == -1:
        return Shape()
    if value.ndim != 1 or min(dims, default=0) < -1:
        raise InvalidArgumentError(f"element_shape must be -1 or a shape, not {dims}")
    return Shape(tuple(dims))


def _as_list(handle: Any, dtype: DType | None = None) -> TensorList:
    if isinstance(handle, np.ndarray) and handle.shape == ():
        handle = handle.item()
    if not isinstance(handle, TensorList):
        raise InvalidArgumentError(f"expected a list, but got a {type(handle).__name__}")
    handle.check_dtype(dtype or handle.dtype)
    return handle


@rule("EmptyTensorList")
def empty_list(
    element_shape: Static[np.ndarray], max_size: Static[int], *, element_dtype: DType
) -> TensorList:
    return TensorList((), element_dtype, _as_shape(element_shape), max_size)


@rule("TensorListReserve")
def reserve(
    element_shape: Static[np.ndarray], size: Static[int], *, element_dtype: DType
) -> TensorList:
    return TensorList((), element_dtype, _as_shape(element_shape)).resize(size)


@rule("TensorListFromTensor")
def from_tensor(
    tensor: Tensor, element_shape: Static[np.ndarray], *, element_dtype: DType
) -> TensorList:
    check_rank(tensor, 1, "the tensor", at_least=True)
    result = TensorList(tensor, element_dtype, _as_shape(element_shape))
    result.check_item_shape(tensor.shape[1:])
    return result


@rule("TensorListSplit")
def split(
    tensor: Tensor,
    element_shape: Static[np.ndarray],
    lengths: Static[list[int]],
    *,
    element_dtype: DType,
) -> TensorList:
    result = TensorList(split_rows(tensor, lengths), element_dtype, _as_shape(element_shape))
    if (dims := result.element_shape.dims) is not None:
        result.check_item_shape((*dims[:1], *tensor.shape[1:]) if dims else tensor.shape)
    return result


@rule("TensorListLength")
def length(handle: TensorList) -> int:
    return _as_list(handle).size


@rule("TensorListElementShape")
def list_element_shape(handle: TensorList) -> Tensor:
    dims = _as_list(handle).element_shape.dims
    return np.array(-1 if dims is None else dims, np.int64)


@rule("TensorListResize")
def resize(handle: TensorList, size: Static[int]) -> TensorList:
    return _as_list(handle).resize(size)


@rule("TensorListGetItem")
def get_item(
    handle: TensorList, index: Known[Tensor], element_shape: Known[Tensor], *, element_dtype: DType
) -> Tensor:
    values = _as_list(handle, element_dtype)
    return values.get(index.reshape(()), _hint(values, element_shape))


@rule("TensorListSetItem")
def set_item(
    handle: TensorList,
    index: Known[Tensor],
    item: Tensor,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    values = _as_list(handle, element_dtype)
    if resize_if_index_out_of_bounds:
        values = grown_to_hold(values, index)
    return values.put(index.reshape(()), item)


@rule("TensorListPushBack")
def push_back(handle: TensorList, item: Tensor, *, element_dtype: DType) -> TensorList:
    values = _as_list(handle, element_dtype)
    values.check_item_shape(shape_of(item))
    if values.max_size != -1 and values.size >= values.max_size:
        raise InvalidArgumentError(f"the list is full: it may hold {values.max_size} items")
    return values.holding((*values.separate(), item))


@rule("TensorListPopBack")
def pop_back(
    handle: TensorList, element_shape: Known[Tensor], *, element_dtype: DType
) -> tuple[TensorList, Tensor]:
    values = _as_list(handle, element_dtype)
    if not values.size:
        raise InvalidArgumentError("cannot pop from an empty list")
    last = values.size - 1
    return values.resize(last), values.get(np.array(last), _hint(values, element_shape))


@rule("TensorListStack")
def stack(
    handle: TensorList, element_shape: Known[Tensor], *, element_dtype: DType, num_elements: int
) -> Tensor:
    values = _as_list(handle, element_dtype)
    if num_elements not in (-1, values.size):
        raise InvalidArgumentError(f"expected {num_elements} items, but the list has {values.size}")
    return values.stack(_hint(values, element_shape))


@rule("TensorListGather")
def gather(
    handle: TensorList,
    indices: Known[Tensor],
    element_shape: Known[Tensor],
    *,
    element_dtype: DType,
) -> Tensor:
    values = _as_list(handle, element_dtype)
    return values.gather(indices.reshape(-1), _hint(values, element_shape))


@rule("TensorListScatter", "TensorListScatterV2")
def scatter(
    tensor: Tensor,
    indices: Known[Tensor],
    element_shape: Static[np.ndarray],
    size: Static[int] = -1,
    *,
    element_dtype: DType,
) -> TensorList:
    empty = TensorList((), element_dtype, _as_shape(element_shape))
    sized = grown_to_hold(empty, indices) if size == -1 else empty.resize(size)
    return sized.scatter(indices, tensor)


@rule("TensorListScatterIntoExistingList")
def scatter_into(
    handle: TensorList, tensor: Tensor, indices: Known[Tensor], *, element_dtype: DType
) -> TensorList:
    return grown_to_hold(_as_list(handle, element_dtype), indices).scatter(indices, tensor)


@rule("TensorListConcat")
def concat(
    handle: TensorList, *, element_dtype: DType, element_shape: Shape
) -> tuple[Tensor, Tensor]:
    return _as_list(handle, element_dtype).concat(_tail(element_shape))


@rule("TensorListConcatV2")
def concat_v2(
    handle: TensorList,
    element_shape: Static[np.ndarray],
    leading_dims: Static[list[int]],
    *,
    element_dtype: DType,
) -> tuple[Tensor, Tensor]:
    return _as_list(handle, element_dtype).concat(_tail(_as_shape(element_shape)), leading_dims)


@host_rule("TensorListConcatLists")
def concat_lists(left: Any, right: Any, *, element_dtype: DType) -> Any:
    def join(first: Any, second: Any) -> TensorList:
        head, rest = _as_list(first, element_dtype), _as_list(second, element_dtype)
        if head.element_shape != rest.element_shape:
            raise InvalidArgumentError(
                f"the lists hold items of shapes {head.element_shape} and {rest.element_shape}"
            )
        return head.holding(head.separate() + rest.separate())

    if shape_of(left) != shape_of(right):
        raise InvalidArgumentError("the two tensors of lists must have the same shape")
    return np.frompyfunc(join, 2, 1)(left, right)


@host_rule("TensorListPushBackBatch")
def push_back_batch(handles: Any, tensor: Tensor, *, element_dtype: DType) -> Tensor:
    check_rank(tensor, 1, "the tensor", at_least=True)
    if shape_of(handles) != tensor.shape[:1]:
        raise InvalidArgumentError(f"expected a vector of {len(tensor)} lists, one for each row")
    rows = TensorList(tensor, element_dtype, Shape()).separate()
    result = np.empty(len(rows), object)
    for index, row in enumerate(rows):
        result[index] = push_back(handles[index], row, element_dtype=element_dtype)
    return result


def _hint(values: TensorList, element_shape: Tensor) -> Shape:
    """A reader's element_shape, which matters only for items that were never set."""
    if not is_traced(element_shape):
        return _as_shape(np.asarray(element_shape))
    shapes = list(values.item_shapes())
    dims = shapes[0] if shapes else values.element_shape.dims
    if len(shapes) > 1 or dims is None or not Shape(dims).is_known:
        raise NeedsValues
    if element_shape.shape not in ((), (len(dims),)):
        raise NeedsValues
    matches = element_shape == np.array(dims, np.int64) if element_shape.ndim else False
    require((element_shape == -1) | matches, f"element_shape does not match {list(dims)}")
    return Shape()


def _tail(shape: Shape) -> Shape:
    if shape.dims == ():
        raise InvalidArgumentError("a list of scalars cannot be concatenated")
    return Shape(shape.dims and shape.dims[1:])
