"""Imports a GraphDef. Nodes are built on the side and join the graph only if all goes well."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tf2jax.errors import Error, InvalidArgumentError, NotFoundError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.versions import check_version
from tf2jax.graph import debug_info
from tf2jax.graph.function import Function
from tf2jax.graph.names import CONTROL, check_node_name, first_free, split_tensor_name
from tf2jax.graph.node_defs import load_nodes, predecessors, sort_operations
from tf2jax.graph.op_registry import find_op_def, unknown_op_message
from tf2jax.graph.operation import Operation, Output
from tf2jax.limits import MAX_NODES, check_limit, exhaustion_errors
from tf2jax_protos import graph_pb2

if TYPE_CHECKING:
    from tf2jax.graph.graph import Graph

# That of TensorFlow 2.22.1, whose OpDefs we carry.
GRAPH_DEF_VERSION = 2474
# Up to here, a Placeholder could not tell a scalar from an unknown shape.
_LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS = 21
COLOCATION_PREFIX = "loc:@"
_ENTER_OPS = ("Enter", "RefEnter")


@dataclass(frozen=True)
class ImportOptions:
    prefix: str
    default_device: str
    uniquify_names: bool
    uniquify_prefix: bool
    input_map: Mapping[tuple[str, int], Output | Operation]
    control_dependencies: Sequence[Operation]
    return_outputs: Sequence[str]
    return_operations: Sequence[str]
    validate_colocation_constraints: bool
    validate: bool


class ImportResults(NamedTuple):
    return_outputs: list[Output]
    return_operations: list[Operation]
    # Keys of `input_map`, as (node, index), that the GraphDef neither defines nor uses.
    missing_unused_input_mappings: list[tuple[str, int]]


@exhaustion_errors()
def import_nodes(
    graph: "Graph", graph_def: graph_pb2.GraphDef, options: ImportOptions
) -> ImportResults:
    check_version(graph_def.versions, GRAPH_DEF_VERSION, "the GraphDef")
    in_functions = sum(len(function.node_def) for function in graph_def.library.function)
    check_limit(len(graph_def.node) + in_functions, MAX_NODES, "the number of nodes")
    sources = debug_info.decode_sources(graph_def.debug_info)
    with graph.library.transaction():
        _add_functions(graph, graph_def.library, sources, options.validate)
        return _Import(graph, graph_def, options).run(sources.get("", {}))


def _add_functions(
    graph: "Graph",
    library: graph_pb2.FunctionDefLibrary,
    sources: Mapping[str, Mapping[str, str]],
    validate: bool,
) -> None:
    for proto in library.function:
        name = proto.signature.name
        if validate or not find_op_def(name):
            graph.library.add(Function(proto, sources=sources.get(name)))
    for pair in library.gradient:
        graph.library.set_gradient(pair.function_name, pair.gradient_func)
    for entry in library.registered_gradients:
        graph.library.registered_gradients[entry.gradient_func] = entry.registered_op_type


class _Import:
    def __init__(
        self, graph: "Graph", graph_def: graph_pb2.GraphDef, options: ImportOptions
    ) -> None:
        self._graph = graph
        self._options = options
        self._versions = graph_def.versions
        self._loaded = load_nodes(graph, graph_def.node)
        self._nodes = {name: operation for name, (operation, _) in self._loaded.items()}
        self._used_mappings: set[tuple[str, int]] = set()

    def run(self, sources: Mapping[str, str]) -> ImportResults:
        options = self._options
        for operation, inputs in self._loaded.values():
            self._link(operation, inputs)
            operation.source = sources.get(operation.name)
            operation.device = operation.device or options.default_device
            if operation.op_type == "Placeholder":
                self._upgrade_placeholder(operation)
        order = sort_operations(self._nodes.values())
        if options.validate:
            for operation in order:
                self._validate(operation)
        if options.control_dependencies:
            self._add_control_dependencies()
        results = self._results()
        self._rename()
        self._graph.insert(order)
        self._merge_versions()
        return results

    def _link(self, operation: Operation, inputs: list[str]) -> None:
        controls: dict[Operation, None] = {}
        for name in inputs:
            try:
                source = self._resolve(name)
            except Error as error:
                operation.mark_defective(error.within(f"input {name!r}"))
                continue
            if isinstance(source, Operation):
                controls[source] = None
                continue
            if controls and self._options.validate:
                operation.mark_defective(InvalidArgumentError("control inputs must come last"))
            operation.inputs.append(source)
        operation.control_inputs = list(controls)

    def _resolve(self, name: str) -> Output | Operation:
        key = node, index = split_tensor_name(name)
        if key in self._options.input_map:
            self._used_mappings.add(key)
            return self._options.input_map[key]
        operation = self._nodes.get(node)
        if operation is None:
            raise InvalidArgumentError(f"the GraphDef has no node {node!r}")
        try:
            return operation if index == CONTROL else operation.output(index)
        except Error as error:
            raise InvalidArgumentError(error.message) from None

    def _upgrade_placeholder(self, operation: Operation) -> None:
        if self._versions.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS:
            shape = operation.attrs.encode("shape")
            if shape.HasField("shape") and not shape.shape.dim:
                operation.attrs = operation.attrs.replace("shape", Shape())

    def _validate(self, operation: Operation) -> None:
        op_def = operation.op_def
        if op_def is None:
            raise operation.defect or NotFoundError(
                f"{operation.label}: {unknown_op_message(operation.op_type)}"
            )
        if op_def.deprecation and self._versions.producer >= op_def.deprecation.version:
            raise UnimplementedError(
                f"{operation.label}: the op was retired in GraphDef version "
                f"{op_def.deprecation.version}, and this is version {self._versions.producer}. "
                f"{op_def.deprecation.explanation}"
            )
        if defect := operation.defect:
            raise defect
        try:
            check_node_name(operation.name)
            if any(arg.is_ref for arg in op_def.inputs):
                operation.check_inputs(operation.inputs, refs=True)
            if self._options.validate_colocation_constraints:
                for name in _colocated_names(operation):
                    if name not in self._nodes:
                        raise InvalidArgumentError(
                            f"it is colocated with {name!r}, which is not in the GraphDef; "
                            "pass validate_colocation_constraints=False to allow that"
                        )
        except Error as error:
            raise error.within(operation.label) from None

    def _add_control_dependencies(self) -> None:
        imported = set(self._nodes.values())
        for operation in imported:
            if imported.isdisjoint(predecessors(operation)):
                wanted = [*operation.control_inputs, *self._options.control_dependencies]
                operation.control_inputs = list(dict.fromkeys(wanted))

    def _results(self) -> ImportResults:
        missing = [
            (node, index)
            for node, index in self._options.input_map
            if (node, index) not in self._used_mappings
            and (node not in self._nodes or index >= len(self._nodes[node].outputs))
        ]
        results = ImportResults([], [], missing)
        for name in self._options.return_outputs:
            try:
                output = self._resolve(name)
            except Error as error:
                raise error.within(f"cannot return {name!r}") from None
            if not isinstance(output, Output):
                raise InvalidArgumentError(f"{name!r} is no tensor; use return_operations")
            results.return_outputs.append(output)
        for name in self._options.return_operations:
            if name not in self._nodes:
                raise InvalidArgumentError(f"cannot return {name!r}: the GraphDef has no such node")
            results.return_operations.append(self._nodes[name])
        return results

    def _rename(self) -> None:
        """Renames the nodes, and what refers to them by name: colocations and loop frames."""
        prefix = self._prefix()
        renamed = {name: prefix + name for name in self._nodes} if prefix else self._unclash()
        if not renamed:
            return
        frames = {op.attrs.get("frame_name") for op in self._graph_enters() if not prefix}
        for name, operation in self._nodes.items():
            operation.name = renamed.get(name, name)
            if colocated := _colocated_names(operation):
                groups = tuple(COLOCATION_PREFIX + renamed.get(node, node) for node in colocated)
                operation.attrs = operation.attrs.replace("_class", groups)
            if operation.op_type in _ENTER_OPS and "frame_name" in operation.attrs:
                frame = first_free(f"{prefix}{operation.attrs['frame_name']}", frames.__contains__)
                operation.attrs = operation.attrs.replace("frame_name", frame)

    def _graph_enters(self) -> list[Operation]:
        if not any(operation.op_type in _ENTER_OPS for operation in self._nodes.values()):
            return []
        return [op for op in self._graph.operations if op.op_type in _ENTER_OPS]

    def _prefix(self) -> str:
        prefix = self._options.prefix.removesuffix("/")
        if not self._options.prefix:
            return ""
        try:
            check_node_name(prefix)
        except Error as error:
            raise error.within("bad prefix") from None
        if self._graph.uses_name(prefix) and not self._options.uniquify_prefix:
            raise InvalidArgumentError(
                f"the prefix {prefix!r} is already in use; choose another or pass "
                "uniquify_prefix=True"
            )
        return self._graph.unique_name(prefix) + "/"

    def _unclash(self) -> dict[str, str]:
        graph = self._graph
        if not self._options.uniquify_names:
            for name in self._nodes if graph.operations else ():
                if graph.find_operation(name):
                    raise InvalidArgumentError(
                        f"the graph already has a node {name!r}; pass a prefix or "
                        "uniquify_names=True"
                    )
            return {}
        renamed: dict[str, str] = {}
        taken = set(self._nodes)
        for name in filter(graph.uses_name, self._nodes):
            renamed[name] = first_free(name, lambda new: new in taken or graph.uses_name(new))
            taken.add(renamed[name])
        return renamed

    def _merge_versions(self) -> None:
        ours, theirs = self._graph.versions, self._versions
        ours.producer = min(ours.producer, theirs.producer)
        ours.min_consumer = max(ours.min_consumer, theirs.min_consumer)
        ours.bad_consumers[:] = sorted({*ours.bad_consumers, *theirs.bad_consumers})


def _colocated_names(operation: Operation) -> list[str]:
    if "_class" not in operation.attrs:
        return []
    groups = [group.decode(errors="replace") for group in operation.attrs.encode("_class").list.s]
    return [g.removeprefix(COLOCATION_PREFIX) for g in groups if g.startswith(COLOCATION_PREFIX)]
