"""Lets a graph's shape arithmetic carry symbolic sizes, such as an export's batch size.

Rules do that arithmetic on NumPy, which cannot hold a symbol. So a tensor with one is an ordinary
tracer, and a table remembers its elements for the rules that need them at compile time.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.compiler.program import Block, Node, walk
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Attrs
from tf2jax.ops.checks import require
from tf2jax.ops.rules import FusedRule, Kernel
from tf2jax.ops.signature import Role

# For each op that only rearranges elements, the inputs that it takes them from.
_MOVES = dict.fromkeys(
    ("ExpandDims", "Gather", "GatherV2", "Reshape", "ReverseV2", "Slice", "SplitV", "Squeeze"),
    slice(1),
) | {
    "Concat": slice(1, None),
    "ConcatV2": slice(-1),
    "Pack": slice(None),
    "Select": slice(1, None),
    "SelectV2": slice(1, None),
    "Split": slice(1, None),
    "StopGradient": slice(1),
    "StridedSlice": slice(1),
    "Tile": slice(1),
    "Transpose": slice(1),
    "Unpack": slice(1),
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": jax.core.max_dim,
    "Minimum": jax.core.min_dim,
    "Mul": operator.mul,
    "Sub": operator.sub,
}

# The compile-time inputs that are only ever sizes or offsets. A rule may compare any other, such
# as an axis, with a number, and a symbol would quietly count as unequal.
_TAKES_SIZES = {
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2", "Fill"), (0,)),
    **dict.fromkeys(("BroadcastTo", "OneHot", "Pad", "PadV2", "Reshape", "SplitV", "Tile"), (1,)),
    **dict.fromkeys(("ResizeBilinear", "ResizeNearestNeighbor", "TensorListFromTensor"), (1,)),
    **dict.fromkeys(("Range", "TensorListReserve"), (0, 1)),
    **dict.fromkeys(("Slice", "StridedSlice"), (1, 2)),
    **dict.fromkeys(("BatchToSpaceND", "SpaceToBatchND"), (2,)),
    "TensorArrayV3": (0,),
}
# For the same reason, only these files' rules see symbolic shapes. Where one compares two sizes, it
# either raises or takes a path that is right for equal ones too.
_CHECKED_RULES = """
    activations arithmetic blocks cast convolution diagnostics diagonals filling fused gather
    image.crop image.resize joining layout logic normalization padding passthrough pooling products
    ranges recurrent reductions scans scatter segments shapes slicing softmax sorting special
    tensor_arrays tensor_lists trigonometry unary variable_slices variables
""".split()  # noqa: SIM905
_LIST_LENGTHS = ("TensorArraySizeV3", "TensorListLength")

type _Table = dict[int, tuple[jax.Array, np.ndarray]]


def follow_symbolic_sizes(block: Block) -> None:
    table: _Table = {}
    for node in walk(block.nodes):
        if node.kernel is not None:
            node.kernel = _SymbolicKernel(node, node.kernel, table)


def symbolic_copy(block: Block) -> tuple[Block, Callable[[Any, np.dtype[Any]], Any]]:
    """A copy that follows symbolic sizes only into inputs that are sure to treat them right.

    The function makes an argument for it out of an array of sizes.
    """
    table: _Table = {}

    def copied(block: Block) -> Block:
        nodes = [
            dataclasses.replace(
                node,
                blocks=list(map(copied, node.blocks)),
                kernel=node.kernel and _SymbolicKernel(node, node.kernel, table, is_strict=True),
            )
            for node in block.nodes
        ]
        return Block(block.params, nodes, block.outputs)

    return copied(block), functools.partial(_remember, table)


def _remember(table: _Table, sizes: Any, dtype: np.dtype[Any]) -> Any:
    elements = np.array(sizes, object)
    if not any(map(jax.export.is_symbolic_dim, elements.flat)):
        return elements.astype(dtype)
    parts = [jnp.asarray(element).astype(dtype) for element in elements.flat]
    tracer = jnp.stack(parts).reshape(elements.shape)
    table[id(tracer)] = tracer, elements
    return tracer


class _SymbolicKernel(Kernel):
    def __init__(self, node: Node, kernel: Kernel, table: _Table, is_strict: bool = False) -> None:
        self.rule, self.roles = kernel.rule, kernel.roles
        self._node, self._kernel, self._table, self._is_strict = node, kernel, table, is_strict

    def __call__(self, *inputs: Any) -> list[Any]:
        try:
            return self._follow(inputs)
        except jax.errors.InconclusiveDimensionOperation as error:
            raise UnimplementedError(str(error)) from error
        except (TypeError, ValueError, IndexError) as error:
            raise InvalidArgumentError(str(error)) from error

    def _follow(self, inputs: Sequence[Any]) -> list[Any]:
        known = [self._table[id(x)][1] if id(x) in self._table else x for x in inputs]
        symbolic = [at for at, value in enumerate(inputs) if known[at] is not value]
        sizes = self._measure(inputs)
        if sizes is None and symbolic and all(type(value) is np.ndarray for value in known):
            sizes = self._compute(inputs, known, symbolic)
        if sizes is not None:
            dtypes = [value.dtype.numpy for value in self._node.outputs]
            return list(map(functools.partial(_remember, self._table), sizes, dtypes))
        op = self._node.op
        static = [at for at in symbolic if self.roles[at] is Role.STATIC]
        if self._is_strict and not self._is_sure(inputs, static):
            raise UnimplementedError("this op cannot follow a symbolic size")
        if op in _SLICES and (
            any(map(jax.export.is_symbolic_dim, inputs[0].shape))
            or (
                max(symbolic, default=0) > 0
                and all(type(bound) is np.ndarray for bound in known[1:])
            )
        ):
            return [_SLICES[op](_staged(inputs[0]), *known[1:], self._node.attrs)]
        if not static:
            return self._kernel(*inputs)
        if op == "Range":
            start, limit, step = (value.item() for value in known)
            return [jnp.arange(start, limit, step, self._node.outputs[0].dtype.numpy)]
        # NumPy cannot make an array of a symbolic shape either, so the rule must run on JAX.
        return self._kernel(
            *[
                known[at] if at in static else _staged(value) if role is Role.TENSOR else value
                for at, (role, value) in enumerate(zip(self.roles, inputs, strict=True))
            ]
        )

    def _is_sure(self, inputs: Sequence[Any], static: list[int]) -> bool:
        module = self.rule.function.__module__.removeprefix("tf2jax.ops.")
        if module in _CHECKED_RULES or isinstance(self.rule, FusedRule):
            return {*static} <= {*_TAKES_SIZES.get(self._node.op, ())}
        arrays = [x for x in jax.tree.leaves(inputs) if isinstance(x, jax.Array)]
        sizes = (size for x in arrays for size in x.shape)
        return not static and not any(map(jax.export.is_symbolic_dim, sizes))

    def _measure(self, inputs: Sequence[Any]) -> list[Any] | None:
        op = self._node.op
        if op in _LIST_LENGTHS:
            return [self.rule.function(*inputs)]
        if op not in ("Shape", "ShapeN", "Size") or not self._node.inputs[0].dtype.is_numeric:
            return None
        return [x.size if op == "Size" else x.shape for x in inputs]

    def _compute(
        self, inputs: Sequence[Any], known: list[np.ndarray], symbolic: list[int]
    ) -> list[Any] | None:
        node = self._node
        if node.op in _MOVES and {*symbolic} <= {*range(len(known))[_MOVES[node.op]]}:
            # The rule rearranges the elements' positions in a pool in place of the elements.
            pool: list[Any] = []
            arguments = list(known)
            for at in range(len(known))[_MOVES[node.op]]:
                positions = np.arange(len(pool), len(pool) + known[at].size)
                arguments[at] = positions.reshape(known[at].shape).astype(inputs[at].dtype)
                pool += known[at].ravel().tolist()
            return [np.array(pool, object)[y.astype(int)] for y in self._kernel(*arguments)]
        if not node.inputs[0].dtype.is_integer:
            return None
        if node.op in _ARITHMETIC:
            return [np.frompyfunc(_ARITHMETIC[node.op], 2, 1)(*[x.astype(object) for x in known])]
        if node.op == "Prod" and symbolic == [0]:
            axes = tuple(known[1].ravel().tolist())
            return [np.multiply.reduce(known[0], axes, keepdims=node.attrs["keep_dims"])]
        if node.op == "Cast" and node.outputs[0].dtype.numpy.itemsize >= 4:
            return [known[0]]
        return None


def _strided_slice(value: Any, begin: Any, end: Any, strides: Any, attrs: Attrs) -> Any:
    """The rule works with `range`s, which take no symbols; JAX's own indexing does."""
    masks = {name: int(attrs[f"{name}_mask"]) for name in _MASKS}
    index: list[Any] = []
    axis = 0
    for entry, stride in enumerate(strides.tolist()):
        flags = {name for name, mask in masks.items() if mask >> entry & 1}
        if "ellipsis" in flags:
            index.append(...)
            later = range(entry + 1, len(strides))
            axis = value.ndim - sum(not masks["new_axis"] >> at & 1 for at in later)
        elif "new_axis" in flags:
            index.append(None)
        else:
            first = None if "begin" in flags else begin[entry]
            last = None if "end" in flags else end[entry]
            if "shrink_axis" in flags:
                position, size = jnp.asarray(begin[entry]), jnp.asarray(value.shape[axis])
                require((-size <= position) & (position < size), "the index is out of range")
            index.append(begin[entry] if "shrink_axis" in flags else slice(first, last, stride))
            axis += 1
    return value[tuple(index)]


def _slice(value: Any, begin: Any, sizes: Any, attrs: Attrs) -> Any:
    axes = list(zip(begin.tolist(), sizes.tolist(), value.shape, strict=True))
    limits = [limit if size == -1 else start + size for start, size, limit in axes]
    return jax.lax.slice(value, begin.tolist(), limits)


_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
_SLICES: dict[str, Callable[..., Any]] = {"Slice": _slice, "StridedSlice": _strided_slice}


def _staged(value: Any) -> Any:
    return jnp.asarray(value) if type(value) is np.ndarray and value.dtype != object else value
