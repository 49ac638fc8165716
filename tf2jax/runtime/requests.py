"""One choice of feeds, fetches and targets in a graph, as a function of the fed values."""

import threading
import time
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.compiler.evaluator import Function
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import CancelledError, InvalidArgumentError
from tf2jax.formats.tensors import as_array
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.limits import exhausted
from tf2jax.runtime.executable import from_xla
from tf2jax.runtime.planner import Planner
from tf2jax.runtime.statistics import totals


class Request:
    """The operations in `done` have already run."""

    def __init__(
        self,
        graph: Graph,
        planner: Planner,
        fetches: Sequence[Output],
        feeds: Sequence[Output],
        targets: Sequence[Operation],
        done: Collection[Operation] = (),
    ) -> None:
        self._graph, self._engine, self._planner = graph, planner.engine, planner
        self._fetches, self._feeds, self._targets, self._done = fetches, feeds, targets, done
        self._is_typed = all(tensor.dtype is not None for tensor in feeds)
        self._plans: dict[Hashable, Function] = {}
        self._lock = threading.Lock()

    def __call__(self, *values: Any) -> list[Any]:
        if self._engine.is_closed:
            raise CancelledError("the session is closed")
        # The output of an unknown op takes the dtype of what it is fed.
        key = self._graph.version, self._is_typed or tuple(self._dtypes(values))
        plan = self._plans.get(key) or self._plan(key, values)
        started = time.perf_counter()
        try:
            return [np.array(y) if hasattr(y, "__array__") else y for y in plan(*values)]
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        except MemoryError as error:
            raise exhausted(error) from None
        finally:
            seconds = time.perf_counter() - started
            totals.runs += 1
            totals.run_seconds += seconds

    def release(self) -> None:
        """Lets go of the compiled code and its weights, though callers may still hold this."""
        self._plans = {}

    def convert(self, values: Iterable[Any]) -> list[Any]:
        return list(map(feed_value, self._feeds, values))

    def _dtypes(self, values: Sequence[Any]) -> list[DType]:
        pairs = zip(self._feeds, values, strict=True)
        return [tensor.dtype or as_dtype(value.dtype) for tensor, value in pairs]

    def _plan(self, key: Hashable, values: Sequence[Any]) -> Function:
        dtypes = self._dtypes(values)
        run = FunctionBody(self._graph, [*self._feeds], [*self._fetches], [*self._targets])
        with self._lock:
            if key not in self._plans:
                self._plans = {key: self._planner.plan(run, dtypes, self._done)}
            return self._plans[key]


def feed_value(tensor: Output, value: Any) -> Any:
    if tensor.dtype in (DType.resource, DType.variant) and not hasattr(value, "__array__"):
        if type(value) in (bytes, str, bool, int, float, list):
            raise InvalidArgumentError(
                f"feed {tensor.name!r}: expected a {tensor.dtype} that an earlier run fetched, "
                f"not {type(value).__name__}"
            )
        return value
    try:
        return as_array(value, tensor.dtype)
    except InvalidArgumentError as error:
        raise error.within(f"feed {tensor.name!r}") from None
