"""A run of a model from its files, in a form that a second engine can carry out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax.api.graph import Graph
from tf2jax.api.model import Model
from tf2jax.api.tools.inlining import pruned_graph_def
from tf2jax.api.tools.tensorflow_worker import Job
from tf2jax.dtypes import DType, as_dtype
from tf2jax.graph.graph import Operation, Output
from tf2jax.runtime.devices import Device
from tf2jax.runtime.session import Session


def make_job(
    model: Model,
    feeds: Mapping[Output, np.ndarray],
    fetches: Sequence[Output],
    targets: Sequence[Operation],
    inline: bool = False,
) -> Job:
    graph, start_up = model.graph, model.source.start_up
    steps = [graph.operation_by_name(name) for names, _ in start_up for name in names]
    dtypes = {graph.as_output(name): DType.string for _, given in start_up for name in given}
    dtypes |= {tensor: tensor.dtype or as_dtype(value.dtype) for tensor, value in feeds.items()}
    graph_def = pruned_graph_def(graph, fetches, [*targets, *steps], dtypes, inline)
    return Job(
        graph_def.SerializeToString(),
        [(list(names), dict(given)) for names, given in start_up if names],
        {tensor.name: value for tensor, value in feeds.items()},
        [tensor.name for tensor in fetches],
        [operation.name for operation in targets],
        model.session.resources.files,
    )


def graph_of(job: Job) -> Graph:
    graph = Graph()
    graph.import_graph_def(job.graph_def, validate=False)
    return graph


def start_here(job: Job, device: str | Device | None, precision: str) -> Callable[[], list[Any]]:
    """The job's run, in a new session."""
    session = Session(graph_of(job), device, precision, soft_placement=True).confine()
    session.resources.files = job.files
    for steps, feeds in job.start_up:
        session.run([], feeds, steps)
    return lambda: session.run(job.fetches, job.feeds, job.targets)
