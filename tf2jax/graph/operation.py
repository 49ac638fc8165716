"""A graph's nodes and the tensors that they produce."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, NotFoundError, OutOfRangeError
from tf2jax.formats.attr_values import Attr, Shape, attr_bytes
from tf2jax.graph.attr_kinds import coerce, element_kind, has_kind, kind_of
from tf2jax.graph.node_attrs import NodeAttrs
from tf2jax.graph.op_def import ArgDef, OpDef, required_attr
from tf2jax_protos import graph_pb2

if TYPE_CHECKING:
    from tf2jax.graph.graph import Graph

# How many outputs a node may be taken to have when its op does not say.
_MAX_GUESSED_OUTPUTS = 1 << 14
# What we write on our own gradient nodes. No OpDef declares these, and a file may hold anything.
_GRADIENT_NOTES = {
    "_sources": "list(int)",
    "_targets": "list(int)",
    "_hidden": "int",
    "_node": "string",
    "_forward": "string",
}


class Input(NamedTuple):
    """One input of a node: the place where a tensor is consumed."""

    operation: "Operation"
    index: int  # type: ignore[assignment]


class AttrMetadata(NamedTuple):
    kind: str  # of one element
    is_list: bool
    list_size: int  # -1 for a single value
    total_size: int  # bytes of the strings or dimensions of the shapes; otherwise -1


class Output:
    """A tensor. Each exists once, so outputs compare and hash by identity."""

    __slots__ = ("consumers", "dtype", "index", "is_ref", "operation")

    def __init__(
        self, operation: "Operation", index: int, dtype: DType | None, is_ref: bool = False
    ) -> None:
        self.operation = operation
        self.index = index
        self.dtype = dtype
        self.is_ref = is_ref
        self.consumers: list[Input] = []

    @property
    def name(self) -> str:
        return f"{self.operation.name}:{self.index}"

    def __repr__(self) -> str:
        return f"<Output {self.name} {self.dtype}{' ref' * self.is_ref}>"


class Operation:
    """A node. Change it only through its methods and its graph's, which keep both ends in step."""

    def __init__(
        self,
        graph: "Graph",
        name: str,
        op_type: str,
        op_def: OpDef | None,
        attrs: NodeAttrs,
        device: str = "",
    ) -> None:
        self.graph = graph
        self.name = name
        self.op_type = op_type
        self.op_def = op_def
        self.attrs = attrs
        self.device = device
        self.source: str | None = None  # "file:line" of the code that built it
        self.original: graph_pb2.NodeDef | None = None  # what it was imported from
        self.inputs: list[Output] = []
        self.control_inputs: list[Operation] = []
        self.control_outputs: list[Operation] = []
        self.outputs: list[Output] = []
        self.outputs_are_known = op_def is not None
        self._defect: Error | None = None
        self._checked = False
        try:
            self.outputs = self._make_outputs(attrs)
        except Error:
            self.outputs_are_known = False  # `check` says why

    def __repr__(self) -> str:
        return f"<Operation {self.name!r} {self.op_type}>"

    @property
    def label(self) -> str:
        """How error messages refer to this node."""
        built = f", built at {self.source}" if self.source else ""
        return f"node {self.name!r} ({self.op_type}{built})"

    @property
    def defect(self) -> Error | None:
        """Why this node cannot run. An unknown op is no defect: its `op_def` is None."""
        if self._defect is None and not self._checked:
            try:
                self.check()
            except Error as error:
                return error.within(self.label)
        return self._defect

    def mark_defective(self, error: Error) -> None:
        self._defect = self._defect or error.within(self.label)

    def mark_checked(self) -> None:
        self._checked = True

    def check(self) -> None:
        """Raises unless the attrs and inputs are those that the OpDef asks for."""
        if self.op_def is not None:
            self.op_def.check_attrs(self.attrs)
            if not self.outputs_are_known:
                self.op_def.output_dtypes(self.attrs)
            self.check_inputs(self.inputs)
        if self.op_type == "SymbolicGradient":
            self._check_gradient_notes()
        self.mark_checked()

    def check_inputs(self, inputs: Sequence[Output], *, refs: bool = False) -> None:
        """With `refs`, an input that the op writes to must also be a reference."""
        if self.op_def is None:
            return
        wanted = [(arg, dtype) for arg in self.op_def.inputs for dtype in arg.dtypes(self.attrs)]
        if len(wanted) != len(inputs):
            raise InvalidArgumentError(f"it takes {len(wanted)} inputs, but has {len(inputs)}")
        for (arg, dtype), tensor in zip(wanted, inputs, strict=True):
            if tensor.dtype is not dtype and tensor.dtype is not None:
                raise InvalidArgumentError(
                    f"input {arg.name!r} must be {dtype}, but {tensor.name} is {tensor.dtype}"
                )
            if refs and arg.is_ref and not tensor.is_ref:
                raise InvalidArgumentError(
                    f"input {arg.name!r} must be a variable reference, but {tensor.name} is not"
                )

    def output(self, index: int) -> Output:
        """`outputs[index]`. A node of unknown op gains outputs as they are asked for."""
        if not self.outputs_are_known and index < _MAX_GUESSED_OUTPUTS:
            self.outputs.extend(Output(self, i, None) for i in range(len(self.outputs), index + 1))
        if not 0 <= index < len(self.outputs):
            raise OutOfRangeError(
                f"{self.label} has {len(self.outputs)} outputs, so no output {index}"
            )
        return self.outputs[index]

    def input_list(self, arg_name: str) -> list[Output]:
        """The tensors that make up one input of the OpDef."""
        return self.inputs[self._span(self.op_def.inputs if self.op_def else (), arg_name)]

    def output_list(self, arg_name: str) -> list[Output]:
        """The tensors that make up one output of the OpDef."""
        return self.outputs[self._span(self.op_def.outputs if self.op_def else (), arg_name)]

    def get_attr(self, name: str, kind: str | None = None) -> Attr:
        """`attrs[name]`, with TensorFlow's errors if it is absent or of another `kind`."""
        if name not in self.attrs:
            raise NotFoundError(self._no_such_attr(name))
        value = self.attrs[name]
        if kind is not None and not has_kind(value, kind):
            raise InvalidArgumentError(
                f"attr {name!r} of {self.label} is of kind {kind_of(value)}, not {kind}"
            )
        return value

    def get_attr_value_proto(self, name: str) -> graph_pb2.AttrValue:
        if name not in self.attrs:
            raise InvalidArgumentError(self._no_such_attr(name))
        proto = graph_pb2.AttrValue()
        proto.CopyFrom(self.attrs.encode(name))
        return proto

    def get_attr_metadata(self, name: str) -> AttrMetadata:
        if name not in self.attrs:
            raise InvalidArgumentError(self._no_such_attr(name))
        value = self.attrs[name]
        is_list = isinstance(value, tuple)
        items = value if is_list else (value,)
        # Only the OpDef can say what an empty list is a list of.
        kind = element_kind(kind_of(value) if items else self._declared_kind(name))
        total_size = -1
        if kind == "string":
            total_size = sum(len(attr_bytes(item)) for item in items)
        elif kind == "shape" and value != Shape():
            total_size = sum(len(item.dims or ()) for item in items)
        return AttrMetadata(kind, is_list, len(items) if is_list else -1, total_size)

    def set_attr(self, name: str, value: Any) -> None:
        try:
            if self.op_def and name in self.op_def.attrs:
                value = self.op_def.coerce_attr(name, {**self.attrs, name: value})
                self.op_def.attrs[name].check(value)
            else:
                value = coerce(value)
            attrs = self.attrs.replace(name, value)
            self._check_outputs_stay(attrs)
        except Error as error:
            raise error.within(f"cannot set attr {name!r} of {self.label}") from None
        self.attrs = attrs
        self._edited()

    def clear_attr(self, name: str) -> None:
        """Removes an attr; a declared one returns to its default, or leaves the node defective."""
        attrs = self.attrs.replace(name, None)
        if name in attrs:
            self._check_outputs_stay(attrs)
        self.attrs = attrs
        self._edited()

    def set_device(self, device: str) -> None:
        self.device = device
        self._edited()

    def add_control_input(self, operation: "Operation") -> None:
        operation = self.graph.as_operation(operation)
        if operation is self:
            raise InvalidArgumentError(f"{self.label} cannot wait for itself")
        if operation not in self.control_inputs:
            self.control_inputs.append(operation)
            operation.control_outputs.append(self)
            self._edited()

    def remove_all_control_inputs(self) -> None:
        for operation in self.control_inputs:
            operation.control_outputs.remove(self)
        self.control_inputs = []
        self._edited()

    def to_node_def(self) -> graph_pb2.NodeDef:
        node = graph_pb2.NodeDef()
        self.write_node_def(node)
        return node

    def write_node_def(self, node: graph_pb2.NodeDef, inputs: Iterable[str] | None = None) -> None:
        """Fills `node` in place, which saves a copy of every weight."""
        node.name, node.op, node.device = self.name, self.op_type, self.device
        if inputs is None:
            inputs = [x.name if x.index else x.operation.name for x in self.inputs]
            inputs += [f"^{operation.name}" for operation in self.control_inputs]
        node.input.extend(inputs)
        for name in self.attrs:
            node.attr[name].CopyFrom(self.attrs.encode(name))
        for field in ("experimental_debug_info", "experimental_type"):
            if self.original is not None and self.original.HasField(field):
                getattr(node, field).CopyFrom(getattr(self.original, field))

    def _check_gradient_notes(self) -> None:
        for name, kind in _GRADIENT_NOTES.items():
            if name in self.attrs:
                required_attr(self.attrs, name, kind)
        sources, hidden = self.attrs.get("_sources", self.outputs), self.attrs.get("_hidden", 0)
        if len(sources) != len(self.outputs) or hidden < 0:
            raise InvalidArgumentError("its attrs '_sources' and '_hidden' do not fit it")

    def _make_outputs(self, attrs: NodeAttrs) -> list[Output]:
        outputs: list[Output] = []
        for arg in self.op_def.outputs if self.op_def else ():
            for dtype in arg.dtypes(attrs):
                outputs.append(Output(self, len(outputs), dtype, arg.is_ref))
        return outputs

    def _check_outputs_stay(self, attrs: NodeAttrs) -> None:
        if self.op_def and self.outputs_are_known:
            dtypes = self.op_def.output_dtypes(attrs)
            if dtypes != tuple(output.dtype for output in self.outputs):
                raise InvalidArgumentError(
                    f"that would change its outputs to {list(dtypes)}; build a new node instead"
                )

    def _edited(self) -> None:
        self._checked = False
        self.graph.note_edit(self)

    def _declared_kind(self, name: str) -> str:
        return self.op_def.attrs[name].kind if self.op_def and name in self.op_def.attrs else ""

    def _no_such_attr(self, name: str) -> str:
        return f"{self.label} has no attr {name!r}; it has {list(self.attrs)}"

    def _span(self, args: Sequence[ArgDef], arg_name: str) -> slice:
        start = 0
        for arg in args:
            stop = start + len(arg.dtypes(self.attrs))
            if arg.name == arg_name:
                return slice(start, stop)
            start = stop
        names = [arg.name for arg in args]
        raise InvalidArgumentError(f"{self.label} has no argument {arg_name!r}; it has {names}")
