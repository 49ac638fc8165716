"""Ops that deal rows out to several tensors, and collect them again."""

from collections.abc import Sequence

import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_indices
from tf2jax.ops.filling import zeros
from tf2jax.ops.gather import take
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax_kernels.arrays import namespace


def _as_rows(data: Tensor, indices: np.ndarray, name: str) -> Tensor:
    """`data` with one row for each element of `indices`."""
    if data.shape[: indices.ndim] != indices.shape:
        raise InvalidArgumentError(
            f"the shape of data, {list(data.shape)}, must start with that of {name}, "
            f"{list(indices.shape)}"
        )
    return data.reshape(indices.size, *data.shape[indices.ndim :])


@host_rule("DynamicPartition")
def dynamic_partition(
    data: Tensor, partitions: Static[np.ndarray], *, num_partitions: int
) -> list[Tensor]:
    rows, ids = _as_rows(data, partitions, "partitions"), partitions.reshape(-1)
    check_indices(ids, num_partitions, "partition")
    # NumPy sorts narrow integers by radix.
    order = np.argsort(ids.astype(np.min_scalar_type(num_partitions)), kind="stable")
    ends = np.bincount(ids, minlength=num_partitions).cumsum().tolist()
    return [take(rows, order[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


# The first mostly has constant indices; the second collects what DynamicPartition dealt out, and
# compiling for each batch's indices would never pay.
@rule("DynamicStitch")
@host_rule("ParallelDynamicStitch")
def dynamic_stitch(indices: Sequence[Static[np.ndarray]], data: Sequence[Tensor]) -> Tensor:
    parts = [_as_rows(*pair, "indices") for pair in zip(data, indices, strict=True)]
    rows = namespace(*parts).concatenate(parts)
    targets = np.concatenate([part.reshape(-1) for part in indices])
    count = int(targets.max(initial=-1)) + 1
    check_indices(targets, count)
    sources = np.full(count, -1)
    sources[targets] = np.arange(len(targets))
    if sources.min(initial=0) < 0:
        sources[sources < 0] = len(rows)
        rows = namespace(rows).concatenate([rows, zeros((1, *rows.shape[1:]), rows)])
    return take(rows, sources)
