"""Totals for the whole process: plain numbers that cost the hot paths next to nothing."""

from dataclasses import dataclass


@dataclass(slots=True)
class Totals:
    compiles: int = 0
    compile_seconds: float = 0.0
    executable_cache_hits: int = 0
    executable_cache_misses: int = 0
    runs: int = 0
    run_seconds: float = 0.0
    eager_ops: int = 0


totals = Totals()
