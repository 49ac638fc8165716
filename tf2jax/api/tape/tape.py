"""Records ops as they execute or are traced, and differentiates them afterwards."""

import contextlib
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax

from tf2jax.api.tape.backprop import FromRules, FromUser, Request, Step, backpropagate
from tf2jax.api.tape.recorder import Recorder
from tf2jax.api.tape.registry import GradientFunction, GradientRegistry, RecordedOp
from tf2jax.api.tracing import TracedTensor, identity
from tf2jax.compiler.gradients.dependence import TRAINABLE
from tf2jax.dtypes import DType
from tf2jax.errors import FailedPreconditionError, InvalidArgumentError
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle

_TENSORS = (TensorHandle, TracedTensor)
_LEAF = jax.tree.structure(0)
_DERIVED = TRAINABLE - {DType.resource}  # A handle that an op passes on is the same variable.


class GradientTape:
    """Inside `with`, records this thread's ops on `context` that depend on a watched tensor.

    Variables are watched as they are used, unless `watch_variables` is off.
    """

    def __init__(
        self,
        context: ExecutionContext[Any],
        *,
        persistent: bool = False,
        watch_variables: bool = True,
        registry: GradientRegistry | None = None,
    ) -> None:
        self.context = Recorder.current(context)
        self._recorder = Recorder.of(self.context)
        self._persistent, self._watch_variables = persistent, watch_variables
        self._registry = registry
        self._steps: list[Step] = []
        self._tensors: list[Any] = []
        self._numbers: dict[Hashable, int] = {}
        self._watched: set[Hashable] = set()
        self._deleted: set[Hashable] = set()
        self._is_spent = False

    def __enter__(self) -> Self:
        if self in self._recorder.tapes:
            raise FailedPreconditionError("this tape is already recording")
        self._check_unspent()
        self._recorder.tapes += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        self._recorder.tapes = tuple([tape for tape in self._recorder.tapes if tape is not self])

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        was_recording = self in self._recorder.tapes
        self.__exit__()
        try:
            yield
        finally:
            if was_recording and not self._is_spent:
                self.__enter__()

    def watch(self, tensors: Any) -> None:
        """Takes a tensor, or a nest of them."""
        for tensor in self._flatten(tensors)[0]:
            if tensor.dtype in TRAINABLE:
                self._watched.add(identity(tensor))

    def delete_trace(self, tensor: Any) -> None:
        """Stops following a tensor: ops that use it from now on do not count."""
        if (key := identity(self._own(tensor))) in self._watched:
            self._watched.remove(key)
            self._deleted.add(key)

    def should_record(self, inputs: Sequence[Any]) -> bool:
        for x in inputs:  # noqa: SIM110  (a generator would double the cost)
            if isinstance(x, _TENSORS) and self._follows(x):
                return True
        return False

    def record_operation(
        self,
        op_type: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        gradient_function: GradientFunction | None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Records that `outputs`, computed off the tape, came from `inputs`."""
        inputs, outputs = list(map(self._own, inputs)), list(map(self._own, outputs))
        if self.should_record(inputs):
            backward = FromUser(
                RecordedOp(op_type, inputs, outputs, attrs or {}), lambda: gradient_function
            )
            self._steps.append(Step(backward, *self._link(inputs, outputs)))

    def note(
        self,
        rules: FromRules,
        inputs: Sequence[Any],
        saved: Sequence[Any],
        outputs: Sequence[Any],
        device: str | None,
    ) -> None:
        """For the recorder: an op has executed."""
        links = self._link(inputs, outputs)
        forward, registry = rules.analysis.forward, self._registry
        if registry is not None and (forward.name in registry or not registry.use_rules):
            op = RecordedOp(forward.name, inputs, outputs, forward.attrs)
            backward = FromUser(op, functools.partial(registry.lookup, forward.name))
            self._steps.append(Step(backward, *links))
            return
        node = outputs[0].output.operation.name if type(outputs[0]) is TracedTensor else None
        numbers = tuple([self._number(tensor, tensor) for tensor in saved])
        self._steps.append(Step(rules, *links, numbers, node, device))

    def gradient(self, targets: Any, sources: Any, output_gradients: Any = None) -> Any:
        """The gradient of the sum of `targets` for each of `sources`, nested as they are.

        A source that no target depends on gets None.
        """
        self._check_unspent()
        ys, nest = self._flatten(targets)
        xs, structure = self._flatten(sources)
        seeds = [None] * len(ys)
        if output_gradients is not None:
            try:
                seeds = nest.flatten_up_to(output_gradients)
            except ValueError:
                raise InvalidArgumentError("nest output_gradients as the targets are") from None
        request = Request(
            tuple(self._steps),
            tuple([self._target(y, dy) for y, dy in zip(ys, seeds, strict=True)]),
            tuple(map(self._source, xs)),
        )
        tensors, cache = self._tensors, self._recorder.cache
        if not self._persistent:
            if self in self._recorder.tapes:
                self.__exit__()
            self._is_spent = True
            self._steps, self._tensors, self._numbers, self._watched = [], [], {}, set()
        if cache is None:
            return structure.unflatten(backpropagate(self.context, request, tensors))
        return structure.unflatten(cache.run(request, tensors))

    def _target(self, y: Any, seed: Any) -> tuple[int, int | None]:
        if y.dtype is DType.resource:
            raise InvalidArgumentError("a target cannot be a variable's handle; read it first")
        number = self._number(identity(y), y)
        if seed is None:
            return number, None
        seed = (
            self._own(seed) if isinstance(seed, _TENSORS) else self.context.constant(seed, y.dtype)
        )
        if seed.dtype is not y.dtype:
            raise InvalidArgumentError(f"a target is {y.dtype}, but its gradient is {seed.dtype}")
        return number, self._number(seed, seed)

    def _source(self, x: Any) -> int | None:
        key = identity(x)
        is_followed = key in self._watched or key in self._deleted or x.dtype is DType.resource
        return self._number(key, x) if is_followed else None

    def _follows(self, tensor: Any) -> bool:
        if tensor.dtype is DType.resource:
            return self._watch_variables or identity(tensor) in self._watched
        return tensor in self._watched

    def _link(
        self, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> tuple[tuple[int | None, ...], tuple[int | None, ...]]:
        numbers = [self._number(identity(x), x) if self._follows(x) else None for x in inputs]
        results = [self._number(y, y) if y.dtype in _DERIVED else None for y in outputs]
        self._watched.update([y for y in outputs if y.dtype in _DERIVED])
        return tuple(numbers), tuple(results)

    def _number(self, key: Hashable, tensor: Any) -> int:
        number = self._numbers.setdefault(key, len(self._tensors))
        if number == len(self._tensors):
            self._tensors.append(tensor)
        return number

    def _flatten(self, nest: Any) -> tuple[list[Any], Any]:
        if type(nest) is TensorHandle:
            return [self._own(nest)], _LEAF
        leaves, structure = jax.tree.flatten(nest)
        return list(map(self._own, leaves)), structure

    def _own(self, tensor: Any) -> Any:
        if not isinstance(tensor, _TENSORS):
            raise InvalidArgumentError(
                f"a tape follows tensors, not {type(tensor).__name__}; use context.constant"
            )
        if self._recorder.cache is None:
            return self.context.constant(tensor)
        if isinstance(tensor, TracedTensor):
            raise InvalidArgumentError(f"an eager tape cannot follow {tensor!r}")
        return tensor

    def _check_unspent(self) -> None:
        if self._is_spent:
            raise FailedPreconditionError(
                "this tape has already computed a gradient; make it with persistent=True"
            )
