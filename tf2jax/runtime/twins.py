"""A region's executable for one set of shapes, and the twins that take over when it will not do.

One twin runs loops that outlast their fuel. The other convolves without tiles, in which a NaN or
an infinity would spread. Each is compiled when it is first needed.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.runtime.executable import Executable
from tf2jax.runtime.long_loops import OutOfFuel, run_watched
from tf2jax.runtime.region_tracing import RegionTracer

type Runner = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


def compile_with_twins(
    tracer: RegionTracer,
    inputs: Sequence[Any],
    arrays: Sequence[Any],
    weight_count: int,
    finish: Callable[..., list[Any]],
) -> Runner:
    """`finish` takes the inputs and the parts of an `Outcome`, and may raise `OutOfFuel`."""
    constants = tracer.constants()
    executable = tracer.build(inputs, arrays)
    is_tiled = executable.needs_finite_values
    fed = len(arrays) - weight_count
    twins: dict[bool, Executable] = {}
    lock = threading.Lock()
    runs_long = False

    def twin(inputs: Sequence[Any], arrays: Sequence[Any], can_refuel: bool) -> Executable:
        with lock:
            if can_refuel not in twins:
                twins[can_refuel] = tracer.build(inputs, arrays, can_refuel, not is_tiled)
            return twins[can_refuel]

    def run(inputs: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
        nonlocal runs_long
        if not runs_long:
            result = executable(*arrays, *constants)
            if is_tiled and not are_finite([arrays[:fed], result]):
                result = twin(inputs, arrays, False)(*arrays, *constants)
            try:
                return result if type(result) is list else finish(inputs, *result)
            except OutOfFuel:
                pass
        result, runs_long = run_watched(twin(inputs, arrays, True), [*arrays, *constants])
        return result if type(result) is list else finish(inputs, *result)

    return run


def are_finite(values: Any) -> bool:
    floats = (x for x in jax.tree.leaves(values) if getattr(x, "dtype", None) == np.float32)
    return all(np.isfinite(np.asarray(x)).all() for x in floats)
