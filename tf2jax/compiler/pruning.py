"""Removes the nodes, branch results and loop variables that nothing needs."""

from collections.abc import Iterable

import jax
import numpy as np

from tf2jax.compiler.program import Block, Node, Value, effect_of
from tf2jax.compiler.simplify import Simplifier, keep_loop_variables
from tf2jax.ops.resources import ResourceStore
from tf2jax.ops.rules import Effect


def fold_and_prune(block: Block, resources: ResourceStore) -> None:
    with jax.enable_x64(True), np.errstate(all="ignore"):
        Simplifier(resources).simplify(block)
    prune(block)


def prune(block: Block) -> None:
    live: set[Value] = set()
    _mark(block, block.outputs, live)
    _sweep(block, live)


def _is_needed(node: Node, live: set[Value]) -> bool:
    return not live.isdisjoint(node.outputs) or effect_of(node) is Effect.WRITES


def _mark(block: Block, results: Iterable[Value], live: set[Value]) -> None:
    live.update(results)
    for node in reversed(block.nodes):
        if not _is_needed(node, live):
            continue
        if node.op == "While" and node.blocks:
            _mark_loop(node, live)
            continue
        live.update(node.inputs)
        for inner in node.blocks:
            kept = _kept(node, live) if node.op in ("If", "Case") else range(len(inner.outputs))
            _mark(inner, [inner.outputs[index] for index in kept], live)


def _mark_loop(loop: Node, live: set[Value]) -> None:
    condition, body = loop.blocks
    _mark(condition, condition.outputs, live)
    kept = None
    # A variable that the body reads makes its next value needed, and so on.
    while kept != (kept := _kept(loop, live)):
        _mark(body, [body.outputs[index] for index in kept], live)
    live.update(loop.inputs[index] for index in kept)


def _kept(node: Node, live: set[Value]) -> list[int]:
    return [
        index
        for index, output in enumerate(node.outputs)
        if output in live or any(b.params and b.params[index] in live for b in node.blocks)
    ]


def _sweep(block: Block, live: set[Value]) -> None:
    block.nodes = [node for node in block.nodes if _is_needed(node, live)]
    for node in block.nodes:
        if node.op == "While" and node.blocks:
            keep_loop_variables(node, _kept(node, live))
        elif node.op in ("If", "Case") and node.blocks:
            kept = _kept(node, live)
            for values in node.outputs, *(inner.outputs for inner in node.blocks):
                values[:] = [values[index] for index in kept]
        for inner in node.blocks:
            _sweep(inner, live)
