"""Runs parts of a graph, keeping its variables and compiled code between runs."""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np
from google.protobuf.message import DecodeError

from tf2jax.compiler.pipeline import lower_graph
from tf2jax.compiler.program import Block
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import CancelledError, InvalidArgumentError, NotFoundError
from tf2jax.formats.tensors import as_array
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.devices import Device, JaxDevice, choose_device, local_devices
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.executable import from_xla
from tf2jax.runtime.plan import Plan
from tf2jax_protos.config_pb2 import ConfigProto

MAX_PLANS = 256

type TensorKey = str | Output
type OperationKey = str | Operation


class Session:
    """Every node runs on the session's device, which is the best one unless `device` names one.

    A node that asks for a device which does not exist is an error, unless placement is soft.
    """

    def __init__(
        self,
        graph: Graph,
        device: str | Device | JaxDevice | None = None,
        precision: str = "default",
        soft_placement: bool = False,
        config: ConfigProto | bytes | None = None,
        target: str = "",
    ) -> None:
        if target:
            raise NotFoundError(f"there is no session target {target!r}; leave it empty")
        config = parse_config(config)
        self.graph = graph
        self._devices = local_devices(dict(config.device_count))
        self._soft_placement = soft_placement or config.allow_soft_placement
        self._engine = Engine(choose_device(self._devices, device), precision, ResourceStore())
        self._requests: dict[Hashable, _Request] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session on {self.device.name}{', closed' * self._is_closed}>"

    @property
    def device(self) -> Device:
        return self._engine.device

    def list_devices(self) -> list[Device]:
        return list(self._devices)

    def close(self) -> None:
        """Frees the variables and the compiled code."""
        self._is_closed = True
        self._requests.clear()
        self._engine.resources.clear()
        self._engine.release()

    def run(
        self,
        fetches: Sequence[TensorKey],
        feeds: Mapping[TensorKey, Any] | Mapping[str, Any] | Mapping[Output, Any] | None = None,
        targets: Sequence[OperationKey] = (),
    ) -> list[Any]:
        """The fetched tensors as new NumPy arrays. `targets` run for their effects alone."""
        feeds = feeds or {}
        request = self._request(fetches, tuple(feeds), targets)
        return request(*request.convert(feeds.values()))

    def make_callable(
        self,
        fetches: Sequence[TensorKey],
        feeds: Sequence[TensorKey] = (),
        targets: Sequence[OperationKey] = (),
    ) -> Callable[..., list[Any]]:
        """`run` as a function of the feeds' values, which must be arrays of the right dtypes."""
        return self._request(fetches, feeds, targets)

    def _request(
        self,
        fetches: Sequence[TensorKey],
        feeds: Sequence[TensorKey],
        targets: Sequence[OperationKey],
    ) -> "_Request":
        if isinstance(fetches, str | Output) or isinstance(targets, str | Operation):
            raise InvalidArgumentError("fetches and targets are lists, even when there is just one")
        key = tuple(fetches), tuple(feeds), tuple(targets)
        if (request := self._requests.get(key)) is None:
            with self._lock:
                if len(self._requests) >= MAX_PLANS:
                    del self._requests[next(iter(self._requests))]
                request = self._requests.setdefault(key, _Request(self, *key))
        return request

    def _check_devices(self, operations: Collection[Operation]) -> None:
        if not self._soft_placement:
            for name, operation in {op.device: op for op in operations if op.device}.items():
                try:
                    choose_device(self._devices, name)
                except InvalidArgumentError as error:
                    raise error.within(f"node {operation.name!r}") from None


class _Request:
    """One choice of feeds, fetches and targets."""

    def __init__(
        self,
        session: Session,
        fetches: Sequence[TensorKey],
        feeds: Sequence[TensorKey],
        targets: Sequence[OperationKey],
    ) -> None:
        self._session, graph = session, session.graph
        self._fetches = [_find_tensor(graph, key) for key in fetches]
        self._feeds = [_find_tensor(graph, key) for key in feeds]
        self._targets = [_find_operation(graph, key) for key in targets]
        if not fetches and not targets:
            raise InvalidArgumentError("a run needs at least one fetch or target")
        for position, tensor in enumerate(self._feeds):
            if tensor in self._feeds[:position]:
                raise InvalidArgumentError(f"{tensor.name!r} is fed twice")
            if tensor in self._fetches and not session._soft_placement:
                raise InvalidArgumentError(f"{tensor.name!r} is both fed and fetched")
        self._dtypes = [tensor.dtype for tensor in self._feeds]
        self._is_typed = None not in self._dtypes
        self._plans: dict[Hashable, Plan] = {}
        self._lock = threading.Lock()

    def convert(self, values: Collection[Any]) -> list[Any]:
        arrays = []
        for value, tensor, dtype in zip(values, self._feeds, self._dtypes, strict=True):
            try:
                is_handle = dtype in (DType.resource, DType.variant) and not hasattr(value, "dtype")
                arrays.append(value if is_handle else as_array(value, dtype))
            except InvalidArgumentError as error:
                raise error.within(f"feed {tensor.name!r}") from None
        return arrays

    def __call__(self, *values: Any) -> list[Any]:
        session = self._session
        if session._is_closed:
            raise CancelledError("the session is closed")
        # The output of an unknown op takes the dtype of what it is fed.
        key = session.graph.version, self._is_typed or tuple([value.dtype for value in values])
        plan = self._plans.get(key) or self._plan(key, values)
        try:
            return [np.array(y) if hasattr(y, "__array__") else y for y in plan(*values)]
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error

    def _plan(self, key: Hashable, values: Sequence[Any]) -> Plan:
        session = self._session
        feeds = {
            tensor: tensor.dtype or as_dtype(value.dtype)
            for tensor, value in zip(self._feeds, values, strict=True)
        }

        def lower() -> Block:
            resources = session._engine.resources
            return lower_graph(
                session.graph.library, feeds, self._fetches, self._targets, resources
            )

        with self._lock:
            if key not in self._plans:
                session._check_devices(ancestors(self._fetches, self._targets, feeds))
                self._plans = {key: Plan(lower, session._engine)}
            return self._plans[key]


def parse_config(config: ConfigProto | bytes | None) -> ConfigProto:
    if not isinstance(config, bytes | None):
        config = config.SerializeToString()  # It may be TensorFlow's own message class.
    try:
        return ConfigProto.FromString(config or b"")
    except DecodeError:
        raise InvalidArgumentError("the config is not a serialised ConfigProto") from None


def _find_tensor(graph: Graph, key: TensorKey) -> Output:
    tensor = graph.output_by_name(key) if isinstance(key, str) else key
    if not isinstance(tensor, Output) or tensor.operation.graph is not graph:
        raise InvalidArgumentError(f"{key!r} is not a tensor of this session's graph")
    return tensor


def _find_operation(graph: Graph, key: OperationKey) -> Operation:
    operation = graph.operation_by_name(key.partition(":")[0]) if isinstance(key, str) else key
    if operation is None:
        raise NotFoundError(f"the graph has no operation {key!r}")
    if not isinstance(operation, Operation) or operation.graph is not graph:
        raise InvalidArgumentError(f"{key!r} is not an operation of this session's graph")
    return operation
