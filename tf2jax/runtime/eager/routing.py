"""Finds out whether an eager call needs several devices, and runs those that do."""

import contextlib
import functools
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax.compiler.calls import CALLS
from tf2jax.compiler.evaluator import Function, to_host
from tf2jax.compiler.passes import apply_part_passes, apply_passes
from tf2jax.compiler.scope import Site
from tf2jax.dtypes import DType
from tf2jax.errors import CancelledError
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Graph
from tf2jax.limits import exhaustion_errors
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.backends import Invocation
from tf2jax.runtime.eager.calls import MAX_CALLS, freeze, resolve_call
from tf2jax.runtime.eager.cancellation import CancellationManager
from tf2jax.runtime.eager.functions import needed_by
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.placement import placed
from tf2jax.runtime.multi_device.layout import Layout, lay_out_function
from tf2jax.runtime.multi_device.operations import CASES, IFS, WHILES
from tf2jax.runtime.multi_device.placer import Directory
from tf2jax.runtime.multi_device.rendezvous import HostMember, Rendezvous
from tf2jax.runtime.multi_device.spread import Spreader
from tf2jax.runtime.multi_device.teams import in_team

DIRECT_COLLECTIVES = "direct collectives"
"""Under this key of a context's extensions, a cluster offers collectives that bypass this host."""

_MAY_SPAN = COLLECTIVES.union(CALLS, CASES, IFS, WHILES)


class Route(NamedTuple):
    """With no `spread` the call stays on its device, as `body` if it is of a function."""

    body: FunctionBody | None = None
    spread: "SpreadCall | None" = None


_DIRECT = Route()


class Router:
    """One for each context."""

    def __init__(self, library: FunctionLibrary, lock: "threading.RLock") -> None:
        self._library, self._lock, self._rendezvous = library, lock, Rendezvous()
        self._routes: dict[Hashable, Route] = {}
        self._parts: set[str] = set()

    def may_span(self, op: str) -> bool:
        return op in _MAY_SPAN or op in self._library

    def forget(self) -> None:
        self._routes, parts, self._parts = {}, self._parts, set()
        for name in parts:
            if name in self._library:
                self._library.remove(name)

    def route(self, call: Invocation) -> Route:
        if not self.may_span(call.op):
            return _DIRECT
        kinds = [x.device if x.dtype is DType.resource else x.dtype for x in call.inputs]
        key = call.op, freeze(call.attrs) if call.attrs else None, call.device, *kinds
        if (route := self._routes.get(key)) is None:
            with self._lock:
                if len(self._routes) >= MAX_CALLS:
                    self._routes = {}
                route = self._routes[key] = self._routes.get(key) or self._find(call)
        return route

    @exhaustion_errors()
    def _find(self, call: Invocation) -> Route:
        context, device = call.context, call.device
        dtypes = [handle.dtype for handle in call.inputs]
        site, reference, body = resolve_call(
            context.op_def(call.op), call.attrs, dtypes, self._library
        )
        devices = context.list_devices()
        # Alone, a process runs functions that were saved for machines that it is not among.
        is_strict = not context.soft_placement and any(each.backend for each in devices)
        directory = Directory(devices, is_strict)
        places = [_home(call, handle) for handle in call.inputs]
        home = context.engine_on(device if device.backend is None else context.host_device)
        setting = home.setting._replace(device=device.name)

        def lay_out(body: FunctionBody, prefix: str = f"{site.name}/") -> Layout:
            return lay_out_function(body, places, device, directory, prefix)

        if body is None:
            passed, name, layout = None, "", lay_out(_as_body(site, self._library), "")
        else:
            name = reference.name
            passed = apply_passes(body, setting, name, lambda each: lay_out(each).device_names())
            layout = lay_out(passed)
        if layout.only_device == device and set(places) <= {device}:
            passed = passed and apply_part_passes(passed, setting, name)
            if device.backend is None or passed is body:
                return Route(passed)
            layout, name = lay_out(passed) if passed else layout, ""  # No pass is left to run.
        spreader = _TaskSpreader(call, self, home, self._rendezvous, name or None)
        return Route(spread=SpreadCall(site, passed, layout, spreader, device))

    def hold(self, functions: Sequence[Any]) -> None:
        """Puts a part, and what it calls, where backends look for functions."""
        for function in functions:
            if function.name not in self._library:
                self._library.add(function)
                self._parts.add(function.name)


def _home(call: Invocation, handle: TensorHandle) -> Device:
    if handle.dtype is not DType.resource:
        return call.device
    return handle.device if handle.is_packed else call.context.find_device(handle.device)


def _as_body(site: Site, library: FunctionLibrary) -> FunctionBody:
    assert site.op_def is not None
    graph = Graph(library)
    inputs = [
        graph.add_operation("Placeholder", attrs={"dtype": dtype}).outputs[0]
        for dtype in site.op_def.input_dtypes(site.attrs)
    ]
    operation = graph.add_operation(site.op, site.name, inputs, site.attrs)
    return FunctionBody(graph, inputs, operation.outputs, [operation])


class _TaskSpreader(Spreader):
    """A tensor that is not in this process's memory passes between steps as its handle."""

    def __init__(self, call: Invocation, router: Router, *arguments: Any) -> None:
        super().__init__(call.context.engine_on, *arguments)
        self.context, self._router = call.context, router
        self.is_local = True

    def part(self, body: FunctionBody, device: Device, prefix: str) -> Function:
        if device.backend is None:
            return super().part(body, device, prefix)
        self.is_local, context = False, self.context
        function = body.graph.to_function(
            "part",
            body.inputs,
            body.outputs,
            control_outputs=body.control_outputs,
            append_hash=True,
        )
        needed = list(needed_by(function).values())

        def run(*values: Any) -> Sequence[Any]:
            assert device.backend is not None
            inputs = [
                context.copy_to_device(self.as_handle(value, tensor.dtype), device)
                for value, tensor in zip(values, body.inputs, strict=True)
            ]
            self._router.hold(needed)
            call = Invocation(context, function.name, inputs, {}, device, True, None)
            return device.backend.execute(call)

        return run

    def step(self, function: Function) -> Function:
        def run(*values: Any) -> Sequence[Any]:
            with self.context.synchronously():
                return function(*values)

        return run

    def move(self, value: Any, device: Device) -> Any:
        if isinstance(value, TensorHandle):
            return self.context.copy_to_device(value, device).value
        return super().move(value, device)

    def to_host(self, value: Any, device: Device) -> Any:
        if isinstance(value, TensorHandle):
            value = value.copy_to_device(device) if value.is_packed else value
            value = value.copy_to_device(self.context.host_device).value
        return to_host(value)

    def _collective(self, site: Site, device: Device) -> Function:
        on_host = super()._collective(site, device)
        if (direct := self.context.extensions.get(DIRECT_COLLECTIVES)) is None:
            return on_host
        member = HostMember(self._rendezvous, device)
        function: Function = direct(self.context, site, device, member, on_host)
        return function

    def as_handle(self, value: Any, dtype: DType | None, device: Device | None = None) -> Any:
        if isinstance(value, TensorHandle):
            return value
        assert dtype is not None
        device = device if device and device.backend is None else self.context.host_device
        return TensorHandle(value, dtype, device, self.context)


class SpreadCall:
    """It has what a journal reads of a `Call`."""

    def __init__(
        self,
        site: Site,
        body: FunctionBody | None,
        layout: Layout,
        spreader: _TaskSpreader,
        device: Device,
    ) -> None:
        self.site, self.body, self.device = site, body, device
        self.is_function = body is not None
        self.op_names = "".join(f"{op}, " for op in layout.op_types())
        self._spreader, self._devices = spreader, layout.output_devices
        self._function = spreader.prepare(layout)
        self.is_local = spreader.is_local and not any(each.backend for each in self._devices)

    def run(self, cancellation: CancellationManager | None, *handles: TensorHandle) -> list[Any]:
        values = [x.value if x.device.backend is None else x for x in handles]
        with _cancelled_by(cancellation if self.is_function else None):
            results = self._function(*values)
        return [
            y if device.backend or isinstance(y, TensorHandle) else placed(y, device)
            for y, device in zip(results, self._devices, strict=True)
        ]

    def execute(self, call: Invocation, run: Function) -> list[TensorHandle]:
        """`run` is this call's own, as a journal wraps it."""
        context, dtypes, spreader = call.context, self.site.output_dtypes, self._spreader
        executor, function = context.executor, functools.partial(run, *call.inputs)
        if executor.is_async and self.is_local and not any(x.device.backend for x in call.inputs):
            results: Sequence[Any] = executor.submit(function, len(dtypes))
        else:
            executor.wait()
            results = function()
        handles = map(spreader.as_handle, results, dtypes, self._devices)
        return [
            y if y.device is device or y.is_packed else context.copy_to_device(y, device)
            for y, device in zip(handles, self._devices, strict=True)
        ]


@contextlib.contextmanager
def _cancelled_by(manager: CancellationManager | None) -> Iterator[None]:
    """No further step starts, and a collective stops waiting."""
    if manager is None:
        yield
        return
    token = manager.get_token()
    with in_team() as team:
        manager.register_callback(
            token, lambda: team.fail(CancelledError("the call was cancelled"))
        )
        try:
            yield
        finally:
            manager.deregister_callback(token)
