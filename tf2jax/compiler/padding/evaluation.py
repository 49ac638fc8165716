"""Evaluates a jaxpr of symbolic sizes on padded arrays, through its calls, branches and loops."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim
from jax.extend import core

from tf2jax.compiler.padding.rules import RULES, Call, rule
from tf2jax.compiler.padding.sizes import Sizes, Unpaddable, parameter_sizes, symbolic_axes
from tf2jax.limits import check_tensor_size


def evaluate(jaxpr: Any, sizes: Sizes, *arguments: Any) -> list[Any]:
    """`jaxpr` is closed. Raises `Unpaddable` where padding could change a result."""
    values = dict(zip(jaxpr.jaxpr.constvars, map(jnp.asarray, jaxpr.consts), strict=True))
    values.update(zip(jaxpr.jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        is_literal = isinstance(atom, core.Literal)
        return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

    for equation in jaxpr.jaxpr.eqns:
        call = Call(equation, sizes)
        function = RULES.get(call.name) if _has_symbols(equation) else Call.bind
        if function is None:
            raise Unpaddable(call.name)
        results = function(call, *map(read, equation.invars))
        results = results if equation.primitive.multiple_results else [results]
        for output, result in zip(equation.outvars, results, strict=True):
            call.insist(result.shape == sizes.padded(tuple(output.aval.shape)))
            check_tensor_size(result.shape, result.dtype.itemsize)
            values[output] = result
    return list(map(read, jaxpr.jaxpr.outvars))


def _has_symbols(equation: Any) -> bool:
    return (
        any(symbolic_axes(atom.aval.shape) for atom in (*equation.invars, *equation.outvars))
        or bool(parameter_sizes(equation))
        or any(
            any(map(_has_symbols, inner.eqns)) for inner in core.jaxprs_in_params(equation.params)
        )
    )


@rule("jit", "custom_jvp_call", "custom_vjp_call")
def _inline(call: Call, *operands: Any) -> list[Any]:
    return evaluate(call["jaxpr" if call.name == "jit" else "call_jaxpr"], call.sizes, *operands)


@rule("cond")
def _branch(call: Call, index: Any, *operands: Any) -> Any:
    call.insist(call.equation.params.get("branches_platforms") is None)
    branches = [functools.partial(evaluate, jaxpr, call.sizes) for jaxpr in call["branches"]]
    return lax.switch(index, branches, *operands)


@rule("while")
def _loop(call: Call, *operands: Any) -> Any:
    tested, fixed = call["cond_nconsts"], call["cond_nconsts"] + call["body_nconsts"]
    call.insist(not call["cond_jaxpr"].out_avals[0].shape)
    return lax.while_loop(
        lambda now: evaluate(call["cond_jaxpr"], call.sizes, *operands[:tested], *now)[0],
        lambda now: evaluate(call["body_jaxpr"], call.sizes, *operands[tested:fixed], *now),
        list(operands[fixed:]),
    )


@rule("scan")
def _scan(call: Call, *operands: Any) -> list[Any]:
    body, length = call["jaxpr"], call["length"]
    # What is scanned over, or stacked, has one more axis outside than in the body.
    ends = zip(call.equation.outvars, body.out_avals, strict=True)
    count = sum(outer.aval.ndim == inner.ndim for outer, inner in ends)
    whole = sum(x.ndim == inner.ndim for x, inner in zip(operands, body.in_avals, strict=True))
    fixed, start, rows = (
        operands[: whole - count],
        operands[whole - count : whole],
        operands[whole:],
    )

    def step(carried: Sequence[Any], row: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        results = evaluate(body, call.sizes, *fixed, *carried, *row)
        return results[:count], results[count:]

    if not is_symbolic_dim(length):
        final, stacked = lax.scan(step, list(start), rows, length, call["reverse"], call["unroll"])
        return [*final, *stacked]
    steps = call.sizes.true(length)

    def step_at(done: Any, state: Any) -> Any:
        at = steps - 1 - done if call["reverse"] else done
        carried, made = step(state[0], [lax.dynamic_index_in_dim(x, at, 0, False) for x in rows])
        pairs = zip(state[1], made, strict=True)
        return carried, [lax.dynamic_update_index_in_dim(ys, y, at, 0) for ys, y in pairs]

    layouts = [output.aval for output in call.equation.outvars[count:]]
    blanks = [jnp.zeros(call.sizes.padded(tuple(y.shape)), y.dtype) for y in layouts]
    final, stacked = lax.fori_loop(np.int64(0), steps, step_at, (list(start), blanks))
    return [*final, *stacked]
