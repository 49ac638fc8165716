"""`tf2jax.custom_gradient`: a function of tensors that brings its own backward pass."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax.api.tape.backprop import checked_gradients
from tf2jax.api.tape.recorder import Recorder
from tf2jax.api.tape.registry import RecordedOp
from tf2jax.api.tracing import TracedTensor, TracingContext
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.runtime.eager.execution import ExecutionContext


def custom_gradient(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """`function(context, *xs)` returns its result, a tensor or a list of them, and `backward`.

    `backward(context, *dys)` returns the gradient of each x, or None. Only the xs get gradients.
    """

    @functools.wraps(function)
    def call(context: ExecutionContext[Any], /, *xs: Any, **options: Any) -> Any:
        context = Recorder.current(context)
        inputs = [x if context.is_tensor(x) else context.constant(x) for x in xs]
        # Tapes record what it does, since `backward` may use that and be differentiated in turn.
        result, backward = function(context, *inputs, **options)
        is_list = isinstance(result, list | tuple)
        values = result if is_list else [result]
        outputs = [context.execute("StopGradient", [value])[0] for value in values]
        op = RecordedOp(getattr(function, "__name__", "a function"), inputs, outputs, {})
        if isinstance(context, TracingContext):
            outputs = _attach(context, op, backward)
        else:
            gradient_function = functools.partial(_call_backward, backward)
            for tape in Recorder.of(context).tapes:
                tape.record_operation(op.op_type, inputs, outputs, gradient_function)
        return outputs if is_list else outputs[0]

    return call


def _call_backward(
    backward: Callable[..., Any], context: ExecutionContext[Any], op: RecordedOp, *seeds: Any
) -> Any:
    return backward(context, *_zero_filled(context, seeds, op.outputs))


def _zero_filled(
    context: ExecutionContext[Any], gradients: Sequence[Any], tensors: Sequence[Any]
) -> list[Any]:
    return [
        context.execute("ZerosLike", [tensor])[0] if gradient is None else gradient
        for gradient, tensor in zip(gradients, tensors, strict=True)
    ]


def _attach(
    context: TracingContext, op: RecordedOp, backward: Callable[..., Any]
) -> list[TracedTensor]:
    """Passes the outputs through a function that has `backward` as its attached gradient, so that
    a tape outside the traced function honours it too."""
    inner = TracingContext("custom_gradient", context.library, capture=True)
    seeds = [inner.add_parameter_like(y) for y in op.outputs]
    results = [inner.add_parameter_like(y) for y in op.outputs]
    sources = [inner.add_parameter_like(context.constant(x)) for x in op.inputs]
    with Recorder.of(context).redirected(inner):
        found = checked_gradients(inner, op, backward(inner, *seeds))
    found = [None if dx is None else inner.constant(dx) for dx in found]
    inner.parameters = [*inner.parameters[len(seeds) :], *seeds]
    arguments = inner.parameters[: -len(seeds)]
    if any(tensor.dtype is DType.resource for tensor in arguments):
        raise InvalidArgumentError(
            f"the custom gradient of {op.op_type} uses a variable; read it and pass the value"
        )
    gradients = [None] * len(results) + found + [None] * (len(arguments) - len(results + sources))
    gradient = inner.finalize(_zero_filled(inner, gradients, arguments), append_hash=True)

    outer = TracingContext(f"with_{gradient.name}")
    parameters = [outer.add_parameter(tensor.dtype) for tensor in arguments]
    passthrough = outer.finalize(parameters[: len(results)])
    context.graph.copy_function(passthrough, gradient)
    return context.execute(passthrough.name, [*op.outputs, *op.inputs, *inner.captures])
