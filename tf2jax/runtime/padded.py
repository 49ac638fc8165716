"""A region traced once with symbolic sizes, and compiled from that for buckets of them."""

import copy
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.compiler.padding.evaluation import evaluate
from tf2jax.compiler.padding.sizes import (
    Sizes,
    Symbols,
    Unpaddable,
    axis_sizes,
    equations,
    parameter_sizes,
    size_formulas,
    sizes_at,
    symbolic_axes,
)
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.statistics import totals

# A symbol never equals a number, so a rule's special cases for sizes 0 and 1 are not in the trace.
LEAST_SIZE = 2


class SymbolicExecutable(Executable):
    """Its arguments have symbolic shapes, so it runs only through `padded_to`."""

    _has_known_shapes = False

    def _compile(self, traced: jax.stages.Traced) -> Callable[..., list[Any]]:
        self._jaxpr = traced.jaxpr
        if self._jaxpr.effects:
            raise Unpaddable("a side effect")
        if self._engine.batch_sharding is not None:
            raise Unpaddable("a batch that is split over devices")
        return self._compiled

    def padded_to(self, bucket: Symbols) -> Callable[[Symbols], Executable | None]:
        """Compiles it. The result gives the executable for one call's sizes, if they fit."""
        if not self._computed:
            return lambda symbols: None
        started = time.perf_counter()
        code = _PaddedCode(self._jaxpr, bucket, self._engine.sharding, super()._compile)
        totals.compile_seconds += time.perf_counter() - started

        def specialise(symbols: Symbols) -> Executable | None:
            if (fit := code.fit(symbols)) is None:
                return None
            executable = copy.copy(self)
            executable._compiled = functools.partial(code.run, fit)
            return executable

        return specialise


class _Fit(NamedTuple):
    sizes: np.ndarray
    crops: list[tuple[slice, ...]]


class _PaddedCode:
    def __init__(
        self,
        jaxpr: Any,
        bucket: Symbols,
        sharding: jax.sharding.Sharding,
        compile_traced: Callable[[jax.stages.Traced], Callable[..., list[Any]]],
    ) -> None:
        axes = axis_sizes(jaxpr.jaxpr)
        others = (size for each in equations(jaxpr.jaxpr) for size in parameter_sizes(each))
        symbolic = list(dict.fromkeys([*axes, *others]))
        self._formulas = size_formulas(symbolic)
        self._limits = sizes_at(size_formulas(axes), bucket)
        shapes = [tuple(sizes_at(size_formulas(x.shape), bucket)) for x in jaxpr.in_avals]
        self._padded = [
            (at, shapes[at]) for at, x in enumerate(jaxpr.in_avals) if symbolic_axes(x.shape)
        ]
        self._cropped = {
            at: size_formulas(y.shape)
            for at, y in enumerate(jaxpr.out_avals)
            if symbolic_axes(y.shape)
        }

        def padded_region(values: jax.Array, *arguments: Any) -> list[Any]:
            return evaluate(jaxpr, Sizes(bucket, symbolic, values), *arguments)

        layout = functools.partial(jax.ShapeDtypeStruct, sharding=sharding)
        layouts = map(layout, shapes, (x.dtype for x in jaxpr.in_avals))
        function = jax.jit(padded_region, out_shardings=sharding)
        self._compiled = compile_traced(
            function.trace(layout((len(symbolic),), np.int64), *layouts)
        )

    def fit(self, symbols: Symbols) -> _Fit | None:
        """A size that falls as a symbol grows, such as 512 - n, would outgrow its padding."""
        sizes = sizes_at(self._formulas, symbols)
        if not all(LEAST_SIZE <= n <= most for n, most in zip(sizes, self._limits, strict=False)):
            return None
        crops = [tuple(map(slice, sizes_at(shape, symbols))) for shape in self._cropped.values()]
        return _Fit(np.array(sizes, np.int64), crops)

    def run(self, fit: _Fit, *arguments: Any) -> list[Any]:
        padded = list(arguments)
        for at, shape in self._padded:
            padded[at] = _blank(shape, arguments[at].dtype)
            padded[at][tuple(map(slice, arguments[at].shape))] = arguments[at]
        results = self._compiled(fit.sizes, *padded)
        for at, crop in zip(self._cropped, fit.crops, strict=True):
            results[at] = np.asarray(results[at])[crop]
        if not self._cropped:
            results[0].block_until_ready()  # The caller times it.
        return results


_blank: Callable[[Sequence[int], Any], np.ndarray] = np.zeros
