"""Loads model files into a graph and a session."""

import logging
import os
import time
from collections.abc import Iterable, Mapping

from tf2jax.api.graph import Graph
from tf2jax.api.model import Model
from tf2jax.api.object_view import add_object_signatures
from tf2jax.api.runner import Runner, SkippedStep
from tf2jax.api.savers import find_or_add_saver
from tf2jax.api.source import Location, Source
from tf2jax.api.start_up import conventional_initializers, run_steps, ungroup
from tf2jax.errors import (
    DataLossError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnimplementedError,
)
from tf2jax.formats import meta_graphs
from tf2jax.formats.checkpoints import checkpoint_prefix, find_checkpoint
from tf2jax.formats.file_access import FileAccess, Places
from tf2jax.formats.files import PathLike, as_path
from tf2jax.formats.frozen_graphs import read_frozen_graph
from tf2jax.formats.model_files import ModelFile, read_model_file
from tf2jax.graph.graph import Operation
from tf2jax.limits import exhaustion_errors
from tf2jax.runtime.session import Devices, Session
from tf2jax_protos.config_pb2 import ConfigProto
from tf2jax_protos.graph_pb2 import GraphDef
from tf2jax_protos.model_pb2 import MetaGraphDef, SavedModel, SaverDef

_logger = logging.getLogger("tf2jax")


@exhaustion_errors()
def load(
    path: PathLike,
    tags: str | Iterable[str] | None = None,
    checkpoint: PathLike | None = None,
    device: Devices = None,
    precision: str = "default",
    *,
    allow_read: Places = (),
    allow_write: Places = (),
) -> Model:
    """Loads a GraphDef, a MetaGraph or a SavedModel, binary or text, ready to run.

    `path` may also be a .zip or tar archive of one, or a folder that holds one or its versions.
    `tags` choose among a SavedModel's graphs. `checkpoint` gives the variables' values, which are
    otherwise looked for beside the model. A fault in a node stops only the runs that need it.
    A list as `device` splits each batch over those devices.

    The model's ops may read its folder and `checkpoint`, and write nowhere. `allow_read` and
    `allow_write` add files or folders to that.
    """
    path = as_path(path, "a model")
    _logger.info("loading %s", path)
    started = time.perf_counter()
    location = Location(path)
    model_file = location.file
    content, weights = read_frozen_graph(model_file) or (read_model_file(model_file), {})
    graph = Graph()
    if isinstance(content, GraphDef):
        meta_graph, graph_def = MetaGraphDef(), content
    else:
        meta_graph = meta_graphs.select_meta_graph(content, tags)
        graph_def = meta_graph.graph_def
    graph.import_graph_def(graph_def, validate=False)
    for name, weight in weights.items():
        constant = graph.operation_by_name(name)
        constant.attrs = constant.attrs.replace("value", weight)
    session = Session(graph, device, precision, soft_placement=True).confine(to_type=device is None)
    prefix = _choose_checkpoint(content, model_file, checkpoint)
    access = FileAccess.for_model(model_file, allow_read, allow_write)
    if prefix is not None and checkpoint is not None:
        access = access.also_restoring(prefix)
    elif prefix is not None:
        access.checkpoint_for_reading(prefix)
    session.resources.files = access
    assets = meta_graphs.asset_feeds(meta_graph, model_file)
    saver = find_or_add_saver(graph, meta_graph, prefix)
    if saver is None and checkpoint is not None:
        raise InvalidArgumentError("the graph has no variables, so it takes no checkpoint")
    meta_graph.saver_def.CopyFrom(saver or SaverDef())
    if meta_graph.object_graph_def.nodes and not meta_graphs.signature_keys(meta_graph):
        add_object_signatures(graph, meta_graph, prefix, assets)
    own_feeds = {*assets, meta_graph.saver_def.filename_tensor_name}
    graphs = content.meta_graphs if isinstance(content, SavedModel) else []
    tag_sets = [sorted(each.meta_info_def.tags) for each in graphs]
    kind = type(content).__name__.replace("MetaGraphDef", "MetaGraph")
    source = Source(location, kind, tag_sets, prefix)
    skipped = _start_up(session, meta_graph, source, assets)
    source.load_seconds = time.perf_counter() - started
    runner = Runner(session, skipped, own_feeds)
    if saver is not None and prefix is None:
        runner.state_hint = _explain_missing_variables(source)
    return Model(runner, meta_graph, source)


def _choose_checkpoint(
    content: ModelFile, model_file: str, checkpoint: PathLike | None
) -> str | None:
    if checkpoint is not None:
        prefix = find_checkpoint(as_path(checkpoint, "a checkpoint"))
        if prefix is None:
            raise NotFoundError(
                f"there is no checkpoint at {checkpoint}; give the path of its .index file, "
                "its V1 file or its folder"
            )
        return prefix
    if isinstance(content, SavedModel):
        return _saved_variables(model_file)
    return find_checkpoint(checkpoint_prefix(model_file)) if model_file.endswith(".meta") else None


def _explain_missing_variables(source: Source) -> str:
    place = "variables/variables.index" if source.kind == "SavedModel" else "checkpoint"
    return (
        f"No values came with {source}: there is no {place} beside its graph. "
        "Copy the model's whole folder, or give checkpoint= or --checkpoint"
    )


def _saved_variables(model_file: str) -> str | None:
    prefix = os.path.join(os.path.dirname(model_file), "variables", "variables")
    return prefix if os.path.exists(f"{prefix}.index") else None


def _node(session: Session, name: str) -> Operation:
    return session.graph.operation_by_name(name.partition(":")[0])


def _restore_feeds(
    meta_graph: MetaGraphDef, prefix: str, assets: Mapping[str, bytes]
) -> dict[str, bytes]:
    return {**assets, meta_graph.saver_def.filename_tensor_name: os.fsencode(prefix)}


def _start_up(
    session: Session, meta_graph: MetaGraphDef, source: Source, assets: Mapping[str, bytes]
) -> list[SkippedStep]:
    def run(
        steps: list[Operation], feeds: Mapping[str, bytes], excused: type[Error]
    ) -> list[SkippedStep]:
        skipped = run_steps(session, steps, feeds, excused)
        failed = {each.step for each in skipped}
        source.start_up.append(([op.name for op in ungroup(steps) if op not in failed], feeds))
        return skipped

    skipped, prefix = [], source.checkpoint
    if prefix is not None and meta_graph.saver_def.restore_op_name:
        restore = _node(session, meta_graph.saver_def.restore_op_name)
        # It may be run again from another folder. A prefix may end in a slash, which must stay.
        feeds = _restore_feeds(meta_graph, os.path.join(os.getcwd(), prefix), assets)
        skipped = run([restore], feeds, excused=UnimplementedError)
    if init_op := meta_graphs.init_op(meta_graph):
        init = [_node(session, init_op)]
        return skipped + run(init, assets, excused=UnimplementedError)
    initializers = conventional_initializers(session.graph, meta_graph)
    return skipped + run(initializers, assets, excused=Error)


@exhaustion_errors()
def load_session_from_saved_model(
    export_dir: PathLike,
    tags: Iterable[str],
    graph: Graph,
    *,
    device: Devices = None,
    precision: str = "default",
    config: ConfigProto | bytes | None = None,
    allow_read: Places = (),
    allow_write: Places = (),
) -> tuple[Session, MetaGraphDef]:
    """Fills an empty `graph` from a SavedModel as strictly as TensorFlow's C API does.

    The session has its variables restored and its init op run. It reaches files as `load` says.
    """
    if graph.operations:
        raise InvalidArgumentError("a SavedModel can only be loaded into an empty graph")
    model_file = meta_graphs.find_saved_model(as_path(export_dir, "a SavedModel"))
    if model_file is None:
        raise NotFoundError(f"there is no saved_model.pb or saved_model.pbtxt in {export_dir}")
    content = read_model_file(model_file)
    if not isinstance(content, SavedModel):
        raise DataLossError(f"{model_file} holds a {type(content).__name__}, not a SavedModel")
    meta_graph = meta_graphs.select_meta_graph(content, tags)
    for node in meta_graph.graph_def.node:
        if node.op == "Const" and "value" not in node.attr:
            raise FailedPreconditionError(f"the Const node {node.name!r} has no value")
    assets, init_op = (
        meta_graphs.asset_feeds(meta_graph, model_file),
        meta_graphs.init_op(meta_graph),
    )
    session = Session(graph, device, precision, config=config)
    session.resources.files = FileAccess.for_model(model_file, allow_read, allow_write)
    graph.import_graph_def(meta_graph.graph_def)
    try:
        if meta_graph.HasField("saver_def") and (prefix := _saved_variables(model_file)):
            feeds = _restore_feeds(meta_graph, prefix, assets)
            session.run([], feeds, [meta_graph.saver_def.restore_op_name])
        if init_op:
            session.run([], assets, [init_op])
    except Error:
        session.close()
        graph.remove_operations(graph.operations)
        raise
    return session, meta_graph
