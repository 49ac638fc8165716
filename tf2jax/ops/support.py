"""Array helpers that hide the differences between NumPy and JAX from rules."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import is_traced, namespace
from tf2jax_kernels.target import current_target

type Update = Literal["set", "add", "subtract", "multiply", "divide", "min", "max"]

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def updated(array: Tensor, index: Any, values: Tensor, how: Update = "set") -> Tensor:
    """A copy of `array` with `array[index]` combined with `values`; repeats accumulate."""
    if namespace(array, values, *(index if isinstance(index, tuple) else [index])) is jnp:
        return getattr(jnp.asarray(array).at[index], how)(values)
    result = np.array(array)
    if how == "set":
        result[index] = values
    else:
        _UFUNCS[how].at(result, index, values)
    return result


def repeat_while(goes_on: Callable[[Any], Tensor], step: Callable[[Any], Any], carry: Any) -> Any:
    """`lax.while_loop`, or a Python loop if `carry` holds only NumPy values."""
    if namespace(*jax.tree.leaves(carry)) is jnp:
        return jax.lax.while_loop(goes_on, step, carry)
    while goes_on(carry):
        carry = step(carry)
    return carry


def on_xla_cpu(*tensors: Tensor) -> bool:
    return namespace(*tensors) is jnp and current_target().platform == "cpu"


def stop_gradient(value: Tensor) -> Tensor:
    return jax.lax.stop_gradient(value) if is_traced(value) else value


def with_partials[F: Callable[..., Tensor]](*partials: Callable[..., Tensor]) -> Callable[[F], F]:
    """Overrides the derivative of an elementwise function of Tensors.

    Each partial takes the result and then the arguments, and gives d(result)/d(its argument).
    """

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Tensor, **attrs: Any) -> Tensor:
            if not is_traced(*args):
                return function(*args, **attrs)

            def tangent(partial: Callable[..., Tensor]) -> Callable[..., Tensor]:
                return lambda change, result, *primals: jnp.broadcast_to(
                    change * partial(result, *primals, **attrs), result.shape
                ).astype(result.dtype)

            differentiable = jax.custom_jvp(lambda *values: function(*values, **attrs))
            differentiable.defjvps(*map(tangent, partials))
            return differentiable(*args)

        return call

    return decorate


def finite_limits(dtype: Any) -> tuple[Any, Any]:
    """The lowest and highest finite values of a real dtype."""
    info = jnp.finfo(dtype) if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype)
    return np.asarray(info.min, dtype), np.asarray(info.max, dtype)
