"""Part of a graph as one traceable function of its inputs, its state and its fixed weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.api.interop.host_paths import host_error
from tf2jax.compiler.evaluator import (
    Function,
    Untraceable,
    host_routine,
    stage_node,
    staged_routine,
)
from tf2jax.compiler.gradients.saved import SavedGradients
from tf2jax.compiler.lowering import Lowering
from tf2jax.compiler.partition import Demotions, RegionSpec, partition
from tf2jax.compiler.pipeline import optimize, resolve
from tf2jax.compiler.program import (
    MAX_LITERAL_SIZE,
    Block,
    Node,
    Value,
    free_values,
    mutates,
    walk,
)
from tf2jax.compiler.scope import Scope
from tf2jax.compiler.weights import variable_behind
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.ops.checks import collecting_checks
from tf2jax.ops.resources import OP_STATE, Composite, ResourceStore, Variable
from tf2jax.ops.signature import Role
from tf2jax_protos.model_pb2 import SavedObjectGraph

RANDOM_STATE = "/random_state"
"""Ends the name of the parameter that holds a random op's place in its stream."""

# The runtime makes these on the host, but tracing can just as well.
_MAKE_VARIABLES = ("TemporaryVariable", "VarHandleOp")


class Results(NamedTuple):
    outputs: list[Any]
    updates: dict[str, Any]
    checks: dict[int, Any]  # whether a node's checks held, by its position in the block


class PureProgram:
    """Variables are state unless they are frozen and never written; work on those is done now.

    `values` replaces those of variables, by name, and `constants` those of Const nodes; a constant
    with None becomes a further feed. With the model's `objects`, JAX differentiates by its custom
    gradients, and `unsaved_gradients` names the nodes for which there is none.
    """

    def __init__(
        self,
        graph: Graph,
        resources: ResourceStore,
        feeds: Sequence[Output],
        fetches: Sequence[Output],
        targets: Sequence[Operation],
        platform: str,
        is_frozen: Callable[[str], bool],
        *,
        values: Mapping[str, Any] | None = None,
        constants: Mapping[Output, np.ndarray | None] | None = None,
        objects: SavedObjectGraph | None = None,
    ) -> None:
        self._graph = graph
        given = {tensor: Value(tensor.dtype or DType.variant) for tensor in feeds}
        block = self.block = Block(list(given.values()))
        stand_ins = {
            tensor.operation.name: Value(tensor.dtype or DType.variant, constant=array)
            for tensor, array in (constants or {}).items()
        }
        block.params += [value for value in stand_ins.values() if not value.is_constant]
        self.unsaved_gradients: list[str] = []
        if objects is None:
            lowering = Lowering(block, graph.library, resources)
            lowering.constants = stand_ins
            block.outputs = Scope(lowering, given).lower(fetches, targets)
        else:
            lowering = SavedGradients(graph, objects, block, resources)
            lowering.constants = stand_ins
            block.outputs = lowering.lower(given, fetches, targets)
            self.unsaved_gradients = lowering.unsaved
        _drop_printing(block)
        resolve(block, resources)
        self.feeds = list(block.params)
        handles, names = _copy_variables(block, resources, values or {})
        self.values = {name: variable.value for variable, name in names.items()}
        writers = [node for node in walk(block.nodes) if not node.blocks and mutates([node])]
        written = {handles[value] for node in writers for value in node.inputs if value in handles}
        self.written = {names[variable] for variable in written}
        self._state = {
            names[variable]: variable
            for variable in handles.values()
            if variable in written or not is_frozen(names[variable])
        }
        for value, variable in handles.items():
            if names[variable] in self._state and variable not in written:
                value.constant = None  # Hides its value from the rewrites.
                block.params.append(value)
        optimize(block, resources)
        self.concrete = self._compile_time_values(platform)
        _check_numeric([*feeds, *fetches])
        self.state = {name: _array_in(variable) for name, variable in self._state.items()}
        self._handles = {v: handles[v] for v in _used_values(block) if v in handles}
        self._collect_weights(names)

    def _collect_weights(self, names: Mapping[Variable, str]) -> None:
        self.weights: dict[str, np.ndarray] = {}
        self._frozen: dict[str, Variable] = {}
        self._weight_names: dict[Value, str] = {}
        for variable in self._handles.values():
            if names[variable] not in self._state:
                self._frozen[names[variable]] = variable
                self.weights[names[variable]] = _array_in(variable)
        for value in _used_values(self.block):
            array = value.fixed
            if array is None or array.dtype == object or value in self.concrete:
                continue
            if source := variable_behind(value):
                name = names[source]
            elif array.size > MAX_LITERAL_SIZE:
                name = f"{value.node.name if value.node else 'constant'}#{len(self.weights)}"
            else:
                continue
            self._weight_names[value] = name
            self.weights[name] = array

    def host_nodes(self, platform: str) -> list[Node]:
        parts = partition(self.block, platform, Demotions())
        return [part for part in parts if isinstance(part, Node) and part.op not in _MAKE_VARIABLES]

    def _compile_time_values(self, platform: str) -> set[Value]:
        if host := self.host_nodes(platform):
            raise host_error(self._graph, self.block, set(host))
        parts = partition(self.block, platform, Demotions())
        concrete = {v for part in parts if isinstance(part, RegionSpec) for v in part.concrete}
        for node in reversed(list(walk(self.block.nodes))):
            if node.kernel is not None and not concrete.isdisjoint(node.outputs):
                pairs = zip(node.kernel.roles, node.inputs, strict=True)
                concrete.update(value for role, value in pairs if role is not Role.SHAPE_ONLY)
        return concrete

    def trace(self, inputs: Sequence[Any], arrays: Mapping[str, Any]) -> Results:
        """`arrays` has a value for each name in `state` and in `weights`."""
        params, arguments, stand_ins = self._bind(inputs, arrays)
        checks: dict[int, Any] = {}

        def stage(node: Node, function: Function, *values: Any) -> Sequence[Any]:
            with collecting_checks() as found:
                outputs = stage_node(node, function, *values)
            if found.conditions:
                checks[self.block.nodes.index(node)] = found.passed()
            return outputs

        block = Block(params, self.block.nodes, self.block.outputs)
        try:
            with np.errstate(all="ignore"):
                outputs = staged_routine(block, self.concrete, True, stage)(*arguments)
        except Untraceable as failure:
            raise host_error(self._graph, self.block, {failure.node}) from failure
        except InvalidArgumentError as error:
            if not isinstance(error.__cause__, jax.errors.TracerArrayConversionError):
                raise
            raise UnimplementedError(
                f"{error.message.partition('): ')[0]}) takes a size or an axis from a traced "
                "value, and XLA needs it at compile time\nIf that comes from an input, pass a "
                "NumPy array that `jit` does not trace; otherwise feed the node's output instead"
            ) from None
        return Results(outputs, {name: stand_ins[name].read() for name in self.written}, checks)

    def replay(self, inputs: Sequence[Any], arrays: Mapping[str, Any]) -> None:
        """Runs on NumPy, where a check that fails raises its own error."""
        params, arguments, _ = self._bind(inputs, arrays)
        with np.errstate(all="ignore"):
            host_routine(Block(params, self.block.nodes, self.block.outputs))(*arguments)

    def _bind(
        self, inputs: Sequence[Any], arrays: Mapping[str, Any]
    ) -> tuple[list[Value], list[Any], dict[str, Variable]]:
        variables = self._state | self._frozen
        stand_ins = {n: Variable(v.name, v.dtype, v.shape, arrays[n]) for n, v in variables.items()}
        copies = {variable: stand_ins[name] for name, variable in variables.items()}
        given: dict[Value, Any] = {param: param.weight for param in self.block.params}
        given |= zip(self.feeds, inputs, strict=True)
        given |= {value: copies[variable] for value, variable in self._handles.items()}
        given |= {value: arrays[name] for value, name in self._weight_names.items()}
        return list(given), list(given.values()), stand_ins


def variable_names(resources: ResourceStore) -> dict[Variable, str]:
    """The name of each variable as a parameter."""
    names = {}
    for (container, _), variable in resources.items():
        if isinstance(variable, Variable):
            prefix = "" if container in ("localhost", OP_STATE) else f"{container}/"
            names[variable] = prefix + variable.name + RANDOM_STATE * (container == OP_STATE)
    return names


def _copy_variables(
    block: Block, resources: ResourceStore, values: Mapping[str, Any]
) -> tuple[dict[Value, Variable], dict[Variable, str]]:
    """Gives the block copies of its variables. Returns them by handle, and their names."""
    names = variable_names(resources)
    handles = [value for value in free_values(block) if isinstance(value.constant, Variable)]
    with resources.update_lock:
        copies = {value.constant: value.constant.snapshot() for value in handles}
    for variable, copy in copies.items():
        copy.value = values.get(names[variable], copy.value)
    for value in handles:
        value.constant = copies[value.constant]
    by_handle = {value: value.constant for value in handles}
    return by_handle, {copy: names[variable] for variable, copy in copies.items()}


def _used_values(block: Block) -> list[Value]:
    return free_values(Block([], block.nodes, block.outputs))


def _array_in(variable: Variable) -> np.ndarray:
    if isinstance(value := variable.read(), Composite):
        raise UnimplementedError(f"variable {variable.name!r} holds a list, not an array")
    return np.asarray(value)


def _check_numeric(tensors: Sequence[Output]) -> None:
    for tensor in tensors:
        if tensor.dtype is None or not tensor.dtype.is_numeric:
            raise InvalidArgumentError(
                f"{tensor.name!r} is of type {tensor.dtype or 'unknown'}, which JAX has no arrays "
                "of; choose numeric tensors with inputs=[...] and outputs=[...]"
            )


def _drop_printing(block: Block) -> None:
    """A pure function prints nothing, and the text would have to be formatted on the host."""
    block.nodes = [node for node in block.nodes if node.op != "PrintV2"]
    for node in block.nodes:
        for inner in node.blocks:
            _drop_printing(inner)
