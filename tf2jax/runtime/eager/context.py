"""Executes ops and registered functions as they are called."""

import enum
import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.formats.tensors import as_array
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.messages import parse
from tf2jax.ops.resources import ANONYMOUS, OP_STATE, ResourceStore
from tf2jax.runtime.devices import Device, JaxDevice, choose_device, local_devices
from tf2jax.runtime.eager.calls import Call, freeze
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.executor import Executor
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.engine import Engine
from tf2jax_protos.config_pb2 import ConfigProto

MAX_CALLS = 4096

_logger = logging.getLogger("tf2jax")


class PlacementPolicy(enum.Enum):
    """What happens to an input that is on another device than its op."""

    EXPLICIT = 0  # an error
    WARN = 1  # copied, with a logged warning
    SILENT = 2  # copied
    SILENT_FOR_INT32 = 3  # copied if it is int32, and an error otherwise


class _PerThread(threading.local):
    executor: Executor | None = None
    policy: PlacementPolicy | None = None


class Context(ExecutionContext[TensorHandle]):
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
        config = parse(ConfigProto, config or b"")
        self.library = FunctionLibrary()
        self.soft_placement = config.allow_soft_placement
        self.log_placement = config.log_device_placement
        self._resources = ResourceStore()
        self._devices = local_devices(dict(config.device_count))
        self._engines = {item: Engine(item, precision, self._resources) for item in self._devices}
        self.device = choose_device(self._devices, device)
        self._executor, self._policy = Executor(is_async), placement_policy
        self._thread = _PerThread()
        self._calls: dict[Hashable, Call] = {}
        self._function_counts: Counter[str] = Counter()
        self._removal_notifiers: dict[str, list[Callable[[], None]]] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<Context on {self.device.name} with {len(self.library)} functions>"

    def list_devices(self) -> list[Device]:
        return list(self._devices)

    @property
    def executor(self) -> Executor:
        """This thread's executor. Assigning one affects this thread alone."""
        return self._thread.executor or self._executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        self._thread.executor = executor

    @property
    def placement_policy(self) -> PlacementPolicy:
        """This thread's policy. Assigning one affects this thread alone."""
        return self._thread.policy or self._policy

    @placement_policy.setter
    def placement_policy(self, policy: PlacementPolicy) -> None:
        self._thread.policy = policy

    def async_wait(self) -> None:
        self.executor.wait()

    def clear_caches(self) -> None:
        """Drops compiled code, and restarts the sequences of seeded random ops."""
        with self._lock:
            self._calls = {}
            self._resources.clear(OP_STATE)

    def constant(
        self, value: Any, dtype: DType | None = None, *, device: str | None = None
    ) -> TensorHandle:
        place = self._find_device(device) if device else self.device
        if isinstance(value, TensorHandle) and dtype in (None, value.dtype):
            return self.copy_to_device(value, place.name)
        if not (isinstance(value, jax.Array) and dtype in (None, as_dtype(value.dtype))):
            value = np.array(as_array(value, dtype))
        return TensorHandle(_placed(value, place), dtype or as_dtype(value.dtype), place)

    def variable(self, value: Any, *, device: str | None = None) -> TensorHandle:
        """The handle of a new variable that holds `value`."""
        initial = self.constant(value, device=device)
        attrs = {"dtype": initial.dtype, "shape": initial.shape, "shared_name": ANONYMOUS}
        [handle] = self.execute("VarHandleOp", [], attrs, device=device)
        self.execute("AssignVariableOp", [handle, initial])
        return handle

    def copy_to_device(self, handle: TensorHandle, device: str) -> TensorHandle:
        place = self._find_device(device)
        return TensorHandle(_placed(handle.value, place), handle.dtype, place)

    def execute(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
    ) -> list[TensorHandle]:
        place = self._find_device(device) if device else self.device
        key: list[Hashable] = [op, freeze(attrs) if attrs else None]
        for handle in inputs:
            if type(handle) is not TensorHandle or handle.device is not place:
                inputs, place = self._gather(op, inputs, attrs or {}, place if device else None)
                key[2:] = [handle.dtype for handle in inputs]
                break
            key.append(handle.dtype)
        key.append(id(place))
        call = self._calls.get(tuple(key)) or self._prepare(tuple(key), op, inputs, attrs, place)
        if self.log_placement:
            _logger.info("executing %s on %s", op, place.name)
        dtypes = call.site.output_dtypes
        executor = self._thread.executor or self._executor
        if executor.is_async:
            held = list(inputs)
            results: Sequence[Any] = executor.submit(
                lambda: call(*[handle.value for handle in held]), len(dtypes)
            )
        else:
            results = call(*[handle.value for handle in inputs])
        if len(dtypes) == 1:
            return [TensorHandle(results[0], dtypes[0], place)]
        return [TensorHandle(y, dtype, place) for y, dtype in zip(results, dtypes, strict=True)]

    def add_function(self, function: Function) -> None:
        """Registers a function and those it calls. Each add of it needs its own removal."""
        stamped = function.copy()
        stamped.set_attr("_construction_context", "kEagerRuntime")
        with self._lock, self.library.transaction():
            for callee in function.dependencies():
                if callee.name not in self.library:
                    self.library.add(callee)
            self.library.add(stamped)
            self._function_counts[function.name] += 1

    def add_function_def(self, function_def: Any) -> None:
        self.add_function(Function.from_function_def(function_def))

    def has_function(self, name: str) -> bool:
        return name in self.library

    def get_function(self, name: str) -> Function:
        if (function := self.library.find(name)) is None:
            raise NotFoundError(f"no function {name!r} is registered")
        return function.copy()

    def add_removal_notifier(self, name: str, notifier: Callable[[], None]) -> None:
        """`notifier` is called once, when the function's last registration is removed."""
        with self._lock:
            self.get_function(name)
            self._removal_notifiers.setdefault(name, []).append(notifier)

    def remove_function(self, name: str) -> None:
        with self._lock:
            self._function_counts[name] -= 1
            if self._function_counts[name] > 0:
                return
            del self._function_counts[name]
            self.library.remove(name)
            self._calls = {}
            notifiers = self._removal_notifiers.pop(name, [])
        for notifier in notifiers:
            notifier()

    def _find_device(self, name: str) -> Device:
        try:
            return choose_device(self._devices, name)
        except InvalidArgumentError:
            self.device.matches(name)  # A malformed name is an error even so.
            if self.soft_placement:
                return self.device
            raise

    def _gather(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any], place: Device | None
    ) -> tuple[list[TensorHandle], Device]:
        """The inputs as handles on the op's device, which by default is that of its resources."""
        handles = [x for x in inputs if isinstance(x, TensorHandle)]
        resources = [x.device for x in handles if x.dtype is DType.resource]
        place = place or self._find_device(resources[0].name if resources else self.device.name)
        is_typed = all(hasattr(value, "dtype") for value in inputs)
        dtypes = [None] * len(inputs) if is_typed else self.python_dtypes(op, inputs, attrs)
        gathered = []
        for index, (value, dtype) in enumerate(zip(inputs, dtypes, strict=True)):
            try:
                if not isinstance(value, TensorHandle):
                    value = self._wrap(value, None if hasattr(value, "dtype") else dtype, place)
                elif value.device is not place:
                    self._check_copy(op, value, place)
                    value = self.copy_to_device(value, place.name)
            except InvalidArgumentError as error:
                raise error.within(f"input {index} of {op}") from None
            gathered.append(value)
        return gathered, place

    def _wrap(self, value: Any, dtype: DType | None, place: Device) -> TensorHandle:
        # It stays on the host, since the op may need it there, and XLA copies it if not.
        value = (
            _placed(value, place)
            if isinstance(value, jax.Array)
            else np.array(as_array(value, dtype))
        )
        return TensorHandle(value, dtype or as_dtype(value.dtype), place)

    def _check_copy(self, op: str, handle: TensorHandle, place: Device) -> None:
        policy = self.placement_policy
        if handle.device.name == place.name or policy is PlacementPolicy.SILENT:
            return
        if policy is PlacementPolicy.WARN:
            _logger.warning("copying an input of %s from %s to %s", op, handle.device, place)
        elif policy is PlacementPolicy.EXPLICIT or handle.dtype is not DType.int32:
            raise InvalidArgumentError(
                f"it is on {handle.device.name}, but the op runs on {place.name}; "
                "copy it with copy_to_device, or choose PlacementPolicy.SILENT"
            )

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


def _placed(value: Any, device: Device) -> Any:
    """A numeric value in the device's memory. NumPy arrays are already in a CPU's."""
    is_array = isinstance(value, np.ndarray) and value.dtype != object
    if isinstance(value, jax.Array) or (is_array and device.type != "CPU"):
        with jax.enable_x64(True):
            return jax.device_put(value, device.jax_device)
    return value
