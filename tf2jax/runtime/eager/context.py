"""Executes ops and registered functions as they are called."""

import contextlib
import copy
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.messages import parse
from tf2jax.ops.resources import ANONYMOUS, OP_STATE
from tf2jax.runtime.devices import Device, JaxDevice, choose_device
from tf2jax.runtime.eager.backends import CustomDevice, Invocation
from tf2jax.runtime.eager.calls import MAX_CALLS, Call, freeze
from tf2jax.runtime.eager.cancellation import CancellationManager
from tf2jax.runtime.eager.device_table import DeviceTable
from tf2jax.runtime.eager.dlpack import read_dlpack
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.executor import Executor
from tf2jax.runtime.eager.functions import FunctionRegistry
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.journal import Journal
from tf2jax.runtime.eager.op import Op
from tf2jax.runtime.eager.packed import Composite, Packed
from tf2jax.runtime.eager.placement import Literal, PlacementPolicy, pin, placed, snapshot
from tf2jax.runtime.eager.routing import Router
from tf2jax.runtime.statistics import totals
from tf2jax_protos.config_pb2 import ConfigProto, RunMetadata

__all__ = ["MAX_CALLS", "Context"]

_SYNCHRONOUS = Executor()
_CONTAINERS = (CustomDevice, Composite)


class _PerThread(threading.local):
    executor: Executor | None = None
    policy: PlacementPolicy | None = None
    steps: tuple[Any, ...] = ()


class Context(FunctionRegistry, DeviceTable, ExecutionContext[TensorHandle]):
    """Ops run on the best device, unless `device` names another here or in the call."""

    def __init__(
        self,
        device: str | Device | JaxDevice | None = None,
        precision: str = "default",
        *,
        is_async: bool = False,
        placement_policy: PlacementPolicy = PlacementPolicy.SILENT,
        config: ConfigProto | bytes | None = None,
    ) -> None:
        config = parse(ConfigProto, config or b"", copy=bool(config))
        FunctionRegistry.__init__(self)
        DeviceTable.__init__(self, device, precision, config)
        self._journal = Journal(config.log_device_placement)
        self._router = Router(self.library, self._lock)
        self._executor, self._policy = Executor(is_async), placement_policy
        self._executors = weakref.WeakSet([self._executor])
        self._thread = _PerThread()
        self._step_numbers = itertools.count()
        self._calls: dict[tuple[Hashable, ...], Call] = {}
        self._python_dtypes: dict[Hashable, list[DType | None]] = {}

    def __repr__(self) -> str:
        return f"<Context on {self.device.name} with {len(self.library)} functions>"

    @property
    def executor(self) -> Executor:
        """This thread's executor. Assigning one affects this thread alone."""
        return self._thread.executor or self._executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        with self._lock:
            self._executors.add(executor)
        self._thread.executor = executor

    @contextlib.contextmanager
    def synchronously(self) -> Iterator[None]:
        """Has this thread's ops run at once, whatever its executor has pending."""
        own, self._thread.executor = self._thread.executor, _SYNCHRONOUS
        try:
            yield
        finally:
            self._thread.executor = own

    @property
    def placement_policy(self) -> PlacementPolicy:
        """This thread's policy. Assigning one affects this thread alone."""
        return self._thread.policy or self._policy

    @placement_policy.setter
    def placement_policy(self, policy: PlacementPolicy) -> None:
        self._thread.policy = policy

    @property
    def log_placement(self) -> bool:
        """Whether each op's device goes to the `tf2jax` logger, at level INFO."""
        return self._journal.logs_placement

    @log_placement.setter
    def log_placement(self, is_on: bool) -> None:
        self._journal.configure(is_on, self._journal.keeps_metadata)

    def async_wait(self) -> None:
        """Waits for the executors of all threads, then clears and raises their first failure."""
        with self._lock:
            executors = list(self._executors)
        errors = []
        for executor in executors:
            try:
                executor.wait()
            except Error as error:
                errors.append(error)
                executor.clear_error()
        for backend in self._backends():
            try:
                backend.wait()
            except Error as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def clear_caches(self) -> None:
        """Drops compiled code, and restarts the sequences of seeded random ops."""
        self.executor.drain()
        with self._lock:
            self._calls = {}
            self.epoch += 1
            self._router.forget()
            for engine in self._engines.values():
                engine.resources.clear(OP_STATE)
        for backend in self._backends():
            backend.clear_caches()

    def get_executed_op_names(self) -> str:
        """The ops of the latest function calls, each followed by a comma and a space."""
        self.executor.drain()
        return self._journal.executed_op_names()

    def enable_run_metadata(self) -> None:
        self._journal.configure(self.log_placement, keeps_metadata=True)

    def disable_run_metadata(self) -> None:
        self._journal.configure(self.log_placement, keeps_metadata=False)

    def export_run_metadata(self) -> RunMetadata:
        """The timings and function graphs noted since the last export, pending calls included."""
        self.executor.wait()
        return self._journal.take_metadata()

    def start_step(self) -> None:
        """Opens a numbered step of this thread in JAX's profiler."""
        step = jax.profiler.StepTraceAnnotation("tf2jax", step_num=next(self._step_numbers))
        step.__enter__()
        self._thread.steps += (step,)

    def end_step(self) -> None:
        if not self._thread.steps:
            raise FailedPreconditionError("this thread has no step to end; call start_step first")
        *others, step = self._thread.steps
        self._thread.steps = tuple(others)
        step.__exit__(None, None, None)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        self.start_step()
        try:
            yield
        finally:
            self.end_step()

    def constant(
        self, value: Any, dtype: DType | None = None, *, device: str | Device | None = None
    ) -> TensorHandle:
        place = self.find_device(device) if device else self.device
        dtype = None if dtype is None else as_dtype(dtype)
        if isinstance(value, TensorHandle) and dtype in (None, value.dtype):
            return self.copy_to_device(value, place)
        if place.backend is not None:
            return self.copy_to_device(self.constant(value, dtype, device=self.host_device), place)
        array, dtype = snapshot(value, dtype, place)
        return TensorHandle(placed(array, place), dtype, place, self)

    def from_dlpack(self, source: Any, *, copy: bool = True) -> TensorHandle:
        """Takes a capsule, or an object with `__dlpack__`, and leaves the tensor on its device.

        Without `copy` the memory is shared, and must not be written to from then on.
        """
        array = read_dlpack(source)
        is_jax = isinstance(array, jax.Array)
        place = choose_device(self._devices, next(iter(array.devices())) if is_jax else "CPU")
        array, dtype = snapshot(array, None, place) if copy else (array, as_dtype(array.dtype))
        return TensorHandle(array, dtype, place, self)

    def variable(self, value: Any, *, device: str | Device | None = None) -> TensorHandle:
        """The handle of a new variable that holds `value`."""
        place = self.find_device(device) if device else self.device
        if place.backend is None or isinstance(value, TensorHandle):
            initial = self.constant(value, device=place)
        else:
            initial = Literal(*snapshot(value, None, self.host_device), self.host_device, self)
        attrs = {"dtype": initial.dtype, "shape": initial.shape, "shared_name": ANONYMOUS}
        [handle] = self.execute("VarHandleOp", [], attrs, device=device)
        self.execute("AssignVariableOp", [handle, initial], device=device)
        return handle

    def copy_to_device(self, handle: TensorHandle, device: str | Device) -> TensorHandle:
        place, source = self.find_device(device), handle.device.backend
        if source is None and place.backend is None:
            return TensorHandle(placed(handle.value, place), handle.dtype, place, self)
        if handle.device is place:
            return copy.copy(handle)
        # Between two tasks the receiver is asked, so that the bytes need not pass through here.
        is_in = isinstance(place.backend, CustomDevice) or not isinstance(source, _CONTAINERS)
        if place.backend is not None and is_in:
            return place.backend.copy_in(handle, place)
        assert source is not None
        return source.copy_out(handle, place)

    def create_packed_handle(self, handles: Sequence[TensorHandle]) -> TensorHandle:
        """One handle for like tensors on several devices. Each op takes that of its own device."""
        if not handles or not all(isinstance(handle, TensorHandle) for handle in handles):
            raise InvalidArgumentError("create_packed_handle takes a list of one or more handles")
        for handle in handles:
            if isinstance(backend := handle.device.backend, CustomDevice):
                return backend.pack_handles(handles, handle.device)
        packed = Packed(handles)
        with self._lock:
            device = self._composite_device([handle.device for handle in handles])
        return TensorHandle(packed, handles[0].dtype, device, self)

    def new_op(self, name: str, device: str = "") -> Op:
        return Op(self, name, device)

    def execute(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | Device | None = None,
        cancellation: CancellationManager | None = None,
    ) -> list[TensorHandle]:
        place = self.find_device(device) if device else self.device
        key: list[Hashable] = [op, freeze(attrs) if attrs else None]
        for handle in inputs:
            if type(handle) is not TensorHandle or handle.device is not place:
                inputs, is_in_place = self._as_handles(op, inputs, attrs or {}, key[1], place)
                if not is_in_place:
                    is_placed = bool(device) or place.backend is not None
                    call = Invocation(self, op, inputs, attrs or {}, place, is_placed, cancellation)
                    return self._execute_across(call)
                key[2:] = [handle.dtype for handle in inputs]
                break
            key.append(handle.dtype)
        key.append(id(place))
        if (prepared := self._calls.get(tuple(key))) is None:
            call = Invocation(self, op, list(inputs), attrs or {}, place, True, cancellation)
            if place.backend is not None or (route := self._router.route(call)).spread:
                return self._execute_across(call)
            prepared = self._prepare(tuple(key), call, route.body)
        totals.eager_ops += 1
        run, journal = prepared.run, self._journal
        if prepared.is_function or journal.watches_ops:
            run = functools.partial(
                journal.run, prepared, run, cancellation, journal.keeps_metadata
            )
        dtypes = prepared.site.output_dtypes
        executor = self._thread.executor or self._executor
        if executor.is_async:
            results: Sequence[Any] = executor.submit(
                functools.partial(_run_on, run, list(inputs)), len(dtypes)
            )
        else:
            results = run(*[handle.value for handle in inputs])
        if len(dtypes) == 1:
            return [TensorHandle(results[0], dtypes[0], place, self)]
        return [TensorHandle(y, t, place, self) for y, t in zip(results, dtypes, strict=True)]

    def as_tensors(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None
    ) -> Sequence[Any]:
        if any(isinstance(x, TensorHandle) and x.device.backend for x in inputs):
            return self._as_handles(op, inputs, attrs or {}, freeze(attrs), self.host_device)[0]
        return super().as_tensors(op, inputs, attrs)

    def may_span(self, op: str) -> bool:
        """Whether it is a function, control flow or a collective, as opposed to a plain op."""
        return self._router.may_span(op)

    def runs_locally(self, call: Invocation) -> bool:
        """Whether all of a call that has its final device runs on this process's own devices."""
        if call.device.backend is not None:
            return False
        return (spread := self._router.route(call).spread) is None or spread.is_local

    def _forget_function_calls(self) -> None:
        self._calls = {key: call for key, call in self._calls.items() if not call.names_functions}
        self._router.forget()

    def _forget_placements(self) -> None:
        self._forget_function_calls()
        places = {id(device) for device in self._engines}
        self._calls = {key: call for key, call in self._calls.items() if key[-1] in places}

    def _execute_across(self, call: Invocation) -> list[TensorHandle]:
        """Executes a call that involves more than one local device."""
        call, journal = pin(call, self._router.may_span(call.op)), self._journal
        if not isinstance(backend := call.device.backend, CustomDevice):
            if spread := self._router.route(call).spread:
                totals.eager_ops += 1
                run = functools.partial(spread.run, call.cancellation)
                options = spread, run, call.cancellation, journal.keeps_metadata
                return spread.execute(call, functools.partial(journal.run, *options))
            call = call._replace(inputs=self.placement_policy.bring(call))
        if backend is None:
            return call.execute_on(call.device, call.inputs)
        if journal.logs_placement:
            journal.log(call.op, call.device)
        return backend.execute(call)

    def _as_handles(
        self,
        op: str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        frozen_attrs: Hashable,
        place: Device,
    ) -> tuple[list[TensorHandle], bool]:
        """The inputs as handles, and whether they are all on `place`."""
        given = tuple([getattr(value, "dtype", None) for value in inputs])
        kinds = tuple(map(type, inputs))
        if (dtypes := self._python_dtypes.get((op, frozen_attrs, kinds, given))) is None:
            is_typed = all(own is not None for own in given)
            wanted = given if is_typed else self.python_dtypes(op, inputs, attrs)
            dtypes = [x if own is None else None for x, own in zip(wanted, given, strict=True)]
            if op not in self.library and len(self._python_dtypes) < MAX_CALLS:
                self._python_dtypes[op, frozen_attrs, kinds, given] = dtypes
        home = place if place.backend is None else self.host_device
        handles: list[TensorHandle] = []
        is_in_place = True
        try:
            for value, dtype in zip(inputs, dtypes, strict=True):
                if not isinstance(value, TensorHandle):
                    value = Literal(*snapshot(value, dtype, home), home, self)
                is_in_place &= value.device is place
                handles.append(value)
        except InvalidArgumentError as error:
            raise error.within(f"input {len(handles)} of {op}") from None
        return handles, is_in_place

    def _prepare(
        self, key: tuple[Hashable, ...], call: Invocation, body: FunctionBody | None
    ) -> Call:
        dtypes = [handle.dtype for handle in call.inputs]
        with self._lock:
            if key not in self._calls:
                if len(self._calls) >= MAX_CALLS:
                    del self._calls[next(iter(self._calls))]
                definition, engine = self.op_def(call.op), self._engines[call.device]
                self._calls[key] = Call(definition, call.attrs, dtypes, self.library, engine, body)
            return self._calls[key]


def _run_on(run: Callable[..., Sequence[Any]], handles: list[TensorHandle]) -> Sequence[Any]:
    return run(*[handle.value for handle in handles])
