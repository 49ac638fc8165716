"""Optionals, in which a conditional keeps its intermediates for the gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import NeedsValues, check_dtype, expect, require
from tf2jax.ops.list_value import add_items, shape_of, zeros_like
from tf2jax.ops.registry import rule
from tf2jax.ops.resources import Composite
from tf2jax.ops.signature import Tensor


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


@rule("OptionalNone")
def optional_none() -> Optional:
    return Optional(np.array(False))


@rule("OptionalFromValue")
def optional_from_value(components: Sequence[Tensor]) -> Optional:
    return Optional(np.array(True), tuple(components))


@rule("OptionalHasValue")
def optional_has_value(optional: Optional) -> Tensor:
    return expect(optional, Optional).present


@rule("OptionalGetValue")
def optional_get_value(
    optional: Optional, *, output_types: Sequence[DType], output_shapes: Sequence[Shape]
) -> Sequence[Tensor]:
    require(expect(optional, Optional).present, "the optional has no value")
    if not optional.values:
        raise NeedsValues
    if len(optional.values) != len(output_types):
        raise InvalidArgumentError(
            f"the optional has {len(optional.values)} values, not {len(output_types)}"
        )
    for value, dtype, shape in zip(optional.values, output_types, output_shapes, strict=True):
        check_dtype(value, dtype)
        if not shape.accepts(shape_of(value)):
            raise InvalidArgumentError(f"expected shape {shape}, but found {list(shape_of(value))}")
    return optional.values
