"""Gives a graph nodes that save and restore its variables, where its file declares none."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf2jax.dtypes import DType
from tf2jax.errors import NotFoundError
from tf2jax.formats.attrs import tensor_value
from tf2jax.formats.checkpoints import CheckpointReader
from tf2jax.formats.choices import list_choices
from tf2jax.formats.meta_graphs import collection_variables
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax_protos.model_pb2 import MetaGraphDef, SaverDef, SaveSliceInfoDef

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
# What tf.train.Saver names its nodes; a bare GraphDef has them but not the SaverDef.
_USUAL_FILENAME, _USUAL_RESTORE = "save/Const", "save/restore_all"
_USUAL_SAVES = ("save/Identity", "save/control_dependency")


class SavedVariable(NamedTuple):
    node: Operation
    key: str
    slice_spec: str = ""


def find_or_add_saver(
    graph: Graph, meta_graph: MetaGraphDef, prefix: str | None
) -> SaverDef | None:
    """None for a graph without variables. `prefix` is the checkpoint that it will restore."""
    if graph.find_operation(meta_graph.saver_def.restore_op_name.partition(":")[0]):
        return meta_graph.saver_def
    if saver := _find_usual_saver(graph):
        return saver
    variables = _variables(graph, meta_graph)
    if variables and prefix is not None:
        # With no saver to go by, a variable that the checkpoint lacks may be one that is not saved.
        reader, keys = CheckpointReader(prefix), [variable.key for variable in variables]
        variables = [variable for variable in variables if variable.key in reader]
        if not variables:
            raise NotFoundError(
                f"checkpoint {prefix} has none of the graph's variables, {list_choices(keys)}\n"
                f"It has: {list_choices(reader.names)}"
            )
    return add_saver(graph, variables) if variables else None


def _find_usual_saver(graph: Graph) -> SaverDef | None:
    if not (graph.find_operation(_USUAL_FILENAME) and graph.find_operation(_USUAL_RESTORE)):
        return None
    for save in map(graph.find_operation, _USUAL_SAVES):
        # Other nodes can have the first of these names, but only the saver's waits for the write.
        if save is not None and save.control_inputs:
            return SaverDef(
                filename_tensor_name=f"{_USUAL_FILENAME}:0",
                save_tensor_name=f"{save.name}:0",
                restore_op_name=_USUAL_RESTORE,
            )
    return None


def _variables(graph: Graph, meta_graph: MetaGraphDef) -> list[SavedVariable]:
    """Each goes by its node's name, unless it is one part of a partitioned variable."""
    parts = {
        variable.variable_name.partition(":")[0]: variable.save_slice_info_def
        for variable in collection_variables(meta_graph, "variables")
        if variable.HasField("save_slice_info_def")
    }
    return [
        _as_part(node, parts[node.name]) if node.name in parts else SavedVariable(node, node.name)
        for node in graph.operations
        if node.op_type in _VARIABLES and not node.defect
    ]


def _as_part(node: Operation, part: SaveSliceInfoDef) -> SavedVariable:
    extents = ":".join(map("{},{}".format, part.var_offset, part.var_shape))
    return SavedVariable(node, part.full_name, " ".join([*map(str, part.full_shape), extents]))


def add_constant(graph: Graph, name: str, value: object) -> Output:
    tensor = tensor_value(value)
    attrs = {"value": tensor, "dtype": tensor.dtype}
    return graph.add_operation("Const", graph.unique_name(name), attrs=attrs).outputs[0]


def add_saver(graph: Graph, variables: Sequence[SavedVariable]) -> SaverDef:
    scope = graph.unique_name("save")

    def add(
        op_type: str, *inputs: Output, after: Sequence[Operation] = (), **attrs: Any
    ) -> Operation:
        name = graph.unique_name(f"{scope}/{op_type}")
        return graph.add_operation(op_type, name, inputs, attrs, control_inputs=after)

    nodes, keys, slice_specs = zip(*variables, strict=True)
    [filename] = add("Placeholder", dtype=DType.string).outputs
    listing = [add_constant(graph, f"{scope}/Const", texts) for texts in (keys, slice_specs)]
    restore = add("RestoreV2", filename, *listing, dtypes=[node.attrs["dtype"] for node in nodes])
    reads, assignments = [], []
    for node, value in zip(nodes, restore.outputs, strict=True):
        [handle] = node.outputs
        if handle.is_ref:
            reads.append(handle)
            assignments.append(add("Assign", handle, value))
        else:
            reads += add("ReadVariableOp", handle, dtype=value.dtype).outputs
            assignments.append(add("AssignVariableOp", handle, value, validate_shape=True))
    save = add("SaveV2", filename, *listing, *reads)
    return SaverDef(
        filename_tensor_name=filename.name,
        save_tensor_name=add("Identity", filename, after=[save]).outputs[0].name,
        restore_op_name=add("NoOp", after=assignments).name,
        version=SaverDef.V2,
    )
