"""Works out from a region's calls which of its input sizes vary, and which vary together."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tf2jax.ops.resources import Variable
from tf2jax.runtime.padded import LEAST_SIZE

_MAX_SIZES_IN_A_VALUE = 8

type Point = tuple[int, ...]  # a value for each symbol


def describe(inputs: Sequence[Any], is_static: Sequence[bool]) -> tuple[Hashable, list[int]] | None:
    """What no symbol can stand for, and the sizes that one could. None unless all are arrays."""
    form: list[Hashable] = []
    sizes: list[int] = []
    for value, counts_by_value in zip(inputs, is_static, strict=False):
        array = value.value if type(value) is Variable else value
        if not isinstance(array, np.ndarray | jax.Array) or array.dtype == object:
            return None
        if array is not value:
            form.append((value, array.shape, array.dtype))
        elif not counts_by_value:
            form.append(value.ndim)
            sizes += value.shape
        elif _holds_sizes(value):
            form.append(value.shape)
            sizes += np.asarray(value).ravel().tolist()
        else:
            form.append((value.shape, np.asarray(value).tobytes()))
    return (*form, *[min(size, LEAST_SIZE) for size in sizes]), sizes


def with_sizes(inputs: Sequence[Any], is_static: Sequence[bool], sizes: Sequence[Any]) -> list[Any]:
    """The inputs or their layouts, with other sizes in the places that `describe` lists."""
    remaining = iter(sizes)
    keyed = [_resized(*pair, remaining) for pair in zip(inputs, is_static, strict=False)]
    return [*keyed, *inputs[len(keyed) :]]


def _resized(value: Any, counts_by_value: bool, sizes: Iterator[Any]) -> Any:
    if type(value) is Variable or (counts_by_value and not _holds_sizes(value)):
        return value
    if counts_by_value:
        return np.array([next(sizes) for _ in range(value.size)], object).reshape(value.shape)
    return jax.ShapeDtypeStruct([next(sizes) for _ in value.shape], value.dtype)


def _holds_sizes(value: Any) -> bool:
    return bool(value.dtype in (np.int32, np.int64) and value.size <= _MAX_SIZES_IN_A_VALUE)


class Pattern(NamedTuple):
    """Sizes that have always been equal share a symbol, and those that never changed have none."""

    first: Sequence[int]
    symbols: Sequence[int | None]

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Self:
        return cls(sizes, [None] * len(sizes))

    def loosened(self, sizes: Sequence[int]) -> Self:
        numbers: dict[Hashable, int] = {}
        symbols = [
            None
            if symbol is None and size == first
            else numbers.setdefault((symbol, first, size), len(numbers))
            for symbol, first, size in zip(self.symbols, self.first, sizes, strict=True)
        ]
        return self._replace(symbols=symbols)

    def point(self, sizes: Sequence[int]) -> Point:
        values = dict(zip(self.symbols, sizes, strict=True))
        return tuple(size for symbol, size in values.items() if symbol is not None)

    def sizes(self, point: Sequence[Any]) -> list[Any]:
        pairs = zip(self.symbols, self.first, strict=True)
        return [first if symbol is None else point[symbol] for symbol, first in pairs]

    def matches(self, sizes: list[int]) -> bool:
        return self.sizes(self.point(sizes)) == sizes
