"""The annotations of a rule's parameters, and the conversions that they ask for."""

import enum
import inspect
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Attr, TensorValue, attr_bytes

type Tensor = Any
"""A NumPy or JAX array. All the Tensor arguments of one call come from the same library."""

type Static[T] = T
"""An input whose value must be known at compile time; it arrives converted to T."""

type Known[T] = T
"""An input that arrives as a NumPy array if it is known at compile time, else as a tracer."""

type ShapeOnly[T] = T
"""An input of which only the shape and dtype are read."""


class Role(enum.Enum):
    TENSOR = enum.auto()
    STATIC = enum.auto()
    KNOWN = enum.auto()
    SHAPE_ONLY = enum.auto()


_ROLES: dict[Any, Role] = {Static: Role.STATIC, Known: Role.KNOWN, ShapeOnly: Role.SHAPE_ONLY}


def input_role(annotation: Any, is_list: bool) -> tuple[Role, Callable[[Any, str], Any]]:
    """An input's role, and the conversion that applies if it is static."""
    if is_list and typing.get_origin(annotation) not in (None, *_ROLES):
        annotation = typing.get_args(annotation)[0]
    role = _ROLES.get(typing.get_origin(annotation), Role.TENSOR)
    wanted = typing.get_args(annotation)[0] if role is Role.STATIC else None
    if wanted in (int, float, bool, bytes):
        return role, _as_scalar
    if typing.get_origin(wanted) is list:
        is_nested = typing.get_origin(typing.get_args(wanted)[0]) is list
        return role, _as_rows if is_nested else _as_list
    return role, lambda value, name: np.asarray(value)


def keyword_parameters(declared: Iterable[inspect.Parameter]) -> Iterator[inspect.Parameter]:
    """The keyword-only parameters; `**attrs: Unpack[T]` gives an optional one for each key of T."""
    for item in declared:
        if item.kind is item.KEYWORD_ONLY:
            yield item
        elif typing.get_origin(item.annotation) is typing.Unpack and item.kind is item.VAR_KEYWORD:
            [keys] = typing.get_args(item.annotation)
            for name, annotation in typing.get_type_hints(keys).items():
                yield inspect.Parameter(
                    name, item.KEYWORD_ONLY, default=None, annotation=annotation
                )


def attr_argument(value: Attr, annotation: Any) -> Any:
    """An attr as a rule receives it: tensors as arrays, and text as bytes where it asks."""
    if isinstance(value, TensorValue):
        return value.array
    if isinstance(value, tuple):
        item = next(iter(typing.get_args(annotation)), None)
        return tuple(attr_argument(element, item) for element in value)
    return attr_bytes(value) if annotation is bytes and isinstance(value, str) else value


def _as_scalar(value: Any, name: str) -> Any:
    if value.size != 1:
        raise InvalidArgumentError(f"{name} must be a scalar, but has shape {list(value.shape)}")
    return (value if type(value) is np.ndarray else np.asarray(value)).item()


def _as_list(value: Any, name: str) -> Any:
    if type(value) is np.ndarray and value.ndim == 1:
        return value.tolist()
    if value.ndim > 1:
        raise InvalidArgumentError(f"{name} must be a vector, but has shape {list(value.shape)}")
    return np.asarray(value).reshape(-1).tolist()


def _as_rows(value: Any, name: str) -> Any:
    if value.ndim != 2:
        raise InvalidArgumentError(f"{name} must be a matrix, but has shape {list(value.shape)}")
    return np.asarray(value).tolist()
