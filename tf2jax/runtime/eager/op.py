"""One call of an op or function, put together step by step as with TensorFlow's TFE_Op."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.formats.attr_values import Attr, Attrs, FunctionRef
from tf2jax.formats.attrs import decode_attr, decode_attrs, encode_attr
from tf2jax.graph.attr_kinds import coerce
from tf2jax.graph.messages import parse
from tf2jax.graph.op_def import ArgDef
from tf2jax.runtime.eager.cancellation import CancellationManager
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax_protos.graph_pb2 import AttrValue, NameAttrList

if TYPE_CHECKING:
    from tf2jax.runtime.eager.context import Context


class Op:
    """Setters return the op, so they chain. It can be executed any number of times."""

    def __init__(self, context: "Context", name: str, device: str = "") -> None:
        self.context = context
        self.reset(name, device)

    def __repr__(self) -> str:
        return f"<Op {self.name} with {len(self._inputs)} inputs and attrs {self._attrs}>"

    def reset(self, name: str, device: str = "") -> Self:
        """Starts afresh, as a call of `name`."""
        definition = self.context.op_def(name)
        self.set_device(device)
        self.op_def = definition
        self._inputs: list[TensorHandle] = []
        self._attrs: dict[str, Attr] = {}
        self._args = list(definition.inputs)  # those whose tensors are yet to come
        self._cancellation: CancellationManager | None = None
        return self

    @property
    def name(self) -> str:
        return self.op_def.name

    @property
    def inputs(self) -> list[TensorHandle]:
        """Lists are flattened."""
        return list(self._inputs)

    @property
    def attrs(self) -> Attrs:
        """Those that were set or inferred, without the defaults."""
        return MappingProxyType(self._attrs)

    def set_device(self, device: str) -> Self:
        self.context.device.matches(device)  # Only a malformed name is an error this early.
        self.device = device
        return self

    def set_cancellation_manager(self, manager: CancellationManager | None) -> Self:
        self._cancellation = manager
        return self

    def add_input(self, value: Any) -> Self:
        """Adding a list's tensors one by one works too, though that infers no length."""
        arg = self._args[0] if self._args else None
        self._append(arg, [value])
        if arg is not None and arg.is_list:
            self._args = []  # Where the list ends is left for `execute` to work out.
        del self._args[:1]
        return self

    def add_input_list(self, values: Iterable[Any]) -> Self:
        arg, start = self._args[0] if self._args else None, len(self._inputs)
        if arg is not None and not arg.is_list:
            raise InvalidArgumentError(f"input {arg.name!r} of {self.name} is not a list")
        self._append(arg, list(values))
        dtypes = tuple(handle.dtype for handle in self._inputs[start:])
        if arg is not None and arg.number_attr:
            self._attrs.setdefault(arg.number_attr, len(dtypes))
        elif arg is not None:
            self._attrs.setdefault(arg.type_list_attr, dtypes)
        del self._args[:1]
        return self

    def set_attr(self, name: str, value: Any) -> Self:
        """Takes any kind of attr; a function is its name, a `FunctionRef` or another `Op`."""
        is_list = isinstance(value, list | tuple)
        value = [_as_reference(item) for item in value] if is_list else _as_reference(value)
        if name in self.op_def.attrs:
            self._attrs[name] = self.op_def.coerce_attr(name, {**self._attrs, name: value})
        else:
            self._attrs[name] = coerce(value)
        return self

    def set_attr_value_proto(self, name: str, proto: Any) -> Self:
        return self.set_attr(name, decode_attr(parse(AttrValue, proto, copy=True)))

    def add_attrs(self, attrs: Mapping[str, Any] | NameAttrList | bytes) -> Self:
        """Sets those of `attrs` that have no value yet."""
        if not isinstance(attrs, Mapping):
            attrs = decode_attrs(parse(NameAttrList, attrs, copy=True).attr)
        for name in sorted(attrs.keys() - self._attrs.keys()):
            self.set_attr(name, attrs[name])
        return self

    def serialize_attrs(self) -> bytes:
        """A NameAttrList of the op's name and its attrs."""
        encoded = {name: encode_attr(value) for name, value in self._attrs.items()}
        return NameAttrList(name=self.name, attr=encoded).SerializeToString(deterministic=True)

    def get_attr_type(self, name: str) -> str:
        """The declared kind of an attr, such as `"bool"` or `"list(int)"`."""
        if name not in self.op_def.attrs:
            raise InvalidArgumentError(
                f"{self.name} has no attr {name!r}; it has {list(self.op_def.attrs)}"
            )
        return self.op_def.attrs[name].kind

    def input_length(self, name: str) -> int:
        """How many tensors make up an input of the OpDef."""
        return self._length(self.op_def.inputs, name)

    def output_length(self, name: str) -> int:
        return self._length(self.op_def.outputs, name)

    def copy(self) -> "Op":
        clone = Op(self.context, self.name, self.device)
        clone._inputs, clone._attrs, clone._args = self.inputs, dict(self._attrs), list(self._args)
        return clone.set_cancellation_manager(self._cancellation)

    def execute(self) -> list[TensorHandle]:
        return self.context.execute(
            self.name, self.inputs, self._attrs, device=self.device, cancellation=self._cancellation
        )

    def _append(self, arg: ArgDef | None, values: Sequence[Any]) -> None:
        dtype = (arg.dtype or self._attrs.get(arg.type_attr)) if arg else None
        handles = [
            value
            if isinstance(value, TensorHandle)
            else self.context.constant(
                value, None if hasattr(value, "dtype") else dtype, device=self.device
            )
            for value in values
        ]
        self._inputs += handles
        if arg is not None and arg.type_attr and handles:
            self._attrs.setdefault(arg.type_attr, handles[0].dtype)

    def _length(self, args: Sequence[ArgDef], name: str) -> int:
        by_name = {arg.name: arg for arg in args}
        if name not in by_name:
            raise InvalidArgumentError(
                f"{self.name} has no argument {name!r}; it has {list(by_name)}"
            )
        arg = by_name[name]
        if not arg.is_list:
            return 1
        attr = arg.number_attr or arg.type_list_attr
        value = self._attrs.get(attr, self.op_def.defaults.get(attr))
        if value is None:
            raise NotFoundError(f"the length of {name!r} is unknown until attr {attr!r} is set")
        return int(value) if arg.number_attr else len(value)


def _as_reference(value: Any) -> Any:
    return FunctionRef(value.name, dict(value.attrs)) if isinstance(value, Op) else value
