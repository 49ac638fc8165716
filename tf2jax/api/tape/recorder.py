"""Shows a context's ops to the calling thread's tapes, or hands them to a trace."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tf2jax.api.tape.backprop import FromRules, custom_device
from tf2jax.api.tape.fusion import BackwardCache
from tf2jax.compiler.gradients.replay import analyze
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.eager.backends import UNPACK, Invocation
from tf2jax.runtime.eager.calls import MAX_CALLS, freeze
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.parallel import ParallelDevice
from tf2jax.runtime.eager.placement import pin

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
            rules = self._rules.get(key) or self._analyze(key, op, dtypes, attrs, context.resources)
        except Error:
            self._execute(op, inputs, attrs, **options)  # It describes the fault better.
            raise
        saved, device = inputs, options.get("device")
        if rules.uses_state:
            assert isinstance(context, Context)
            place = context.find_device(device) if device else context.device
            call = Invocation(context, op, list(inputs), attrs or {}, place, bool(device), None)
            saved = self._freeze(call, rules)
        outputs = self._execute(op, inputs, attrs, **options)
        if outputs:
            device = custom_device(inputs[0] if op == UNPACK else outputs[0]) or device
            for tape in tapes:
                tape.note(rules, inputs, saved, outputs, device)
        return outputs

    def _analyze(
        self,
        key: Hashable,
        op: str,
        dtypes: list[DType],
        attrs: Mapping[str, Any] | None,
        resources: ResourceStore,
    ) -> FromRules:
        context = self._context
        analysis = analyze(context.library, FunctionRef(op, attrs or {}), dtypes, resources)
        if len(self._rules) >= MAX_CALLS:
            self._rules.clear()
        # A trace needs no copies: lowering saves the state where the forward node runs.
        uses_state = self.cache is not None and (bool(analysis.hidden) or DType.resource in dtypes)
        return self._rules.setdefault(key, FromRules(analysis, uses_state))

    def _freeze(self, call: Invocation, rules: FromRules) -> list[TensorHandle]:
        """The inputs and hidden variables, with copies of the variables as they are now."""
        if call.context.executor.is_async:
            call.context.executor.wait()
        hidden = self._hidden(call) if rules.analysis.hidden else []
        copies: dict[Hashable, TensorHandle] = {}
        return [
            copies.setdefault(x.value, x.snapshot()) if x.dtype is DType.resource else x
            for x in (*call.inputs, *hidden)
        ]

    def _hidden(self, call: Invocation) -> list[TensorHandle]:
        """What the call finds by itself, such as its random ops' state. Each device has its own."""
        context = call.context
        call = pin(call, context.may_span(call.op))
        backend, dtypes = call.device.backend, [tensor.dtype for tensor in call.inputs]
        if isinstance(backend, ParallelDevice) and not backend.repeats_a_device:
            columns = map(self._hidden, backend.split(call))
            return [backend.join(row) for row in zip(*columns, strict=True)]
        if not context.runs_locally(call):
            raise UnimplementedError(
                f"{call.op} has random ops or named variables, whose state a tape cannot save on "
                f"{call.device.name}; compute the gradient inside the function"
            )
        version = context.epoch + context.library.removals
        key = call.op, freeze(call.attrs), version, call.device, *dtypes
        resources = context.engine_on(call.device).resources
        rules = self._rules.get(key) or self._analyze(key, call.op, dtypes, call.attrs, resources)
        return [
            TensorHandle(x, DType.resource, call.device, context) for x in rules.analysis.hidden
        ]
