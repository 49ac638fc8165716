"""Gives a graph nodes that save and restore its variables, where its file declares none."""

from collections.abc import Mapping

from tf2jax.dtypes import DType
from tf2jax.formats.attr_values import attr_bytes
from tf2jax.formats.attrs import tensor_value
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax_protos.model_pb2 import SaverDef

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
# What tf.train.Saver names its nodes; a bare GraphDef has them but not the SaverDef.
_USUAL_FILENAME, _USUAL_RESTORE = "save/Const", "save/restore_all"
_USUAL_SAVES = ("save/Identity", "save/control_dependency")


def find_usual_saver(graph: Graph) -> SaverDef | None:
    saves = [operation for name in _USUAL_SAVES if (operation := graph.find_operation(name))]
    # Other nodes can have the first of these names, but only a saver's waits for the write.
    saves = [operation for operation in saves if operation.control_inputs]
    if not (
        saves and graph.find_operation(_USUAL_FILENAME) and graph.find_operation(_USUAL_RESTORE)
    ):
        return None
    return SaverDef(
        filename_tensor_name=f"{_USUAL_FILENAME}:0",
        save_tensor_name=f"{saves[0].name}:0",
        restore_op_name=_USUAL_RESTORE,
    )


def variables_by_name(graph: Graph) -> dict[str, Operation]:
    return {op.name: op for op in graph.operations if op.op_type in _VARIABLES and not op.defect}


def add_constant(graph: Graph, name: str, value: object) -> Output:
    tensor = tensor_value(value)
    attrs = {"value": tensor, "dtype": tensor.dtype}
    return graph.add_operation("Const", graph.unique_name(name), attrs=attrs).outputs[0]


def add_saver(graph: Graph, variables: Mapping[str, Operation]) -> SaverDef:
    """`variables` maps checkpoint keys to variable nodes."""
    scope = graph.unique_name("save")

    def add(
        op_type: str, *inputs: Output, after: list[Operation] | None = None, **attrs: object
    ) -> Operation:
        name = graph.unique_name(f"{scope}/{op_type}")
        return graph.add_operation(op_type, name, inputs, attrs, control_inputs=after or ())

    filename = add("Placeholder", dtype=DType.string).outputs[0]
    keys = add_constant(graph, f"{scope}/keys", list(map(attr_bytes, variables)))
    slices = add_constant(graph, f"{scope}/slices", [b""] * len(variables))
    dtypes = tuple(variable.attrs["dtype"] for variable in variables.values())
    restored = add("RestoreV2", filename, keys, slices, dtypes=dtypes).outputs
    reads, assignments = [], []
    for variable, value in zip(variables.values(), restored, strict=True):
        [handle] = variable.outputs
        if handle.is_ref:
            reads.append(handle)
            assignments.append(add("Assign", handle, value))
        else:
            reads.append(add("ReadVariableOp", handle, dtype=value.dtype).outputs[0])
            assignments.append(add("AssignVariableOp", handle, value, validate_shape=True))
    save = add("SaveV2", filename, keys, slices, *reads)
    return SaverDef(
        filename_tensor_name=filename.name,
        save_tensor_name=add("Identity", filename, after=[save]).outputs[0].name,
        restore_op_name=add("NoOp", after=assignments).name,
        version=SaverDef.V2,
    )
