"""Small model files, written without TensorFlow."""

import numpy as np

import tf2jax
from tf2jax.api.savers import SavedVariable, add_constant, add_saver
from tf2jax_protos.model_pb2 import MetaGraphDef, SavedModel, SignatureDef, TensorInfo


def node(graph, op_type, name, *inputs, after=(), **attrs):
    return graph.add_operation(op_type, name, inputs, attrs, control_inputs=after)


def placeholder(graph, name, dtype=tf2jax.float32, shape=None):
    return node(graph, "Placeholder", name, dtype=dtype, shape=tf2jax.Shape(shape))


def signature(inputs, outputs, **fields):
    def infos(names):
        return {
            key: name if isinstance(name, TensorInfo) else TensorInfo(name=name)
            for key, name in names.items()
        }

    return SignatureDef(inputs=infos(inputs), outputs=infos(outputs), **fields)


def scaling_graph():
    """y = x * scale, where `double` doubles the variable."""
    graph = tf2jax.Graph()
    x = placeholder(graph, "x", shape=(-1, 2))
    scale = node(graph, "VariableV2", "scale", dtype=tf2jax.float32, shape=tf2jax.Shape((2,)))
    node(graph, "Mul", "y", x, scale)
    node(graph, "AssignAdd", "double", scale, node(graph, "Identity", "scale/read", scale))
    return graph


def write_checkpoint(prefix, **values):
    graph = tf2jax.Graph()
    inputs = [str(prefix), list(values), [""] * len(values), *values.values()]
    save = node(graph, "SaveV2", "save", *[add_constant(graph, "c", value) for value in inputs])
    tf2jax.Session(graph).run([], targets=[save])


def scaling_meta_graph(graph=None, tags=("serve",)):
    graph = graph or scaling_graph()
    saver = add_saver(graph, [SavedVariable(graph.operation_by_name("scale"), "saved/scale")])
    return MetaGraphDef(
        meta_info_def={"tags": tags},
        graph_def=graph.to_graph_def(),
        saver_def=saver,
        signature_def={
            "serving_default": signature({"x": "x:0"}, {"y": "y:0"}),
            "double": signature({}, {"scale": "double:0"}),
        },
    )


def write_saved_model(folder, *meta_graphs, scale=(2, 3)):
    folder.mkdir(exist_ok=True)
    model = SavedModel(saved_model_schema_version=1, meta_graphs=meta_graphs)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    if scale:
        write_checkpoint(folder / "variables" / "variables", **{"saved/scale": np.float32(scale)})
    return folder
