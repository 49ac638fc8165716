"""The one in-memory graph."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tf2jax.errors import Error, InvalidArgumentError, NotFoundError, OutOfRangeError
from tf2jax.graph import debug_info
from tf2jax.graph.attr_kinds import coerce
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.importer import GRAPH_DEF_VERSION, ImportOptions, ImportResults, import_nodes
from tf2jax.graph.messages import parse
from tf2jax.graph.names import CONTROL, check_node_name, split_tensor_name
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.op_def import OpDef
from tf2jax.graph.op_registry import unknown_op_message
from tf2jax.graph.operation import Input, Operation, Output
from tf2jax.graph.to_function import graph_to_function
from tf2jax_protos import graph_pb2

__all__ = ["Graph", "Operation", "Output", "OutputLike"]

# A tensor, its name, a node with one output, or a node and an output index.
type OutputLike = Output | str | Operation | tuple[Operation, int]


class Graph:
    """Operations and the functions that they may call. Build a graph from one thread at a time."""

    def __init__(self, library: FunctionLibrary | None = None) -> None:
        self.library = FunctionLibrary() if library is None else library
        self.operations: list[Operation] = []
        self.versions = graph_pb2.VersionDef(producer=GRAPH_DEF_VERSION)
        self._by_name: dict[str, Operation] = {}
        self._scopes: set[str] = set()
        self._next_suffix: dict[str, int] = {}
        self._edits = 0

    def __repr__(self) -> str:
        return f"<Graph of {len(self.operations)} operations and {len(self.library)} functions>"

    @property
    def producer(self) -> int:
        """The GraphDef version of the oldest graph imported into this one."""
        return self.versions.producer

    @property
    def version(self) -> int:
        """Rises when anything that already exists changes. Adding a node leaves it alone."""
        return self._edits + self.library.removals

    def find_operation(self, name: str) -> Operation | None:
        return self._by_name.get(name)

    def operation_by_name(self, name: str) -> Operation:
        if name not in self._by_name:
            raise NotFoundError(self._no_such_node(name))
        return self._by_name[name]

    def output_by_name(self, name: str) -> Output:
        """The tensor `node:index`; a bare `node` is its first output."""
        node, index = split_tensor_name(name)
        if index == CONTROL:
            raise InvalidArgumentError(f"{name!r} is a control edge, not a tensor")
        if node not in self._by_name:
            raise InvalidArgumentError(self._no_such_node(node))
        return self.as_output((self._by_name[node], index))

    def as_operation(self, value: Operation | Output | str) -> Operation:
        """The node that `value` names or is, which must be in this graph."""
        if isinstance(value, str):
            if value not in self._by_name:
                raise InvalidArgumentError(self._no_such_node(value))
            return self._by_name[value]
        if isinstance(value, Output):
            value = value.operation
        if not isinstance(value, Operation):
            raise InvalidArgumentError(f"expected an Operation or its name, not {value!r:.100}")
        if self._by_name.get(value.name) is not value:
            raise InvalidArgumentError(f"{value.label} is not in this graph")
        return value

    def as_output(self, value: OutputLike, bad_index: type[Error] = InvalidArgumentError) -> Output:
        """The tensor that `value` names or is, which must be in this graph."""
        match value:
            case Output():
                self.as_operation(value.operation)
                return value
            case str():
                return self.output_by_name(value)
            case Operation(outputs=[output]):
                return self.as_output(output)
            case Operation():
                raise InvalidArgumentError(
                    f"{value.label} has {len(value.outputs)} outputs, so it is not one tensor"
                )
            case (Operation() as operation, int() as index):
                try:
                    return self.as_operation(operation).output(index)
                except OutOfRangeError as error:
                    raise bad_index(error.message) from None
        raise InvalidArgumentError(f"expected a graph's Output or its name, not {value!r:.100}")

    def uses_name(self, name: str) -> bool:
        """Whether a node has this name, or lies under it as a scope."""
        return name in self._by_name or name in self._scopes

    def unique_name(self, name: str) -> str:
        """`name`, or else `name_1`, `name_2`, ...: free both as a node name and as a scope."""
        candidate, suffix = name, self._next_suffix.get(name, 1)
        while self.uses_name(candidate):
            candidate = f"{name}_{suffix}"
            self._next_suffix[name] = suffix
            suffix += 1
        return candidate

    def get_op_def(self, op_type: str) -> OpDef:
        """The signature of an op, or of one of this graph's functions."""
        op_def = self.library.find_op_def(op_type)
        if op_def is None:
            raise NotFoundError(unknown_op_message(op_type))
        return op_def

    def add_operation(
        self,
        op_type: str,
        name: str | None = None,
        inputs: Iterable[OutputLike] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        control_inputs: Iterable[Operation | str] = (),
        device: str = "",
        input_sizes: Sequence[int] | None = None,
    ) -> Operation:
        """Checks and adds one node. `inputs` is flat; see `OpDef.complete_attrs` for the sizes."""
        name = self.unique_name(op_type.lstrip("_")) if name is None else name
        try:
            check_node_name(name, allow_internal=True)
            if name in self._by_name:
                raise InvalidArgumentError("the graph already has a node with this name")
            op_def = self.library.find_op_def(op_type)
            if op_def is None:
                raise InvalidArgumentError(unknown_op_message(op_type))
            tensors = [self.as_output(tensor) for tensor in inputs]
            values = _complete_attrs(op_def, attrs or {}, tensors, input_sizes)
            operation = Operation(self, name, op_type, op_def, NodeAttrs(op_def, values), device)
            operation.inputs = tensors
            operation.control_inputs = list(dict.fromkeys(map(self.as_operation, control_inputs)))
            operation.source = debug_info.calling_line()
            if not operation.outputs_are_known:
                operation.check()
            operation.check_inputs(tensors, refs=True)
            operation.mark_checked()
            self._admit(operation)
        except Error as error:
            raise error.within(f"cannot add node {name!r} ({op_type})") from None
        self.insert([operation])
        return operation

    def insert(self, operations: Iterable[Operation]) -> None:
        """Adds nodes that the caller has already named, linked and checked."""
        for operation in operations:
            self.operations.append(operation)
            self._by_name[operation.name] = operation
            self._note_scopes(operation.name)
            for index, tensor in enumerate(operation.inputs):
                tensor.consumers.append(Input(operation, index))
            for source in operation.control_inputs:
                source.control_outputs.append(operation)

    def remove_operations(self, operations: Iterable[Operation | str]) -> None:
        """Removes nodes on which no remaining node depends."""
        doomed = set(map(self.as_operation, operations))
        for operation in doomed:
            users = [use.operation for tensor in operation.outputs for use in tensor.consumers]
            for user in users + operation.control_outputs:
                if user not in doomed:
                    raise InvalidArgumentError(f"{user.label} still needs {operation.label}")
        for tensor in {tensor for operation in doomed for tensor in operation.inputs}:
            tensor.consumers = [use for use in tensor.consumers if use.operation not in doomed]
        for source in {source for operation in doomed for source in operation.control_inputs}:
            source.control_outputs = [op for op in source.control_outputs if op not in doomed]
        self.operations = [operation for operation in self.operations if operation not in doomed]
        self._by_name = {operation.name: operation for operation in self.operations}
        self._scopes.clear()
        self._next_suffix.clear()
        for name in self._by_name:
            self._note_scopes(name)
        for operation in doomed:
            self.note_edit(operation)

    def update_edge(self, source: OutputLike, operation: Operation | str, index: int) -> None:
        """Makes `source` input number `index` of `operation`."""
        tensor, operation = self.as_output(source, OutOfRangeError), self.as_operation(operation)
        if not 0 <= index < len(operation.inputs):
            raise OutOfRangeError(
                f"{operation.label} has {len(operation.inputs)} inputs, so no input {index}"
            )
        inputs = [*operation.inputs[:index], tensor, *operation.inputs[index + 1 :]]
        try:
            operation.check_inputs(inputs, refs=True)
            self._admit_edge(tensor, operation, index)
        except Error as error:
            raise error.within(f"cannot rewire {operation.label}") from None
        operation.inputs[index].consumers.remove(Input(operation, index))
        tensor.consumers.append(Input(operation, index))
        operation.inputs = inputs
        self.note_edit(operation)

    def note_edit(self, operation: Operation) -> None:
        """Called after any change to a node that is, or was, in the graph."""
        self._edits += 1

    def import_graph_def(
        self,
        graph_def: Any,
        *,
        prefix: str = "",
        default_device: str = "",
        uniquify_names: bool = False,
        uniquify_prefix: bool = False,
        input_map: Mapping[str, OutputLike] | None = None,
        control_dependencies: Iterable[Operation | str] = (),
        return_outputs: Iterable[str] = (),
        return_operations: Iterable[str] = (),
        validate_colocation_constraints: bool = True,
        validate: bool = True,
    ) -> ImportResults:
        """Adds the nodes and functions of a GraphDef, given as bytes or as a message.

        A failure adds nothing. `input_map` takes `"node:0"` to a tensor of this graph, and
        `"^node"` to an operation. With `validate=False`, a node's faults go to its `defect`
        instead of failing the import, and a message is not copied, so leave it unchanged.
        """
        mapping: dict[tuple[str, int], Output | Operation] = {}
        for name, value in (input_map or {}).items():
            key = split_tensor_name(name)
            target: Any = value
            mapping[key] = (self.as_operation if key[1] == CONTROL else self.as_output)(target)
        options = ImportOptions(
            prefix=prefix,
            default_device=default_device,
            uniquify_names=uniquify_names,
            uniquify_prefix=uniquify_prefix,
            input_map=mapping,
            control_dependencies=[self.as_operation(op) for op in control_dependencies],
            return_outputs=list(return_outputs),
            return_operations=list(return_operations),
            validate_colocation_constraints=validate_colocation_constraints,
            validate=validate,
        )
        return import_nodes(self, parse(graph_pb2.GraphDef, graph_def, copy=validate), options)

    def to_graph_def(self) -> graph_pb2.GraphDef:
        graph_def = graph_pb2.GraphDef(versions=self.versions)
        for operation in self.operations:
            operation.write_node_def(graph_def.node.add())
        self.library.write_proto(graph_def.library)
        return graph_def

    def to_function(
        self,
        name: str,
        inputs: Iterable[OutputLike] = (),
        outputs: Iterable[OutputLike] = (),
        *,
        operations: Iterable[Operation | str] | None = None,
        output_names: Sequence[str] | None = None,
        control_outputs: Iterable[Operation | str] = (),
        control_output_names: Sequence[str] | None = None,
        description: str = "",
        append_hash: bool = False,
    ) -> Function:
        """A function whose body is `operations`, or else every node but the inputs."""
        try:
            return graph_to_function(
                self,
                name,
                [self.as_output(tensor, OutOfRangeError) for tensor in inputs],
                [self.as_output(tensor, OutOfRangeError) for tensor in outputs],
                None if operations is None else [self.as_operation(op) for op in operations],
                output_names,
                [self.as_operation(operation) for operation in control_outputs],
                control_output_names,
                description,
                append_hash,
            )
        except Error as error:
            raise error.within(f"cannot make function {name!r}") from None

    def _admit(self, operation: Operation) -> None:
        """A subclass's chance to refuse a new node."""

    def _admit_edge(self, source: Output, operation: Operation, index: int) -> None:
        """A subclass's chance to refuse a changed edge."""

    def _note_scopes(self, name: str) -> None:
        while (name := name.rpartition("/")[0]) and name not in self._scopes:
            self._scopes.add(name)

    def _no_such_node(self, name: str) -> str:
        close = difflib.get_close_matches(str(name), list(self._by_name)[:5000])
        hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
        return f"the graph has no node {name!r}{hint}"


def _complete_attrs(
    op_def: OpDef, attrs: Mapping[str, Any], inputs: list[Output], sizes: Sequence[int] | None
) -> dict[str, Any]:
    dtypes = [tensor.dtype for tensor in inputs if tensor.dtype is not None]
    if len(dtypes) != len(inputs):
        raise InvalidArgumentError("an input comes from an unknown op, so its dtype is unknown")
    values = op_def.complete_attrs(attrs, dtypes, sizes)
    for name in values.keys() - op_def.attrs.keys():
        values[name] = coerce(values[name])
    return values
