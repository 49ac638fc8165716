"""Graphs and functions as text for people to read."""

from collections.abc import Iterable, Mapping

from tf2jax.errors import Error
from tf2jax.formats.attr_values import Attr, AttrPlaceholder, Attrs, FunctionRef
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.op_def import ArgDef, OpDef
from tf2jax.graph.operation import Operation
from tf2jax_protos import graph_pb2


def function_string(proto: graph_pb2.FunctionDef) -> str:
    signature = OpDef.from_proto(proto.signature)
    attrs = ", ".join(f"{attr.name}:{attr.kind}" for attr in signature.attrs.values())
    inputs, outputs = (", ".join(map(_arg, args)) for args in (signature.inputs, signature.outputs))
    lines = [f"{signature.name}{f'[{attrs}]' if attrs else ''}({inputs}) -> ({outputs}) {{"]
    lines += [
        "  " + _node(node.name, node.op, NodeAttrs(None, {}, node.attr), node.input, node.device)
        for node in proto.node_def
    ]
    lines += _returns("@return", proto.control_ret, signature.control_outputs)
    lines += _returns("return", proto.ret, [arg.name for arg in signature.outputs])
    return "\n".join([*lines, "}"])


def operation_string(operation: Operation) -> str:
    inputs = [tensor.name for tensor in operation.inputs]
    inputs += [f"^{source.name}" for source in operation.control_inputs]
    return _node(operation.name, operation.op_type, operation.attrs, inputs, operation.device)


def _returns(keyword: str, values: Mapping[str, str], names: Iterable[str]) -> list[str]:
    return [f"  {keyword} {name} = {values[name]}" for name in names if name in values]


def _arg(arg: ArgDef) -> str:
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    element = f"{arg.dtype or arg.type_attr or arg.type_list_attr}"
    return f"{arg.name}:{count}{f'Ref({element})' if arg.is_ref else element}"


def _node(name: str, op_type: str, attrs: Attrs, inputs: Iterable[str], device: str) -> str:
    where = f" on {device}" if device else ""
    return f"{name} = {op_type}{_attrs(attrs)}({', '.join(inputs)}){where}"


def _attrs(attrs: Attrs) -> str:
    parts = []
    for name in sorted(attrs):
        try:
            parts.append(f"{name}={_value(attrs[name])}")
        except Error:
            parts.append(f"{name}=<unreadable>")
    return f"[{', '.join(parts)}]" if parts else ""


def _value(value: Attr) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, FunctionRef):
        return value.name + _attrs(value.attrs)
    if isinstance(value, AttrPlaceholder):
        return f"${value.name}"
    return f"{value:.7g}" if isinstance(value, float) else f"{value!r:.80}"
