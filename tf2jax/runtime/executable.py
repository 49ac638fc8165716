"""One region, compiled for one set of shapes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax.errors import Code, Error, InternalError, UnimplementedError
from tf2jax.runtime.engine import Engine
from tf2jax_kernels.arrays import is_traced
from tf2jax_kernels.options import compiler_options
from tf2jax_kernels.target import targeting


class Executable:
    """Compiles a function from arrays to a flat list of values.

    Results that tracing already knows, and those that are just an argument, bypass XLA.
    """

    def __init__(
        self, function: Callable[..., Sequence[Any]], arguments: Sequence[Any], engine: Engine
    ) -> None:
        self._known: list[Any] = []
        self._forwarded: list[tuple[int, int]] = []
        self._computed: list[int] = []

        def region(*tracers: Any) -> list[Any]:
            positions = {id(tracer): position for position, tracer in enumerate(tracers)}
            results = function(*tracers)
            for index, result in enumerate(results):
                self._known.append(None if is_traced(result) else result)
                if id(result) in positions:
                    self._forwarded.append((index, positions[id(result)]))
                elif is_traced(result):
                    self._computed.append(index)
            return [results[index] for index in self._computed]

        sharding = engine.sharding
        layouts = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding) for x in arguments]
        self._compiled: Callable[..., list[Any]] = lambda *arguments: []
        try:
            with targeting(engine.target), np.errstate(all="ignore"):
                traced = jax.jit(region, out_shardings=sharding).trace(*layouts)
                if self._computed:
                    self._compiled = traced.lower().compile(compiler_options(engine.target))
        except NotImplementedError as error:
            raise UnimplementedError(str(error)) from error
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        self._is_direct = len(self._computed) == len(self._known)

    def __call__(self, *arguments: Any) -> list[Any]:
        try:
            computed = self._compiled(*arguments)
        except jax.errors.JaxRuntimeError as error:
            raise from_xla(error) from error
        if self._is_direct:
            return computed
        results = self._known.copy()
        for index, result in zip(self._computed, computed, strict=True):
            results[index] = result
        for index, position in self._forwarded:
            results[index] = arguments[position]
        return results


def from_xla(error: Exception) -> Error:
    """XLA's messages begin with a status code."""
    code = Code.__members__.get(str(error).partition(":")[0])
    return Error.from_code(code, str(error)) if code else InternalError(str(error))
