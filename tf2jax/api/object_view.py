"""Signatures for a TF2 SavedModel that has none, as TF-Hub models often do.

Its graph then calls nothing, and only the saved tree of Python objects says which variables, tables
and constants each function takes. So we find or add a node for each such object, and add a
call for each of the root object's functions.
"""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from tf2jax.api.savers import add_constant
from tf2jax.dtypes import DType
from tf2jax.errors import DataLossError, Error, NotFoundError, UnimplementedError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.formats.checkpoints import CheckpointReader
from tf2jax.formats.meta_graphs import INIT_SIGNATURE
from tf2jax.formats.tensors import as_array, decode_shape, encode_dtype
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax_protos.checkpoint_pb2 import TrackableObjectGraph
from tf2jax_protos.model_pb2 import (
    MetaGraphDef,
    SavedObject,
    SignatureDef,
    StructuredValue,
    TensorInfo,
    TensorSpecProto,
)

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_RESOURCE_FUNCTIONS = {"_create_resource", "_initialize"}
_KERAS_INTERNALS = ("call_and_return_all_conditional_losses", "_default_save_signature")


@contextlib.contextmanager
def _malformed_as_data_loss() -> Iterator[None]:
    """The trees refer to objects, assets and functions by numbers and names that nothing checks."""
    try:
        yield
    except (DecodeError, LookupError, ValueError) as error:
        raise DataLossError(f"the model's tree of saved objects is malformed: {error!r}") from None


@_malformed_as_data_loss()
def add_object_signatures(
    graph: Graph, meta_graph: MetaGraphDef, prefix: str | None, assets: Mapping[str, bytes]
) -> None:
    """Also replaces the init op, since the tables that the functions use are created anew."""
    builder = _Builder(graph, meta_graph, _variable_handles(graph, meta_graph, prefix), assets)
    signatures = {}
    for child in meta_graph.object_graph_def.nodes[0].children:
        if child.local_name not in _KERAS_INTERNALS:
            for number, trace in enumerate(builder.inference_traces(child.node_id)):
                key = f"{child.local_name}_{number}" if number else child.local_name
                try:
                    signatures[key] = builder.signature(key, trace)
                except Error as error:
                    warnings.warn(f"the saved function {key!r} is left out: {error}", stacklevel=3)
    if not signatures:
        return
    if "__call__" in signatures:
        signatures["serving_default"] = signatures["__call__"]
    init = graph.add_operation("NoOp", control_inputs=builder.initializers)
    signatures[INIT_SIGNATURE] = SignatureDef(outputs={INIT_SIGNATURE: TensorInfo(name=init.name)})
    for key, signature in signatures.items():
        meta_graph.signature_def[key].CopyFrom(signature)


def _variable_handles(
    graph: Graph, meta_graph: MetaGraphDef, prefix: str | None
) -> dict[int, Output]:
    """The handle for each variable object. Names can repeat, but checkpoint keys cannot."""
    call = graph.find_operation(meta_graph.saver_def.restore_op_name)
    if prefix is None or call is None or not isinstance(call.attrs.get("f"), FunctionRef):
        return {}
    restorer = graph.library.find(call.attrs["f"].name)
    handles = _restored_handles(restorer.instantiate(), call) if restorer else {}
    saved = as_array(CheckpointReader(prefix).get_tensor(_OBJECT_GRAPH_KEY), DType.string).item()
    keys = _checkpoint_keys(meta_graph, TrackableObjectGraph.FromString(saved))
    return {node_id: handles[key] for node_id, key in keys.items() if key in handles}


def _restored_handles(body: FunctionBody, call: Operation) -> dict[str, Output]:
    """The handle to which the restoring function assigns each key's value."""
    arguments = dict(zip(body.inputs, call.inputs, strict=False))
    handles = {}
    for operation in body.graph.operations:
        if operation.op_type == "AssignVariableOp" and not operation.defect:
            handle, value = operation.inputs
            while _is_sound(value, "Identity"):
                [value] = value.operation.inputs
            if _is_sound(value, "RestoreV2") and handle in arguments:
                keys = value.operation.inputs[1]
                if _is_sound(keys, "Const"):
                    key = keys.operation.attrs["value"].array.ravel()[value.index]
                    handles[key.decode()] = arguments[handle]
    return handles


def _is_sound(tensor: Output, op_type: str) -> bool:
    return tensor.operation.op_type == op_type and not tensor.operation.defect


def _checkpoint_keys(meta_graph: MetaGraphDef, saved: TrackableObjectGraph) -> dict[int, str]:
    """The key of each variable, found by walking the two trees side by side."""
    keys, matched, stack = {}, {0}, [(0, 0)]
    while stack:
        ours, theirs = stack.pop()
        node, twin = meta_graph.object_graph_def.nodes[ours], saved.nodes[theirs]
        for attribute in twin.attributes:
            if attribute.name == "VARIABLE_VALUE":
                keys[ours] = attribute.checkpoint_key
        twins = _children(twin)
        for name, child in _children(node).items():
            if name in twins and child not in matched:
                matched.add(child)
                stack.append((child, twins[name]))
    return keys


def _children(node: SavedObject | TrackableObjectGraph.TrackableObject) -> dict[str, int]:
    return {child.local_name: child.node_id for child in node.children}


class _Builder:
    def __init__(
        self,
        graph: Graph,
        meta_graph: MetaGraphDef,
        handles: Mapping[int, Output],
        assets: Mapping[str, bytes],
    ) -> None:
        self._graph, self._meta_graph, self._assets = graph, meta_graph, assets
        self._objects = meta_graph.object_graph_def
        self._tensors = dict(handles)
        self.initializers: list[Operation] = []

    def inference_traces(self, node_id: int) -> list[str]:
        """The object's concrete functions, less those traced with a flag such as training=True."""
        node = self._objects.nodes[node_id]
        if node.HasField("bare_concrete_function"):
            return [node.bare_concrete_function.concrete_function_name]
        flags = {
            trace: sum(leaf.bool_value for _, leaf in _leaves(self._arguments(trace)))
            for trace in node.function.concrete_functions
        }
        return [trace for trace, count in flags.items() if count == min(flags.values())]

    def signature(self, key: str, trace: str) -> SignatureDef:
        signature = SignatureDef()
        arguments = self._graph.get_op_def(trace).inputs
        saved = self._objects.concrete_functions[trace]
        arguments = arguments[: len(arguments) - len(saved.bound_inputs)]
        specs = _tensor_specs(self._arguments(trace), len(arguments))
        inputs = []
        for number, (argument, (_, spec)) in enumerate(zip(arguments, specs, strict=True)):
            attrs: dict[str, Any] = {"dtype": argument.dtypes({})[0]}
            attrs |= {"shape": decode_shape(spec.shape)} if spec else {}
            name = self._graph.unique_name(f"{key.strip('_')}_input_{number}")
            inputs += self._graph.add_operation("Placeholder", name, attrs=attrs).outputs
            signature.inputs[argument.name].CopyFrom(_info(inputs[-1], spec))
        call = self._call(trace, inputs)
        results = _tensor_specs(saved.output_signature, len(call.outputs))
        for tensor, (path, spec) in zip(call.outputs, results, strict=True):
            name = path if path and not path.isdigit() else f"output_{tensor.index}"
            signature.outputs[name].CopyFrom(_info(tensor, spec))
        if not call.outputs:
            signature.outputs[key].name = call.name
        return signature

    def _arguments(self, trace: str) -> StructuredValue:
        return self._objects.concrete_functions[trace].canonicalized_input_signature

    def _call(self, trace: str, inputs: list[Output]) -> Operation:
        bound = map(self._tensor, self._objects.concrete_functions[trace].bound_inputs)
        results = tuple(arg.dtypes({})[0] for arg in self._graph.get_op_def(trace).outputs)
        attrs = {"f": FunctionRef(trace), "Tout": results}
        return self._graph.add_operation("StatefulPartitionedCall", None, [*inputs, *bound], attrs)

    def _tensor(self, node_id: int) -> Output:
        if node_id not in self._tensors:
            node = self._objects.nodes[node_id]
            self._tensors[node_id] = self._create(node)
            if node.HasField("resource"):
                for trace in self.inference_traces(_children(node)["_initialize"]):
                    self.initializers.append(self._call(trace, []))
        return self._tensors[node_id]

    def _create(self, node: SavedObject) -> Output:
        graph = self._graph
        match node.WhichOneof("kind"):
            case "constant":
                return graph.output_by_name(node.constant.operation)
            case "asset":
                asset = self._meta_graph.asset_file_def[node.asset.asset_file_def_index]
                return add_constant(graph, "asset", self._assets[asset.tensor_info.name])
            case "variable":
                raise NotFoundError(f"no checkpoint has its variable {node.variable.name!r}")
            case "resource" if (
                _children(node).keys() >= _RESOURCE_FUNCTIONS and not node.saveable_objects
            ):
                [trace] = self.inference_traces(_children(node)["_create_resource"])
                return self._call(trace, []).outputs[0]
        raise UnimplementedError(
            "it uses a mutable table or other saved state; export the model with a signature"
        )


def _info(tensor: Output, spec: TensorSpecProto | None) -> TensorInfo:
    assert tensor.dtype is not None
    shape = spec.shape if spec else None
    return TensorInfo(name=tensor.name, dtype=encode_dtype(tensor.dtype), tensor_shape=shape)


def _tensor_specs(nest: StructuredValue, count: int) -> list[tuple[str, TensorSpecProto | None]]:
    """The path and spec of each of `count` tensors; unknown if composite values hide some."""
    specs: list[tuple[str, TensorSpecProto | None]] = [
        (path, leaf.tensor_spec_value)
        for path, leaf in _leaves(nest)
        if leaf.HasField("tensor_spec_value")
    ]
    return specs if len(specs) == count else [("", None)] * count


def _leaves(nest: StructuredValue, *path: str) -> Iterator[tuple[str, StructuredValue]]:
    """In the order in which TensorFlow flattens them."""
    members: list[tuple[Any, StructuredValue]]
    match kind := nest.WhichOneof("kind"):
        case "list_value" | "tuple_value":
            members = list(enumerate(getattr(nest, kind).values))
        case "dict_value":
            members = sorted(nest.dict_value.fields.items())
        case "named_tuple_value":
            members = [(pair.key, pair.value) for pair in nest.named_tuple_value.values]
        case _:
            yield "/".join(path), nest
            return
    for key, member in members:
        yield from _leaves(member, *path, str(key))
