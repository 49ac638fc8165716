"""A traced function that keeps its 64-bit types and precision under any of a caller's transforms.

`jax.enable_x64` is a scope, and a transform revisits a jaxpr after that scope has closed. So the
jaxpr travels inside one primitive, whose every rule opens the scope again. Derivatives start from
the arguments and keep no residuals, which a caller's `scan` or `remat` would narrow.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from tf2jax_kernels.options import compiler_options
from tf2jax_kernels.target import Target, targeting


class ScopedCall:
    """`function` takes arrays like `arguments` and returns a pytree.

    `plain` may be set to an equal function without forms that are tuned to one call on this CPU.
    Derivatives take that one, and so does code for other or several devices.
    """

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], target: Target):
        self._target = target
        self.plain: ScopedCall | None = None
        with self.scope():
            self.jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
        self.structure = jax.tree.structure(results)
        self.evaluate = core.jaxpr_as_fun(self.jaxpr)
        self._derived: dict[Hashable, ScopedCall] = {}

    def __repr__(self) -> str:
        return str(self.jaxpr)

    def __call__(self, *arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.unflatten(self.structure, _call_p.bind(*arguments, call=self))

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        with jax.enable_x64(True), targeting(self._target):
            yield

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        options = compiler_options(self._target)
        return jax.jit(lambda *values: _call_p.bind(*values, call=self), compiler_options=options)

    def derive(self, key: Hashable, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Calls a transform of this function, which is traced once for each key and types."""
        key = key, trace_key(arguments)
        if key not in self._derived:
            self._derived[key] = ScopedCall(function, arguments, self._target)
        return self._derived[key](*arguments)

    def batched(
        self, arguments: Sequence[Any], axes: Sequence[int | None], out_axes: list[int | None]
    ) -> "ScopedCall":
        key = "vmap", *axes, *out_axes, trace_key(arguments)
        if key not in self._derived:
            function = jax.vmap(lambda *values: list(self.evaluate(*values)), tuple(axes), out_axes)
            batched = ScopedCall(function, arguments, self._target)
            batched.plain = self.plain and self.plain.batched(arguments, axes, out_axes)
            self._derived[key] = batched
        return self._derived[key]

    def reached_from(self, positions: Sequence[int]) -> list[bool]:
        """For each result, whether it may depend on these arguments."""
        jaxpr = self.jaxpr.jaxpr
        reached = {id(jaxpr.invars[at]) for at in positions}
        for equation in jaxpr.eqns:
            if not reached.isdisjoint(map(id, equation.invars)):
                reached.update(map(id, equation.outvars))
        return [id(result) in reached for result in jaxpr.outvars]

    def restricted(
        self, arguments: Sequence[Any], inputs: Sequence[int], outputs: Sequence[int]
    ) -> Callable[..., list[Any]]:
        """Some of the results as a function of some of the arguments."""

        def function(*values: Any) -> list[Any]:
            given = dict(zip(inputs, values, strict=True))
            results = self.evaluate(*[given.get(at, x) for at, x in enumerate(arguments)])
            return [results[at] for at in outputs]

        return function


def trace_key(arguments: Sequence[Any]) -> Hashable:
    """All that a trace depends on."""
    with jax.enable_x64(True):
        return tuple(map(jax.typeof, arguments)), jax.sharding.get_abstract_mesh()


def _run(*arguments: Any, call: ScopedCall) -> Any:
    # Without `jit`, the compiled function would come straight back here.
    with call.scope(), jax.disable_jit(False):
        return call.compiled(*arguments)


def _lower(context: Any, *arguments: Any, call: ScopedCall) -> Any:
    if call.plain and not _is_for_this_cpu(context.module_context):
        call = call.plain
    # The symbolic sizes of a caller's export are as wide as its integers.
    wide = ir.RankedTensorType.get([], ir.IntegerType.get_signless(64))
    context = context.replace(
        dim_var_values=[stablehlo.convert(wide, size) for size in context.dim_var_values]
    )
    with call.scope():
        return mlir.lower_fun(call.evaluate, multiple_results=True)(context, *arguments)


def _is_for_this_cpu(module: Any) -> bool:
    is_alone = getattr(module.axis_context, "num_devices", None) == 1
    return is_alone and [*module.platforms] == ["cpu"] and not module.lowering_parameters.for_export


def _batch(arguments: Sequence[Any], axes: Sequence[int | None], *, call: ScopedCall) -> Any:
    batched = call.reached_from([at for at, axis in enumerate(axes) if axis is not None])
    out_axes = [0 if is_batched else None for is_batched in batched]
    return call.batched(arguments, axes, out_axes)(*arguments), out_axes


def _differentiate(primals: Sequence[Any], tangents: Sequence[Any], *, call: ScopedCall) -> Any:
    call = call.plain or call
    inputs = [at for at, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    types = [result.to_tangent_aval() for result in call.jaxpr.out_avals]
    reached = call.reached_from(inputs)
    outputs = [at for at, y in enumerate(types) if reached[at] and y.dtype != jax.dtypes.float0]

    def linear(*values: Any) -> Any:
        function = call.restricted(values[: len(primals)], inputs, outputs)
        return jax.jvp(function, [values[at] for at in inputs], list(values[len(primals) :]))[1]

    arguments = [*primals, *(tangents[at] for at in inputs)]
    derivatives = call.derive(("jvp", *inputs), linear, arguments) if outputs else []
    found = dict(zip(outputs, derivatives, strict=True))
    return jax.tree.leaves(call(*primals)), [found.get(i, ad.Zero(y)) for i, y in enumerate(types)]


def _transpose(cotangents: Sequence[Any], *arguments: Any, call: ScopedCall) -> list[Any]:
    inputs = [at for at, x in enumerate(arguments) if ad.is_undefined_primal(x)]
    fixed = [at for at in range(len(arguments)) if at not in inputs]
    outputs = [at for at, cotangent in enumerate(cotangents) if type(cotangent) is not ad.Zero]
    types = [arguments[at].aval for at in inputs]
    count = len(arguments)

    def transposed(*values: Any) -> Any:
        known = dict(zip(fixed, values, strict=False))
        function = call.restricted([known.get(at) for at in range(count)], inputs, outputs)
        return jax.linear_transpose(function, *types)(list(values[len(fixed) :]))

    if not outputs:
        return [None] * count
    values = [*(arguments[at] for at in fixed), *(cotangents[at] for at in outputs)]
    results = call.derive(("transpose", tuple(inputs), tuple(outputs)), transposed, values)
    found = dict(zip(inputs, results, strict=True))
    return [found.get(at) for at in range(count)]


_call_p = core.Primitive("tf2jax_call")
_call_p.multiple_results = True
_call_p.def_impl(_run)
_call_p.def_effectful_abstract_eval(lambda *_, call: (call.jaxpr.out_avals, call.jaxpr.effects))
mlir.register_lowering(_call_p, _lower)
batching.primitive_batchers[_call_p] = _batch
ad.primitive_jvps[_call_p] = _differentiate
ad.primitive_transposes[_call_p] = _transpose
