"""XLA's ops that take a function of scalars: reductions, scatters and sorts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import primitives

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_axis, collecting_checks
from tf2jax.ops.registry import jax_rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.xla.attrs import parse
from tf2jax.ops.xla.layout import coordinates_last
from tf2jax_protos.xla_pb2 import ScatterDimensionNumbers

type Function = Callable[..., Sequence[Tensor]]


def _call(function: Function, *scalars: Tensor) -> list[Tensor]:
    # As in XLA, nothing inside such a function can raise.
    with collecting_checks():
        return [jnp.asarray(result) for result in function(*scalars)]


def _traced(function: Function, dtype: Any) -> Any:
    scalar = jax.ShapeDtypeStruct((), dtype)
    return jax.make_jaxpr(lambda left, right: _call(function, left, right))(scalar, scalar)


def _underived(function: Callable[..., Tensor], *values: Tensor) -> Tensor:
    """For JAX primitives whose own derivatives assume one particular function."""

    def refuse(*_: Any) -> Any:
        raise UnimplementedError("this op has no gradient")

    guarded = jax.custom_jvp(function)
    guarded.defjvp(refuse)
    return guarded(*values)


@jax_rule("XlaVariadicReduce", "XlaVariadicReduceV2")
def reduce_together(
    values: Sequence[Tensor],
    initial: Sequence[Tensor],
    *,
    dimensions_to_reduce: Sequence[int],
    reducer: Function,
) -> Tensor:
    return jax.lax.reduce(
        list(values), list(initial), lambda a, b: _call(reducer, *a, *b), dimensions_to_reduce
    )


@jax_rule("XlaReduce")
def reduce(
    value: Tensor, initial: Tensor, *, dimensions_to_reduce: Sequence[int], reducer: Function
) -> Tensor:
    return reduce_together(
        [value], [initial], dimensions_to_reduce=dimensions_to_reduce, reducer=reducer
    )[0]


@jax_rule("XlaReduceWindow")
def reduce_window(
    value: Tensor,
    initial: Tensor,
    window: Static[list[int]],
    strides: Static[list[int]],
    base_dilations: Static[list[int]],
    window_dilations: Static[list[int]],
    padding: Static[list[list[int]]],
    *,
    computation: Function,
) -> Tensor:
    return jax.lax.reduce_window(
        value,
        initial,
        lambda left, right: _call(computation, left, right)[0],
        window,
        strides,
        [(low, high) for low, high in padding],
        base_dilations,
        window_dilations,
    )


@jax_rule("XlaSelectAndScatter")
def select_and_scatter(
    value: Tensor,
    window: Static[list[int]],
    strides: Static[list[int]],
    padding: Static[list[list[int]]],
    source: Tensor,
    initial: Tensor,
    *,
    select: Function,
    scatter: Function,
) -> Tensor:
    chooser, combiner = _traced(select, value.dtype), _traced(scatter, value.dtype)
    return primitives.select_and_scatter_p.bind(
        *(value, source, initial),
        select_jaxpr=chooser.jaxpr,
        select_consts=tuple(chooser.consts),
        scatter_jaxpr=combiner.jaxpr,
        scatter_consts=tuple(combiner.consts),
        window_dimensions=tuple(window),
        window_strides=tuple(strides),
        padding=tuple(map(tuple, padding)),
    )


@jax_rule("XlaScatter", ignores=("indices_are_sorted",))
def scatter_with(
    value: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    update_computation: Function,
    dimension_numbers: bytes,
) -> Tensor:
    axes = parse(ScatterDimensionNumbers, dimension_numbers)
    indices, batching = coordinates_last(
        indices, axes.index_vector_dim, axes.scatter_indices_batching_dims
    )
    numbers = jax.lax.ScatterDimensionNumbers(
        tuple(axes.update_window_dims),
        tuple(axes.inserted_window_dims),
        tuple(axes.scatter_dims_to_operand_dims),
        tuple(axes.input_batching_dims),
        batching,
    )
    combiner = _traced(update_computation, value.dtype)
    overwrite = functools.partial(jax.lax.scatter, dimension_numbers=numbers, mode="drop")

    def apply(*operands: Tensor) -> Tensor:
        # JAX's scatter takes no function, so its own parameters are borrowed and one is added.
        plain = jax.make_jaxpr(overwrite)(*operands)
        function = {"update_jaxpr": combiner.jaxpr, "update_consts": tuple(combiner.consts)}
        return primitives.scatter_p.bind(*operands, **plain.eqns[-1].params | function)

    return _underived(apply, value, indices, updates)


@jax_rule("XlaSort")
def sort(value: Tensor) -> Tensor:
    return sort_by_key(value, value)[0]


@jax_rule("XlaKeyValueSort")
def sort_by_key(keys: Tensor, values: Tensor) -> Sequence[Tensor]:
    return jax.lax.sort((_in_total_order(keys), keys, values), num_keys=1)[1:]


def _in_total_order(keys: Tensor) -> Tensor:
    """XLA puts -0 before +0 and NaNs at the end that their sign says; JAX does neither."""
    if not jnp.issubdtype(keys.dtype, jnp.floating):
        return keys
    bits = jax.lax.stop_gradient(keys).view(f"i{keys.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@jax_rule("XlaVariadicSort", ignores=("is_stable",))
def sort_with(values: Sequence[Tensor], axis: Static[int], *, comparator: Function) -> list[Tensor]:
    """A stable bitonic network, since JAX's sort takes no comparator."""
    if len({value.shape for value in values}) > 1:
        raise InvalidArgumentError("all inputs must have the same shape")
    axis = check_axis(axis, values[0].ndim)
    size = values[0].shape[axis]
    if size < 2:
        return list(values)
    rows = [jnp.moveaxis(value, axis, -1) for value in values]
    places = jnp.arange(size, dtype=np.int32)

    def precedes(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
        pairs = [item for pair in zip(left, right, strict=True) for item in pair]
        return jnp.vectorize(lambda *scalars: _call(comparator, *scalars)[0])(*pairs)

    def exchange(state: list[Tensor], mask: Tensor) -> tuple[list[Tensor], None]:
        partners = jnp.where(places ^ mask < size, places ^ mask, places)
        others = [row[..., partners] for row in state]
        pairs = list(zip(state, others, strict=True))
        *low, low_origin = (jnp.where(places < partners, own, other) for own, other in pairs)
        *high, high_origin = (jnp.where(places < partners, other, own) for own, other in pairs)
        backwards = precedes(high, low)
        swaps = jnp.where(backwards == precedes(low, high), high_origin < low_origin, backwards)
        return [jnp.where(swaps, other, own) for own, other in pairs], None

    # Each merge starts by mirroring its block, so that every exchange sorts in one direction.
    masks = [
        mask
        for level in range((size - 1).bit_length())
        for mask in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level))))
    ]
    origins = jnp.broadcast_to(places, rows[0].shape)
    final, _ = jax.lax.scan(exchange, [*rows, origins], np.array(masks, np.int32))
    return [jnp.moveaxis(row, -1, axis) for row in final[:-1]]
