"""Calls TensorFlow's own C API through ctypes, for oracle tests."""

import ctypes
import functools
from pathlib import Path

import tf2jax
from tf2jax_protos import graph_pb2


class Pointer(ctypes.c_void_p):
    """A subclass, so that ctypes does not turn results into integers."""


class Port(ctypes.Structure):
    _fields_ = (("operation", ctypes.c_void_p), ("index", ctypes.c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t), ("free", ctypes.c_void_p))


class Metadata(ctypes.Structure):
    _fields_ = (
        ("is_list", ctypes.c_ubyte),
        ("list_size", ctypes.c_int64),
        ("kind", ctypes.c_int),
        ("total_size", ctypes.c_int64),
    )


@functools.cache
def _library():
    import tensorflow as tf

    return ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))


def call(name, *args, returns=Pointer):
    function = getattr(_library(), f"TF_{name}")
    function.restype = returns
    return function(*(arg.encode() if isinstance(arg, str) else arg for arg in args))


def checked(name, *args, returns=Pointer):
    """Appends a TF_Status, and raises it as the tf2jax error of the same code."""
    status = call("NewStatus")
    result = call(name, *args, status, returns=returns)
    if code := call("GetCode", status, returns=ctypes.c_int):
        message = call("Message", status, returns=ctypes.c_char_p).decode()
        raise tf2jax.Error.from_code(code, message)
    return result


def array(kind, items):
    return (kind * len(items))(*items)


def read(name, source, message_class):
    buffer = call("NewBuffer")
    checked(name, source, buffer)
    content = ctypes.cast(buffer, ctypes.POINTER(Buffer)).contents
    return message_class.FromString(ctypes.string_at(content.data, content.length))


class CGraph:
    """A TF_Graph, with the same spelling as tf2jax.Graph for what the tests compare."""

    def __init__(self):
        self.pointer = call("NewGraph")

    def operation(self, name):
        return call("GraphOperationByName", self.pointer, name)

    def port(self, name):
        node, _, index = name.partition(":")
        return Port(self.operation(node).value, int(index or 0))

    def import_graph_def(self, graph_def, input_map=None, control_dependencies=(), **settings):
        options = call("NewImportGraphDefOptions")
        for name, value in settings.items():
            call(f"ImportGraphDefOptionsSet{name.title().replace('_', '')}", options, value)
        for source, target in (input_map or {}).items():
            if source.startswith("^"):
                operation = self.operation(target)
                call("ImportGraphDefOptionsRemapControlDependency", options, source[1:], operation)
            else:
                node, index = source.split(":")
                port = self.port(target)
                call("ImportGraphDefOptionsAddInputMapping", options, node, int(index), port)
        for name in control_dependencies:
            call("ImportGraphDefOptionsAddControlDependency", options, self.operation(name))
        data = graph_def.SerializeToString()
        buffer = call("NewBufferFromString", data, ctypes.c_size_t(len(data)))
        checked("GraphImportGraphDef", self.pointer, buffer, options)

    def to_graph_def(self):
        return read("GraphToGraphDef", self.pointer, graph_pb2.GraphDef)

    def to_function_def(
        self, name, inputs=(), outputs=(), operations=None, output_names=None, control_outputs=()
    ):
        def nodes(names):
            return len(names), array(Pointer, [self.operation(name) for name in names])

        def ports(names):
            return len(names), array(Port, [self.port(name) for name in names])

        function = checked(
            "GraphToFunctionWithControlOutputs",
            *(self.pointer, name, False),
            *((-1, None) if operations is None else nodes(operations)),
            *ports(inputs),
            *ports(outputs),
            output_names and array(ctypes.c_char_p, [text.encode() for text in output_names]),
            *nodes(control_outputs),
            *(None, None, None),
        )
        return read("FunctionToFunctionDef", function, graph_pb2.FunctionDef)

    def attr_metadata(self, node, attr):
        return checked("OperationGetAttrMetadata", self.operation(node), attr, returns=Metadata)
