"""What a task keeps for one client, and how it runs that client's batches.

A batch is a list of steps. A step is either a key to free, or `(key, routine, inputs)`: it calls
the routine that is stored under `routine`, and stores the outputs under `key`, `key + 1` and so on.
An input is the key of a stored value, or the value itself. Keys rise from step to step.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from tf2jax.cluster.actors import Actor
from tf2jax.cluster.distributed import DIRECT_OPS, ProcessMember
from tf2jax.dtypes import DType
from tf2jax.errors import AbortedError, Error, InternalError, NotFoundError, UnavailableError
from tf2jax.formats.attrs import decode_attrs
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.op_registry import unknown_op_message
from tf2jax.limits import MAX_LIST_LENGTH, exhausted
from tf2jax.ops.groups import acting_as
from tf2jax.ops.resources import OP_STATE, ResourceStore, Variable
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.calls import Call
from tf2jax.runtime.eager.placement import placed
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.executable import from_xla
from tf2jax_protos.graph_pb2 import FunctionDefLibrary, NameAttrList

SMALL_BYTES = 1 << 14
"""A tensor of this size travels with a call or its reply, for less than a call of its own costs."""
KEYS_PER_CALL = MAX_LIST_LENGTH
_MAX_PREVIEWS = 16

type Step = int | tuple[int, int, Sequence[Any]]
type Routine = Callable[..., Sequence[Any]]


class Reply(NamedTuple):
    shapes: dict[int, tuple[int, ...]]  # of the outputs that the batch has not freed again
    previews: dict[int, np.ndarray]
    error: Error | None
    failed_from: float  # the first key that was not computed


class Recipe(Protocol):
    def prepare(self, session: "Session") -> Routine: ...


class Execute(NamedTuple):
    device: int
    op: bytes  # a NameAttrList
    dtypes: Sequence[DType]
    functions: bytes  # a FunctionDefLibrary

    def prepare(self, session: "Session") -> Routine:
        op, library = NameAttrList.FromString(self.op), FunctionLibrary()
        functions = FunctionDefLibrary.FromString(self.functions)
        for proto in functions.function:
            library.add(Function(proto))
        for pair in functions.gradient:
            library.set_gradient(pair.function_name, pair.gradient_func)
        if (definition := library.find_op_def(op.name)) is None:
            remedy = "register a custom op there with Server(..., setup=)"
            raise NotFoundError(f"{unknown_op_message(op.name)}; {remedy}")
        engine = session.engines[self.device]
        run = Call(definition, decode_attrs(op.attr), self.dtypes, library, engine).run
        return acting_as(ProcessMember())(run) if op.name in DIRECT_OPS else run


class Put(NamedTuple):
    device: int

    def prepare(self, session: "Session") -> Routine:
        device = session.engines[self.device].device
        return lambda value: [placed(value, device)]


class Pull(NamedTuple):
    """Takes a tensor from another task. Its input is a list of one key."""

    device: int
    address: str
    session: str

    def prepare(self, session: "Session") -> Routine:
        put = Put(self.device).prepare(session)
        if (source := Actor.find(self.address, f"the task at {self.address}")) is None:
            raise UnavailableError(f"the task at {self.address} has stopped")
        return lambda keys: put(source.call("fetch", self.session, *keys))


class Snapshot(NamedTuple):
    def prepare(self, session: "Session") -> Routine:
        return lambda value: [value.snapshot() if isinstance(value, Variable) else value]


class Session:
    """Without `shared` resources it is isolated, and has its own."""

    def __init__(
        self,
        devices: Sequence[Device],
        precision: str,
        shared: Sequence[ResourceStore] | None,
        keep_alive: float,
    ) -> None:
        places = zip(devices, shared or [ResourceStore() for _ in devices], strict=True)
        self.engines = [Engine(device, precision, store) for device, store in places]
        self.keep_alive, self.silence = keep_alive, 0.0
        self._values: dict[int, Any] = {}
        self._routines: dict[int, Routine] = {}

    def age(self, seconds: float) -> bool:
        """Whether the session has expired."""
        self.silence += seconds
        return 0 < self.keep_alive < self.silence

    def run(self, steps: Sequence[Step], recipes: Mapping[int, Recipe], stop: float) -> Reply:
        """After a failure, and from the key `stop` on, it only frees."""
        values, routines = self._values, self._routines
        made: dict[int, Any] = {}
        error = None
        for step in steps:
            if isinstance(step, int):
                values.pop(step, None)
                routines.pop(step, None)
                made.pop(step, None)
                continue
            key, routine, inputs = step
            if key >= stop:
                continue
            try:
                if routine not in routines:
                    routines[routine] = recipes[routine].prepare(self)
                outputs = routines[routine](*[values[x] if type(x) is int else x for x in inputs])
            except Exception as fault:
                error, stop = _as_error(fault), key
            else:
                for index, output in enumerate(outputs, key):
                    values[index] = made[index] = output
        return _reply(made, error, stop)

    def fetch(self, key: int) -> Any:
        if key not in self._values:
            raise AbortedError("the tensor has been freed, since the call that needed it timed out")
        return for_sending(self._values[key])

    def free(self, keys: Sequence[int]) -> None:
        self.run(keys, {}, 0)

    def abandon(self, calls: Collection[int]) -> None:
        self.free([key for key in list(self._values) if key - key % KEYS_PER_CALL in calls])

    def clear_caches(self) -> None:
        for engine in self.engines:
            engine.resources.clear(OP_STATE)

    def tensor_sizes(self) -> list[int]:
        """In bytes. A variable counts as its value."""
        values = [x.value if isinstance(x, Variable) else x for x in self._values.copy().values()]
        return [getattr(value, "nbytes", 0) for value in values]


def for_sending(value: Any) -> Any:
    """Pickle would copy a view with strides three times."""
    return np.asarray(value, order="C") if isinstance(value, np.ndarray | jax.Array) else value


def is_small(value: Any) -> bool:
    if not isinstance(value, np.ndarray | np.generic | jax.Array) or value.nbytes > SMALL_BYTES:
        return False
    if value.dtype != object:
        return True
    items: list[Any] = list(np.asarray(value).flat)
    return all(type(item) is bytes for item in items) and sum(map(len, items)) <= SMALL_BYTES


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if hasattr(value, "__array__") else ()


def _reply(made: Mapping[int, Any], error: Error | None, stop: float) -> Reply:
    shapes, previews = {}, {}
    for key, value in made.items():
        try:
            if isinstance(value, jax.Array):
                value.block_until_ready()
        except jax.errors.JaxRuntimeError as fault:
            error, stop = from_xla(fault), key
            break
        shapes[key] = shape_of(value)
        if len(made) - len(shapes) < _MAX_PREVIEWS and is_small(value):
            previews[key] = np.asarray(value)
    return Reply(shapes, previews, error, stop)


def _as_error(fault: Exception) -> Error:
    if isinstance(fault, Error):
        return fault.with_traceback(None)  # Its frames would keep the inputs alive.
    if isinstance(fault, MemoryError | RecursionError):
        return exhausted(fault)
    return InternalError(f"the task raised {fault!r}")
