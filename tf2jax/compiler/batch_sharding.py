"""Stages a block for several devices, each of which takes some of the batch.

Where the examples provably do not affect one another, each device runs the block as it would alone,
tuned kernels included. Otherwise XLA is only told how the batch is split. It then adds whatever
communication the block needs, so that the result is still that of one device.
"""

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from tf2jax.compiler.batches import Examples, stage
from tf2jax.compiler.evaluator import staged_routine
from tf2jax.compiler.program import Block, Value
from tf2jax.ops.checks import collecting_checks, require
from tf2jax_kernels import onednn


def stage_across(
    split: NamedSharding, block: Block, concrete: Collection[Value], arguments: Sequence[Any]
) -> list[Any]:
    """`split` shards the first axis. The other arguments are on every device."""
    examples, count = Examples(block, concrete, arguments), split.mesh.size
    rows = -(-examples.count // count)
    if examples.count > 1 and examples.are_independent({rows}):
        return _stage_apart(split, examples, lambda *values: stage(block, concrete, values), rows)
    parts = [
        jax.lax.with_sharding_constraint(x, split) if examples.count > 1 else x
        for x in examples.arrays.values()
    ]
    with onednn.permitting(None):  # XLA cannot split a library call, and would repeat all of it.
        return examples.call(staged_routine(block, concrete), parts)


def _stage_apart(split: NamedSharding, examples: Examples, function: Any, rows: int) -> list[Any]:
    def on_one_device(*parts: Any) -> tuple[list[Any], Any]:
        with collecting_checks() as checks:
            results = examples.call(function, parts)
        return results, jnp.atleast_1d(checks.passed()) if checks.conditions else None

    total, spec = rows * split.mesh.size, PartitionSpec(*split.spec)
    padded = [
        jnp.pad(x, [(0, total - examples.count)] + [(0, 0)] * (x.ndim - 1), mode="edge")
        for x in examples.arrays.values()
    ]
    results, passed = jax.shard_map(
        on_one_device, mesh=split.mesh, in_specs=spec, out_specs=spec, check_vma=False
    )(*padded)
    if passed is not None:
        require(passed, "a check failed")
    return [y[: len(y) // total * examples.count] for y in results]
