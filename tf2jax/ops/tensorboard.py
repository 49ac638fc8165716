"""TensorFlow 1's scalar and histogram summaries, as the messages that TensorBoard reads."""

import functools
import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.messages import parse
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax_protos.config_pb2 import HistogramProto
from tf2jax_protos.summary_pb2 import Summary

_LARGEST = sys.float_info.max


@host_rule("ScalarSummary")
def scalar_summary(tags: np.ndarray, values: np.ndarray) -> bytes:
    if tags.shape != values.shape:
        raise InvalidArgumentError("there must be one tag for each value")
    pairs = zip(tags.flat, values.astype(np.float32).flat, strict=True)
    entries = [Summary.Value(tag=tag, simple_value=float(value)) for tag, value in pairs]
    return Summary(value=entries).SerializeToString()


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Each bucket is a tenth wider than its neighbour on the side of zero."""
    limits = [1e-12]
    while (following := limits[-1] * 1.1) < 1e20:
        limits.append(following)
    positive = np.array([*limits, _LARGEST])
    return np.concatenate([-positive[::-1], [0], positive])


@host_rule("HistogramSummary")
def histogram_summary(tag: np.ndarray, values: np.ndarray) -> bytes:
    check_rank(tag, 0, "the tag")
    values, limits = values.astype(np.float64).ravel(), _bucket_limits()
    if not np.isfinite(values).all():
        raise InvalidArgumentError(f"the values for histogram {tag.item()!r} are not all finite")
    counts = np.bincount(np.searchsorted(limits[:-1], values, "right"), minlength=len(limits))
    # The last of a run of empty buckets stands for all of it.
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    histogram = HistogramProto(
        min=values.min(initial=_LARGEST),
        max=values.max(initial=-_LARGEST),
        num=len(values),
        sum=values.sum(),
        sum_squares=np.square(values).sum(),
        bucket_limit=limits[kept].tolist(),
        bucket=counts[kept].tolist(),
    )
    return Summary(value=[Summary.Value(tag=tag.item(), histo=histogram)]).SerializeToString()


@host_rule("MergeSummary")
def merge_summaries(summaries: Sequence[np.ndarray]) -> bytes:
    parts = [parse(Summary, serialized) for tensor in summaries for serialized in tensor.flat]
    entries = [entry for part in parts for entry in part.value]
    for tag, count in Counter(entry.tag for entry in entries).items():
        if tag and count > 1:
            raise InvalidArgumentError(f"{count} summaries have the tag {tag!r}")
    return Summary(value=entries).SerializeToString()
