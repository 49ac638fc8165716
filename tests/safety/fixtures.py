"""Small models that between them use every part of a model file."""

import shutil
from pathlib import Path

import numpy as np
from google.protobuf import text_format

import tf2jax
from tests.api.model_files import scaling_graph, scaling_meta_graph, signature, write_saved_model
from tests.building import Terse
from tf2jax.formats.tensors import encode_tensor
from tf2jax.graph.debug_info import encode_sources
from tf2jax_protos.graph_pb2 import FunctionDef
from tf2jax_protos.model_pb2 import AssetFileDef, SavedModel, TensorInfo, VariableDef

SPIRALS = Path(__file__).parents[2] / "examples" / "spirals" / "model"
POLYMORPHIC = """
signature {
  name: "total" control_output: "done"
  input_arg { name: "xs" type_attr: "T" number_attr: "N" } output_arg { name: "y" type_attr: "T" }
  attr { name: "T" type: "type" allowed_values { list { type: DT_FLOAT } } }
  attr { name: "N" type: "int" has_minimum: true minimum: 1 default_value { i: 2 } }
}
node_def {
  name: "sum" op: "AddN" input: "xs"
  attr { key: "T" value { placeholder: "T" } } attr { key: "N" value { placeholder: "N" } }
}
ret { key: "y" value: "sum:sum:0" } control_ret { key: "done" value: "sum" }
"""


def _add_function(graph, name, body):
    inner = Terse(tf2jax.Graph(graph.library))
    argument = inner.input()
    graph.library.add(inner.graph.to_function(name, [argument], [body(inner, argument)]))


def frozen_graph():
    """Functional control flow, and a weight that is large enough to be read in place."""
    g = Terse()
    _add_function(g.graph, "negate", lambda g, x: g.Neg(x))
    _add_function(g.graph, "is_small", lambda g, x: g.Less(x, 3.0))
    _add_function(g.graph, "step", lambda g, x: g.AddV2(g.Abs(g.negate(x)), 1.0))
    product = g.MatMul(g.input(shape=(-1, 2)), np.zeros((2, 512), np.float32))
    total = g.Sum(g.ConcatV2(*g.Split(1, product, num_split=2), 0), [0, 1])
    count = g.While(total, cond="is_small", body="step")
    sign = g.If(
        g.is_small(count), count, then_branch="negate", else_branch="step", Tout=["float32"]
    )
    g.graph.library.add(tf2jax.Function(text_format.Parse(POLYMORPHIC, FunctionDef())))
    g.graph.library.set_gradient("negate", "step")
    chosen = g.Case(1, g.total(sign, sign), branches=["negate", "step"], Tout=["float32"])
    g.PartitionedCall(chosen, f="negate", Tout=["float32"], name="result")
    graph_def = g.graph.to_graph_def()
    graph_def.debug_info.CopyFrom(encode_sources({"result": "a.py:1", "sum@total": "a.py:2"}))
    return graph_def


def write_tf1_model(folder):
    """A frame, a cond, a saver, an asset, an init op, collections and odd signatures."""
    g = Terse(scaling_graph())
    total = g.Sum(g.graph.as_output("y:0"), [0, 1])
    [count] = g.tf1_loop([total], lambda x: g.Less(x, 9.0), lambda x: [g.AddV2(x, 1.0)])
    table = g.HashTableV2(key_dtype=tf2jax.string, value_dtype=tf2jax.int64)
    path = g.const(b"words.txt", name="path")
    g.InitializeTableFromTextFileV2(table, path, key_index=-2, value_index=-1, name="fill")
    found = g.LookupTableFindV2(table, b"b", np.int64(-1))
    g.Merge(*g.Switch(count, g.Greater(found, np.int64(0))), name="result")

    path.operation.set_attr("_class", ["loc:@scale"])
    path.operation.set_device("/job:a/device:CPU:0")
    meta_graph = scaling_meta_graph(g.graph)
    collections = meta_graph.collection_def
    collections["legacy_init_op"].node_list.value.append("fill")
    asset = AssetFileDef(tensor_info={"name": "path:0"}, filename="words.txt")
    collections["saved_model_assets"].any_list.value.add().Pack(asset)
    part = {"full_name": "saved/scale", "full_shape": [2], "var_offset": [0], "var_shape": [2]}
    variable = VariableDef(variable_name="scale:0", save_slice_info_def=part)
    collections["variables"].bytes_list.value.append(variable.SerializeToString())
    sparse = {f"{name}_tensor_name": "y:0" for name in ("indices", "values", "dense_shape")}
    nested = TensorInfo(composite_tensor={"components": [TensorInfo(coo_sparse=sparse)]})
    defaults = {"z": encode_tensor(np.float32([1, 2]))}
    odd = signature({"x": "x:0", "z": "scale:0"}, {"y": nested}, defaults=defaults)
    meta_graph.signature_def["odd"].CopyFrom(odd)
    (write_saved_model(folder, meta_graph) / "assets").mkdir()
    (folder / "assets" / "words.txt").write_text("a\nb\n")
    return _read(folder)


def write_tf2_model(folder):
    return _read(shutil.copytree(SPIRALS, folder))


def _read(folder):
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes())
