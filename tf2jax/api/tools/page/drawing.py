"""The nodes of one run as the page draws them: calls inlined, and weights as notes on nodes."""

import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.inlining import fitting_body
from tf2jax.api.tools.inspection import VARIABLES, describe, fed_tensors, is_weight
from tf2jax.api.tools.placement import lower, place
from tf2jax.compiler.program import Block, Node, Value
from tf2jax.compiler.schedule import ancestors
from tf2jax.compiler.shapes.inference import ShapeInference
from tf2jax.formats.attr_values import Shape
from tf2jax.graph.graph import Operation, Output

_CONTROL_FLOW = ("If", "Case", "While")
_SHORT = reprlib.Repr(maxstring=80, maxother=80, maxlist=8, maxtuple=8)


@dataclass
class DrawnNode:
    name: str
    op: str
    kind: str = "folded"  # or input, output, compiled, host, unsupported
    region: int | None = None
    problem: str | None = None
    sources: list[str] = field(default_factory=list)  # other nodes' keys
    constants: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    attrs: dict[str, str] = field(default_factory=dict)
    parameters: int = 0


def draw(entry: Entry, given: Collection[str]) -> dict[str, DrawnNode]:
    """A node's key is its name, except for inputs and outputs, whose names nodes may share."""
    feeds, results = fed_tensors(entry, given), entry.outputs(given)
    names = {tensor: name for name, tensor in feeds.items()}
    block = lower(entry.model, names, list(results.values()), entry.targets)
    needed = ancestors(results.values(), entry.targets, names)
    forms = _forms([*needed, *(tensor.operation for tensor in names)], "", ShapeInference())
    drawing = _Drawing(forms)
    for (tensor, name), value in zip(names.items(), block.params, strict=True):
        drawing.add_end(name, "input", tensor, value)
    drawing.add_block(block)
    for (name, tensor), value in zip(results.items(), block.outputs, strict=True):
        drawing.add_end(name, "output", tensor, value)
    for each in place(entry.model, block):
        node = drawing.nodes.get(each.name)
        # A TF1 conditional goes by the name of its first node.
        if node and (node.kind == "folded" or each.problem or each.op == node.op):
            node.kind = "unsupported" if each.problem else "compiled" if each.region else "host"
            node.region, node.problem = each.region, each.problem
    return drawing.nodes


def _forms(
    operations: Iterable[Operation],
    prefix: str,
    shapes: ShapeInference,
    calls: tuple[int, ...] = (),
) -> dict[str, list[str]]:
    """The dtypes and shapes of each node's outputs, under the names that lowering gives."""
    forms = {}
    for operation in operations:
        name = prefix + operation.name
        found = [shapes.shape_or_unknown(tensor) for tensor in operation.outputs]
        pairs = zip(operation.outputs, found, strict=True)
        forms[name] = [describe(name, tensor.dtype, shape).form for tensor, shape in pairs]
        if (body := fitting_body(operation)) and id(body.graph) not in calls:
            inner = ShapeInference(shapes)
            for parameter, argument in zip(body.inputs, operation.inputs, strict=True):
                inner.set_handle_data(parameter, shapes.handle_data(argument))
                if inner.shape_or_unknown(parameter).dims is None:
                    inner.promise(parameter, shapes.shape_or_unknown(argument))
            forms |= _forms(body.graph.operations, f"{name}/", inner, (*calls, id(body.graph)))
    return forms


class _Drawing:
    def __init__(self, forms: Mapping[str, list[str]]) -> None:
        self.nodes: dict[str, DrawnNode] = {}
        self._forms = forms
        self._sources: dict[Value, list[str]] = {}
        self._variables: dict[Value, Node] = {}
        self._counted: set[int] = set()

    def add_end(self, name: str, kind: str, tensor: Output, value: Value) -> None:
        key = f"{kind} {name}"
        forms = self._forms.get(tensor.operation.name, [])[tensor.index : tensor.index + 1]
        node = self.nodes[key] = DrawnNode(name, kind, kind, outputs=forms)
        if kind == "input":
            self._sources[value] = [key]
        else:
            self._connect(node, key, [value])

    def add_block(self, block: Block) -> None:
        for node in block.nodes:
            variable = self._variables.get(node.inputs[0]) if node.inputs else None
            if node.op in VARIABLES and node.error is None:
                self._variables[node.outputs[0]] = node
            elif node.op == "ReadVariableOp" and variable:
                self._variables[node.outputs[0]] = variable
            else:
                self._add_node(node)

    def _add_node(self, node: Node) -> None:
        inputs = list(node.inputs)
        for block in node.blocks:
            for parameter, start in zip(block.params, node.inputs, strict=False):
                self._sources[parameter] = self._sources.get(start, [])
                if start in self._variables:
                    self._variables[parameter] = self._variables[start]
            self.add_block(block)
            inputs += block.outputs
        is_taken = node.name in self.nodes and node.op in _CONTROL_FLOW
        key = f"{node.op} {node.name}" if is_taken else node.name
        attrs = {
            name: _SHORT.repr(value)
            for name, value in (node.attrs.items() if node.error is None else ())
            if not name.startswith("_")
        }
        outputs = [] if is_taken else self._forms.get(node.name, [])
        drawn = self.nodes.setdefault(key, DrawnNode(node.name, node.op, outputs=outputs))
        drawn.attrs |= attrs
        self._connect(drawn, key, inputs)
        self._sources.update(dict.fromkeys(node.outputs, [key]))  # noqa: RUF024

    def _connect(self, drawn: DrawnNode, key: str, inputs: Iterable[Value]) -> None:
        for value in dict.fromkeys(inputs):
            if variable := self._variables.get(value):
                tensor = describe(variable.name, variable.attrs["dtype"], variable.attrs["shape"])
                drawn.constants.append(f"variable {tensor.name}: {tensor.form}")
                self._count(drawn, variable, tensor.size)
            elif isinstance(array := value.constant, np.ndarray):
                text = f" = {_SHORT.repr(array.tolist())}" if array.size <= _SHORT.maxlist else ""
                drawn.constants.append(f"{value.dtype} {Shape(array.shape)}{text}")
                self._count(drawn, array, array.size * is_weight(value.dtype, array.shape))
            new = [each for each in self._sources.get(value, []) if each not in drawn.sources]
            drawn.sources += [each for each in new if each != key]

    def _count(self, drawn: DrawnNode, weight: object, size: int) -> None:
        """A weight that several nodes share counts for the first."""
        if id(weight) not in self._counted:
            self._counted.add(id(weight))
            drawn.parameters += size
