"""A context's session on one task: the backend of that task's devices."""

import contextlib
import math
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.cluster.actors import Actor
from tf2jax.cluster.batches import Batch, Lane, RemoteRoutine, RemoteValue, take_all
from tf2jax.cluster.distributed import Seat
from tf2jax.cluster.messages import pack, unpack
from tf2jax.cluster.server_defs import Task
from tf2jax.cluster.sessions import (
    Execute,
    Pull,
    Put,
    Recipe,
    Reply,
    Snapshot,
    Step,
    for_sending,
    is_small,
    shape_of,
)
from tf2jax.dtypes import DType
from tf2jax.errors import AbortedError, CancelledError, InvalidArgumentError, UnavailableError
from tf2jax.formats.attrs import encode_attr
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.backends import DeviceBackend, DeviceValue, Invocation
from tf2jax.runtime.eager.calls import freeze
from tf2jax.runtime.eager.context import MAX_CALLS, Context
from tf2jax.runtime.eager.executor import Executor
from tf2jax.runtime.eager.functions import needed_by
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.placement import Literal, placed
from tf2jax.runtime.statistics import totals
from tf2jax_protos.graph_pb2 import FunctionDef, FunctionDefLibrary, NameAttrList


class Inline(DeviceValue):
    """A copy that is put off: the array travels with each call that uses it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.array)

    def summarize(self) -> str:
        return np.array2string(self.array)


class _Call(NamedTuple):
    routine: RemoteRoutine
    dtypes: Sequence[DType]
    functions: dict[str, Function]  # what the library had, when the recipe was written


class Link(DeviceBackend):
    def __init__(self, context: Context, task: Task, actor: Actor) -> None:
        self.task, self.actor = task, actor
        self.session = uuid.uuid4().hex
        self.devices: list[Device] = []
        self.seat: Seat | None = None
        self.dropped: deque[int] = deque()  # keys that the task may free at any time
        self.is_closed = False
        self._context = weakref.ref(context)
        self._library, self._removals = context.library, context.library.removals
        self._timeout = context.config.operation_timeout_in_ms / 1000 or math.inf
        self.loss: str | None = None  # why calls fail at once, until the next update
        self._calls: dict[Hashable, _Call] = {}
        self._transfers: dict[Hashable, RemoteRoutine] = {}
        self._lanes: weakref.WeakKeyDictionary[Executor, Lane] = weakref.WeakKeyDictionary()

    def execute(self, call: Invocation) -> list[TensorHandle]:
        context, attrs, device = call.context, call.attrs, call.device
        dtypes = [handle.dtype for handle in call.inputs]
        key = call.op, freeze(attrs) if attrs else None, id(device), *dtypes
        found = self._calls.get(key)
        if found is None or (found.functions and _is_stale(found, context.library)):
            if len(self._calls) >= MAX_CALLS:
                self._calls = {}
            found = self._calls[key] = self._describe(call, dtypes)
        check = None
        if call.cancellation is not None and found.functions:
            check = _cancellation_check(call)
        values = [handle.value for handle in call.inputs]
        inputs = [value.array if type(value) is Inline else value for value in values]
        totals.eager_ops += 1
        outputs = self._submit(context.executor, found.routine, inputs, len(found.dtypes), check)
        pairs = zip(outputs, found.dtypes, strict=True)
        return [TensorHandle(output, dtype, device, context) for output, dtype in pairs]

    def copy_in(self, handle: TensorHandle, device: Device) -> TensorHandle:
        source, context = handle.device.backend, handle.context
        if isinstance(source, Link):
            source.check_open()
        if source is not self:
            _check_movable(handle, device)
        value = self._copy_of(handle, self.devices.index(device))
        return TensorHandle(value, handle.dtype, device, context)

    def copy_out(self, handle: TensorHandle, device: Device) -> TensorHandle:
        self.check_open()
        _check_movable(handle, device)
        value = handle.value
        value.wait()
        if (array := _at_hand(value)) is None:
            array = self._call("fetch", value.key)
            # What Ray hands over lies in its shared memory, which goes with the connection.
            array = jax.tree.map(lambda x: np.array(x) if type(x) is np.ndarray else x, array)
        return TensorHandle(placed(array, device), handle.dtype, device, handle.context)

    def snapshot(self, variable: RemoteValue) -> RemoteValue:
        context = self._context()
        executor = Executor() if context is None else context.executor
        return self._submit(executor, self._transfer(Snapshot()), [variable], 1)[0]

    def clear_caches(self) -> None:
        self._calls = {}
        self._call("clear_caches")

    def run(self, steps: list[Step], recipes: Mapping[int, Recipe], stop: float) -> Reply:
        if self.is_closed:
            raise CancelledError(f"{self.task} left the context before the call was sent")
        steps, result = [*take_all(self.dropped), *steps], None
        try:
            result = self._send("run", pack((self.session, steps, recipes, stop)))
            reply: Reply = unpack(self._wait(result))
        except BaseException as error:
            self.dropped.extend(step for step in steps if isinstance(step, int))
            if result is not None and not isinstance(error, AbortedError):
                # The batch may yet run to its end, and nobody will take its outputs.
                keys = [step[0] for step in steps if not isinstance(step, int)]
                with contextlib.suppress(UnavailableError):
                    self.actor.send("abandon", self.session, keys, result)
            raise
        return reply

    def drain(self) -> None:
        for lane in list(self._lanes.values()):
            lane.drain()

    def tend(self, is_heartbeat_due: bool) -> None:
        """Frees the values that have been dropped, and the functions that have been removed."""
        if self._removals != self._library.removals:
            self._removals = self._library.removals
            calls = self._calls.copy().items()
            self._calls = {key: call for key, call in calls if not _is_stale(call, self._library)}
        if (self.dropped or is_heartbeat_due) and self.loss is None:
            self.actor.send("free", self.session, take_all(self.dropped))

    def close(self, opened: Any = None) -> None:
        self.is_closed = True
        self._calls, self._transfers = {}, {}
        with contextlib.suppress(UnavailableError):
            self.actor.send("close", self.session, opened)

    def forget(self, other: "Link") -> None:
        for recipe in list(self._transfers):
            if isinstance(recipe, Pull) and recipe.session == other.session:
                del self._transfers[recipe]

    def check_open(self) -> None:
        if self.is_closed:
            raise InvalidArgumentError(
                f"the handle is of {self.task}, which has since been replaced or removed"
            )

    def _call(self, method: str, *args: Any) -> Any:
        return self._wait(self._send(method, self.session, *args))

    def _send(self, method: str, *args: Any) -> Any:
        if self.loss is not None:
            raise UnavailableError(self.loss)
        return self.actor.send(method, *args)

    def _wait(self, result: Any) -> Any:
        try:
            return self.actor.wait(result, self._timeout)
        except UnavailableError as error:
            self.loss = f"{error.message}; once it is replaced, call update_server_def"
            raise UnavailableError(self.loss) from None

    def _submit(
        self,
        executor: Executor,
        routine: RemoteRoutine,
        inputs: Sequence[Any],
        output_count: int,
        check: Callable[[], object] | None = None,
    ) -> list[RemoteValue]:
        if executor.is_async:
            if (lane := self._lanes.get(executor)) is None:
                lane = self._lanes.setdefault(executor, Lane())
                executor.attach(lane)
            return lane.submit(self, executor, routine, inputs, output_count, check)
        if check is not None:
            check()
        batch = Batch(self)
        outputs = batch.add(routine, inputs, output_count)
        try:
            if error := batch.run():
                del outputs
                raise error
        finally:
            error = None
            batch.finish()
        return outputs

    def _copy_of(self, handle: TensorHandle, place: int) -> DeviceValue:
        executor, put = handle.context.executor, Put(place)
        if executor.is_async and type(handle._held) is Future:
            box = _Later(handle)
            return self._submit(executor, self._transfer(put), [box], 1, box.resolve)[0]
        value = handle.value
        if isinstance(value, DeviceValue):
            if (array := _at_hand(value)) is not None:
                return Inline(array)
            assert isinstance(value, RemoteValue)
            source = value.batch.link
            recipe = put if source is self else Pull(place, source.task.address, source.session)
            return self._submit(executor, self._transfer(recipe), [value], 1)[0]
        if type(handle) is Literal or is_small(value):
            return Inline(np.asarray(value))
        return self._submit(executor, self._transfer(put), [for_sending(value)], 1)[0]

    def _transfer(self, recipe: Put | Pull | Snapshot) -> RemoteRoutine:
        if (routine := self._transfers.get(recipe)) is None:
            routine = self._transfers[recipe] = RemoteRoutine(self, recipe)
        return routine

    def _describe(self, call: Invocation, dtypes: Sequence[DType]) -> _Call:
        definition, library = call.context.op_def(call.op), call.context.library
        try:
            complete = definition.complete_attrs(call.attrs, dtypes)
        except InvalidArgumentError as error:
            raise error.within(f"op {call.op}") from None
        attrs = {name: encode_attr(value) for name, value in complete.items()}
        caller = FunctionDef(node_def=[{"op": call.op, "attr": attrs}])
        _, *needed = needed_by(Function(caller, library)).values()
        functions, shipped = FunctionDefLibrary(), FunctionLibrary()
        for function in needed:
            shipped.add(function)
            if gradient := library.find_gradient(function.name):
                shipped.set_gradient(function.name, gradient.name)
        shipped.write_proto(functions)
        recipe = Execute(
            self.devices.index(call.device),
            NameAttrList(name=call.op, attr=attrs).SerializeToString(),
            dtypes,
            functions.SerializeToString(),
        )
        versions = {function.name: function for function in needed}
        return _Call(RemoteRoutine(self, recipe), definition.output_dtypes(complete), versions)


class _Later:
    """A local tensor that is still being computed. It is sent as its value."""

    def __init__(self, handle: TensorHandle) -> None:
        self._handle, self._value = handle, None

    def resolve(self) -> None:
        self._value = for_sending(self._handle.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _same, (self._value,)


def _same(value: Any) -> Any:
    return value


def _check_movable(handle: TensorHandle, device: Device) -> None:
    if handle.dtype is DType.resource:
        raise InvalidArgumentError(
            f"a resource on {handle.device.name} cannot move to {device.name}; copy its value"
        )


def _at_hand(value: DeviceValue) -> np.ndarray | None:
    if isinstance(value, RemoteValue):
        return value.preview
    assert isinstance(value, Inline)
    return value.array


def _is_stale(call: _Call, library: FunctionLibrary) -> bool:
    """One that the task could not prepare may have lacked a function that is there now."""
    if call.routine.has_failed:
        return True
    return any(library.find(name) is not function for name, function in call.functions.items())


def _cancellation_check(call: Invocation) -> Callable[[], None]:
    op, manager = call.op, call.cancellation

    def check() -> None:
        if manager is not None and manager.is_cancelled:
            raise CancelledError(f"the call of {op!r} was cancelled")

    return check
