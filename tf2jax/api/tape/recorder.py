"""Shows a context's ops to the calling thread's tapes, or hands them to a trace."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tf2jax.api.tape.backprop import FromRules
from tf2jax.api.tape.fusion import BackwardCache
from tf2jax.compiler.gradients.replay import analyze
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.ops.resources import Variable
from tf2jax.runtime.eager.calls import freeze
from tf2jax.runtime.eager.context import MAX_CALLS, Context
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle

if TYPE_CHECKING:
    from tf2jax.api.tape.tape import GradientTape


class _PerThread(threading.local):
    tapes: tuple["GradientTape", ...] = ()
    trace: ExecutionContext[Any] | None = None


class Recorder:
    """It takes the place of the context's `execute` only while it has work to do, so that
    contexts pay nothing for it otherwise."""

    def __init__(self, context: ExecutionContext[Any]) -> None:
        self._context = context
        self._execute: Callable[..., list[Any]] = type(context).execute.__get__(context)
        self._thread = _PerThread()
        self._count = 0
        self._lock = threading.Lock()
        self._rules: dict[Hashable, FromRules] = {}
        self.cache = BackwardCache(context) if isinstance(context, Context) else None

    @classmethod
    def of(cls, context: ExecutionContext[Any]) -> "Recorder":
        known = context.extensions
        recorder: Recorder = known.get(__name__) or known.setdefault(__name__, cls(context))
        return recorder

    @property
    def tapes(self) -> tuple["GradientTape", ...]:
        return self._thread.tapes

    @tapes.setter
    def tapes(self, tapes: tuple["GradientTape", ...]) -> None:
        self._add_users(len(tapes) - len(self._thread.tapes))
        self._thread.tapes = tapes

    @contextlib.contextmanager
    def redirected(self, trace: ExecutionContext[Any]) -> Iterator[None]:
        """Sends this thread's ops to `trace`. Operators on captured tensors depend on it: they
        use the tensor's own context, which would fix their result once and for all."""
        outer, self._thread.trace = self._thread.trace, trace
        self._add_users(1)
        try:
            yield
        finally:
            self._add_users(-1)
            self._thread.trace = outer

    @classmethod
    def current(cls, context: ExecutionContext[Any]) -> ExecutionContext[Any]:
        """The context that this thread's ops on `context` end up in."""
        if not isinstance(context, ExecutionContext):
            raise InvalidArgumentError(f"the first argument must be a context, not {context!r:.60}")
        trace = cls.of(context)._thread.trace
        return context if trace is None else cls.current(trace)

    def _add_users(self, count: int) -> None:
        with self._lock:
            self._count += count
            if self._count:
                vars(self._context)["execute"] = self._record
            else:
                vars(self._context).pop("execute", None)

    def _record(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> list[Any]:
        context, thread = self._context, self._thread
        if thread.trace is not None:
            return thread.trace.execute(op, inputs, attrs, device=options.get("device"))
        if self.cache is None and thread.tapes:
            inputs = context.as_tensors(op, inputs, attrs)  # It may capture some.
        tapes = [tape for tape in thread.tapes if tape.should_record(inputs)]
        if not tapes:
            return self._execute(op, inputs, attrs, **options)
        dtypes = [tensor.dtype for tensor in inputs if type(tensor) is TensorHandle]
        if len(dtypes) < len(inputs):
            inputs = context.as_tensors(op, inputs, attrs)
            dtypes = [tensor.dtype for tensor in inputs]
        version = context.epoch + context.library.removals
        key = op, freeze(attrs) if attrs else None, version, *dtypes
        try:
            rules = self._rules.get(key) or self._analyze(key, op, dtypes, attrs)
        except Error:
            self._execute(op, inputs, attrs, **options)  # It describes the fault better.
            raise
        saved = self._freeze(inputs, rules) if rules.uses_state else inputs
        outputs = self._execute(op, inputs, attrs, **options)
        if outputs:
            for tape in tapes:
                tape.note(rules, inputs, saved, outputs, options.get("device"))
        return outputs

    def _analyze(
        self, key: Hashable, op: str, dtypes: list[DType], attrs: Mapping[str, Any] | None
    ) -> FromRules:
        context = self._context
        analysis = analyze(context.library, FunctionRef(op, attrs or {}), dtypes, context.resources)
        if len(self._rules) >= MAX_CALLS:
            self._rules.clear()
        # A trace needs no copies: lowering saves the state where the forward node runs.
        uses_state = self.cache is not None and (bool(analysis.hidden) or DType.resource in dtypes)
        return self._rules.setdefault(key, FromRules(analysis, uses_state))

    def _freeze(self, inputs: Sequence[TensorHandle], rules: FromRules) -> list[TensorHandle]:
        """The inputs and hidden variables, with copies of the variables as they are now."""
        context = self._context
        assert isinstance(context, Context)
        if context.executor.is_async:
            context.executor.wait()
        hidden = [
            TensorHandle(x, DType.resource, context.device, context) for x in rules.analysis.hidden
        ]
        copies: dict[Variable, TensorHandle] = {}
        saved = []
        for handle in (*inputs, *hidden):
            if handle.dtype is DType.resource and isinstance(variable := handle.value, Variable):
                copy = TensorHandle(variable.snapshot(), handle.dtype, handle.device, context)
                handle = copies.setdefault(variable, copy)
            saved.append(handle)
        return saved
