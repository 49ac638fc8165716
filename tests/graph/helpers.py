"""Small graphs that several test files share."""

from google.protobuf import text_format

import tf2jax
from tf2jax_protos import graph_pb2

FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"


def node(name, op, *inputs, extra=FLOAT):
    edges = " ".join(f"input: '{edge}'" for edge in inputs)
    return f"node {{ name: '{name}' op: '{op}' {edges} {extra} }}"


def placeholder(name, extra=""):
    dtype = "attr { key: 'dtype' value { type: DT_FLOAT } }"
    return node(name, "Placeholder", extra=f"{dtype} {extra}")


def colocated_with(name):
    return f"{FLOAT} attr {{ key: '_class' value {{ list {{ s: 'loc:@{name}' }} }} }}"


def graph_def(*parts, producer=2000):
    text = f"{' '.join(parts)} versions {{ producer: {producer} }}"
    return text_format.Parse(text, graph_pb2.GraphDef())


def function(text):
    return tf2jax.Function.from_function_def(text_format.Parse(text, graph_pb2.FunctionDef()))


def imported(source, **options):
    graph = tf2jax.Graph()
    graph.import_graph_def(source, **options)
    return graph


def op(graph, op_type, *inputs, name=None, **attrs):
    """The first output of a new node."""
    return graph.add_operation(op_type, name, inputs, attrs).outputs[0]


def unary_function(name="negate", op_type="Neg"):
    graph = tf2jax.Graph()
    x = graph.placeholder(tf2jax.float32, name="x")
    return graph.to_function(name, [x], [op(graph, op_type, x, name="y")])


def names(items):
    return [item.name for item in items]


def run(graph, fetches, feeds=None, targets=()):
    with tf2jax.Session(graph) as session:
        return [value.tolist() for value in session.run(fetches, feeds, targets)]
