"""Adds gradients to a graph, as `TF_AddGradients` does.

The nodes between the xs and the ys are copied to a function, and one SymbolicGradient node
differentiates it. Whatever else they use, such as a dropout mask, is an input of that function.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from tf2jax.compiler.gradients.dependence import TRAINABLE
from tf2jax.compiler.gradients.replay import analyze
from tf2jax.compiler.schedule import ENTER, EXIT, MERGE, NEXT, SWITCH, ancestors
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import Function
from tf2jax.graph.graph import Graph, Operation, Output, OutputLike
from tf2jax.graph.names import check_node_name
from tf2jax.ops.gradients import null_inputs
from tf2jax.ops.resources import ResourceStore
from tf2jax_protos import graph_pb2

_FLOW = (*SWITCH, *MERGE, *ENTER, *EXIT, *NEXT)


def add_gradients(
    graph: Graph,
    ys: Iterable[OutputLike],
    xs: Iterable[OutputLike],
    grad_ys: Iterable[OutputLike | None] | None,
    prefix: str | None,
) -> list[Output | None]:
    size = len(graph.operations)
    try:
        targets, sources = list(map(graph.as_output, ys)), list(map(graph.as_output, xs))
        seeds = _checked_seeds(graph, targets, grad_ys)
        with graph.library.transaction():
            found = _add(graph, _scope(graph, prefix), targets, list(dict.fromkeys(sources)), seeds)
    except Error as error:
        if len(graph.operations) > size:
            graph.remove_operations(graph.operations[size:])
        raise error.within("cannot add gradients") from None
    return [found.get(x) for x in sources]


def _scope(graph: Graph, prefix: str | None) -> str:
    if prefix is None:
        return graph.unique_name("gradients")
    check_node_name(prefix := prefix.removesuffix("/"))
    if graph.uses_name(prefix):
        raise InvalidArgumentError(f"the graph already uses the prefix {prefix!r}")
    return prefix


def _checked_seeds(
    graph: Graph, ys: list[Output], grad_ys: Iterable[OutputLike | None] | None
) -> list[Output | None]:
    given = [None] * len(ys) if grad_ys is None else grad_ys
    seeds = [None if seed is None else graph.as_output(seed) for seed in given]
    if len(seeds) != len(ys):
        raise InvalidArgumentError(f"there are {len(ys)} ys, but {len(seeds)} initial gradients")
    for y, seed in zip(ys, seeds, strict=True):
        if seed is not None and seed.dtype is not y.dtype:
            raise InvalidArgumentError(f"{y.name} is {y.dtype}, but its gradient is {seed.dtype}")
    return seeds


def _add(
    graph: Graph, scope: str, ys: list[Output], xs: list[Output], seeds: list[Output | None]
) -> dict[Output, Output]:
    def add(op_type: str, inputs: Sequence[Output]) -> Output:
        name = graph.unique_name(f"{scope}/{op_type}")
        return graph.add_operation(op_type, name, inputs).outputs[0]

    behind = ancestors(ys, (), ())
    used = {*ys, *(tensor for operation in behind for tensor in operation.inputs)}
    for x in xs:
        if x not in used:
            raise InvalidArgumentError(f"none of the ys depends on {x.name}")
    xs = [x for x in xs if x.dtype in TRAINABLE]
    body = _body(behind, xs)
    function, inputs = _copy(graph, body, xs, ys)
    function = graph.library.add(function)
    dtypes = [tensor.dtype or DType.variant for tensor in inputs]
    forward, dependence, _ = analyze(
        graph.library, FunctionRef(function.name), dtypes, ResourceStore()
    )
    targets = [at for at, y in enumerate(ys) if y.dtype in TRAINABLE]
    sources = dependence.connected(range(len(xs)), targets)
    if not sources:
        return {}
    for at, x in enumerate(xs):
        if x.operation in body:
            inputs[at] = add("ZerosLike", [x])
    inputs += [seeds[at] or add("OnesLike", [ys[at]]) for at in targets]
    name = f"{scope}/SymbolicGradient"
    attrs: dict[str, Any] = {"f": forward, "_sources": sources, "_targets": targets}
    attrs |= {"Tout": [dependence.gradient_dtypes[at] for at in sources]}
    attrs |= {"_node": name, "_forward": ""}
    after = [y.operation for y in ys if y.operation in body]
    node = graph.add_operation("SymbolicGradient", name, inputs, attrs, control_inputs=after)
    return {xs[at]: gradient for at, gradient in zip(sources, node.outputs, strict=True)}


def _body(behind: Collection[Operation], xs: list[Output]) -> set[Operation]:
    """The operations to replay, of those `behind` the ys."""

    def trained(tensors: Iterable[Output]) -> list[Operation]:
        return [
            user
            for tensor in tensors
            if tensor.dtype in TRAINABLE or tensor.dtype is None
            for user, index in tensor.consumers
            if index not in null_inputs(user.op_type, len(user.inputs))
        ]

    def readers(operation: Operation) -> list[Operation]:
        return [use.operation for tensor in operation.outputs for use in tensor.consumers]

    body = _closure(trained(xs), lambda operation: trained(operation.outputs), behind)
    if all(operation.op_type not in _FLOW for operation in body):
        return body
    # A tensor inside a TF1 loop or branch cannot be passed in, so it is computed again.
    flow = [operation for operation in behind if operation.op_type in _FLOW]
    inside = _closure(flow, lambda op: readers(op) + op.control_outputs, behind)
    inside -= _closure(filter(_takes_ref, behind), readers, behind)
    return _closure(
        body,
        lambda op: [x.operation for x in op.inputs if x not in xs] + op.control_inputs,
        inside | body,
    )


def _takes_ref(operation: Operation) -> bool:
    args = operation.op_def.inputs if operation.op_def else ()
    return operation.op_type not in (*_FLOW, "RefIdentity") and any(arg.is_ref for arg in args)


def _closure(
    starts: Iterable[Operation],
    neighbours: Callable[[Operation], Iterable[Operation]],
    within: Collection[Operation],
) -> set[Operation]:
    found: set[Operation] = set()
    pending = list(starts)
    while pending:
        if (operation := pending.pop()) in within and operation not in found:
            found.add(operation)
            pending += neighbours(operation)
    return found


def _copy(
    graph: Graph, body: set[Operation], xs: list[Output], ys: list[Output]
) -> tuple[Function, list[Output]]:
    """The body as a function, and its inputs, which begin with the xs.

    An x that the body computes from another x gets an input that is added to it.
    """
    part, graph_def = Graph(graph.library), graph_pb2.GraphDef(versions=graph.versions)
    stem = graph.unique_name("gradient_argument")
    arguments: dict[Output, str] = {}

    def argument(tensor: Output) -> str:
        if tensor not in arguments:
            name = arguments[tensor] = f"{stem}{len(arguments)}"
            part.add_operation("Placeholder", name, attrs={"dtype": tensor.dtype})
        return arguments[tensor]

    renamed: dict[Output, str] = {}
    for x in xs:
        renamed[x] = argument(x)
        if x.operation in body and x.dtype is not None:
            node = graph_def.node.add(name=f"{argument(x)}_sum", op="AddV2")
            node.input.extend([x.name, argument(x)])
            node.attr["T"].type = x.dtype.value  # type: ignore[assignment]
            renamed[x] = node.name

    def reference(x: Output) -> str:
        return renamed.get(x) or (x.name if x.operation in body else argument(x))

    for operation in filter(body.__contains__, graph.operations):
        controls = [f"^{other.name}" for other in operation.control_inputs if other in body]
        node = graph_def.node.add()
        operation.write_node_def(node, [*map(reference, operation.inputs), *controls])
        if node.op in (*_FLOW, "RefIdentity"):
            node.op = node.op.removeprefix("Ref")
    outputs = part.import_graph_def(
        graph_def,
        return_outputs=list(map(reference, ys)),
        input_map={name: name for name in arguments.values()},
        validate_colocation_constraints=False,
    ).return_outputs
    for operation in body:
        part.operation_by_name(operation.name).source = operation.source
    names = [f"{stem}_result{at}" for at in range(len(ys))]
    function = part.to_function(
        "gradient_body", arguments.values(), outputs, output_names=names, append_hash=True
    )
    return function, list(arguments)
