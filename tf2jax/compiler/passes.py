"""Optimisation passes that users register. They edit a copy of a graph before it is lowered."""

import enum
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tf2jax.compiler.schedule import ancestors
from tf2jax.errors import Error, InvalidArgumentError, NotFoundError
from tf2jax.graph.copying import copy_graph
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.graph.messages import parse
from tf2jax_protos.config_pb2 import ConfigProto


class PassGroup(enum.IntEnum):
    """When a graph pass runs."""

    PRE_PLACEMENT = 0
    POST_PLACEMENT = 1  # Every node has a device.
    POST_REWRITE_FOR_EXEC = 2  # Nodes that the run does not need are gone.
    POST_PARTITIONING = 3  # The graph is one part, all of it for one device.


class Setting(NamedTuple):
    """Where a graph is about to run."""

    device: str
    devices: Sequence[str]
    config: ConfigProto


@dataclass
class PassOptions:
    """What a pass gets. It may edit `graph`, `library`, `outputs` and `control_outputs`.

    For a Session, `function_name` is empty and the three lists are the feeds, fetches and targets.
    """

    function_name: str
    devices: list[str]
    config: ConfigProto
    graph: Graph
    inputs: tuple[Output, ...]
    outputs: list[Output]
    control_outputs: list[Operation]

    @property
    def library(self) -> FunctionLibrary:
        return self.graph.library


type Pass = Callable[[PassOptions], object]
type Placement = Callable[[FunctionBody], Mapping[Operation, str]]


class _Registered(NamedTuple):
    group: int
    phase: int
    function: Pass


_FUNCTION_GROUP = -1
_passes: list[_Registered] = []


def register_function_pass[P: Pass](function: P) -> P:
    """Runs `function` on each function that a context prepares, ahead of the graph passes."""
    return _register(_FUNCTION_GROUP, 0, function)


def register_graph_pass[P: Pass](group: PassGroup, phase: int = 0) -> Callable[[P], P]:
    """A decorator. Passes run by group, then by phase, then in the order of registration."""
    if not isinstance(group, PassGroup) or not isinstance(phase, int):
        raise InvalidArgumentError(
            f"expected a PassGroup and an integer phase, not {group!r} and {phase!r}"
        )
    return lambda function: _register(group, phase, function)


def unregister_pass(function: Pass) -> None:
    kept = [entry for entry in _passes if entry.function != function]
    if len(kept) == len(_passes):
        raise NotFoundError(f"{_name(function)} is not a registered pass")
    _passes[:] = kept


def apply_passes(
    body: FunctionBody,
    setting: Setting,
    function_name: str = "",
    place: Placement = lambda body: {},
) -> FunctionBody:
    """An edited copy of `body`, or `body` itself if there is no pass to run before it is split."""
    entries = [entry for entry in _passes if entry.group < PassGroup.POST_PARTITIONING]
    entries = [entry for entry in entries if function_name or entry.group != _FUNCTION_GROUP]
    return _apply(entries, body, setting, function_name, place)


def apply_part_passes(part: FunctionBody, setting: Setting, function_name: str) -> FunctionBody:
    entries = [entry for entry in _passes if entry.group == PassGroup.POST_PARTITIONING]
    return _apply(entries, part, setting, function_name, lambda body: {})


def _apply(
    entries: list[_Registered],
    body: FunctionBody,
    setting: Setting,
    function_name: str,
    place: Placement,
) -> FunctionBody:
    if not entries:
        return body
    graph = copy_graph(body.graph)
    options = PassOptions(
        function_name,
        list(setting.devices),
        parse(ConfigProto, setting.config, copy=True),
        graph,
        tuple(graph.output_by_name(tensor.name) for tensor in body.inputs),
        [graph.output_by_name(tensor.name) for tensor in body.outputs],
        [graph.operation_by_name(operation.name) for operation in body.control_outputs],
    )
    entries.sort(key=lambda entry: (entry.group, entry.phase))
    for group, members in itertools.groupby(entries, lambda entry: entry.group):
        if group >= PassGroup.POST_REWRITE_FOR_EXEC:
            _prune(options)
        if group >= PassGroup.POST_PLACEMENT:
            devices = place(_body(options))
            for operation in options.graph.operations:
                operation.device = operation.device or devices.get(operation, setting.device)
        for entry in members:
            try:
                entry.function(options)
                _check(options, body)
            except Error as error:
                raise error.within(f"pass {_name(entry.function)}") from error
    return _body(options)


def _body(options: PassOptions) -> FunctionBody:
    inputs = list(options.inputs)
    return FunctionBody(options.graph, inputs, options.outputs, options.control_outputs)


def _register[P: Pass](group: int, phase: int, function: P) -> P:
    if not callable(function):
        raise InvalidArgumentError(f"a pass must be callable, unlike {function!r:.100}")
    _passes.append(_Registered(group, phase, function))
    return function


def _prune(options: PassOptions) -> None:
    graph = options.graph
    roots: Iterable[Operation] = [*options.control_outputs, *(x.operation for x in options.inputs)]
    if options.function_name:  # A function runs its stateful nodes even if nothing waits for them.
        roots = [*roots, *(op for op in graph.operations if op.op_def and op.op_def.is_stateful)]
    needed = ancestors(options.outputs, roots, ())
    graph.remove_operations(op for op in graph.operations if op not in needed)


def _check(options: PassOptions, before: FunctionBody) -> None:
    graph = options.graph
    options.outputs = list(map(graph.as_output, options.outputs))
    options.control_outputs = list(map(graph.as_operation, options.control_outputs))
    for tensor in options.inputs:
        graph.as_output(tensor)
    found, wanted = ([y.dtype for y in outputs] for outputs in (options.outputs, before.outputs))
    if found != wanted:
        raise InvalidArgumentError(f"the outputs must stay {wanted}, but became {found}")


def _name(function: Pass) -> str:
    return repr(getattr(function, "__name__", function))
