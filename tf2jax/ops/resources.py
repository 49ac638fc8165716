"""What resource and variant tensors hold, and the store that a session keeps them in."""

import abc
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import FailedPreconditionError, InvalidArgumentError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.file_access import UNCONFINED
from tf2jax.ops.sealed import is_sealed
from tf2jax.ops.signature import Tensor

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared_name with which TensorFlow asks for a new resource at every execution."""

OP_STATE = "op state"
"""The container of the variables that rules ask for with `state=`."""


class Variable:
    """The target of a resource handle or of a ref tensor. Arrays in it are never edited in place.

    Inside a region, rules see a stand-in; its last value is committed if the region succeeds.
    """

    original: "Variable | None" = None  # what this is a snapshot of

    def __init__(self, name: str, dtype: DType, shape: Shape, value: Tensor = None) -> None:
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.value = value

    def __repr__(self) -> str:
        return f"<variable {self.name!r} {self.dtype}{self.shape}>"

    def snapshot(self) -> "Variable":
        """A copy that later assignments leave alone."""
        copy = Variable(self.name, self.dtype, self.shape, self.value)
        copy.original = self.original or self
        return copy

    def read(self) -> Tensor:
        if self.value is None:
            raise FailedPreconditionError(
                f"variable {self.name!r} has no value; run its initializer or restore a checkpoint"
            )
        return self.value

    def assign(self, value: Tensor) -> None:
        """Replaces the value; None makes the variable uninitialised."""
        # A NumPy value may be the caller's own feed, which the caller is free to change later.
        is_shared = isinstance(value, np.ndarray) and not is_sealed(value)
        self.value = value.copy() if is_shared else value


class Composite(abc.ABC):
    """An immutable variant value, registered as a JAX pytree, that compiled code can hold."""

    @abc.abstractmethod
    def fixed_form(self, template: Self | None = None) -> Self:
        """The same content, in a form whose structure and shapes stay put as it is updated.

        Loops and conditionals call this on what they carry. `template` is the fixed form of the
        value after an iteration or from another branch, with only shapes and dtypes for leaves; it
        supplies what this value does not know yet. Raises NeedsValues if there is no such form.
        """


class ResourceStore:
    """The named resources of one session or eager context, and the files that it may reach."""

    def __init__(self) -> None:
        self._resources: dict[tuple[str, str], object] = {}
        self._lookup_lock = threading.RLock()
        self.update_lock = threading.RLock()
        self.files = UNCONFINED

    def lookup_or_create[R](
        self, container: str, name: str, kind: type[R], create: Callable[[], R]
    ) -> R:
        if name == ANONYMOUS:
            return create()
        key = (container or "localhost", name)
        with self._lookup_lock:
            if key not in self._resources:
                self._resources[key] = create()
            resource = self._resources[key]
        if not isinstance(resource, kind):
            raise InvalidArgumentError(f"{name!r} already names another kind of resource")
        return resource

    def items(self) -> list[tuple[tuple[str, str], object]]:
        """Each resource with its container and name."""
        with self._lookup_lock:
            return list(self._resources.items())

    def discard(self, resource: object) -> None:
        with self._lookup_lock:
            self._resources = {
                key: other for key, other in self._resources.items() if other is not resource
            }

    def clear(self, container: str | None = None) -> None:
        with self._lookup_lock:
            kept = {key: item for key, item in self._resources.items() if key[0] != container}
            self._resources = kept if container else {}

    def with_op_state_of(self, other: "ResourceStore") -> "ResourceStore":
        return self if other is self else _Joined(self, other)


class _Joined(ResourceStore):
    """For lowering: one store's named resources, and the state of another's ops."""

    def __init__(self, named: ResourceStore, op_state: ResourceStore) -> None:
        super().__init__()
        self._named, self._op_state = named, op_state
        self.update_lock, self.files = named.update_lock, named.files

    def lookup_or_create[R](
        self, container: str, name: str, kind: type[R], create: Callable[[], R]
    ) -> R:
        store = self._op_state if container == OP_STATE else self._named
        return store.lookup_or_create(container, name, kind, create)

    def discard(self, resource: object) -> None:
        self._named.discard(resource)


@dataclass(frozen=True)
class OpContext:
    """What a rule gets in its `context` parameter."""

    node_name: str
    resources: ResourceStore
