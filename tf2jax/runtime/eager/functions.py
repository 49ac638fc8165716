"""The functions that an eager context can call by name."""

import abc
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax_protos.graph_pb2 import FunctionDef, GraphDebugInfo


class FunctionRegistry(abc.ABC):
    """A function stays until each add of it, and of any function that brought it, is undone."""

    def __init__(self) -> None:
        self.library = FunctionLibrary()
        self._lock = threading.RLock()
        self._adds: dict[str, list[list[str]]] = {}  # for each add, the names that it holds
        self._holds: Counter[str] = Counter()
        self._removal_notifiers: dict[str, list[Callable[[], object]]] = {}

    def add_function(self, function: Function) -> None:
        """Registers a function, along with those that it calls and their gradient functions."""
        if not isinstance(function, Function):
            raise InvalidArgumentError(
                f"expected a Function, not {type(function).__name__}; "
                "add_function_def takes a FunctionDef or its bytes"
            )
        with self._lock, self.library.transaction():
            needed = needed_by(function)
            for name, each in needed.items():
                if each.library is not self.library or each is function:
                    self.library.add(_stamped(each))
                if gradient := each.library.find_gradient(name):
                    self.library.set_gradient(name, gradient.name)
            self._adds.setdefault(function.name, []).append(list(needed))
            self._holds.update(needed.keys())

    def add_function_def(self, function_def: Any) -> None:
        """Accepts a FunctionDef or its bytes."""
        self.add_function(Function.from_function_def(function_def))

    def has_function(self, name: str) -> bool:
        return name in self.library

    def list_function_names(self) -> list[str]:
        return sorted(function.name for function in self.library)

    def get_function(self, name: str) -> Function:
        if (function := self.library.find(name)) is None:
            raise NotFoundError(f"no function {name!r} is registered")
        return function.copy()

    def get_function_def(self, name: str) -> FunctionDef:
        return self.get_function(name).to_function_def()

    def get_graph_debug_info(self, name: str) -> GraphDebugInfo:
        """The line that built each of a function's nodes, where that is known."""
        return self.get_function(name).debug_info()

    def add_removal_notifier(self, name: str, notifier: Callable[[], object]) -> None:
        """`notifier` is called once, when the function's last registration is removed."""
        with self._lock:
            self.get_function(name)
            self._removal_notifiers.setdefault(name, []).append(notifier)

    def remove_function(self, name: str) -> None:
        """Undoes one add. Calls that are already pending still run."""
        notifiers = []
        with self._lock:
            if name not in self._adds:
                reason = ": it came with a function that needs it" * (name in self.library)
                raise InvalidArgumentError(f"no function {name!r} was added{reason}")
            for held in self._adds[name].pop():
                self._holds[held] -= 1
                if not self._holds[held]:
                    del self._holds[held]
                    self.library.remove(held)
                    self._forget_function_calls()
                    notifiers += self._removal_notifiers.pop(held, [])
            if not self._adds[name]:
                del self._adds[name]
        for notifier in notifiers:
            notifier()

    @abc.abstractmethod
    def _forget_function_calls(self) -> None:
        """Drops whatever was prepared from the library."""


def needed_by(function: Function) -> dict[str, Function]:
    needed: dict[str, Function] = {}
    pending = [function]
    while pending:
        root = pending.pop()
        for each in root, *root.dependencies():
            if each.name not in needed:
                needed[each.name] = each
                if gradient := each.library.find_gradient(each.name):
                    pending.append(gradient)
    return needed


def _stamped(function: Function) -> Function:
    stamped = function.copy()
    stamped.set_attr("_construction_context", "kEagerRuntime")
    return stamped
