"""The most likely label sequences under connectionist temporal classification."""

import heapq
import itertools
import math

import numpy as np

from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.sequences.ctc_loss import check_ctc_inputs
from tf2jax.ops.text.rows import as_sparse, concatenated, lengths_of

_NEVER = -math.inf


def _check(logits: np.ndarray, steps: np.ndarray) -> None:
    try:
        check_ctc_inputs(logits, steps)
    except Error as error:
        # TensorFlow's decoders give this code to lengths that do not fit well-formed inputs.
        is_misfit = logits.ndim == 3 and logits.size and steps.ndim == 1
        raise FailedPreconditionError(error.message) if is_misfit else error from None


@host_rule("CTCGreedyDecoder")
def ctc_greedy_decoder(
    logits: np.ndarray, steps: np.ndarray, *, merge_repeated: bool, blank_index: int
) -> tuple[np.ndarray, ...]:
    _check(logits, steps)
    classes = logits.shape[2]
    if not -classes <= blank_index < classes:
        raise InvalidArgumentError(f"blank_index {blank_index} is not one of {classes} classes")
    best = logits.argmax(axis=2).T
    if np.isnan(scores := logits.max(axis=2).T).any():
        # A scan for a greater score passes over NaNs, and never leaves one that it starts on.
        best = np.where(np.isnan(logits), [np.inf] + [_NEVER] * (classes - 1), logits).argmax(2).T
        scores = np.take_along_axis(logits, best.T[..., None], axis=2)[..., 0].T
    is_running = np.arange(len(logits)) < steps[:, None]
    is_kept = is_running & (best != blank_index % classes)
    if merge_repeated:
        is_kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    total = scores.sum(axis=1, where=is_running, keepdims=True)
    return *as_sparse(best[is_kept], is_kept.sum(axis=1)), -total


class _Prefix:
    """A label sequence, with the log probabilities that it ends on a blank or its last label."""

    __slots__ = ("children", "label", "on_blank", "on_label", "parent", "total")

    def __init__(self, parent: "_Prefix | None", label: int) -> None:
        self.parent = parent
        self.label = label
        self.children: dict[int, _Prefix] = {}
        self.on_blank = self.on_label = self.total = _NEVER  # As when it is not in the beam.

    def labels(self, merge_repeated: bool) -> list[int]:
        labels, prefix = [], self
        while prefix.parent is not None:
            labels.append(prefix.label)
            prefix = prefix.parent
        labels.reverse()
        return [label for label, _ in itertools.groupby(labels)] if merge_repeated else labels


@host_rule("CTCBeamSearchDecoder")
def ctc_beam_search_decoder(
    logits: np.ndarray, steps: np.ndarray, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> tuple[object, ...]:
    _check(logits, steps)
    if top_paths > beam_width:
        raise InvalidArgumentError(f"top_paths {top_paths} is above beam_width {beam_width}")
    shifted = logits - logits.max(axis=2, keepdims=True)
    log_softmax = shifted - np.log(np.exp(shifted).sum(axis=2, keepdims=True))
    winners = []
    for item, count in enumerate(steps.tolist()):
        beam = [root := _Prefix(None, -1)]
        root.total = root.on_blank = 0.0
        for scores in log_softmax[: max(count, 0), item]:
            beam = _advance(beam, scores, beam_width)
        if len(beam) < top_paths:
            raise InvalidArgumentError(f"item {item} has only {len(beam)} possible paths")
        winners.append(beam[:top_paths])
    paths = [[best[rank].labels(merge_repeated) for best in winners] for rank in range(top_paths)]
    decoded = [as_sparse(concatenated(rows, np.int64), lengths_of(rows)) for rows in paths]
    totals = np.reshape([[prefix.total for prefix in best] for best in winners], (-1, top_paths))
    return *zip(*decoded, strict=True), totals


def _advance(beam: list[_Prefix], scores: np.ndarray, width: int) -> list[_Prefix]:
    """The beam one step later, best first.

    Prefixes enter and leave one at a time, as in TensorFlow: one that is pushed out before its
    parent's turn is not extended, so choosing the best of all candidates would differ.
    """
    *label_scores, blank_score = scores.tolist()
    before = {prefix: (prefix.total, prefix.on_blank) for prefix in beam}
    for prefix in beam:
        if prefix.parent is not None:
            if prefix.parent in before:
                total, on_blank = before[prefix.parent]
                arriving = on_blank if prefix.label == prefix.parent.label else total
                prefix.on_label = _log_add(prefix.on_label, arriving)
            prefix.on_label += label_scores[prefix.label]
        prefix.on_blank = prefix.total + blank_score
        prefix.total = _log_add(prefix.on_blank, prefix.on_label)

    # Of equal scores, the one that came last is the first to leave.
    arrival = itertools.count(0, -1)
    heap = [(prefix.total, next(arrival), prefix) for prefix in beam]
    heapq.heapify(heap)
    floor = heap[0][0] if len(heap) == width else _NEVER
    for prefix in beam:
        total, on_blank = before[prefix]
        if total <= floor:
            continue
        promising = np.flatnonzero(scores[:-1] >= floor - total).tolist()
        in_beam = [label for label, child in prefix.children.items() if child in before]
        for label in sorted({*promising, *in_beam}):
            child = prefix.children.get(label)
            if child is not None and child.total != _NEVER:
                continue
            score = label_scores[label] + (on_blank if label == prefix.label else total)
            if score <= floor:
                if child in before:
                    before[child] = (_NEVER, _NEVER)
                continue
            if child is None:
                child = prefix.children[label] = _Prefix(prefix, label)
            child.total, child.on_label, child.on_blank = score, score, _NEVER
            if len(heap) == width:
                heapq.heappop(heap)[2].total = _NEVER
            heapq.heappush(heap, (score, next(arrival), child))
            floor = heap[0][0] if len(heap) == width else _NEVER
    return [prefix for _, _, prefix in sorted(heap, reverse=True)]


def _log_add(first: float, second: float) -> float:
    if first < second:
        first, second = second, first
    return first if second == _NEVER else first + math.log1p(math.exp(second - first))
