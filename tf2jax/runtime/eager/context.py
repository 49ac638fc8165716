"""Executes ops and registered functions as they are called."""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.graph.messages import parse
from tf2jax.ops.resources import ANONYMOUS, OP_STATE, ResourceStore
from tf2jax.runtime.devices import Device, JaxDevice, choose_device, local_devices
from tf2jax.runtime.eager.calls import Call, freeze
from tf2jax.runtime.eager.cancellation import CancellationManager
from tf2jax.runtime.eager.dlpack import read_dlpack
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.executor import Executor
from tf2jax.runtime.eager.functions import FunctionRegistry
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.journal import Journal
from tf2jax.runtime.eager.op import Op
from tf2jax.runtime.eager.placement import PlacementPolicy, placed, snapshot
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.statistics import totals
from tf2jax_protos.config_pb2 import ConfigProto, RunMetadata

MAX_CALLS = 4096
_RESOURCE = DType.resource


class _PerThread(threading.local):
    executor: Executor | None = None
    policy: PlacementPolicy | None = None
    steps: tuple[Any, ...] = ()


class Context(FunctionRegistry, ExecutionContext[TensorHandle]):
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
        super().__init__()
        self._config = config = parse(ConfigProto, config or b"", copy=bool(config))
        self.soft_placement = config.allow_soft_placement
        self._journal = Journal(config.log_device_placement)
        self._precision, self.resources = precision, ResourceStore()
        self._adopt(local_devices(dict(config.device_count)))
        self.device = choose_device(self._devices, device)
        self._executor, self._policy = Executor(is_async), placement_policy
        self._executors = weakref.WeakSet([self._executor])
        self._thread = _PerThread()
        self._step_numbers = itertools.count()
        self._calls: dict[Hashable, Call] = {}
        self._python_dtypes: dict[Hashable, list[DType | None]] = {}

    def __repr__(self) -> str:
        return f"<Context on {self.device.name} with {len(self.library)} functions>"

    def list_devices(self) -> list[Device]:
        return list(self._devices)

    def set_logical_cpu_devices(self, count: int) -> None:
        """Adds CPU devices until there are `count`. Handles may be on any, so none is removed."""
        cpus = [device for device in self._devices if device.type == "CPU"]
        if count < len(cpus):
            raise InvalidArgumentError(f"there are {len(cpus)} CPUs already, and none can go")
        added = local_devices({"CPU": count})[len(cpus) : count]
        self._adopt([*cpus, *added, *self._devices[len(cpus) :]])

    @property
    def executor(self) -> Executor:
        """This thread's executor. Assigning one affects this thread alone."""
        return self._thread.executor or self._executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        with self._lock:
            self._executors.add(executor)
        self._thread.executor = executor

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
        if errors:
            raise errors[0]

    def clear_caches(self) -> None:
        """Drops compiled code, and restarts the sequences of seeded random ops."""
        self.executor.drain()
        with self._lock:
            self._calls = {}
            self.epoch += 1
            self.resources.clear(OP_STATE)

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
        self, value: Any, dtype: DType | None = None, *, device: str | None = None
    ) -> TensorHandle:
        place = self._find_device(device) if device else self.device
        dtype = None if dtype is None else as_dtype(dtype)
        if isinstance(value, TensorHandle) and dtype in (None, value.dtype):
            return self.copy_to_device(value, place)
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

    def variable(self, value: Any, *, device: str | None = None) -> TensorHandle:
        """The handle of a new variable that holds `value`."""
        initial = self.constant(value, device=device)
        attrs = {"dtype": initial.dtype, "shape": initial.shape, "shared_name": ANONYMOUS}
        [handle] = self.execute("VarHandleOp", [], attrs, device=device)
        self.execute("AssignVariableOp", [handle, initial])
        return handle

    def copy_to_device(self, handle: TensorHandle, device: str | Device) -> TensorHandle:
        place = self._find_device(device)
        return TensorHandle(placed(handle.value, place), handle.dtype, place, self)

    def new_op(self, name: str, device: str = "") -> Op:
        return Op(self, name, device)

    def execute(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
        cancellation: CancellationManager | None = None,
    ) -> list[TensorHandle]:
        place = self._find_device(device) if device else self.device
        key: list[Hashable] = [op, freeze(attrs) if attrs else None]
        for handle in inputs:
            if type(handle) is not TensorHandle or handle.device is not place:
                inputs, place = self._gather(op, inputs, attrs or {}, key[1], place)
                key[2:] = [handle.dtype for handle in inputs]
                break
            key.append(handle.dtype)
        key.append(id(place))
        call = self._calls.get(tuple(key)) or self._prepare(tuple(key), op, inputs, attrs, place)
        totals.eager_ops += 1
        run, journal = call.run, self._journal
        if call.is_function or journal.watches_ops:
            run = functools.partial(journal.run, call, cancellation, journal.keeps_metadata)
        dtypes = call.site.output_dtypes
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

    def _forget_function_calls(self) -> None:
        self._calls = {key: call for key, call in self._calls.items() if not call.names_functions}

    def _adopt(self, devices: list[Device]) -> None:
        self._engines = {
            device: Engine(device, self._precision, self.resources, devices, self._config)
            for device in devices
        }
        self._devices = devices
        self._devices_by_name: dict[str | Device, Device] = {}

    def _find_device(self, name: str | Device) -> Device:
        if found := self._devices_by_name.get(name):
            return found
        try:
            return self._devices_by_name.setdefault(name, choose_device(self._devices, name))
        except InvalidArgumentError:
            if isinstance(name, str):
                self.device.matches(name)  # A malformed name is an error even so.
            if self.soft_placement:
                return self.device
            raise

    def _gather(
        self,
        op: str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        frozen_attrs: Hashable,
        place: Device,
    ) -> tuple[list[TensorHandle], Device]:
        """The inputs as handles on the op's device. As in TensorFlow, a resource decides that."""
        given = tuple([getattr(value, "dtype", None) for value in inputs])
        kinds = tuple(map(type, inputs))
        if (dtypes := self._python_dtypes.get((op, frozen_attrs, kinds, given))) is None:
            is_typed = all(own is not None for own in given)
            wanted = given if is_typed else self.python_dtypes(op, inputs, attrs)
            dtypes = [x if own is None else None for x, own in zip(wanted, given, strict=True)]
            if op not in self.library and len(self._python_dtypes) < MAX_CALLS:
                self._python_dtypes[op, frozen_attrs, kinds, given] = dtypes
        for value, dtype in zip(inputs, given, strict=True):
            if dtype is _RESOURCE and type(value) is TensorHandle:
                place = self._find_device(value.device)
                break
        gathered: list[TensorHandle] = []
        try:
            for value, dtype in zip(inputs, dtypes, strict=True):
                if not isinstance(value, TensorHandle):
                    value = TensorHandle(*snapshot(value, dtype, place), place, self)
                elif value.device is not place:
                    self.placement_policy.check_copy(op, value, place)
                    value = self.copy_to_device(value, place)
                gathered.append(value)
        except InvalidArgumentError as error:
            raise error.within(f"input {len(gathered)} of {op}") from None
        return gathered, place

    def _prepare(
        self,
        key: Hashable,
        op: str,
        inputs: Sequence[TensorHandle],
        attrs: Mapping[str, Any] | None,
        place: Device,
    ) -> Call:
        dtypes = [handle.dtype for handle in inputs]
        with self._lock:
            if key not in self._calls:
                if len(self._calls) >= MAX_CALLS:
                    del self._calls[next(iter(self._calls))]
                definition, engine = self.op_def(op), self._engines[place]
                self._calls[key] = Call(definition, attrs or {}, dtypes, self.library, engine)
            return self._calls[key]


def _run_on(run: Callable[..., Sequence[Any]], handles: list[TensorHandle]) -> Sequence[Any]:
    return run(*[handle.value for handle in handles])
