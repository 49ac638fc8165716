"""Times a call in the same way for every engine. It must not import JAX."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A region behind a host op compiles only after a few calls with the same shapes.
_WARM_UP_CALLS = 6
_FEWEST_CALLS, _MOST_CALLS = 5, 100_000


@dataclass(frozen=True)
class Timing:
    """Times are in seconds. `compile` is what the first calls took beyond a steady call each."""

    load: float
    first_call: float
    compile: float
    calls: int
    fastest: float
    p50: float
    p90: float
    p99: float
    calls_per_second: float
    resident_bytes: int  # of the whole process, after the calls
    device_peak_bytes: int | None = None


def measure(call: Callable[[], object], load: float, seconds: float, calls: int | None) -> Timing:
    """Warms up, then makes `calls` calls, or else goes on for about `seconds`."""
    import psutil

    def timed() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    warm_up = [timed() for _ in range(_WARM_UP_CALLS)]
    deadline = math.inf if calls else time.perf_counter() + seconds
    steady: list[float] = []
    while len(steady) < (calls or _MOST_CALLS) and (
        len(steady) < _FEWEST_CALLS or time.perf_counter() < deadline
    ):
        steady.append(timed())
    p50, p90, p99 = np.percentile(steady, [50, 90, 99]).tolist()
    return Timing(
        load=load,
        first_call=warm_up[0],
        compile=max(0.0, sum(warm_up) - len(warm_up) * p50),
        calls=len(steady),
        fastest=min(steady),
        p50=p50,
        p90=p90,
        p99=p99,
        calls_per_second=len(steady) / sum(steady),
        resident_bytes=psutil.Process().memory_info().rss,
    )
