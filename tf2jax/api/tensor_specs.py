"""What a model's inputs and outputs look like, and how users' values are checked against them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.choices import list_choices
from tf2jax.formats.tensors import as_array
from tf2jax.graph.graph import Output

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")


class TensorSpec(NamedTuple):
    """A tensor of a model. `dtype` is None for an output of an op that we do not know."""

    name: str
    dtype: DType | None
    shape: Shape

    def __str__(self) -> str:
        return f"{self.name} ({self.form})"

    @property
    def form(self) -> str:
        shape = "of any shape" if self.shape.dims is None else self.shape
        return f"{self.dtype or 'any dtype'} {shape}"

    def convert(self, value: Any) -> np.ndarray:
        """Arrays may differ in width, as NumPy's default float64 and int64 do, but not in kind."""
        try:
            array = as_array(value, self.dtype)
        except InvalidArgumentError:
            held = as_dtype(np.asarray(value).dtype) if hasattr(value, "__array__") else None
            if held is None or self.dtype is None or _kind(held) != _kind(self.dtype):
                raise
            array = as_array(value, self.dtype, cast=True)
        if array.shape != self.shape.dims:
            self._check_shape(array.shape)
        return array

    def check_layout(self, dtype: DType, shape: tuple[int, ...]) -> None:
        """What `convert` checks, for an array whose values cannot be read."""
        if self.dtype is not None and _kind(dtype) != _kind(self.dtype):
            raise InvalidArgumentError(f"expected {self.dtype}, got {dtype}")
        self._check_shape(shape)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if not self.shape.accepts(shape):
            raise InvalidArgumentError(
                f"expected shape {self.shape}, got {list(shape)}"
                + "; add a batch axis with x[None]" * self.shape.accepts((1, *shape))
            )


def _kind(dtype: DType) -> tuple[bool, bool, bool]:
    return dtype.is_floating, dtype.is_complex, dtype.is_integer or dtype.is_quantized


def spec_of(tensor: Output) -> TensorSpec:
    """Only a placeholder's shape is binding: notes on other nodes are often stale."""
    operation = tensor.operation
    shape = operation.attrs.get("shape") if operation.op_type in PLACEHOLDERS else None
    return TensorSpec(tensor.name, tensor.dtype, shape if isinstance(shape, Shape) else Shape())


def list_specs(specs: Iterable[TensorSpec], wanted: str | None = None) -> str:
    return list_choices(list(map(str, specs)), wanted)
