"""Arithmetic on partly known shapes."""

import math
from collections.abc import Iterable

from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Shape

UNKNOWN = -1

type Sizes = tuple[int, ...]
type Dims = Sizes | None  # None is an unknown rank


def unknown(rank: int | None) -> Dims:
    return None if rank is None else (UNKNOWN,) * rank


def is_known(dims: Dims) -> bool:
    return dims is not None and UNKNOWN not in dims


def product(sizes: Iterable[int]) -> int:
    sizes = tuple(sizes)
    count = math.prod(sizes)
    return UNKNOWN if count and (UNKNOWN in sizes or count >= 2**63) else count


def divide(size: int, divisor: int) -> int:
    if size != UNKNOWN and size % divisor:
        raise InvalidArgumentError(f"size {size} is not a multiple of {divisor}")
    return size if size == UNKNOWN else size // divisor


def total(sizes: Iterable[int]) -> int:
    sizes = tuple(sizes)
    return UNKNOWN if UNKNOWN in sizes else sum(sizes)


def with_rank(dims: Dims, rank: int) -> Sizes:
    if dims is None:
        return (UNKNOWN,) * rank
    if len(dims) != rank:
        raise InvalidArgumentError(f"shape {Shape(dims)} must have rank {rank}")
    return dims


def with_rank_at_least(dims: Dims, rank: int) -> Dims:
    if dims is not None and len(dims) < rank:
        raise InvalidArgumentError(f"shape {Shape(dims)} must have rank {rank} or more")
    return dims


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def with_size(dims: Sizes, axis: int, *sizes: int) -> Sizes:
    """`dims` with one axis replaced by any number of others."""
    axis = positive_axis(axis, len(dims))
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def inserted(dims: Sizes, axis: int, size: int) -> Sizes:
    axis = positive_axis(axis, len(dims) + 1)
    return (*dims[:axis], size, *dims[axis:])


def merge_size(a: int, b: int) -> int:
    if a != b and UNKNOWN not in (a, b):
        raise InvalidArgumentError(f"sizes {a} and {b} must be equal")
    return max(a, b)


def merge(*shapes: Dims) -> Dims:
    """All that is known about a tensor that has every one of these shapes."""
    merged: Dims = None
    for dims in shapes:
        if merged is None:
            merged = dims
        elif dims is not None and dims != merged:
            if len(dims) != len(merged) or any(
                a != b and UNKNOWN not in (a, b) for a, b in zip(merged, dims, strict=True)
            ):
                raise InvalidArgumentError(f"shapes {Shape(merged)} and {Shape(dims)} differ")
            merged = tuple(map(max, merged, dims))
    return merged


def relax(*shapes: Dims) -> Dims:
    """All that is known about a tensor that has any one of these shapes."""
    ranked = [dims for dims in shapes if dims is not None]
    if len(ranked) != len(shapes) or len(set(map(len, ranked))) != 1:
        return None
    return tuple(s[0] if len(set(s)) == 1 else UNKNOWN for s in zip(*ranked, strict=True))


def broadcast(a: Dims, b: Dims) -> Dims:
    if a is None or b is None:
        return None
    if a == b:
        return a
    sizes = []
    for x, y in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if x != y and not {x, y} & {1, UNKNOWN}:
            raise InvalidArgumentError(f"shapes {Shape(a)} and {Shape(b)} do not broadcast")
        sizes.append(y if x == 1 else x if y == 1 else max(x, y))
    return tuple(sizes)
