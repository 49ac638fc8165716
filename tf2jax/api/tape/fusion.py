"""Compiles a backward pass as a whole once it recurs; until then it runs op by op."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf2jax.api.tape.backprop import FromRules, Request, backpropagate
from tf2jax.api.tracing import TracedTensor, TracingContext
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.handle import TensorHandle

MAX_STEPS = 256
"""Beyond this a tape is usually an unrolled loop, which takes longer to compile than to run."""

_MAX_REMEMBERED = 256


class _Fused(NamedTuple):
    name: str
    arguments: list[int]
    is_null: list[bool]


class _Parameters(dict[int, TracedTensor]):
    """Adds a parameter for each tensor that the backward pass turns out to need."""

    def __init__(self, tracing: TracingContext, tensors: Sequence[TensorHandle]) -> None:
        self._tracing, self._tensors = tracing, tensors

    def __missing__(self, number: int) -> TracedTensor:
        return self.setdefault(number, self._tracing.add_parameter(self._tensors[number].dtype))


class BackwardCache:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: dict[Request, None] = {}
        self._fused: dict[Request, _Fused] = {}

    def run(self, request: Request, tensors: Sequence[TensorHandle]) -> list[Any]:
        fused = self._fused.get(request)
        if fused is None or not self._context.has_function(fused.name):
            if not self._recurs(request):
                return backpropagate(self._context, request, tensors)
            fused = self._fused[request] = self._fuse(request, tensors)
        results = iter(self._context.execute(fused.name, [tensors[at] for at in fused.arguments]))
        return [None if is_null else next(results) for is_null in fused.is_null]

    def _recurs(self, request: Request) -> bool:
        if not 0 < len(request.steps) <= MAX_STEPS or len(self._fused) >= _MAX_REMEMBERED:
            return False
        if any(not isinstance(step.backward, FromRules) or step.device for step in request.steps):
            return False
        if request in self._seen:
            return True
        if len(self._seen) >= _MAX_REMEMBERED:
            self._seen.clear()
        self._seen[request] = None
        return False

    def _fuse(self, request: Request, tensors: Sequence[TensorHandle]) -> _Fused:
        tracing = TracingContext("backward", self._context.library)
        parameters = _Parameters(tracing, tensors)
        gradients = backpropagate(tracing, request, parameters)
        function = tracing.finalize(gradients, append_hash=True)
        self._context.library.add(function)  # `add_function` would keep its callees registered.
        return _Fused(function.name, list(parameters), [dx is None for dx in gradients])
