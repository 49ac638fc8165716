"""Gives a fast form, which may have no derivative of its own, that of the plain one."""

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from tf2jax_kernels import onednn
from tf2jax_kernels.ahead import is_weight
from tf2jax_kernels.arrays import Array, is_traced


def differentiated_as(reference: Callable[..., Array], result: Array, *inputs: Any) -> Array:
    """`result`, which equals `reference(*inputs)`. Under differentiation that takes its place.

    The inputs are pytrees. `result` should come from them through `stop_gradient`.
    """
    leaves, structure = jax.tree.flatten(inputs)
    traced = {at: leaf for at, leaf in enumerate(leaves) if is_traced(leaf)}
    if onednn.is_permitted():
        # As an operand, a weight that is only read in packed form would be kept in both.
        traced = {at: leaf for at, leaf in traced.items() if not is_weight(leaf)}

    @jax.custom_jvp
    def choose(result: Array, traced: dict[int, Array]) -> Array:
        return result

    def differentiate(primals: Any, tangents: Any) -> Any:
        changes = {at: t for at, t in tangents[1].items() if type(t) is not SymbolicZero}

        def function(moving: dict[int, Array]) -> Array:
            values = dict(enumerate(leaves)) | primals[1] | moving
            return reference(*jax.tree.unflatten(structure, values.values()))

        return jax.jvp(function, [{at: primals[1][at] for at in changes}], [changes])

    choose.defjvp(differentiate, symbolic_zeros=True)
    return choose(result, traced)
