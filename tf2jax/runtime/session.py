"""Runs parts of a graph, keeping its variables and compiled code between runs."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.graph.messages import parse
from tf2jax.limits import time_limit
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.devices import Device, JaxDevice, choose_device, local_devices
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.partial_run import PartialRun
from tf2jax.runtime.planner import Planner
from tf2jax.runtime.requests import Request
from tf2jax_protos.config_pb2 import ConfigProto

MAX_REQUESTS = 256

type Devices = str | Device | JaxDevice | Sequence[str | Device | JaxDevice] | None
type Tensors = Sequence[str | Output]
type Operations = Sequence[str | Operation]


class Session:
    """A node runs on the device that it names, or else on `device`, by default the best one.

    A node that asks for a device which does not exist is an error, unless placement is soft.
    Nodes added to the graph later can run too. Given several, `device` splits batches over them.
    """

    def __init__(
        self,
        graph: Graph,
        device: Devices = None,
        precision: str = "default",
        soft_placement: bool = False,
        config: ConfigProto | bytes | None = None,
        target: str = "",
    ) -> None:
        if target:
            raise NotFoundError(f"there is no session target {target!r}; leave it empty")
        config = parse(ConfigProto, config or b"")
        self.graph = graph
        self._devices = local_devices(dict(config.device_count))
        self._soft_placement = soft_placement or config.allow_soft_placement
        wanted = device if isinstance(device, list | tuple) else [device]
        if not (chosen := [choose_device(self._devices, each) for each in wanted]):
            raise InvalidArgumentError("the list of devices is empty")
        self._engine = Engine(chosen[0], precision, ResourceStore(), self._devices, config)
        self._engine.split_batches(chosen)
        self._planner = Planner(self._engine, self._devices, self._soft_placement)
        self._new_request = functools.partial(Request, graph, self._planner)
        self._requests: dict[Hashable, Request] = {}
        self._held_requests: weakref.WeakSet[Request] = weakref.WeakSet()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session on {self.device.name}{', closed' * self._engine.is_closed}>"

    @property
    def device(self) -> Device:
        return self._engine.device

    @property
    def precision(self) -> str:
        return self._engine.target.precision

    @property
    def resources(self) -> ResourceStore:
        return self._engine.resources

    @property
    def engine(self) -> Engine:
        return self._engine

    def list_devices(self) -> list[Device]:
        return list(self._devices)

    def confine(self, *, to_type: bool = False) -> Self:
        """Has nodes ignore every device but the session's, or with `to_type` those of its type."""
        like = [each for each in self._devices if each.type == self.device.type]
        self._planner.usable = like if to_type else [self.device]
        self._requests.clear()
        return self

    def close(self) -> None:
        """Frees the variables and the compiled code."""
        self._engine.close()
        with self._lock:
            for request in self._held_requests:
                request.release()
        self._requests.clear()

    def reset(self, container: str | None = None) -> None:
        """Forgets the variables and tables of one container, or of all."""
        self._engine.resources.clear(container)
        self._requests.clear()

    def run(
        self,
        fetches: Tensors,
        feeds: Mapping[Any, Any] | None = None,
        targets: Operations = (),
        *,
        timeout: float | None = None,
    ) -> list[Any]:
        """The fetched tensors as new NumPy arrays. `targets` run for their effects alone.

        `timeout` is in seconds; see `tf2jax.time_limit`.
        """
        if timeout is not None:
            with time_limit(timeout):
                return self.run(fetches, feeds, targets)
        feeds = feeds or {}
        request = self._request(fetches, tuple(feeds), targets)
        return request(*request.convert(feeds.values()))

    def make_callable(
        self,
        fetches: Tensors,
        feeds: Tensors = (),
        targets: Operations = (),
        *,
        converts: bool = True,
    ) -> Callable[..., list[Any]]:
        """`run` as a function of the feeds' values.

        Without `converts` nothing checks them, so they must be arrays of exactly the right dtypes.
        """
        request, count = self._request(fetches, feeds, targets), len(feeds)

        def run(*values: Any) -> list[Any]:
            if len(values) != count:
                raise InvalidArgumentError(f"expected {count} values to feed, not {len(values)}")
            return request(*request.convert(values))

        return run if converts else request

    def partial_run_setup(
        self, fetches: Tensors, feeds: Tensors = (), targets: Operations = ()
    ) -> PartialRun:
        return PartialRun(self.graph, self._new_request, *self._resolve(fetches, feeds, targets))

    def _request(self, fetches: Tensors, feeds: Tensors, targets: Operations) -> Request:
        if isinstance(fetches, str | Output) or isinstance(targets, str | Operation):
            raise InvalidArgumentError("fetches and targets are lists, even when there is just one")
        key = tuple(fetches), tuple(feeds), tuple(targets)
        if (request := self._requests.get(key)) is None:
            with self._lock:
                if len(self._requests) >= MAX_REQUESTS:
                    del self._requests[next(iter(self._requests))]
                request = self._requests.setdefault(key, self._new_request(*self._resolve(*key)))
                self._held_requests.add(request)
        return request

    def _resolve(
        self, fetches: Tensors, feeds: Tensors, targets: Operations
    ) -> tuple[list[Output], list[Output], list[Operation]]:
        if not fetches and not targets:
            raise InvalidArgumentError("a run needs at least one fetch or target")
        fetched, fed = list(map(self.graph.as_output, fetches)), []
        for tensor in map(self.graph.as_output, feeds):
            if tensor in fed:
                raise InvalidArgumentError(f"{tensor.name!r} is fed twice")
            if tensor in fetched and not self._soft_placement:
                raise InvalidArgumentError(f"{tensor.name!r} is both fed and fetched")
            fed.append(tensor)
        names = [key.partition(":")[0] if isinstance(key, str) else key for key in targets]
        return fetched, fed, list(map(self.graph.as_operation, names))
