"""Runs the nodes that fill a model's variables and tables.

Other people's models often hold state that a run never touches, such as a custom op's resource or
a vocabulary at a path on the trainer's machine. So a step that cannot run need not stop the load:
its error is kept for the runs that depend on it.
"""

from collections.abc import Iterable, Mapping, Sequence

from tf2jax.api.runner import SkippedStep
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType
from tf2jax.errors import Error
from tf2jax.formats.meta_graphs import collection_nodes, collection_variables
from tf2jax.graph.graph import Graph, Operation
from tf2jax.limits import check_deadline
from tf2jax.runtime.session import Session
from tf2jax_protos.model_pb2 import MetaGraphDef


def conventional_initializers(graph: Graph, meta_graph: MetaGraphDef) -> list[Operation]:
    """What TensorFlow's users run by hand for a model that has no init op."""
    names = [each.initializer_name for each in collection_variables(meta_graph, "local_variables")]
    names += collection_nodes(meta_graph, "table_initializer") or ["init_all_tables"]
    return [op for name in names if (op := graph.find_operation(name.partition(":")[0]))]


def run_steps(
    session: Session,
    steps: Sequence[Operation],
    feeds: Mapping[str, bytes],
    excused: type[Error],
) -> list[SkippedStep]:
    """Runs as many of the steps as can run. Errors that are not `excused` are raised."""
    steps = ungroup(steps)
    if not steps:
        return []
    try:
        session.run([], feeds, steps)
    except excused as error:
        check_deadline()  # Running out of time is no fault of a step.
        if len(steps) == 1:
            return [SkippedStep(steps[0], _state_behind(steps[0]), error)]
        halves = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        return [skipped for half in halves for skipped in run_steps(session, half, feeds, excused)]
    return []


def ungroup(steps: Iterable[Operation]) -> list[Operation]:
    """Replaces each NoOp by the nodes that it waits for."""
    members: dict[Operation, None] = {}
    stack = list(steps)[::-1]
    while stack:
        step = stack.pop()
        if step not in members:
            members[step] = None
            stack += step.control_inputs[::-1] if _is_group(step) else []
    return [step for step in members if not _is_group(step)]


def _is_group(step: Operation) -> bool:
    return step.op_type == "NoOp" and not step.defect


def _state_behind(step: Operation) -> set[Operation]:
    """The variables and tables that the step takes directly, or through nodes that pass them on."""
    handles = [x for x in step.inputs if x.is_ref or x.dtype in (DType.resource, None)]
    if not handles:
        handles = [x for operation in ancestors([], [step], ()) for x in operation.outputs]
    return {
        operation
        for operation in ancestors(handles, [], ())
        if any(x.is_ref or x.dtype is DType.resource for x in operation.outputs)
    }
