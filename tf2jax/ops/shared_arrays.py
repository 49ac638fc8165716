"""TensorArrays as TensorFlow keeps them: behind the handle, with a dummy flow value.

TF1's gradients add up flow values, push them on stacks and find an array's gradient by its handle,
so the contents cannot travel in the flow. A run that holds TensorArrayGradV3 therefore takes all
its TensorArray rules from here. They wrap the pure ones, and run on the host.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tf2jax.errors import UnimplementedError
from tf2jax.ops.list_value import TensorList, add_items
from tf2jax.ops.registry import find_rule, host_rule
from tf2jax.ops.rules import Effect, Rule, Runs
from tf2jax.ops.signature import Tensor
from tf2jax.ops.tensor_arrays import TensorArray

_FLOW = np.zeros((), np.float32)


@dataclass(eq=False)
class _Shared:
    array: TensorArray
    sums_writes: bool = False
    gradients: dict[str, "_Shared"] = field(default_factory=dict)


def _shared(handle: Any) -> _Shared:
    if not isinstance(handle, _Shared):
        raise UnimplementedError("a TensorArray's gradient must be taken in the graph that made it")
    return handle


@host_rule("TensorArrayGradV3")
def gradient(handle: Any, flow: Tensor, *, source: str) -> tuple[_Shared, Tensor]:
    forward = _shared(handle)
    if source not in forward.gradients:
        forward.array = replace(forward.array, dynamic_size=False)
        elements = forward.array.elements
        zeros = elements.holding(elements.separate()).zeros_like()
        forward.gradients[source] = _Shared(replace(forward.array, elements=zeros), True)
    return forward.gradients[source], _FLOW


def _creating(pure: Callable[..., Any]) -> Callable[..., Any]:
    def create(size: int, **attrs: Any) -> tuple[_Shared, Tensor]:
        return _Shared(pure(size, **attrs)[1]), _FLOW

    return create


def _reading(pure: Callable[..., Any]) -> Callable[..., Any]:
    def read(handle: Any, *inputs: Tensor, **attrs: Any) -> Any:
        return pure(handle, *inputs[:-1], _shared(handle).array, **attrs)

    return read


def _summed(total: TensorList, added: TensorList) -> TensorList:
    """`total + added`, at little cost for each of the many items that a write leaves unset."""
    pairs = zip(total.separate(), added.separate(), strict=True)
    return total.holding(tuple([old if new is None else add_items(old, new) for old, new in pairs]))


def _writing(pure: Callable[..., Any]) -> Callable[..., Any]:
    def write(handle: Any, *inputs: Tensor, **attrs: Any) -> Tensor:
        shared = _shared(handle)
        if not shared.sums_writes:
            shared.array = pure(handle, *inputs[:-1], shared.array, **attrs)
            return _FLOW
        total = shared.array.elements
        blank = replace(shared.array, elements=total.holding((None,) * total.size))
        added = pure(handle, *inputs[:-1], blank, **attrs).elements
        shared.array = replace(shared.array, elements=_summed(total, added))
        return _FLOW

    return write


_WRAPPERS = {
    "TensorArrayV3": _creating,
    **{f"TensorArray{verb}V3": _reading for verb in ("Size", "Read", "Gather", "Concat")},
    **{f"TensorArray{verb}V3": _writing for verb in ("Write", "Scatter", "Split")},
}


@functools.cache
def shared_array_rule(op_type: str) -> Rule | None:
    """The rule for an op in a run whose TensorArrays have gradients."""
    pure = find_rule(op_type)
    if pure is None or op_type not in _WRAPPERS:
        return pure
    function = functools.wraps(pure.function)(_WRAPPERS[op_type](pure.function))
    return replace(pure, function=function, runs=Runs.HOST, effect=Effect.WRITES)
