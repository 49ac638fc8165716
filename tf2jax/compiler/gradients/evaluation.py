"""Runs the nodes that differentiate.

A Gradient node takes its block's parameters and then a gradient for each of the block's outputs. It
returns those of its first parameters, one per output. An AttachGradient node takes values and then
what they came from; it returns the values, with its block as their backward pass.
"""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.control import CONTROL, Blocks, Control
from tf2jax.compiler.evaluator import Routine, Step, call_kernel, to_host
from tf2jax.compiler.fuel import Tank, current_tank, drawing_on
from tf2jax.compiler.program import Block, Node, closed_blocks, operands
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import NeedsValues, collecting_checks
from tf2jax.ops.list_value import TensorList
from tf2jax.ops.resources import Variable
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels.arrays import is_traced


class _StandIn(Variable):
    """A private copy of a variable. As in TensorFlow, its gradient is the sum over all reads, and
    none flows through an assignment: each read adds `probes`, zeros that JAX differentiates."""

    def __init__(self, variable: Variable) -> None:
        super().__init__(variable.name, variable.dtype, variable.shape, variable.value)
        self.probes: list[Any] = list(variable.probes) if isinstance(variable, _StandIn) else []

    def read(self) -> Any:
        return sum(self.probes, super().read())

    def assign(self, value: Any) -> None:
        self.value = jax.tree.map(stop_gradient, value)


def _differentiate(node: Node, blocks: Blocks, *inputs: Any) -> Sequence[Any]:
    [replay], [block] = blocks, node.blocks
    count = len(block.params)
    sources, others = inputs[: len(node.outputs)], inputs[len(node.outputs) : count]
    seeds, captured = inputs[count : len(node.inputs)], inputs[len(node.inputs) :]

    def forward(primals: list[Any]) -> tuple[list[Any], list[Any]]:
        stand_ins: dict[Variable, _StandIn] = {}
        arguments = [_argument(x, p, stand_ins) for x, p in zip(sources, primals, strict=True)]
        arguments += [_argument(x, None, stand_ins) for x in others]
        outputs = replay(*arguments, *captured)
        pairs = [pair for y, dy in zip(outputs, seeds, strict=True) for pair in _paired(y, dy)]
        return [y for y, _ in pairs], [dy for _, dy in pairs]

    # The forward pass has already made these checks.
    with collecting_checks():
        _, pullback, cotangents = jax.vjp(forward, list(map(_primal, sources)), has_aux=True)
        [gradients] = pullback(_conjugated(cotangents))
    return [
        x.holding(dx) if isinstance(x, TensorList) else dx
        for x, dx in zip(sources, _conjugated(gradients), strict=True)
    ]


def _primal(source: Any) -> Any:
    """The arrays that a source is differentiated by."""
    if isinstance(source, Variable):
        return jnp.zeros_like(source.read())
    if isinstance(source, TensorList):
        return source.items if _is_inexact(source.dtype.numpy) else ()
    if not _is_inexact(getattr(source, "dtype", object)):
        raise UnimplementedError(f"there is no gradient with respect to {type(source).__name__}")
    return source


def _argument(value: Any, primal: Any, stand_ins: dict[Variable, _StandIn]) -> Any:
    if isinstance(value, Variable):
        if value not in stand_ins:  # A variable that is passed twice gets its gradient once.
            stand_ins[value] = _StandIn(value)
            stand_ins[value].probes += jax.tree.leaves(primal)
        return stand_ins[value]
    if not jax.tree.leaves(primal):
        return value
    return value.holding(primal, value.is_set) if isinstance(value, TensorList) else primal


def _paired(y: Any, dy: Any) -> list[tuple[Any, Any]]:
    """The arrays in an output, each with its gradient."""
    if isinstance(y, TensorList):
        if not _is_inexact(y.dtype.numpy):
            return []
        if y.is_stacked:
            return _paired(y.items, dy.stack(Shape(y.stack().shape[1:])))
        rows = zip(y.items, dy.items, strict=True)
        return [(item, row) for item, row in rows if item is not None and row is not None]
    if not _is_inexact(getattr(y, "dtype", object)):
        raise UnimplementedError(f"there is no gradient of {type(y).__name__}")
    _check_fit(y, dy)
    return [(y, dy)]


def _check_fit(value: Any, gradient: Any) -> None:
    if (value.dtype, value.shape) != (gradient.dtype, gradient.shape):
        raise InvalidArgumentError(
            f"a tensor is {value.dtype}{list(value.shape)}, "
            f"but its gradient is {gradient.dtype}{list(gradient.shape)}"
        )


def _is_inexact(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def _conjugated(values: Any) -> Any:
    """TensorFlow's complex gradients are the conjugates of JAX's."""
    return jax.tree.map(lambda x: x.conj() if x.dtype.kind == "c" else x, values)


def _stage_gradient(node: Node, blocks: Blocks, *inputs: Any) -> Sequence[Any]:
    try:
        with drawing_on(current_tank() and Tank(is_reversible=True)):
            return _differentiate(node, blocks, *inputs)
    except ValueError as error:
        raise NeedsValues from error  # JAX cannot reverse a loop of unknown length.


_unrolled: weakref.WeakKeyDictionary[Block, Routine] = weakref.WeakKeyDictionary()


def _drive_gradient(node: Node, blocks: Blocks, *inputs: Any) -> Sequence[Any]:
    """JAX's tracers carry concrete values here, so Python can drive loops and host ops.

    Compiled regions take no tracers, which is why `blocks` is of no use.
    """
    if node.blocks[0] not in _unrolled:
        _unrolled[node.blocks[0]] = _unrolled_routine(*closed_blocks(node))
    gradients = _differentiate(node, [_unrolled[node.blocks[0]]], *inputs)
    return list(jax.tree.map(_untraced_to_host, gradients))


def _unrolled_routine(block: Block) -> Routine:
    def step(node: Node) -> Step:
        if node.blocks:
            blocks = [_unrolled_routine(inner) for inner in closed_blocks(node)]
            drive = _differentiate if node.op == "Gradient" else CONTROL[node.op].drive
            return Step(functools.partial(drive, node, blocks), operands(node), node.outputs)
        return Step(functools.partial(_call_unrolled, node), node.inputs, node.outputs)

    return Routine(block.params, map(step, block.nodes), block.outputs)


def _call_unrolled(node: Node, *inputs: Any) -> list[Any]:
    return call_kernel(node, *map(_untraced_to_host, inputs))


def _untraced_to_host(value: Any) -> Any:
    return value if is_traced(value) else to_host(value)


def _attach_gradient(node: Node, blocks: Blocks, *inputs: Any) -> Sequence[Any]:
    count = len(node.outputs)
    sources, captured = inputs[count : len(node.inputs)], inputs[len(node.inputs) :]
    # A backward function may run after the trace that it was made in, so it closes over no tracer.
    tracers = {at: value for at, value in enumerate(captured) if is_traced(value)}
    known = [None if at in tracers else value for at, value in enumerate(captured)]
    layouts = [jax.ShapeDtypeStruct(np.shape(x), x.dtype) for x in sources]

    def backward(tracers: dict[int, Any], seeds: Sequence[Any]) -> tuple[None, list[Any], None]:
        values = [tracers.get(at, value) for at, value in enumerate(known)]
        gradients = list(blocks[0](*_conjugated(seeds), *values))
        for layout, gradient in zip(layouts, gradients, strict=True):
            _check_fit(layout, gradient)
        return None, _conjugated(gradients), None

    def forward(primals: Any, tangents: Any) -> tuple[Any, Any]:
        zeros = list(map(jnp.zeros_like, primals[0]))
        _, transposed = jax.vjp(lambda seeds: backward(primals[2], seeds)[1], zeros)
        return attach(*primals), transposed(tangents[1])[0]

    attach: Any
    if node.attrs.get("is_linear"):  # Its transpose then serves forward mode too.
        attach = jax.custom_jvp(lambda results, sources, tracers: results)
        attach.defjvp(forward)
    else:
        attach = jax.custom_vjp(lambda results, sources, tracers: results)
        attach.defvjp(lambda *arguments: (attach(*arguments), arguments[2]), backward)
    return list(attach(list(inputs[:count]), list(sources), tracers))


CONTROL["Gradient"] = Control(_drive_gradient, _stage_gradient)
CONTROL["AttachGradient"] = Control(_attach_gradient, _attach_gradient)
