"""The Python values that stand for a node's attrs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tf2jax.dtypes import DType

# An int, float, bool, str, DType, one of the classes below, or a tuple of one kind of them.
# Strings that are not UTF-8 keep their bytes through "surrogateescape".
type Attr = Any
type Attrs = Mapping[str, Attr]


@dataclass(frozen=True)
class Shape:
    """A partly known shape: `dims` is None for an unknown rank, and -1 is an unknown size."""

    dims: tuple[int, ...] | None = None

    def __repr__(self) -> str:
        if self.dims is None:
            return "<unknown rank>"
        return f"[{', '.join('?' if size < 0 else str(size) for size in self.dims)}]"

    @property
    def is_known(self) -> bool:
        return self.dims is not None and all(size >= 0 for size in self.dims)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.dims is None:
            return True
        if len(self.dims) != len(shape):
            return False
        for axis, want in enumerate(self.dims):  # noqa: SIM110  (`all` takes three times as long.)
            if want != shape[axis] and want >= 0:
                return False
        return True


class TensorValue:
    """A tensor attr. It is decoded on first use, since a run may never need it."""

    def __init__(
        self, dtype: DType, shape: tuple[int, ...], decode: Callable[[], np.ndarray]
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self._decode = decode

    @cached_property
    def array(self) -> np.ndarray:
        return self._decode()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<tensor {self.dtype}{list(self.shape)}>"


@dataclass(frozen=True)
class FunctionRef:
    name: str
    attrs: Attrs = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class AttrPlaceholder:
    """Inside a function, stands for the caller's attr of this name."""

    name: str


def attr_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def attr_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
