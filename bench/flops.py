"""The arithmetic in a model's products and convolutions, and the most that this machine can do."""

import math
from typing import Any

import numpy as np

from bench.cases import Case
from bench.engines import load, tensors
from bench.worker import time_calls


def matrix_peak() -> float:
    """FLOP/s in the fastest of a few large float32 products, through XLA or NumPy."""
    import jax

    rates = []
    for size in 1024, 2048:
        matrix = np.ones((size, size), np.float32)
        on_cpu = jax.device_put(matrix, jax.devices("cpu")[0])
        for product, x in (jax.jit(jax.numpy.matmul), on_cpu), (np.matmul, matrix):
            durations = time_calls(lambda f=product, x=x: jax.block_until_ready(f(x, x)), 0.3)
            rates.append(2 * size**3 / min(durations))
    return max(rates)


def count_flops(case: Case) -> int | None:
    """Two for each multiplication as the graph states it; None if a loop has any."""
    import jax

    from tf2jax.api.interop.pure_program import PureProgram
    from tf2jax_kernels.target import Target, targeting

    with load(case) as model:
        graph, resources = model.session.graph, model.session.engine.resources
        program = PureProgram(graph, resources, *tensors(model, case), [], "cpu", lambda _: True)
    # For this target every convolution is XLA's own.
    with jax.enable_x64(True), targeting(Target("tpu")):
        arrays = program.state | program.weights
        return _count(jax.make_jaxpr(program.trace)(list(case.feeds().values()), arrays).jaxpr)


def _count(jaxpr: Any) -> int | None:
    from jax.extend.core import jaxprs_in_params

    total = 0
    for equation in jaxpr.eqns:
        inner = list(map(_count, jaxprs_in_params(equation.params)))
        if None in inner or (any(inner) and equation.primitive.name in ("scan", "while", "cond")):
            return None
        total += sum(filter(None, inner)) + _own_flops(equation)
    return total


def _own_flops(equation: Any) -> int:
    name, params = equation.primitive.name, equation.params
    if name not in ("dot_general", "conv_general_dilated"):
        return 0
    left, right, result = (x.aval for x in (*equation.invars, *equation.outvars))
    if name == "dot_general":
        terms = math.prod(left.shape[axis] for axis in params["dimension_numbers"][0][0])
        return int(2 * result.size * terms)
    terms = right.size // right.shape[params["dimension_numbers"].rhs_spec[0]]
    # The zeros that stand for a stride in a convolution's gradient are no work.
    useful = result.size * terms // math.prod(params["lhs_dilation"])
    return int(2 * useful)
