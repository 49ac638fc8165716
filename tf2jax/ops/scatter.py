"""Ops that write or accumulate rows and slices at given indices."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_indices, check_rank
from tf2jax.ops.filling import zeros
from tf2jax.ops.gather import flat_positions, ignores_bad_indices, require_in_range, take
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.support import Update, updated
from tf2jax_kernels.arrays import namespace
from tf2jax_kernels.target import current_target

_LOGICAL: dict[Update, Update] = {"add": "max", "multiply": "min"}


def put(target: Tensor, rows: Tensor, updates: Tensor, how: Update = "set") -> Tensor:
    """Combines `updates[i]` into `target[rows[i]]`; `rows` is a vector and is not checked.

    Repeats accumulate, and for "set" the last one wins. JAX drops rows that are out of range.
    """
    if not rows.size or not target.size:
        return target
    if target.dtype == bool:
        how = _LOGICAL.get(how, how)
    if namespace(target, rows, updates) is jnp:
        return _traced_put(how, jnp.asarray(target), rows, jnp.asarray(updates))
    if how == "set" or target.ndim == 1:
        return updated(target, rows, updates, how)
    # NumPy accumulates many times faster into a vector.
    width = target.size // len(target)
    cells = rows.astype(np.int64)[:, None] * width + np.arange(width)
    flat = updated(target.reshape(-1), cells.reshape(-1), updates.reshape(-1), how)
    return flat.reshape(target.shape)


def _scatter(how: Update, target: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    return getattr(target.at[rows], how)(updates, mode="drop", wrap_negative_indices=False)


def _traced_put(how: Update, target: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    if how == "multiply":
        return _multiplying_scatter(target, rows, updates)
    scatter = _selecting_scatter if how in ("set", "min", "max") else _scatter
    return scatter(how, target, rows, updates)


@jax.custom_jvp
def _multiplying_scatter(target: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    return _scatter("multiply", target, rows, updates)


@_multiplying_scatter.defjvp
def _multiplying_scatter_jvp(primals: Any, tangents: Any) -> tuple[Tensor, Tensor]:
    """JAX has no derivative for repeats. Each factor's is the product of the others."""
    (target, rows, updates), (target_change, _, updates_change) = primals, tangents
    result = _multiplying_scatter(target, rows, updates)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, target_change
    zero_counts = _scatter("add", jnp.int32(target == 0), rows, jnp.int32(updates == 0))
    safe_target, safe_updates = (jnp.where(x == 0, 1, x) for x in (target, updates))
    products = _multiplying_scatter(safe_target, rows, safe_updates)
    by_target = jnp.where(zero_counts == (target == 0), products / safe_target, 0)
    others_nonzero = take(zero_counts, rows) == (updates == 0)
    by_updates = jnp.where(others_nonzero, take(products, rows) / safe_updates, 0)
    return result, _scatter("add", target_change * by_target, rows, updates_change * by_updates)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _selecting_scatter(how: Update, target: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    if how == "set" and len(rows) > 1 and current_target().platform != "cpu":
        # Accelerators write repeats in any order, so all but the last are sent out of range.
        order = jnp.arange(len(rows), dtype=np.int32)
        last = _scatter("max", jnp.zeros(len(target), np.int32), rows, order)
        rows = jnp.where(take(last, rows) == order, rows.astype(np.int64), len(target))
    return _scatter(how, target, rows, updates)


@_selecting_scatter.defjvp
def _selecting_scatter_jvp(how: Update, primals: Any, tangents: Any) -> tuple[Tensor, Tensor]:
    """Overwritten repeats all get the gradient, and ties for an extreme share it."""
    (target, rows, updates), (target_change, _, updates_change) = primals, tangents
    result = _selecting_scatter(how, target, rows, updates)
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, target_change
    if how == "set":
        kept = _scatter("set", jnp.ones(len(target), bool), rows, False)
        kept_change = jnp.where(kept.reshape(-1, *[1] * (target.ndim - 1)), target_change, 0)
        return result, _scatter("add", kept_change, rows, updates_change)
    kept = (target == result).astype(result.dtype)
    chosen = (updates == take(result, rows)).astype(result.dtype)
    total = _scatter("add", target_change * kept, rows, updates_change * chosen)
    return result, total / _scatter("add", kept, rows, chosen)


def _without_nan(updates: Tensor, how: Update) -> Tensor:
    """In a scattered minimum or maximum, a NaN update changes nothing."""
    if how not in ("min", "max") or not jnp.issubdtype(updates.dtype, jnp.floating):
        return updates
    neutral = np.asarray(np.inf if how == "min" else -np.inf, updates.dtype)
    return namespace(updates).where(updates != updates, neutral, updates)


def scatter_rows(target: Tensor, indices: Tensor, updates: Tensor, how: Update = "set") -> Tensor:
    """Combines `updates`, a scalar or one row for each index, into the rows of `target`."""
    check_rank(target, 1, "params", at_least=True)
    wanted = (*indices.shape, *target.shape[1:])
    if updates.ndim and updates.shape != wanted:
        raise InvalidArgumentError(
            f"updates must be a scalar or have shape {list(wanted)}, not {list(updates.shape)}"
        )
    check_indices(indices, len(target))
    rows = namespace(updates).broadcast_to(_without_nan(updates, how), wanted)
    return put(target, indices.reshape(-1), rows.reshape(indices.size, *target.shape[1:]), how)


def scatter_nd(
    target: Tensor,
    indices: Tensor,
    updates: Tensor,
    how: Update = "set",
    bad_indices_policy: str = "",
) -> Tensor:
    """Combines `updates` into the slices of `target` at the coordinates in `indices`."""
    xp = namespace(target, indices, updates)
    check_rank(target, 1, "the output", at_least=True)
    check_rank(indices, 1, "indices", at_least=True)
    if not (indices.size or updates.size or target.size):
        return target
    if indices.ndim == 1:
        indices = indices[:, None]
    depth = indices.shape[-1]
    outer, inner = target.shape[:depth], target.shape[depth:]
    if not 1 <= depth <= target.ndim or updates.shape != (*indices.shape[:-1], *inner):
        raise InvalidArgumentError(
            f"indices of shape {list(indices.shape)} and updates of shape {list(updates.shape)} "
            f"do not fit an output of shape {list(target.shape)}"
        )
    if not target.size:
        raise InvalidArgumentError(f"cannot scatter into the empty shape {list(target.shape)}")
    indices, updates = indices.reshape(-1, depth), _without_nan(updates, how).reshape(-1, *inner)
    positions, valid = flat_positions(indices, outer)
    if not ignores_bad_indices(bad_indices_policy):
        require_in_range(indices, valid, target.shape)
    elif xp is np:
        positions, updates = positions[valid], updates[valid]
    else:
        positions = jnp.where(valid, positions, math.prod(outer))
    return put(target.reshape(-1, *inner), positions, updates, how).reshape(target.shape)


def _scatter_into_tensor(
    target: Tensor, indices: Tensor, updates: Tensor, how: Update, policy: str
) -> Tensor:
    # Only the ops on variables read a vector as one row index for each update.
    check_rank(indices, 2 if target.size else 1, "indices", at_least=True)
    return scatter_nd(target, indices, updates, how, policy)


@rule("ScatterNd")
def scatter_into_zeros(
    indices: Tensor, updates: Tensor, shape: Static[list[int]], *, bad_indices_policy: str
) -> Tensor:
    return _scatter_into_tensor(zeros(shape, updates), indices, updates, "add", bad_indices_policy)


def _register_tensor_scatter(how: Update, op_types: Sequence[str]) -> None:
    @rule(*op_types)
    def tensor_scatter(
        target: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: str
    ) -> Tensor:
        return _scatter_into_tensor(target, indices, updates, how, bad_indices_policy)


_register_tensor_scatter("set", ["TensorScatterUpdate"])
_register_tensor_scatter("add", ["TensorScatterAdd", "ScatterNdNonAliasingAdd"])
_register_tensor_scatter("subtract", ["TensorScatterSub"])
_register_tensor_scatter("min", ["TensorScatterMin"])
_register_tensor_scatter("max", ["TensorScatterMax"])


def _register_inplace(how: Update, op_type: str) -> None:
    @rule(op_type)
    def inplace(target: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
        check_rank(rows, 1, "i")
        check_rank(updates, target.ndim, "v")
        # TensorFlow wraps these indices around.
        return scatter_rows(target, rows % max(len(target), 1), updates, how)


_register_inplace("set", "InplaceUpdate")
_register_inplace("add", "InplaceAdd")
_register_inplace("subtract", "InplaceSub")
