"""Ops that put ragged tensors, or their rows, into variants and take them out again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.filling import boxed, zeros
from tf2jax.ops.ragged.partitions import check_ragged, splits_of, uniform_splits
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax_kernels.arrays import namespace


@dataclass(frozen=True, eq=False)
class RaggedValue:
    """A ragged tensor held in a variant. With no splits it is a dense one."""

    nested: tuple[np.ndarray, ...]
    values: Tensor

    def zeros_like(self) -> "RaggedValue":
        return RaggedValue(self.nested, zeros(self.values.shape, self.values))

    def __add__(self, other: "RaggedValue") -> "RaggedValue":
        return RaggedValue(self.nested, self.values + other.values)

    def row(self, index: int) -> "RaggedValue":
        start, end = self.nested[0][index : index + 2]
        nested = []
        for splits in self.nested[1:]:
            nested.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return RaggedValue(tuple(nested), self.values[start:end])


def _contents(encoded: np.ndarray, dtype: DType) -> list[RaggedValue]:
    items: list[RaggedValue] = encoded.reshape(-1).tolist()
    if not all(isinstance(it, RaggedValue) and it.values.dtype == dtype.numpy for it in items):
        raise InvalidArgumentError(f"the variants must hold ragged tensors of {dtype}")
    return items


@host_rule("RaggedTensorToVariant")
def to_variant(
    nested: Sequence[Static[np.ndarray]], values: Tensor, *, batched_input: bool
) -> RaggedValue | np.ndarray:
    if nested or batched_input:
        check_ragged(nested, values)
    whole = RaggedValue(tuple(nested), values)
    if not batched_input:
        return whole
    if nested:
        return np.array([whole.row(index) for index in range(len(nested[0]) - 1)], object)
    return np.array([RaggedValue((), values[index, ...]) for index in range(len(values))], object)


@host_rule("RaggedTensorFromVariant")
def from_variant(
    encoded: Tensor, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> tuple[Sequence[np.ndarray], Tensor]:
    encoded = boxed(encoded)
    items = _contents(encoded, Tvalues)
    depth = input_ragged_rank
    if depth == -1:
        depth = max(output_ragged_rank - encoded.ndim, 0)
    # Dense tensors of one shape may be stacked without any partition.
    stacks = output_ragged_rank == depth == 0 and encoded.ndim == 1
    if output_ragged_rank != encoded.ndim + depth and not stacks:
        raise InvalidArgumentError(
            f"output_ragged_rank {output_ragged_rank} must be input_ragged_rank {depth} plus "
            f"the rank of the variants, {encoded.ndim}"
        )
    if any(len(item.nested) != depth for item in items):
        raise InvalidArgumentError(f"each variant must have ragged rank {depth}")
    if not encoded.ndim:
        return items[0].nested, items[0].values
    parts = [item.values for item in items] or [np.zeros(0, Tvalues.numpy)]
    if stacks:
        return [], namespace(*parts).stack(parts) if items else parts[0]
    lengths = [len(item.nested[0]) - 1 if depth else len(item.values) for item in items]
    nested = [*uniform_splits(encoded.shape), splits_of(np.array(lengths, np.int64))]
    for level in range(depth):
        rows = [np.diff(item.nested[level]) for item in items]
        nested.append(splits_of(np.concatenate([np.zeros(0, np.int64), *rows])))
    return nested, namespace(*parts).concatenate(parts)


@host_rule("RaggedTensorToVariantGradient")
def to_variant_gradient(
    encoded: Tensor, splits: Static[np.ndarray], shape: Static[list[int]], *, Tvalues: DType
) -> Tensor:
    """`splits` says which of the flat values each variant stands for; unset ones mean zeros."""
    parts = []
    for index, item in enumerate(boxed(encoded).reshape(-1).tolist()):
        if item is not None:
            parts.append(_contents(boxed(item), Tvalues)[0].values.reshape(-1))
        else:
            rows = splits[index + 1] - splits[index] if len(splits) else shape[0]
            parts.append(np.zeros((rows, *shape[1:]), Tvalues.numpy).reshape(-1))
    return namespace(*parts).concatenate(parts).reshape(shape) if parts else np.zeros(shape)
