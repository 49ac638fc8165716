"""From a request to an optimised program."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from tf2jax.compiler.gradients import replay  # noqa: F401  (it adds SymbolicGradient)
from tf2jax.compiler.lowering import STRUCTURAL, Lowering
from tf2jax.compiler.program import Block, Value
from tf2jax.compiler.pruning import fold_and_prune, prune
from tf2jax.compiler.rewrites import REWRITES
from tf2jax.compiler.rewrites.siblings import merging_rewrites
from tf2jax.compiler.schedule import ENTER, EXIT, MERGE, SWITCH, SWITCH_N
from tf2jax.compiler.scope import Scope, Site
from tf2jax.compiler.sharing import share_repeats
from tf2jax.compiler.simplify import Simplifier
from tf2jax.compiler.support import check_runnable, defer_branch_faults
from tf2jax.compiler.weights import hoist_weights, mark_weights, split_weights
from tf2jax.dtypes import DType
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Operation, Output
from tf2jax.ops.registry import all_rules
from tf2jax.ops.resources import ResourceStore
from tf2jax.ops.rules import Effect
from tf2jax_kernels.unmeasured import is_on


@dataclass(frozen=True)
class Program:
    """`main` takes the request's inputs and then the outputs of `weights`."""

    main: Block
    weights: Block


def supported_ops() -> list[str]:
    """The names of the ops that execute."""
    return sorted({*all_rules(), *STRUCTURAL, *SWITCH, SWITCH_N, *MERGE, *ENTER, *EXIT})


def lower_graph(
    library: FunctionLibrary,
    feeds: Mapping[Output, DType],
    fetches: Sequence[Output],
    targets: Sequence[Operation],
    resources: ResourceStore,
    done: Collection[Operation] = (),
) -> Block:
    """The computation from feeds to fetches and targets; operations in `done` have already run."""
    block = Block([Value(dtype) for dtype in feeds.values()])
    given = dict(zip(feeds, block.params, strict=True))
    lowering = Lowering(block, library, resources)
    block.outputs = Scope(lowering, given, done=done).lower(fetches, targets)
    return block


def lower_body(body: FunctionBody, prefix: str, resources: ResourceStore) -> Block:
    """The computation of one part of a graph, whose nodes' names get a `prefix`."""
    block = Block([Value(tensor.dtype or DType.variant) for tensor in body.inputs])
    given = dict(zip(body.inputs, block.params, strict=True))
    scope = Scope(Lowering(block, body.graph.library, resources), given, prefix)
    block.outputs = scope.lower(body.outputs, body.control_outputs)
    return block


def lower_function(
    site: Site,
    reference: FunctionRef,
    body: FunctionBody,
    input_dtypes: Sequence[DType],
    resources: ResourceStore,
) -> Block:
    """The computation of a function's body."""
    block = Block([Value(dtype) for dtype in input_dtypes])
    lowering = Lowering(block, body.graph.library, resources)
    block.outputs = lowering.inline(site, reference, body, block.params)
    return block


def lower_call(
    library: FunctionLibrary, site: Site, input_dtypes: Sequence[DType], resources: ResourceStore
) -> Block:
    """The computation of one op or library function."""
    block = Block([Value(dtype) for dtype in input_dtypes])
    lowering = Lowering(block, library, resources)
    outputs = lowering.apply(site, list(block.params))
    block.outputs = [lowering.read(value, site.name) for value in outputs]
    for node in block.nodes:
        if node.error is not None and node.name == site.name:
            node.effect = Effect.WRITES
    return block


def resolve(block: Block, resources: ResourceStore) -> None:
    """Folds and prunes the block, and raises if any of what is left cannot run."""
    fold_and_prune(block, resources)
    check_runnable(block)


def optimize(block: Block, resources: ResourceStore) -> Program:
    fold_and_prune(block, resources)
    defer_branch_faults(block)
    share_repeats(block)
    mark_weights(block)
    with jax.enable_x64(True), np.errstate(all="ignore"):
        Simplifier(resources, REWRITES).simplify(block)
        if is_on("merged"):
            hoist_weights(block)
            prune(block)  # What the rewrites replaced would count as siblings.
            Simplifier(resources, merging_rewrites(block)).simplify(block)
    return Program(block, split_weights(block))
