"""Functions, and the library that holds them by name."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Attrs
from tf2jax.formats.attrs import encode_attr
from tf2jax.graph import debug_info, op_registry
from tf2jax.graph.attr_kinds import coerce
from tf2jax.graph.debug_strings import function_string
from tf2jax.graph.messages import parse
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.operation import Operation, Output
from tf2jax_protos import graph_pb2

if TYPE_CHECKING:
    from tf2jax.graph.graph import Graph


class FunctionBody(NamedTuple):
    """A function as a graph. `inputs` come from Placeholders; lists are flattened."""

    graph: "Graph"
    inputs: list[Output]
    outputs: list[Output]
    control_outputs: list[Operation]


class Function:
    """A FunctionDef, of which nothing is decoded before it is needed.

    Names of other functions are looked up in `library`. Copies share the message, so it is
    replaced and never changed.
    """

    def __init__(
        self,
        proto: graph_pb2.FunctionDef,
        library: "FunctionLibrary | None" = None,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        self.name: str = proto.signature.name
        self.library = FunctionLibrary() if library is None else library
        self.sources = sources or {}  # "file:line" by node name
        self._proto = proto
        self._bodies: dict[tuple[Any, ...], tuple[FunctionBody, dict[str, OpDef | None]]] = {}

    @classmethod
    def from_function_def(cls, function_def: Any, library: "FunctionLibrary | None" = None) -> Self:
        """Accepts serialized bytes or a message."""
        proto = parse(graph_pb2.FunctionDef, function_def, copy=True)
        if not proto.signature.name:
            raise InvalidArgumentError("the FunctionDef has no name")
        return cls(proto, library)

    def to_function_def(self) -> graph_pb2.FunctionDef:
        proto = graph_pb2.FunctionDef()
        proto.CopyFrom(self._proto)
        return proto

    def __repr__(self) -> str:
        return f"<Function {self.name!r}>"

    def debug_string(self) -> str:
        return function_string(self._proto)

    def debug_info(self) -> graph_pb2.GraphDebugInfo:
        return debug_info.encode_sources(self.sources)

    @cached_property
    def signature(self) -> OpDef:
        return OpDef.from_proto(self._proto.signature)

    @property
    def attrs(self) -> Attrs:
        """The function's own attrs, such as `_noinline`; callers' attrs are in `signature`."""
        return NodeAttrs(None, {}, self._proto.attr)

    def set_attr(self, name: str, value: Any) -> None:
        proto = self.to_function_def()
        proto.attr[name].CopyFrom(encode_attr(coerce(value)))
        self._proto = proto

    def get_attr_value_proto(self, name: str) -> graph_pb2.AttrValue:
        if name not in self._proto.attr:
            raise InvalidArgumentError(f"function {self.name!r} has no attr {name!r}")
        return parse(graph_pb2.AttrValue, self._proto.attr[name], copy=True)

    def copy(self, library: "FunctionLibrary | None" = None) -> "Function":
        return Function(self._proto, self.library if library is None else library, self.sources)

    def fingerprint(self) -> str:
        """A digest of the definition, whatever the order of its nodes."""
        proto = self.to_function_def()
        proto.node_def.sort(key=lambda node: node.name)
        return hashlib.sha256(proto.SerializeToString(deterministic=True)).hexdigest()

    def same_definition(self, other: "Function") -> bool:
        return self._proto is other._proto or self.fingerprint() == other.fingerprint()

    def dependencies(self) -> list["Function"]:
        """The functions in `library` that this one calls or names, at any depth."""
        found = {self.name: self}
        pending = [self]
        while pending:
            for name in _mentioned_names(pending.pop()._proto):
                if name not in found and (function := self.library.find(name)):
                    found[name] = function
                    pending.append(function)
        return list(found.values())[1:]

    def instantiate(self, attrs: Attrs | None = None) -> FunctionBody:
        """The body for a caller's attrs. It is shared, so do not edit it.

        As in a lenient import, a node's faults go to its `defect`.
        """
        # The body is a Graph, whose module needs this one.
        from tf2jax.graph.instantiate import build_body

        try:
            bindings = self._bindings(attrs or {})
            key = tuple((value, repr(value)) for value in bindings.values())
            body, callees = self._bodies.get(key, (None, {}))
            if body is None or any(
                self.library.find_op_def(name) is not op_def for name, op_def in callees.items()
            ):
                body = build_body(self._proto, self.signature, bindings, self.library, self.sources)
                self._bodies[key] = body, _callees(body)
        except Error as error:
            raise error.within(f"function {self.name!r}") from None
        return body

    def _bindings(self, attrs: Attrs) -> Attrs:
        declared = self.signature.attrs
        given = {
            name: coerce(attrs[name], declared[name].kind) for name in declared if name in attrs
        }
        bindings = self.signature.defaults | given
        self.signature.check_attrs(bindings)
        return {name: bindings[name] for name in declared}


def _callees(body: FunctionBody) -> dict[str, OpDef | None]:
    """What the body took its non-primitive ops to be; the library may change under it."""
    return {
        operation.op_type: operation.op_def
        for operation in body.graph.operations
        if op_registry.find_op_def(operation.op_type) is None
    }


def _mentioned_names(proto: graph_pb2.FunctionDef) -> Iterator[str]:
    for node in proto.node_def:
        yield node.op
        values = list(node.attr.values())
        while values:
            value = values.pop()
            for function in [value.func] if value.HasField("func") else value.list.func:
                yield function.name
                values.extend(function.attr.values())


class FunctionLibrary:
    def __init__(self) -> None:
        self._functions: dict[str, Function] = {}
        self.gradients: dict[str, str] = {}  # a function's name to that of its gradient
        self.registered_gradients: dict[str, str] = {}  # only carried through to export
        self.removals = 0

    def __len__(self) -> int:
        return len(self._functions)

    def __iter__(self) -> Iterator[Function]:
        return iter(list(self._functions.values()))

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def find(self, name: str) -> Function | None:
        return self._functions.get(name)

    def find_op_def(self, op_type: str) -> OpDef | None:
        """The signature of a function of this library, or else of a registered op."""
        function = self._functions.get(op_type)
        return function.signature if function else op_registry.find_op_def(op_type)

    def add(self, function: Function) -> Function:
        """Stores a copy and returns it. Adding the same definition again changes nothing."""
        if not isinstance(function, Function):
            raise InvalidArgumentError(f"expected a Function, not {type(function).__name__}")
        known = self._functions.get(function.name)
        if known is not None and not known.same_definition(function):
            raise InvalidArgumentError(f"a different function is already named {function.name!r}")
        if op_registry.find_op_def(function.name):
            raise InvalidArgumentError(f"a function cannot take the name of op {function.name!r}")
        return known or self._functions.setdefault(function.name, function.copy(self))

    def remove(self, name: str) -> None:
        if name not in self._functions:
            raise InvalidArgumentError(f"there is no function {name!r} to remove")
        del self._functions[name]
        self.gradients.pop(name, None)
        self.removals += 1

    def set_gradient(self, name: str, gradient: str) -> None:
        if self.gradients.setdefault(name, gradient) != gradient:
            raise InvalidArgumentError(
                f"function {name!r} already has the gradient {self.gradients[name]!r}"
            )

    def find_gradient(self, name: str) -> Function | None:
        return self.find(self.gradients[name]) if name in self.gradients else None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Undoes the additions made inside it if it ends in an exception."""
        tables: list[dict[str, Any]] = [self._functions, self.gradients, self.registered_gradients]
        sizes = [len(table) for table in tables]
        try:
            yield
        except BaseException:
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    table.popitem()
            raise

    def write_proto(self, proto: graph_pb2.FunctionDefLibrary) -> None:
        proto.function.extend(function._proto for function in self)
        for name, gradient in self.gradients.items():
            proto.gradient.add(function_name=name, gradient_func=gradient)
        for gradient, op_type in self.registered_gradients.items():
            proto.registered_gradients.add(gradient_func=gradient, registered_op_type=op_type)
