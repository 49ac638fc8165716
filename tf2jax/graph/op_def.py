"""An op's signature: its inputs, outputs and attrs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.formats.attr_values import Attr, AttrPlaceholder, Attrs, TensorValue
from tf2jax.formats.attrs import decode_attr, encode_attr
from tf2jax.formats.tensors import decode_dtype
from tf2jax.graph.attr_kinds import KINDS, as_tensor_value, coerce, has_kind, kind_of
from tf2jax.limits import MAX_LIST_LENGTH
from tf2jax_protos import graph_pb2

CONSTANT_OPS = ("Const", "HostConst")

_FLAGS = (
    "is_stateful",
    "is_commutative",
    "is_aggregate",
    "allows_uninitialized_input",
    "is_distributed_communication",
)


@dataclass(frozen=True)
class ArgDef:
    """An input or output: one tensor, or a list of them."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def dtypes(self, attrs: Attrs) -> tuple[DType, ...]:
        """One dtype for each tensor that this argument stands for."""
        if self.type_list_attr:
            dtypes: tuple[DType, ...] = required_attr(attrs, self.type_list_attr, "list(type)")
            return dtypes
        dtype = self.dtype or required_attr(attrs, self.type_attr, "type")
        if not self.number_attr:
            return (dtype,)
        count: int = required_attr(attrs, self.number_attr, "int")
        if not 0 <= count <= MAX_LIST_LENGTH:
            raise InvalidArgumentError(f"attr {self.number_attr!r} is {count}: not a list length")
        return (dtype,) * count

    @classmethod
    def from_proto(cls, proto: graph_pb2.OpDef.ArgDef) -> Self:
        dtype = decode_dtype(proto.type) if proto.type else None
        return cls(
            proto.name,
            dtype,
            proto.type_attr,
            proto.number_attr,
            proto.type_list_attr,
            proto.is_ref,
        )

    def to_proto(self) -> graph_pb2.OpDef.ArgDef:
        number: Any = self.dtype.value if self.dtype else 0
        return graph_pb2.OpDef.ArgDef(
            name=self.name,
            type=number,
            type_attr=self.type_attr,
            number_attr=self.number_attr,
            type_list_attr=self.type_list_attr,
            is_ref=self.is_ref,
        )


@dataclass(frozen=True)
class AttrDef:
    """`kind` is spelled as in TensorFlow: `int`, `type`, `list(shape)` and so on."""

    name: str
    kind: str
    default: Attr | None = None
    allowed: tuple[Attr, ...] | None = None
    minimum: int | None = None  # of an int's value, or of a list's length

    def check(self, value: Attr) -> None:
        if not has_kind(value, self.kind):
            raise InvalidArgumentError(
                f"attr {self.name!r} must be of kind {self.kind}, not {kind_of(value)}"
            )
        if isinstance(value, AttrPlaceholder):
            return
        is_list = isinstance(value, tuple)
        if self.allowed:
            for item in value if is_list else (value,):
                if item not in self.allowed:
                    choices = ", ".join(map(repr, self.allowed))
                    raise InvalidArgumentError(
                        f"attr {self.name!r} cannot be {item!r}; the choices are {choices}"
                    )
        if self.minimum is not None and (len(value) if is_list else value) < self.minimum:
            found = f"has length {len(value)}" if is_list else f"is {value}"
            raise InvalidArgumentError(
                f"attr {self.name!r} {found}, below the minimum of {self.minimum}"
            )

    @classmethod
    def from_proto(cls, proto: graph_pb2.OpDef.AttrDef) -> Self:
        attr = cls(
            proto.name,
            proto.type,
            decode_attr(proto.default_value) if proto.HasField("default_value") else None,
            decode_attr(proto.allowed_values) if proto.HasField("allowed_values") else None,
            proto.minimum if proto.has_minimum else None,
        )
        is_counted = attr.kind == "int" or attr.kind.startswith("list(")
        if (
            attr.kind not in KINDS
            or not isinstance(attr.allowed, tuple | None)
            or (proto.has_minimum and not is_counted)
        ):
            raise InvalidArgumentError(f"attr {attr.name!r} ({attr.kind}) is declared wrongly")
        return attr

    def to_proto(self) -> graph_pb2.OpDef.AttrDef:
        return graph_pb2.OpDef.AttrDef(
            name=self.name,
            type=self.kind,
            default_value=None if self.default is None else encode_attr(self.default),
            allowed_values=None if self.allowed is None else encode_attr(self.allowed),
            has_minimum=self.minimum is not None,
            minimum=self.minimum,
        )


@dataclass(frozen=True)
class Deprecation:
    """The op may not appear in graphs whose producer is `version` or later."""

    version: int
    explanation: str


@dataclass(frozen=True)
class OpDef:
    name: str
    inputs: tuple[ArgDef, ...] = ()
    outputs: tuple[ArgDef, ...] = ()
    attrs: dict[str, AttrDef] = field(default_factory=dict)
    is_stateful: bool = False
    is_commutative: bool = False
    is_aggregate: bool = False
    allows_uninitialized_input: bool = False
    is_distributed_communication: bool = False
    control_outputs: tuple[str, ...] = ()
    description: str = ""
    deprecation: Deprecation | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def defaults(self) -> dict[str, Attr]:
        return {name: attr.default for name, attr in self.attrs.items() if attr.default is not None}

    @cached_property
    def inferred_attrs(self) -> frozenset[str]:
        """The type and length attrs that the inputs imply."""
        return frozenset(
            name
            for arg in self.inputs
            for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
            if name
        )

    def input_dtypes(self, attrs: Attrs) -> tuple[DType, ...]:
        return tuple(dtype for arg in self.inputs for dtype in arg.dtypes(attrs))

    def output_dtypes(self, attrs: Attrs) -> tuple[DType, ...]:
        return tuple(dtype for arg in self.outputs for dtype in arg.dtypes(attrs))

    def number_attr_for_input(self, index: int) -> str:
        """The attr that gives the length of a list input."""
        if not 0 <= index < len(self.inputs):
            raise InvalidArgumentError(f"{self.name} has no input {index}")
        if not self.inputs[index].number_attr:
            raise NotFoundError(f"no attr counts input {self.inputs[index].name!r} of {self.name}")
        return self.inputs[index].number_attr

    def complete_attrs(
        self,
        attrs: Mapping[str, Any],
        input_dtypes: Sequence[DType],
        sizes: Sequence[int] | None = None,
    ) -> dict[str, Attr]:
        """A user's attrs, coerced and checked, with the implied and default ones added.

        `input_dtypes` is flat. `sizes` says how many of them go to each input, which matters only
        when several lists have lengths that `attrs` does not give.
        """
        complete = {name: self.coerce_attr(name, attrs) for name in attrs}
        if sizes is None:
            sizes = self.input_sizes(complete, len(input_dtypes))
        start = 0
        for arg, size in zip(self.inputs, sizes, strict=True):
            _infer(arg, tuple(input_dtypes[start : start + size]), complete)
            start += size
        complete = self.defaults | complete
        self.check_attrs(complete)
        return complete

    def check_attrs(self, attrs: Attrs) -> None:
        for name, attr in self.attrs.items():
            if name not in attrs:
                raise InvalidArgumentError(f"attr {name!r} ({attr.kind}) is missing")
            attr.check(attrs[name])
        if self.name in CONSTANT_OPS:
            value, dtype = attrs["value"], attrs["dtype"]
            if isinstance(value, TensorValue) and isinstance(dtype, DType) and value.dtype != dtype:
                raise InvalidArgumentError(f"its value is {value.dtype}, but its dtype is {dtype}")

    def coerce_attr(self, name: str, attrs: Mapping[str, Any]) -> Attr:
        """`attrs[name]` as its declared kind, if it has one."""
        if name not in self.attrs:
            return attrs[name]
        try:
            value = attrs[name]
            is_constant = name == "value" and self.name in CONSTANT_OPS and "dtype" in attrs
            if is_constant and not isinstance(value, AttrPlaceholder):
                return as_tensor_value(value, as_dtype(attrs["dtype"]))
            return coerce(value, self.attrs[name].kind)
        except InvalidArgumentError as error:
            raise error.within(f"attr {name!r}") from None

    def input_sizes(self, attrs: Attrs, count: int) -> list[int]:
        """Shares `count` tensors among the inputs."""
        sizes = [_known_size(arg, attrs) for arg in self.inputs]
        open_lists = [
            arg.number_attr or arg.type_list_attr
            for arg, size in zip(self.inputs, sizes, strict=True)
            if size is None
        ]
        fixed = sum(filter(None, sizes))
        if count > fixed and len(set(open_lists)) > 1:
            raise InvalidArgumentError(
                f"the inputs form several lists; set the attrs {sorted(set(open_lists))} "
                "to say how long each is"
            )
        share = (count - fixed) // len(open_lists) if open_lists else 0
        if share < 0 or fixed + share * len(open_lists) != count:
            names = ", ".join(arg.name + "..." * arg.is_list for arg in self.inputs)
            wanted = "the inputs" if open_lists else f"{fixed} inputs"
            raise InvalidArgumentError(f"{self.name} takes {wanted} ({names}), but got {count}")
        return [share if size is None else size for size in sizes]

    @classmethod
    def from_proto(cls, proto: graph_pb2.OpDef) -> Self:
        retired = proto.deprecation if proto.HasField("deprecation") else None
        return cls(
            proto.name,
            tuple(map(ArgDef.from_proto, proto.input_arg)),
            tuple(map(ArgDef.from_proto, proto.output_arg)),
            {attr.name: AttrDef.from_proto(attr) for attr in proto.attr},
            control_outputs=tuple(proto.control_output),
            description=proto.description,
            deprecation=Deprecation(retired.version, retired.explanation) if retired else None,
            **{flag: getattr(proto, flag) for flag in _FLAGS},
        )

    def to_proto(self) -> graph_pb2.OpDef:
        proto = graph_pb2.OpDef(
            name=self.name,
            input_arg=[arg.to_proto() for arg in self.inputs],
            output_arg=[arg.to_proto() for arg in self.outputs],
            attr=[attr.to_proto() for attr in self.attrs.values()],
            control_output=self.control_outputs,
            description=self.description,
            **{flag: getattr(self, flag) for flag in _FLAGS},
        )
        if self.deprecation:
            proto.deprecation.version = self.deprecation.version
            proto.deprecation.explanation = self.deprecation.explanation
        return proto


def required_attr(attrs: Attrs, name: str, kind: str) -> Any:
    value = attrs.get(name)
    if value is None:
        raise InvalidArgumentError(f"attr {name!r} ({kind}) is missing")
    if isinstance(value, AttrPlaceholder) or not has_kind(value, kind):
        raise InvalidArgumentError(f"attr {name!r} must be of kind {kind}, not {kind_of(value)}")
    return value


def _known_size(arg: ArgDef, attrs: Attrs) -> int | None:
    if arg.number_attr in attrs:
        return int(required_attr(attrs, arg.number_attr, "int"))
    if arg.type_list_attr in attrs:
        return len(required_attr(attrs, arg.type_list_attr, "list(type)"))
    return None if arg.is_list else 1


def _infer(arg: ArgDef, found: tuple[DType, ...], attrs: dict[str, Attr]) -> None:
    """Adds the attrs that one input implies, and checks it against those already there."""
    if arg.type_list_attr:
        attrs.setdefault(arg.type_list_attr, found)
    if arg.number_attr:
        attrs.setdefault(arg.number_attr, len(found))
    if arg.type_attr and found:
        attrs.setdefault(arg.type_attr, found[0])
    # An empty list says nothing about its element type, which may yet come from a default.
    untyped = arg.type_attr and arg.type_attr not in attrs
    wanted = arg.dtypes(attrs | {arg.type_attr: DType.float32} if untyped else attrs)
    if len(wanted) != len(found):
        raise InvalidArgumentError(
            f"input {arg.name!r} must have {len(wanted)} tensors, but has {len(found)}"
        )
    for want, got in zip(wanted, found, strict=True):
        # NumPy has no quantised types, so their values arrive in the storage type.
        stores = want.is_quantized and not got.is_quantized and want.numpy == got.numpy
        if want is not got and not stores:
            attr = arg.type_attr or arg.type_list_attr
            reason = f" to match attr {attr!r}" if attr else ""
            raise InvalidArgumentError(f"input {arg.name!r} must be {want}{reason}, but is {got}")
