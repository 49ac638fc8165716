"""Runs a convolutional block over slices of its batch, where that provably changes no result.

XLA's CPU backend allocates its temporaries afresh at every call. Beyond 32 MB the C library gets
them from the kernel page by page, which can double a call's time; slices also stay in the cache.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.evaluator import staged_routine
from tf2jax.compiler.program import Block, Node, Value
from tf2jax.errors import Error
from tf2jax.ops.checks import collecting_checks
from tf2jax.ops.signature import Role
from tf2jax_kernels.ahead import with_weights
from tf2jax_kernels.arrays import is_traced
from tf2jax_kernels.target import current_target

# A few activations are alive at once, and together they should stay below the 32 MB.
SLICE_BYTES = 7 << 20

type Shapes = Mapping[Value, tuple[int, ...]]

_CONVOLUTIONS = {"Conv2D", "Conv3D", "DepthwiseConv2dNative"}
_ELEMENTWISE = """
    Abs Add AddN AddV2 Cast Elu Erf Erfc Exp LeakyRelu Log Maximum Minimum Mul Neg RealDiv Relu
    Relu6 Rsqrt Selu Sigmoid Softplus Sqrt Square SquaredDifference StopGradient Sub Tanh
""".split()  # noqa: SIM905
# Ops that treat each row of one input alone. The value gives that input and its least rank.
_ROW_WISE = {
    **dict.fromkeys(_CONVOLUTIONS, (0, 4)),
    **dict.fromkeys(["AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D", "DepthToSpace"], (0, 4)),
    **dict.fromkeys(["ResizeBilinear", "ResizeNearestNeighbor", "SpaceToDepth"], (0, 4)),
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], (0, 4)),
    **dict.fromkeys(["BiasAdd", "LogSoftmax", "MatMul", "Softmax"], (0, 2)),
    **dict.fromkeys(["ExpandDims", "Reshape", "Squeeze"], (0, 1)),
    "Conv2DBackpropInput": (2, 4),
}
# Inputs that only give the result's shape, which is verified, and so may follow the batch size.
_SIZE_INPUTS = {
    "Reshape": 1,
    "Conv2DBackpropInput": 0,
    "ResizeBilinear": 1,
    "ResizeNearestNeighbor": 1,
}


def stage(block: Block, concrete: Collection[Value], arguments: Sequence[Any]) -> list[Any]:
    """Stages the block, as a loop over slices if it is large and its examples are independent."""
    routine = staged_routine(block, concrete)
    fed = {
        param: value
        for param, value in zip(block.params, arguments, strict=True)
        if is_traced(value) and value.ndim and param.fixed is None
    }
    batch = max(fed.values(), key=lambda value: value.size).shape[0] if fed else 0
    is_candidate = any(node.op in _CONVOLUTIONS for node in block.nodes) and all(
        node.kernel is not None and not node.effect for node in block.nodes
    )
    if batch < 2 or not is_candidate or current_target().platform != "cpu":
        return routine(*arguments)
    batched = {param: value for param, value in fed.items() if len(value) == batch}

    def call(function: Callable[..., list[Any]], parts: Sequence[Any]) -> list[Any]:
        given = dict(zip(batched, parts, strict=True))
        return function(*map(given.get, block.params, arguments))

    def shapes_at(size: int) -> Shapes:
        values = [*block.params, *(value for node in block.nodes for value in node.outputs)]
        probe = staged_routine(Block(block.params, block.nodes, values), concrete)
        shapes: dict[Value, tuple[int, ...]] = {}
        layouts = [jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype) for x in batched.values()]

        def note(*parts: Any) -> None:
            shapes.update(zip(values, map(np.shape, call(probe, parts)), strict=True))

        with collecting_checks(), with_weights({}, {}):
            jax.eval_shape(note, *layouts)
        return shapes

    size = _slice_size(block, set(batched), batch, shapes_at)
    if size is None:
        return routine(*arguments)
    whole = batch - batch % size
    stacked = [x[:whole].reshape(-1, size, *x.shape[1:]) for x in batched.values()]
    results = jax.lax.map(lambda parts: call(routine, parts), stacked)
    results = [y.reshape(len(y) * y.shape[1], *y.shape[2:]) for y in results]
    if whole == batch:
        return results
    rest = call(routine, [x[whole:] for x in batched.values()])
    return [jnp.concatenate(pair) for pair in zip(results, rest, strict=True)]


def _slice_size(
    block: Block, inputs: set[Value], batch: int, shapes_at: Callable[[int], Shapes]
) -> int | None:
    shapes = shapes_at(batch)
    batched = _batched_values(block, inputs, shapes)
    if batched is None or not batched.issuperset(block.outputs):
        return None
    largest = max(math.prod(shapes[value]) * value.dtype.size for value in batched)
    if largest <= 2 * SLICE_BYTES:
        return None
    most = max(SLICE_BYTES * batch // largest, 1)
    size = next((n for n in range(most, most // 2, -1) if batch % n == 0), most)
    for rows in {size, batch % size} - {0}:
        try:
            part = shapes_at(rows)
        except Error:
            return None  # The graph has the batch size written into it.
        for value in batched:
            full = shapes[value]
            if not full or full[0] % batch or part[value] != (full[0] // batch * rows, *full[1:]):
                return None
    return size


def _batched_values(block: Block, inputs: set[Value], shapes: Shapes) -> set[Value] | None:
    """The values whose first axis runs through the examples in order; None if any op mixes them."""
    batched = set(inputs)
    sizes: set[Value] = set()  # They depend on the batch size, and on no example.
    for node in block.nodes:
        assert node.kernel is not None
        roles = list(zip(node.kernel.roles, node.inputs, strict=True))
        if not any(value in batched and role is not Role.SHAPE_ONLY for role, value in roles):
            if node.op != "Shape" and not batched.isdisjoint(node.inputs):
                return None
            if any(value in batched or value in sizes for value in node.inputs):
                if any(value.dtype.is_floating for value in node.outputs):
                    return None
                sizes.update(node.outputs)
            continue
        others = [x for at, x in enumerate(node.inputs) if at != _SIZE_INPUTS.get(node.op)]
        if not sizes.isdisjoint(others) or not _keeps_examples_apart(node, batched, shapes):
            return None
        batched.add(node.outputs[0])
        sizes.update(node.outputs[1:])  # Batch norm's statistics must go unused.
    return batched


def _keeps_examples_apart(node: Node, batched: set[Value], shapes: Shapes) -> bool:
    op, inputs, attrs = node.op, node.inputs, node.attrs
    shape = shapes[node.outputs[0]]
    if not node.outputs[0].dtype.is_floating or not shape:
        return False  # Integer arithmetic has run-time checks, which cannot leave the loop.
    if op in _ELEMENTWISE:
        return all(
            (len(own), own[0]) == (len(shape), shape[0])
            if value in batched
            else len(own) < len(shape) or own[0] == 1
            for value in inputs
            for own in [shapes[value]]
        )
    if op in _ROW_WISE:
        index, rank = _ROW_WISE[op]
        window = attrs.get("ksize", [1])[0], attrs.get("strides", [1])[0]
        mixes = attrs.get("is_training") or attrs.get("transpose_a") or window != (1, 1)
        only_data = [at for at, value in enumerate(inputs) if value in batched] == [index]
        return only_data and not mixes and len(shapes[inputs[index]]) >= rank
    option = inputs[-1].constant
    if not isinstance(option, np.ndarray) or not batched.issuperset(inputs[:-1]):
        return False
    if op in ("ConcatV2", "Max", "Mean", "Min", "Sum"):
        return bool(np.all(option % len(shapes[inputs[0]])))
    return op in ("MirrorPad", "Pad", "Transpose") and not option[0].any()
