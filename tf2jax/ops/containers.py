"""Optionals, which conditionals use for their intermediates, and the host's stacks and maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import NeedsValues, require
from tf2jax.ops.list_value import add_items, shape_of, zeros_like
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.resources import Composite
from tf2jax.ops.signature import Static, Tensor


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Optional(Composite):
    """Where `present` is false, `values` is empty or holds zeros that stand in for them."""

    present: Tensor
    values: tuple[Tensor, ...] = ()

    def fixed_form(self, template: Self | None = None) -> Self:
        others = template.values if template is not None else ()
        if not self.values:
            blanks = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), others)
            return replace(self, values=blanks)
        if others and len(others) != len(self.values):
            raise NeedsValues
        values = map(_fixed_form, self.values, others or [None] * len(self.values))
        return replace(self, values=tuple(values))

    def zeros_like(self) -> Self:
        return replace(self, values=tuple(map(zeros_like, self.values)))

    def __add__(self, other: Self) -> Self:
        require(self.present == other.present, "cannot add an empty optional to a full one")
        if self.values and other.values and len(self.values) != len(other.values):
            raise InvalidArgumentError("cannot add optionals with different numbers of values")
        return replace(self, values=tuple(map(add_items, self.values, other.values)))


def _fixed_form(value: Any, template: Any) -> Any:
    if isinstance(value, Composite):
        return value.fixed_form(template)
    if not isinstance(value, np.ndarray | jax.Array) or value.dtype == object:
        raise NeedsValues
    return value


def _expect[T](value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InvalidArgumentError(f"expected a {kind.__name__}, but got a {type(value).__name__}")
    return value


def _check_dtype(value: Tensor, dtype: DType) -> None:
    # A list's `dtype` is that of its items.
    is_array = isinstance(value, np.ndarray | np.generic | jax.Array)
    if (actual := value.dtype if is_array else np.dtype(object)) != dtype.numpy:
        raise InvalidArgumentError(f"expected a value of type {dtype}, but found {actual}")


@rule("OptionalNone")
def optional_none() -> Optional:
    return Optional(np.array(False))


@rule("OptionalFromValue")
def optional_from_value(components: Sequence[Tensor]) -> Optional:
    return Optional(np.array(True), tuple(components))


@rule("OptionalHasValue")
def optional_has_value(optional: Optional) -> Tensor:
    return _expect(optional, Optional).present


@rule("OptionalGetValue")
def optional_get_value(
    optional: Optional, *, output_types: Sequence[DType], output_shapes: Sequence[Shape]
) -> Sequence[Tensor]:
    require(_expect(optional, Optional).present, "the optional has no value")
    if not optional.values:
        raise NeedsValues
    if len(optional.values) != len(output_types):
        raise InvalidArgumentError(
            f"the optional has {len(optional.values)} values, not {len(output_types)}"
        )
    for value, dtype, shape in zip(optional.values, output_types, output_shapes, strict=True):
        _check_dtype(value, dtype)
        if not shape.accepts(shape_of(value)):
            raise InvalidArgumentError(f"expected shape {shape}, but found {list(shape_of(value))}")
    return optional.values


@dataclass(eq=False)
class Stack:
    dtype: DType
    max_size: int
    items: list[Tensor] = field(default_factory=list)
    is_closed: bool = False


def _open(handle: Any) -> Stack:
    stack = _expect(handle, Stack)
    if stack.is_closed:
        raise InvalidArgumentError("the stack is closed")
    return stack


@host_rule("Stack", "StackV2", ignores=("stack_name",))
def new_stack(max_size: Static[int] = -1, *, elem_type: DType) -> Stack:
    return Stack(elem_type, max_size)


@host_rule("StackPush", "StackPushV2", ignores=("swap_memory",))
def stack_push(handle: Stack, item: Tensor) -> Tensor:
    stack = _open(handle)
    _check_dtype(item, stack.dtype)
    if 0 <= stack.max_size <= len(stack.items):
        raise InvalidArgumentError(f"the stack is full: it may hold {stack.max_size} items")
    stack.items.append(item)
    return item


@host_rule("StackPop", "StackPopV2")
def stack_pop(handle: Stack, *, elem_type: DType) -> Tensor:
    stack = _open(handle)
    if not stack.items:
        raise InvalidArgumentError("cannot pop from an empty stack")
    _check_dtype(stack.items[-1], elem_type)
    return stack.items.pop()


@host_rule("StackClose", "StackCloseV2")
def stack_close(handle: Stack) -> None:
    stack = _expect(handle, Stack)
    stack.items.clear()
    stack.is_closed = True


type _Key = tuple[np.dtype[Any], tuple[int, ...], Any]


@dataclass(frozen=True, eq=False)
class TensorMap:
    entries: Mapping[_Key, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def zeros_like(self) -> "TensorMap":
        return TensorMap()

    def __add__(self, other: "TensorMap") -> "TensorMap":
        entries = dict(self.entries)
        for name, (key, value) in other.entries.items():
            entries[name] = key, add_items(entries.get(name, (key, None))[1], value)
        return TensorMap(entries)


def _hashable(key: np.ndarray) -> _Key:
    return key.dtype, key.shape, tuple(key.flat) if key.dtype == object else key.tobytes()


def _find(handle: TensorMap, key: np.ndarray) -> _Key:
    if not map_has_key(handle, key):
        raise InvalidArgumentError(f"the map has no key {key.tolist()!r}")
    return _hashable(key)


@host_rule("EmptyTensorMap")
def empty_map() -> TensorMap:
    return TensorMap()


@host_rule("TensorMapSize")
def map_size(handle: TensorMap) -> int:
    return len(_expect(handle, TensorMap).entries)


@host_rule("TensorMapHasKey")
def map_has_key(handle: TensorMap, key: Static[np.ndarray]) -> bool:
    return _hashable(key) in _expect(handle, TensorMap).entries


@host_rule("TensorMapInsert")
def map_insert(handle: TensorMap, key: Static[np.ndarray], value: Tensor) -> TensorMap:
    return TensorMap({**_expect(handle, TensorMap).entries, _hashable(key): (key, value)})


@host_rule("TensorMapLookup")
def map_lookup(handle: TensorMap, key: Static[np.ndarray], *, value_dtype: DType) -> Tensor:
    name = _find(handle, key)
    _, value = handle.entries[name]
    _check_dtype(value, value_dtype)
    return value


@host_rule("TensorMapErase", ignores=("value_dtype",))
def map_erase(handle: TensorMap, key: Static[np.ndarray]) -> TensorMap:
    erased = _find(handle, key)
    return TensorMap({name: entry for name, entry in handle.entries.items() if name != erased})


@host_rule("TensorMapStackKeys")
def map_stack_keys(handle: TensorMap, *, key_dtype: DType) -> Tensor:
    keys = [key for key, _ in _expect(handle, TensorMap).entries.values()]
    if not keys:
        raise InvalidArgumentError("cannot stack the keys of an empty map")
    for key in keys:
        _check_dtype(key, key_dtype)
    return np.stack(keys)
