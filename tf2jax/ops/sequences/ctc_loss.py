"""The connectionist temporal classification loss, by the forward-backward algorithm.

A label sequence becomes a chain of states: blank, first label, blank, ..., last label, blank.
Arrays over states are [batch, state], padded to the longest chain, and hold log probabilities.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_indices, check_rank, require
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import updated
from tf2jax_kernels.arrays import is_traced, namespace


class _Chains(NamedTuple):
    classes: Tensor  # [batch, state]
    can_stay: Tensor  # [batch, state]
    can_skip_to: Tensor  # [batch, state]: from two states before
    last_state: Tensor  # [batch]
    steps: Tensor  # [batch]; 0 for an item that is left out


def check_ctc_inputs(logits: Tensor, steps: Tensor) -> None:
    check_rank(logits, 3, "inputs")
    if not logits.shape[0] or not logits.shape[2]:
        raise InvalidArgumentError(f"inputs of shape {list(logits.shape)} lack steps or classes")
    if steps.shape != logits.shape[1:2]:
        raise InvalidArgumentError(
            f"sequence_length must have shape [{logits.shape[1]}], but has {list(steps.shape)}"
        )
    require(steps <= len(logits), f"a sequence_length is above the {len(logits)} steps given")


@rule("CTCLoss")
def ctc_loss(
    logits: Tensor,
    label_indices: Tensor,
    label_values: Tensor,
    steps: Tensor,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> tuple[Tensor, Tensor]:
    check_ctc_inputs(logits, steps)
    xp = namespace(logits, label_indices, label_values, steps)
    blank = logits.shape[2] - 1
    rows = _label_rows(label_indices, label_values, len(steps))
    given = updated(xp.zeros_like(steps), rows, 1, "add")
    require(given > 0, "every item of the batch needs at least one label")
    require(steps >= 0, "a sequence_length is negative")
    if not ignore_longer_outputs_than_inputs:
        require(
            given <= steps,
            "an item has more labels than steps; ignore_longer_outputs_than_inputs skips those",
        )

    # A label at or above the blank ends its sequence.
    is_label, follows = label_values < blank, rows[1:] == rows[:-1]
    require(~(follows & is_label[1:] & ~is_label[:-1]), f"a label follows the blank, {blank}")
    require(label_values >= 0, "a label is negative")
    if preprocess_collapse_repeated:
        is_repeat = follows & (label_values[1:] == label_values[:-1])
        is_label = is_label & ~xp.pad(is_repeat, (1, 0))
    counts = updated(xp.zeros_like(steps), rows, is_label.astype(steps.dtype), "add")
    columns = xp.cumsum(is_label) - 1 - (xp.cumsum(counts) - counts)[rows]
    width = min(len(rows), len(logits)) if is_traced(counts) else int(counts.max())
    # What is not a label writes a blank to state 0, which is one already.
    is_kept = is_label & (columns < width)
    classes = updated(
        xp.full((len(steps), 2 * width + 1), blank, np.int32),
        (rows, xp.where(is_kept, 2 * columns + 1, 0)),
        xp.where(is_kept, label_values, blank),
    )
    is_blank = classes == blank
    repeats = (classes == xp.roll(classes, 2, axis=1)) & ctc_merge_repeated
    chains = _Chains(
        classes,
        can_stay=is_blank | ctc_merge_repeated,
        can_skip_to=~is_blank & ~repeats,
        last_state=2 * xp.minimum(counts, width),
        steps=xp.where(given <= steps, steps, 0),
    )
    solve = _differentiable() if is_traced(logits) else _loss_and_gradient
    return solve(logits, chains)


@rule("CTCLossV2")
def ctc_loss_v2(
    logits: Tensor, label_indices: Tensor, label_values: Tensor, steps: Tensor
) -> tuple[Tensor, Tensor]:
    """The same loss with class 0 as the blank."""
    check_rank(logits, 3, "inputs")
    xp = namespace(logits)
    check_indices(label_values, logits.shape[2], "label")
    loss, gradient = ctc_loss(
        xp.roll(logits, -1, axis=2),
        label_indices,
        label_values - 1,
        steps,
        preprocess_collapse_repeated=False,
        ctc_merge_repeated=True,
        ignore_longer_outputs_than_inputs=False,
    )
    return loss, xp.roll(gradient, 1, axis=2)


def _label_rows(indices: Tensor, values: Tensor, batch: int) -> Tensor:
    if values.ndim != 1 or indices.shape != (len(values), 2) or not len(values):
        raise InvalidArgumentError(
            f"labels_indices {list(indices.shape)} and labels_values {list(values.shape)} must "
            "form a sparse matrix that is not empty"
        )
    rows, columns = indices[:, 0], indices[:, 1]
    check_indices(rows, batch, "the batch index of a label")
    in_order = (rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))
    require(in_order, "labels_indices are repeated or out of order")
    return rows


@functools.cache
def _differentiable() -> Callable[[Tensor, _Chains], tuple[Tensor, Tensor]]:
    """The loss, with the op's second output as its derivative; that output has none itself."""
    solve = jax.custom_jvp(_loss_and_gradient)

    @solve.defjvp
    def tangents(primals: Any, changes: Any) -> Any:
        loss, gradient = solve(*primals)
        change = (gradient * changes[0]).sum(axis=(0, 2))
        return (loss, gradient), (change, jax.numpy.zeros_like(gradient))

    return solve


def _loss_and_gradient(logits: Tensor, chains: _Chains) -> tuple[Tensor, Tensor]:
    xp = namespace(logits, *chains)
    times, items = np.arange(len(logits))[:, None], np.arange(logits.shape[1])[:, None]
    states = np.arange(chains.classes.shape[1])
    is_running = (times < chains.steps)[..., None]
    certain, never = np.asarray([0, -np.inf], logits.dtype)

    def only(condition: Tensor, scores: Tensor = certain) -> Tensor:
        return xp.where(condition, scores, never)

    def moved(scores: Tensor, by: int) -> Tensor:
        return only((states >= by) & (states < len(states) + by), xp.roll(scores, by, axis=1))

    def forward(reached: Tensor, emitted: Tensor) -> tuple[Tensor, Tensor]:
        here = reached + emitted
        stay, skip = only(chains.can_stay, here), only(chains.can_skip_to, moved(here, 2))
        return _log_sum(stay, moved(here, 1), skip), here

    def backward(rest: Tensor, emitted: Tensor, running: Tensor) -> tuple[Tensor, Tensor]:
        ahead = rest + emitted
        stay, skip = only(chains.can_stay, ahead), moved(only(chains.can_skip_to, ahead), -2)
        return xp.where(running, _log_sum(stay, moved(ahead, -1), skip), rest), rest

    with np.errstate(divide="ignore", invalid="ignore"):
        shifted = logits - logits.max(axis=2, keepdims=True)
        log_softmax = shifted - xp.log(xp.exp(shifted).sum(axis=2, keepdims=True))
        last = chains.last_state[:, None]
        emissions = only(states <= last, log_softmax[:, items, chains.classes])
        alpha = _scan(forward, only((states < 2) & (last >= 0)), emissions)
        beta = _scan(backward, only(states >= last - 1), emissions[::-1], is_running[::-1])[::-1]
        through = alpha + beta
        total = _log_sum(*through[0].T[:2])
        is_counted = is_running & (total != never)[:, None]
        visits = xp.where(is_counted, xp.exp(through - total[:, None]), 0)
        index = (times[..., None], items, chains.classes)
        gradient = updated(xp.where(is_running, xp.exp(log_softmax), 0), index, -visits, "add")
    return xp.where(chains.steps > 0, -total, 0), gradient


def _log_sum(*terms: Tensor) -> Tensor:
    xp = namespace(*terms)
    largest = xp.maximum(functools.reduce(xp.maximum, terms), np.finfo(terms[0].dtype).min)
    return largest + xp.log(sum(xp.exp(term - largest) for term in terms))


def _scan(step: Callable[..., tuple[Tensor, Tensor]], carry: Tensor, *series: Tensor) -> Tensor:
    if namespace(carry, *series) is not np:
        return jax.lax.scan(lambda state, items: step(state, *items), carry, series)[1]
    results = []
    for items in zip(*series, strict=True):
        carry, result = step(carry, *items)
        results.append(result)
    return np.stack(results)
