"""What a context notes about the calls that it runs: placements, ops and timings."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax

from tf2jax.compiler.scope import Site
from tf2jax.errors import CancelledError
from tf2jax.graph.function import FunctionBody
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.cancellation import CancellationManager
from tf2jax_protos.config_pb2 import RunMetadata

MAX_LOGGED_CALLS = 1024

_logger = logging.getLogger("tf2jax")


class Described(Protocol):
    site: Site
    body: FunctionBody | None
    device: Device
    is_function: bool
    op_names: str


class Journal:
    """Functions always run through it; plain ops only while `watches_ops`."""

    def __init__(self, logs_placement: bool) -> None:
        self._function_ops: deque[str] = deque(maxlen=MAX_LOGGED_CALLS)
        self._metadata = RunMetadata()
        self._described: set[Described] = set()
        self._lock = threading.Lock()
        self.configure(logs_placement, keeps_metadata=False)

    def configure(self, logs_placement: bool, keeps_metadata: bool) -> None:
        self.logs_placement, self.keeps_metadata = logs_placement, keeps_metadata
        self.watches_ops = logs_placement or keeps_metadata

    def run(
        self,
        call: Described,
        run: Callable[..., Sequence[Any]],
        cancellation: CancellationManager | None,
        is_timed: bool,
        *values: Any,
    ) -> Sequence[Any]:
        if call.is_function:
            if cancellation is not None and cancellation.is_cancelled:
                raise CancelledError(f"the call of {call.site.op!r} was cancelled")
            self._function_ops.append(call.op_names)
        if self.logs_placement:
            self.log(call.site.op, call.device)
        if not is_timed:
            return run(*values)
        started, clock = time.time_ns(), time.perf_counter_ns()
        results: Sequence[Any] = jax.block_until_ready(run(*values))
        self._note(call, started // 1000, (time.perf_counter_ns() - clock) // 1000)
        return results

    def log(self, op: str, device: Device) -> None:
        _logger.info("executing %s on %s", op, device.name)

    def executed_op_names(self) -> str:
        return "".join(self._function_ops.copy())

    def take_metadata(self) -> RunMetadata:
        with self._lock:
            metadata, self._metadata = self._metadata, RunMetadata()
            self._described.clear()
        return metadata

    def _note(self, call: Described, start: int, duration: int) -> None:
        name = call.device.name
        with self._lock:
            devices = self._metadata.step_stats.dev_stats
            found = [stats for stats in devices if stats.device == name]
            (found[0] if found else devices.add(device=name)).node_stats.add(
                node_name=call.site.op,
                all_start_micros=start,
                op_end_rel_micros=duration,
                all_end_rel_micros=duration,
            )
            if call.body is not None and call not in self._described:
                self._described.add(call)
                graph_def = call.body.graph.to_graph_def()
                self._metadata.function_graphs.add(pre_optimization_graph=graph_def)
