"""Which ops can execute, with which dtypes, and on which kinds of device."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from tf2jax.compiler.pipeline import supported_ops
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.formats.attr_values import Attr
from tf2jax.graph import op_registry
from tf2jax.graph.attr_kinds import element_kind
from tf2jax.ops.platforms import needs_cpu
from tf2jax.ops.registry import find_rule

_DEVICE_TYPES = ("CPU", "GPU", "TPU")


class KernelDef(NamedTuple):
    op: str
    device_type: str
    constraints: dict[str, tuple[DType, ...]]  # the dtypes that the OpDef allows, by attr


def registered_kernels(op_type: str | None = None) -> list[KernelDef]:
    """One entry for each op, or just the one named, and each kind of device that computes it."""
    kernels = []
    for name in supported_ops():
        if op_type in (None, name) and (op_def := op_registry.find_op_def(name)):
            rule = find_rule(name)
            constraints = {
                attr.name: attr.allowed
                for attr in op_def.attrs.values()
                if attr.allowed and element_kind(attr.kind) == "type"
            }
            kernels += [
                KernelDef(name, device, constraints)
                for device in _DEVICE_TYPES
                if device == "CPU" or rule is None or not needs_cpu(rule, device.lower())
            ]
    return kernels


class AttrBuilder:
    """Asks whether an op has a kernel for some dtypes, without building a node."""

    def __init__(self, op_type: str) -> None:
        self._op_type = op_type
        self._attrs: dict[str, Attr] = {}

    def set_type(self, name: str, dtype: Any) -> Self:
        self._attrs[name] = as_dtype(dtype)
        return self

    def set_type_list(self, name: str, dtypes: Iterable[Any]) -> Self:
        self._attrs[name] = tuple(map(as_dtype, dtypes))
        return self

    def check_can_run_on_device(self, device_type: str) -> None:
        """Raises NotFoundError if there is no such kernel."""
        op_def = op_registry.op_def(self._op_type)
        device_types = [kernel.device_type for kernel in registered_kernels(self._op_type)]
        if device_type not in device_types:
            raise NotFoundError(
                f"{self._op_type} has no kernel for {device_type!r}; it runs on {device_types}"
            )
        for name in self._attrs.keys() & op_def.attrs.keys():
            try:
                op_def.attrs[name].check(self._attrs[name])
            except InvalidArgumentError as error:
                raise NotFoundError(f"{self._op_type} has no such kernel: {error}") from None
