"""The stacks on which a TF1 loop keeps its intermediates for the gradient."""

from dataclasses import dataclass, field
from typing import Any

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_dtype, expect
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor


@dataclass(eq=False)
class Stack:
    dtype: DType
    max_size: int
    items: list[Tensor] = field(default_factory=list)
    is_closed: bool = False


def _open(handle: Any) -> Stack:
    stack = expect(handle, Stack)
    if stack.is_closed:
        raise InvalidArgumentError("the stack is closed")
    return stack


@host_rule("Stack", "StackV2", ignores=("stack_name",))
def new_stack(max_size: Static[int] = -1, *, elem_type: DType) -> Stack:
    return Stack(elem_type, max_size)


@host_rule("StackPush", "StackPushV2", ignores=("swap_memory",))
def stack_push(handle: Stack, item: Tensor) -> Tensor:
    stack = _open(handle)
    check_dtype(item, stack.dtype)
    if 0 <= stack.max_size <= len(stack.items):
        raise InvalidArgumentError(f"the stack is full: it may hold {stack.max_size} items")
    stack.items.append(item)
    return item


@host_rule("StackPop", "StackPopV2")
def stack_pop(handle: Stack, *, elem_type: DType) -> Tensor:
    stack = _open(handle)
    if not stack.items:
        raise InvalidArgumentError("cannot pop from an empty stack")
    check_dtype(stack.items[-1], elem_type)
    return stack.items.pop()


@host_rule("StackClose", "StackCloseV2")
def stack_close(handle: Stack) -> None:
    stack = expect(handle, Stack)
    stack.items.clear()
    stack.is_closed = True
