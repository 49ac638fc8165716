"""Runs one node's rule, on values or on shapes alone."""

from typing import Any

import jax
import numpy as np

from tf2jax.compiler.shapes.dims import Dims
from tf2jax.compiler.shapes.node import Node
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.graph.operation import Operation
from tf2jax.ops.checks import NeedsValues, collecting_checks
from tf2jax.ops.registry import find_rule
from tf2jax.ops.rules import Effect, Kernel, Runs
from tf2jax.ops.signature import Role

_OPAQUE = (DType.resource, DType.variant, None)

type TraceCache = dict[Any, list[Dims] | None]


def _pure_kernel(operation: Operation) -> Kernel | None:
    """None unless the node is a plain function from arrays to arrays."""
    rule = find_rule(operation.op_type)
    if rule is None or rule.parameters.takes_context:
        return None
    if any(tensor.dtype in _OPAQUE for tensor in operation.inputs + operation.outputs):
        return None
    if rule.effect_for(operation.attrs) is not Effect.NONE:
        return None
    return rule.bind(operation.attrs)


def evaluate_rule(operation: Operation, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """The node's outputs, or an empty list if it cannot be evaluated out of a session."""
    kernel = _pure_kernel(operation)
    if kernel is None:
        return []
    with jax.enable_x64(True), jax.ensure_compile_time_eval(), np.errstate(all="ignore"):
        return [np.asarray(output) for output in kernel(*inputs)]


def trace_shapes(node: Node, cache: TraceCache) -> list[Dims] | None:
    """The shapes that the rule gives for fully known input shapes, if it can be traced."""
    operation = node.operation
    try:
        kernel = _pure_kernel(operation)
    except Error:
        return None
    dtypes = [x.dtype.numpy for x in operation.inputs if x.dtype and x.dtype.is_numeric]
    if kernel is None or kernel.rule.runs is Runs.HOST or len(dtypes) != len(operation.inputs):
        return None
    constants: dict[int, np.ndarray] = {}
    for index, role in enumerate(kernel.roles):
        if role in (Role.STATIC, Role.KNOWN) and (value := node.value(index)) is not None:
            constants[index] = value
        elif role is Role.STATIC:
            return None
    key = (
        operation.op_type,
        tuple(operation.attrs[name] for name in kernel.rule.op_def.attrs),
        tuple(node.shapes),
        tuple((index, value.tobytes()) for index, value in constants.items()),
    )
    if key not in cache:
        specs = list(map(jax.ShapeDtypeStruct, node.shapes, dtypes))
        cache[key] = _trace(kernel, specs, constants)
    return cache[key]


def _trace(kernel: Kernel, specs: list[Any], constants: dict[int, np.ndarray]) -> list[Dims] | None:
    shapes: list[Dims] = []

    def run(*tracers: Any) -> None:
        outputs = kernel(*(constants.get(index, x) for index, x in enumerate(tracers)))
        shapes.extend(tuple(output.shape) for output in outputs)

    try:
        with jax.enable_x64(True), collecting_checks():
            jax.eval_shape(run, *specs)
    except InvalidArgumentError as error:
        if isinstance(error.__cause__, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            return None  # The rule needed a value; the shapes may be fine.
        raise
    except (Error, NeedsValues):
        return None
    return shapes
