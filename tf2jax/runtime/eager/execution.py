"""What eager and tracing contexts share, so that one Python function can run in either."""

import abc
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.op_def import ArgDef, OpDef
from tf2jax.graph.op_registry import op_names, unknown_op_message
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.eager.handle import TensorHandle


class ExecutionContext[Handle](abc.ABC):
    library: FunctionLibrary
    resources: ResourceStore
    epoch = 0  # rises when the random ops' state is replaced

    @abc.abstractmethod
    def execute(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
    ) -> list[Handle]:
        """Runs an op or a registered function. `inputs` is flat; attrs they imply are optional."""

    @abc.abstractmethod
    def constant(self, value: Any, dtype: DType | None = None) -> Handle:
        """A handle on a copy of `value`."""

    def add_parameter(self, dtype: Any, shape: Any = None) -> Handle:
        raise InvalidArgumentError("only a TracingContext has parameters")

    def finalize(self, outputs: Sequence[Any], *, append_hash: bool = False) -> Function:
        raise InvalidArgumentError("only a TracingContext can be made into a function")

    def is_tensor(self, value: Any) -> bool:
        """Whether it is a handle, as opposed to an array or a Python value."""
        return isinstance(value, TensorHandle)

    def as_tensors(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None
    ) -> Sequence[Any]:
        """An op's inputs, with constants for those that are not handles."""
        if all(map(self.is_tensor, inputs)):
            return inputs
        dtypes = self.python_dtypes(op, inputs, attrs or {})
        return [
            x if self.is_tensor(x) else self.constant(x, None if hasattr(x, "dtype") else dtype)
            for x, dtype in zip(inputs, dtypes, strict=True)
        ]

    @functools.cached_property
    def extensions(self) -> dict[Hashable, Any]:
        """What tapes and traced functions keep for as long as the context lives."""
        return {}

    @functools.cached_property
    def ops(self) -> "Ops":
        return Ops(self)

    def op_def(self, op: str) -> OpDef:
        definition = self.library.find_op_def(op)
        if definition is None:
            raise NotFoundError(unknown_op_message(op))
        return definition

    def python_dtypes(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[DType | None]:
        """The dtype that each input should take if it is a Python number or list."""
        definition = self.op_def(op)
        try:
            sizes = definition.input_sizes(attrs, len(inputs))
        except InvalidArgumentError:
            return [None] * len(inputs)  # Executing it reports the fault.
        args = [
            arg for arg, size in zip(definition.inputs, sizes, strict=True) for _ in range(size)
        ]
        typed = {
            arg.type_attr: as_dtype(value.dtype)
            for arg, value in zip(args, inputs, strict=True)
            if arg.type_attr and hasattr(value, "dtype")
        }
        typed |= {a.type_attr: as_dtype(attrs[a.type_attr]) for a in args if a.type_attr in attrs}
        return [arg.dtype or typed.get(arg.type_attr) for arg in args]


class Ops:
    """Every op and registered function as a method: `ops.MatMul(a, b, transpose_a=True)`.

    A list input is one argument. The result has one item per output of the OpDef, a list output
    being a list; a lone item is returned bare.
    """

    def __init__(self, context: ExecutionContext[Any]) -> None:
        self._context = context

    def __getattr__(self, op: str) -> Callable[..., Any]:
        try:
            definition = self._context.op_def(op)
        except NotFoundError as error:
            raise _NoSuchOp(error.message) from None
        call = _op_method(self._context, definition)
        if op not in self._context.library:  # A function may be replaced later.
            setattr(self, op, call)
        return call

    def __dir__(self) -> list[str]:
        return [*op_names(), *(function.name for function in self._context.library)]


class _NoSuchOp(NotFoundError, AttributeError):
    """Also an AttributeError, which `hasattr` and completion rely on."""


def _op_method(context: ExecutionContext[Any], definition: OpDef) -> Callable[..., Any]:
    name, args = definition.name, definition.inputs
    takes_lists = any(arg.is_list for arg in args)
    gives_one = len(definition.outputs) == 1 and not definition.outputs[0].is_list

    def call(*inputs: Any, device: str | None = None, **attrs: Any) -> Any:
        if takes_lists or len(inputs) != len(args):
            inputs = _flatten(context, definition, inputs, attrs)
        outputs = context.execute(name, inputs, attrs, device=device)
        return outputs[0] if gives_one else _group(definition, attrs, outputs)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"{name}({', '.join([*(arg.name for arg in args), '*', *definition.attrs])})"
    return call


def _flatten(
    context: ExecutionContext[Any], definition: OpDef, given: Sequence[Any], attrs: dict[str, Any]
) -> tuple[Any, ...]:
    """Also takes inputs passed by name out of `attrs`, and adds the lists' lengths to it."""
    args = definition.inputs
    given = [*given, *(attrs.pop(arg.name) for arg in args[len(given) :] if arg.name in attrs)]
    if len(given) != len(args):
        names = ", ".join(arg.name for arg in args)
        raise InvalidArgumentError(
            f"{definition.name} takes ({names}), but got {len(given)} inputs"
        )
    flat: list[Any] = []
    for arg, value in zip(args, given, strict=True):
        items = _as_list(arg, value)
        if arg.number_attr:
            attrs.setdefault(arg.number_attr, len(items))
        elif arg.type_list_attr:
            items = [x if hasattr(x, "dtype") else context.constant(x) for x in items]
            attrs.setdefault(arg.type_list_attr, tuple(as_dtype(x.dtype) for x in items))
        flat += items
    return tuple(flat)


def _as_list(arg: ArgDef, value: Any) -> Sequence[Any]:
    if arg.is_list and not isinstance(value, list | tuple):
        raise InvalidArgumentError(f"input {arg.name!r} must be a list of tensors")
    items: Sequence[Any] = value if arg.is_list else [value]
    return items


def _group(definition: OpDef, attrs: Mapping[str, Any], outputs: list[Any]) -> Any:
    if len(definition.outputs) == 1:
        return outputs
    known = {**definition.defaults, **attrs}
    groups: list[Any] = []
    remaining = iter(outputs)
    for arg in definition.outputs:
        if arg.is_list:
            count = known[arg.number_attr] if arg.number_attr else len(known[arg.type_list_attr])
            groups.append([next(remaining) for _ in range(count)])
        else:
            groups.append(next(remaining))
    return tuple(groups) or None
