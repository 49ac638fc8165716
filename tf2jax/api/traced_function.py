"""`tf2jax.function`: traces a Python function once per signature, and calls it compiled."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.api.tape.recorder import Recorder
from tf2jax.api.tracing import TracedTensor, TracingContext, layout
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.function import Function
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle

_ARRAYS = (np.ndarray, np.generic, jax.Array, TracedTensor)


class _Trace(NamedTuple):
    function: Function
    captures: list[TensorHandle]
    structure: Any


class TracedFunction:
    """Its first argument is a context. In the others, which may be nested, handles and arrays are
    tensors; any other value is fixed in the trace, and a new one is traced anew."""

    def __init__(self, python_function: Callable[..., Any]) -> None:
        self.python_function = python_function
        name = getattr(python_function, "__name__", "")
        self._name = re.sub(r"\W", "", name, flags=re.ASCII).lstrip("_") or "function"
        functools.update_wrapper(self, python_function, updated=())

    def __call__(self, context: ExecutionContext[Any], /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(context := Recorder.current(context), TracingContext):
            return self.python_function(context, *args, **kwargs)
        trace, tensors = self._find(context, (args, kwargs))
        results = context.execute(trace.function.name, tensors + trace.captures)
        return trace.structure.unflatten(results)

    def get_function(self, context: Context, /, *args: Any, **kwargs: Any) -> Function:
        """The registered function for such arguments. It takes their tensors, then its captures."""
        return self._find(context, (args, kwargs))[0].function.copy()

    def _find(self, context: Any, arguments: Any) -> tuple[_Trace, list[TensorHandle]]:
        if not isinstance(context, Context):
            raise InvalidArgumentError(f"the first argument of {self._name} must be eager")
        leaves, structure = jax.tree.flatten(arguments)
        leaves = [context.constant(x) if isinstance(x, _ARRAYS) else x for x in leaves]
        kinds = [layout(x) if isinstance(x, TensorHandle) else (type(x), x) for x in leaves]
        key: Any = (self, structure, *kinds)
        try:
            trace = context.extensions.get(key)
        except TypeError as error:
            raise InvalidArgumentError(
                f"an argument of {self._name} is neither a tensor nor hashable: {error}"
            ) from None
        if trace is None or not context.has_function(trace.function.name):
            trace = context.extensions[key] = self._trace(context, leaves, structure)
        return trace, [leaf for leaf in leaves if isinstance(leaf, TensorHandle)]

    def _trace(self, context: Context, leaves: list[Any], structure: Any) -> _Trace:
        tracing = TracingContext(self._name, context.library, capture=True)
        args, kwargs = structure.unflatten(
            [tracing.add_parameter_like(x) if isinstance(x, TensorHandle) else x for x in leaves]
        )
        with Recorder.of(context).redirected(tracing):
            results, structure = jax.tree.flatten(self.python_function(tracing, *args, **kwargs))
        function = tracing.finalize(results, append_hash=True)
        for tensor in tracing.captures:
            if isinstance(tensor, TracedTensor):
                raise InvalidArgumentError(f"{self._name} uses {tensor!r} of another trace")
        context.add_function(function)
        return _Trace(function, tracing.captures, structure)


def function(python_function: Callable[..., Any]) -> TracedFunction:
    """Makes `python_function(context, ...)` run as one compiled function."""
    return TracedFunction(python_function)
