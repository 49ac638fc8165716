"""The samplers of negative classes behind `nce_loss` and `sampled_softmax_loss`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, ResourceExhaustedError
from tf2jax.ops.checks import check_indices, check_rank
from tf2jax.ops.random import exact
from tf2jax.ops.random.philox import Philox
from tf2jax.ops.random.seeded import SEEDED, reserve
from tf2jax.ops.registry import host_rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Tensor

_BLOCKS_PER_CANDIDATE = 512
_MOST_TRIES = 1 << 26


class _Request(TypedDict):
    num_true: int
    num_sampled: int
    unique: bool


class _Law(NamedTuple):
    size: int
    draw: Callable[[Philox, int], Tensor]  # A longer draw must begin with a shorter one.
    chance: Callable[[np.ndarray], Tensor]


def _check_true_classes(classes: np.ndarray, num_true: int) -> None:
    if classes.shape[1:] != (num_true,):
        raise InvalidArgumentError(
            f"true_classes must be a matrix of {num_true} columns, not {list(classes.shape)}"
        )


def _draw_distinct(law: _Law, stream: Philox, count: int) -> tuple[np.ndarray, int]:
    """The first `count` distinct classes of the stream, and how many draws they took."""
    if count > law.size:
        raise InvalidArgumentError(f"cannot sample {count} distinct classes out of {law.size}")
    tries = 4 * count
    while tries <= _MOST_TRIES:
        drawn = law.draw(stream, tries)
        firsts = np.sort(np.unique(drawn, return_index=True)[1])[:count]
        if len(firsts) == count:
            return drawn[firsts], int(firsts[-1]) + 1
        tries *= 4
    raise ResourceExhaustedError(f"{count} distinct classes are too unlikely to be drawn")


def _sample(law: _Law, classes: np.ndarray, state: Variable, request: _Request) -> Sequence[Tensor]:
    """The candidates, and how often the true classes and the candidates are expected among them."""
    _check_true_classes(classes, request["num_true"])
    check_indices(classes, law.size, "true class")
    count = request["num_sampled"]
    stream = Philox(*map(np.asarray, reserve(state, _BLOCKS_PER_CANDIDATE * count)))
    if request["unique"]:
        candidates, tries = _draw_distinct(law, stream, count)
    else:
        candidates, tries = law.draw(stream, count), count

    def expected(values: np.ndarray) -> Tensor:
        chance = law.chance(values)
        return chance * count if tries == count else -np.expm1(tries * np.log1p(-chance))

    return candidates, expected(classes), expected(candidates)


@host_rule("UniformCandidateSampler", **SEEDED)
def uniform_candidates(
    classes: np.ndarray, *, range_max: int, state: Variable, **request: Unpack[_Request]
) -> Sequence[Tensor]:
    def draw(stream: Philox, count: int) -> Tensor:
        return exact.full_integers(stream, [count], DType.uint64) % np.uint64(range_max)

    law = _Law(range_max, draw, lambda values: np.full(values.shape, 1 / range_max))
    return _sample(law, classes, state, request)


@host_rule("LogUniformCandidateSampler", **SEEDED)
def log_uniform_candidates(
    classes: np.ndarray, *, range_max: int, state: Variable, **request: Unpack[_Request]
) -> Sequence[Tensor]:
    span = np.log1p(range_max)

    def draw(stream: Philox, count: int) -> Tensor:
        ranks = np.exp(exact.uniform(stream, [count], DType.float64) * span)
        return (ranks.astype(np.int64) - 1) % range_max

    law = _Law(range_max, draw, lambda values: np.log1p(1 / (values + 1)) / span)
    return _sample(law, classes, state, request)


@host_rule("FixedUnigramCandidateSampler", **SEEDED)
def unigram_candidates(
    classes: np.ndarray,
    *,
    range_max: int,
    unigrams: Sequence[float],
    distortion: float,
    num_reserved_ids: int,
    state: Variable,
    **request: Unpack[_Request],
) -> Sequence[Tensor]:
    """It follows TensorFlow's law, but not its exact numbers."""
    if num_reserved_ids + len(unigrams) != range_max:
        raise InvalidArgumentError(f"the reserved ids and the unigrams must number {range_max}")
    weights = np.pad(np.power(unigrams, distortion), (num_reserved_ids, 0))
    totals = weights.cumsum()
    if not (weights.min() >= 0 and 0 < totals[-1] < np.inf):
        raise InvalidArgumentError("unigrams must be finite and not negative, and not all zero")
    if request["unique"] and np.count_nonzero(weights) < request["num_sampled"]:
        raise InvalidArgumentError("fewer classes have a weight than are to be sampled")

    def draw(stream: Philox, count: int) -> Tensor:
        levels = exact.uniform(stream, [count], DType.float64) * totals[-1]
        return totals.searchsorted(levels, "right")

    law = _Law(range_max, draw, lambda values: weights[values] / totals[-1])
    return _sample(law, classes, state, request)


@host_rule("AllCandidateSampler", effect=Effect.NONE, ignores=("unique", "seed", "seed2"))
def all_candidates(classes: np.ndarray, *, num_true: int, num_sampled: int) -> Sequence[Tensor]:
    _check_true_classes(classes, num_true)
    check_indices(classes, num_sampled, "true class")
    return np.arange(num_sampled), np.ones(classes.shape), np.ones(num_sampled)


@host_rule("ComputeAccidentalHits", ignores=("seed", "seed2"))
def accidental_hits(classes: np.ndarray, sampled: np.ndarray, *, num_true: int) -> Sequence[Tensor]:
    """Each row whose true class was sampled, the last place where it was, and a mask for it."""
    _check_true_classes(classes, num_true)
    check_rank(sampled, 1, "sampled_candidates")
    rows, columns = np.nonzero(np.isin(classes, sampled))
    order = np.argsort(sampled, kind="stable")
    places = order[sampled[order].searchsorted(classes[rows, columns], "right") - 1]
    return rows, places, np.full(len(rows), np.finfo(np.float32).min)
