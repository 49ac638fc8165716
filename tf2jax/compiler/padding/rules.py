"""How each primitive runs on padded operands."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.export import is_symbolic_dim

from tf2jax.compiler.padding.sizes import Sizes, Unpaddable, symbolic_axes

# No true element of their results depends on a size or on the padding.
_INDIFFERENT = """
    abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e
    bitcast_convert_type broadcast_in_dim cbrt ceil clamp clz complex conj convert_element_type copy
    cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt imag integer_pow iota
    is_finite le lgamma log log1p logistic lt max min mul ne neg nextafter not optimization_barrier
    or population_count pow real reduce_precision rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sinh sqrt square squeeze stack stop_gradient
    sub tan tanh transpose unstack xor
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Call:
    """One equation. Its shapes and parameters are symbolic, and its operands padded."""

    equation: Any
    sizes: Sizes

    def __getitem__(self, parameter: str) -> Any:
        return self.equation.params[parameter]

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    def shape(self, operand: int = 0) -> tuple[Any, ...]:
        return tuple(self.equation.invars[operand].aval.shape)

    @property
    def result_shape(self) -> tuple[Any, ...]:
        return tuple(self.equation.outvars[0].aval.shape)

    def bind(self, *operands: Any, **changes: Any) -> Any:
        primitive, params = self.equation.primitive, self.equation.params | changes
        padded = {name: self.sizes.padded(value) for name, value in params.items()}
        return primitive.bind(*operands, **primitive.get_bind_params(padded))

    def insist(self, condition: bool) -> None:
        if not condition:
            raise Unpaddable(f"this form of {self.name}")


type Rule = Callable[..., Any]

RULES: dict[str, Rule] = dict.fromkeys(_INDIFFERENT, Call.bind)


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _neutral(primitive: str, dtype: np.dtype[Any]) -> Any:
    """The element that changes no result of a reduction."""
    is_max = primitive.endswith(("max", "or"))
    if not (is_max or primitive.endswith(("min", "and"))):
        return int(primitive.endswith("prod"))
    if dtype == np.bool_:
        return not is_max
    if jnp.issubdtype(dtype, jnp.floating):
        return -np.inf if is_max else np.inf
    if not jnp.issubdtype(dtype, jnp.integer) or not primitive.endswith(("max", "min")):
        raise Unpaddable(f"{primitive} of {dtype}")
    return np.asarray(jnp.iinfo(dtype).min if is_max else jnp.iinfo(dtype).max, dtype)


def _taken(x: Any, positions: Any, axis: int) -> Any:
    return jnp.take(x, positions, axis, mode="clip")


@rule("dim_as_value")
def _size(call: Call) -> Any:
    return call.sizes.true(call["dim"]).astype(call.equation.outvars[0].aval.dtype)


@rule("reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "reduce_and", "reduce_or")
@rule("argmax", "argmin")  # A tie goes to the first, which is never padding.
@rule("cumsum", "cumprod", "cummax", "cummin")
def _reduce(call: Call, x: Any) -> Any:
    axes = [call["axis"]] if call.name.startswith("cum") else call["axes"]
    return call.bind(call.sizes.masked(x, call.shape(), axes, _neutral(call.name, x.dtype)))


@rule("dot_general")
def _product(call: Call, a: Any, b: Any) -> Any:
    # Both are masked, because zero times NaN is not zero.
    (left, right), _ = call["dimension_numbers"]
    masked = call.sizes.masked
    return call.bind(masked(a, call.shape(0), left, 0), masked(b, call.shape(1), right, 0))


@rule("reshape")
def _reshape(call: Call, x: Any) -> Any:
    call.insist(call["dimensions"] is None)
    padded, true = call.sizes.padded, call.sizes.true
    groups = list(_reshaped_groups(call.shape(), call.result_shape))
    moved = [at for at, pair in enumerate(groups) if any(map(_has_gaps, pair))]
    if moved:
        x = x.reshape([math.prod(padded(old)) for old, _ in groups])
    for at in moved:
        old, new = groups[at]
        index: Any = 0  # of each new element, among the group's true ones
        for axis, size in enumerate(new):
            index = index * true(size) + lax.broadcasted_iota(np.int64, padded(new), axis)
        source: Any = 0
        stride = 1
        for size in reversed(old):
            source += lax.rem(index, true(size)) * stride
            index, stride = lax.div(index, true(size)), stride * padded(size)
        x = _taken(x, jnp.ravel(source), at)
    return x.reshape(padded(call.result_shape))


def _reshaped_groups(
    old: Sequence[Any], new: Sequence[Any]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """The shortest runs of axes, before and after, that hold the same elements at every size."""
    old, new = ([size for size in shape if size != 1] for shape in (old, new))
    while old and new:
        pairs = ((i + 1, j + 1) for i in range(len(old)) for j in range(len(new)))
        ends = ((i, j) for i, j in pairs if math.prod(old[:i]) == math.prod(new[:j]))
        i, j = next(ends, (len(old), len(new)))
        yield tuple(old[:i]), tuple(new[:j])
        old, new = old[i:], new[j:]


def _has_gaps(axes: Sequence[Any]) -> bool:
    """Whether padding lies between the true elements, once these axes are made one."""
    return bool(symbolic_axes(axes[1:]))


@rule("slice")
def _slice(call: Call, x: Any) -> Any:
    strides = call["strides"] or (1,) * x.ndim
    counts = call.sizes.padded(call.result_shape)
    for axis, (start, stride) in enumerate(zip(call["start_indices"], strides, strict=True)):
        if is_symbolic_dim(start) or is_symbolic_dim(stride):
            positions = call.sizes.true(start) + call.sizes.true(stride) * jnp.arange(counts[axis])
            x = _taken(x, positions, axis)
        else:
            limit = call.sizes.padded(call["limit_indices"][axis])
            x = lax.slice_in_dim(x, start, limit, stride, axis)
    return x


@rule("split")
def _split(call: Call, x: Any) -> Any:
    axis, sizes = call["axis"], call["sizes"]
    if not symbolic_axes(sizes[:-1]):
        return call.bind(x)
    starts = [sum(map(call.sizes.true, sizes[:at])) for at in range(len(sizes))]
    counts = map(call.sizes.padded, sizes)
    return [_taken(x, at + jnp.arange(n), axis) for at, n in zip(starts, counts, strict=True)]


@rule("concatenate")
def _concatenate(call: Call, *parts: Any) -> Any:
    axis = call["dimension"]
    sizes = [call.shape(at)[axis] for at in range(len(parts))]
    joined, start = call.bind(*parts), np.int64(0)
    for at, part in enumerate(parts):
        if symbolic_axes(sizes[:at]):  # Each part overwrites the padding of those before it.
            joined = lax.dynamic_update_slice_in_dim(joined, part, start, axis)
        start = start + call.sizes.true(sizes[at])
    return joined


@rule("tile")
def _tile(call: Call, x: Any) -> Any:
    for axis, (size, count) in enumerate(zip(call.shape(), call["reps"], strict=True)):
        if count != 1:
            positions = jnp.arange(call.sizes.padded(size * count))
            x = _taken(x, positions % call.sizes.true(size), axis)
    return x


@rule("rev")
def _reverse(call: Call, x: Any) -> Any:
    for axis in call["dimensions"]:
        if is_symbolic_dim(size := call.shape()[axis]):
            x = _taken(x, call.sizes.true(size) - 1 - jnp.arange(x.shape[axis]), axis)
        else:
            x = lax.rev(x, [axis])
    return x


@rule("pad")
def _pad(call: Call, x: Any, fill: Any) -> Any:
    config = call["padding_config"]
    call.insist(not symbolic_axes([interior for _, _, interior in config]))
    axes = [axis for axis, amounts in enumerate(config) if any(a != 0 for a in amounts)]
    x, edges = _with_borders(call, x, axes, [(low, high) for low, high, _ in config], fill)
    for (low, _), (old, _, interior) in zip(edges, config, strict=True):
        call.insist(low == old or not interior)
    padded = tuple((*edge, amounts[2]) for edge, amounts in zip(edges, config, strict=True))
    return call.bind(x, fill, padding_config=padded)


def _with_borders(
    call: Call, x: Any, axes: Sequence[int], edges: Sequence[tuple[Any, Any]], fill: Any
) -> tuple[Any, tuple[tuple[Any, Any], ...]]:
    """Makes the padding look like a border of `fill`. Also gives the edges that remain to add."""
    remaining = list(edges)
    for at, axis in enumerate(axes):
        position = axis if len(edges) == x.ndim else at
        size, (low, high) = call.shape()[axis], edges[position]
        if not is_symbolic_dim(low):
            x = call.sizes.masked(x, call.shape(), [axis], fill)
            continue
        sources = jnp.arange(call.sizes.padded(low + size + high)) - call.sizes.true(low)
        is_inside = (sources >= 0) & (sources < call.sizes.true(size))
        is_inside = is_inside.reshape(-1, *[1] * (x.ndim - axis - 1))
        x = jnp.where(is_inside, _taken(x, sources, axis), jnp.asarray(fill, x.dtype))
        remaining[position] = 0, 0
    return x, tuple(remaining)


@rule("reduce_window_max", "reduce_window_min", "reduce_window_sum")
def _pool(call: Call, x: Any) -> Any:
    window = (*call["window_dimensions"], *call["window_strides"], *call["window_dilation"])
    call.insist(not symbolic_axes(window) and set(call["base_dilation"]) <= {1})
    axes = [axis for axis, edge in enumerate(call["padding"]) if edge != (0, 0)]
    x, edges = _with_borders(call, x, axes, call["padding"], _neutral(call.name, x.dtype))
    return call.bind(x, padding=edges)


@rule("conv_general_dilated")
def _convolve(call: Call, x: Any, filters: Any) -> Any:
    options = "window_strides", "lhs_dilation", "rhs_dilation"
    call.insist(not symbolic_axes([*call.shape(1), *(n for name in options for n in call[name])]))
    batch, features, *axes = call["dimension_numbers"].lhs_spec
    call.insist(not is_symbolic_dim(call.shape()[features]))
    call.insist(call["batch_group_count"] == 1 or not is_symbolic_dim(call.shape()[batch]))
    x, edges = _with_borders(call, x, axes, call["padding"], 0)
    call.insist(edges == tuple(call["padding"]) or set(call["lhs_dilation"]) <= {1})
    return call.bind(x, filters, padding=edges)


@rule("top_k")
def _top_k(call: Call, x: Any) -> Any:
    call.insist(not symbolic_axes([call.shape()[call["axis"]], call["k"]]))
    return call.bind(x)


@rule("sort")
def _sort(call: Call, *operands: Any) -> Any:
    axis = call["dimension"]
    if not is_symbolic_dim(size := call.shape()[axis]):
        return call.bind(*operands)
    is_padding = ~call.sizes.is_true(operands[0].shape, axis, size)
    return call.bind(is_padding, *operands, num_keys=call["num_keys"] + 1)[1:]


def _last_starts(call: Call, window: Sequence[Any]) -> list[Any]:
    """For each axis, the last place at which a window fits among the true elements."""
    true = call.sizes.true
    return [true(size) - true(part) for size, part in zip(call.shape(), window, strict=True)]


def _clamped(start: Any, last: Any) -> Any:
    return jnp.clip(jnp.asarray(start, np.int64), 0, last)


def _with_room(call: Call, x: Any, window: Sequence[Any], axes: Sequence[int]) -> Any:
    """`x`, long enough that XLA need not move a padded window back to make it fit."""
    room = [(0, 0, 0)] * x.ndim
    for axis in axes:
        if is_symbolic_dim(window[axis]) and is_symbolic_dim(call.shape()[axis] - window[axis]):
            room[axis] = 0, call.sizes.padded(window[axis]), 0
    return lax.pad(x, np.zeros((), x.dtype), room) if any(map(any, room)) else x


@rule("dynamic_slice")
def _dynamic_slice(call: Call, x: Any, *starts: Any) -> Any:
    window = call["slice_sizes"]
    x = _with_room(call, x, window, range(x.ndim))
    return call.bind(x, *map(_clamped, starts, _last_starts(call, window)))


@rule("dynamic_update_slice")
def _dynamic_update(call: Call, x: Any, update: Any, *starts: Any) -> Any:
    window = call.shape(1)
    _insist_on_whole_axes(call, window)
    return call.bind(x, update, *map(_clamped, starts, _last_starts(call, window)))


def _insist_on_whole_axes(call: Call, window: Sequence[Any]) -> None:
    """The padding of an update must land on padding."""
    call.insist(all(window[axis] == call.shape()[axis] for axis in symbolic_axes(window)))


def _bounded(call: Call, indices: Any, window: Sequence[Any], axes: Sequence[int]) -> Any:
    """The indices, clamped to the true elements or else marked as beyond them with -1."""
    last = _last_starts(call, window)
    indices, bounds = indices.astype(np.int64), jnp.asarray([last[axis] for axis in axes])
    if call["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        return jnp.where(indices <= bounds, indices, -1)
    return jnp.clip(indices, 0, bounds)


@rule("gather")
def _gather(call: Call, x: Any, indices: Any) -> Any:
    window, axes = call["slice_sizes"], call["dimension_numbers"].start_index_map
    mode = call["mode"]
    if mode != lax.GatherScatterMode.FILL_OR_DROP:
        mode = lax.GatherScatterMode.CLIP  # Indices that are padding promise nothing.
    if symbolic_axes([size[axis] for axis in axes for size in (call.shape(), window)]):
        x, indices = _with_room(call, x, window, axes), _bounded(call, indices, window, axes)
    return call.bind(x, indices, mode=mode, indices_are_sorted=False, unique_indices=False)


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(call: Call, x: Any, indices: Any, updates: Any) -> Any:
    numbers = call["dimension_numbers"]
    axes, single = numbers.scatter_dims_to_operand_dims, numbers.inserted_window_dims
    call.insist(bool(axes) and not numbers.operand_batching_dims)
    sizes = (call.shape(2)[axis] for axis in numbers.update_window_dims)
    window = [1 if axis in single else next(sizes) for axis in range(x.ndim)]
    _insist_on_whole_axes(call, window)
    indices = _bounded(call, indices, window, axes)
    indices = call.sizes.masked(indices, call.shape(1), range(indices.ndim - 1), -1)
    dropping = functools.partial(call.bind, mode=lax.GatherScatterMode.FILL_OR_DROP)
    return dropping(x, indices, updates, indices_are_sorted=False, unique_indices=False)
