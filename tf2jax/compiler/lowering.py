"""Turns operations into a block of nodes: inlines calls and makes control flow structured."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax.compiler.builder import Builder
from tf2jax.compiler.evaluator import staged_routine
from tf2jax.compiler.fuel import drawing_on
from tf2jax.compiler.nodes import make_node
from tf2jax.compiler.program import Block, Node, Value
from tf2jax.compiler.pruning import fold_and_prune
from tf2jax.compiler.recursion import Callee
from tf2jax.compiler.schedule import NEXT
from tf2jax.compiler.scope import Scope, Site
from tf2jax.compiler.support import defer_branch_faults
from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, NotFoundError, UnimplementedError
from tf2jax.formats.attr_values import AttrPlaceholder, FunctionRef
from tf2jax.graph.function import Function, FunctionBody, FunctionLibrary
from tf2jax.graph.graph import Operation
from tf2jax.limits import MAX_CALL_DEPTH, MAX_NODES, check_deadline, check_limit
from tf2jax.ops.registry import find_rule
from tf2jax.ops.resources import ResourceStore
from tf2jax.ops.rules import XLA_NOTE, Effect
from tf2jax.ops.shared_arrays import shared_array_rule

type _Handler = Callable[["Lowering", Site, list[Value]], list[Value]]

STRUCTURAL: dict[str, _Handler] = {}
"""The ops that lowering itself implements, in place of a rule."""


class Lowering:
    """The state of lowering one run. Each method appends to the builder's current block."""

    def __init__(self, block: Block, library: FunctionLibrary, resources: ResourceStore) -> None:
        self.builder = Builder(block)
        self.library = library
        self._resources = resources
        self._refs: dict[Value, DType] = {}
        self._calls: list[str] = []
        self._callees: dict[Hashable, Callee] = {}
        self._node_count = 0
        self._shares_arrays = False
        # Stand-ins for the main graph's Const nodes. A feed would cut one loose from its branch.
        self.constants: dict[str, Value] = {}
        self._is_under_xla = False

    @property
    def is_in_function(self) -> bool:
        return bool(self._calls)

    def survey(self, operations: Iterable[Operation]) -> None:
        """Notes what the operations that are about to be lowered demand of all the others."""
        self._shares_arrays |= any(op.op_type == "TensorArrayGradV3" for op in operations)

    def apply(self, site: Site, inputs: list[Value]) -> list[Value]:
        """The outputs of one op or function call."""
        self._node_count += 1
        self._check_limits()
        if site.defect is not None:
            return self.fail(site, inputs, site.defect)
        try:
            _check_bound(site)
            if site.op in STRUCTURAL:
                return STRUCTURAL[site.op](self, site, inputs)
            if self.library.find(site.op) is not None:
                return self.call(site, FunctionRef(site.op, site.attrs), inputs)
            return self._apply_rule(site, inputs)
        except Error as error:
            self._check_limits()  # These end the whole run, and are no fault of one node.
            return self.fail(site, inputs, error)

    def _check_limits(self) -> None:
        check_limit(self._node_count, MAX_NODES, "the number of nodes, with calls inlined,")
        check_deadline()

    def fail(self, site: Site, inputs: Sequence[Value], error: Error) -> list[Value]:
        """Outputs that raise `error` if the run turns out to need them."""
        node = Node(site.op, site.name, list(inputs), error=error, source=site.source)
        if site.op_def is not None and site.op_def.is_stateful and not site.output_dtypes:
            node.effect = Effect.WRITES
        for dtype in site.output_dtypes:
            node.add_output(dtype)
        return self.builder.append(node).outputs

    def read(self, value: Value, name: str) -> Value:
        """A ref's value at this point of the program; any other value as it is.

        Identity and Switch pass a ref on unread, as TensorFlow's share its buffer.
        """
        if value not in self._refs:
            return value
        dtype = self._refs[value]
        node = make_node(
            "ReadVariableOp", name, [value], {"dtype": dtype}, [dtype], self._resources
        )
        return self.builder.append(node).outputs[0]

    def copy_kind(self, value: Value, model: Value) -> Value:
        """Makes `value` a ref if `model` is one."""
        if model in self._refs:
            self._refs[value] = self._refs[model]
        return value

    def call(self, site: Site, reference: FunctionRef, inputs: Sequence[Value]) -> list[Value]:
        body = self._function(reference).instantiate(reference.attrs)
        return self.inline(site, reference, body, inputs)

    def inline(
        self, site: Site, reference: FunctionRef, body: FunctionBody, inputs: Sequence[Value]
    ) -> list[Value]:
        check_limit(len(self._calls) + 1, MAX_CALL_DEPTH, "the depth of function calls")
        if len(inputs) != len(body.inputs):
            raise InvalidArgumentError(
                f"function {reference.name!r} takes {len(body.inputs)} inputs, not {len(inputs)}"
            )
        arguments = [self.read(value, site.name) for value in inputs]
        if reference.name in self._calls:
            return self._recur(site, reference, body, arguments)
        effects = function_effects(body)
        self._calls.append(reference.name)
        was_under_xla = self._is_under_xla
        self._is_under_xla |= site.attrs.get(XLA_NOTE) is True
        try:
            scope = Scope(self, dict(zip(body.inputs, arguments, strict=True)), f"{site.name}/")
            return scope.lower(body.outputs, effects)
        finally:
            self._calls.pop()
            self._is_under_xla = was_under_xla

    def _recur(
        self, site: Site, reference: FunctionRef, body: FunctionBody, inputs: list[Value]
    ) -> list[Value]:
        dtypes = tuple(value.dtype for value in inputs)

        def lower() -> Block:
            block = Block(list(map(Value, dtypes)))
            lowering = Lowering(block, self.library, self._resources)
            lowering._callees, lowering._shares_arrays = self._callees, self._shares_arrays
            block.outputs = lowering.inline(site, reference, body, block.params)
            fold_and_prune(block, self._resources)
            defer_branch_faults(block)
            return block

        callee = self._callees.setdefault((body.graph, dtypes), Callee(reference.name, lower))
        node = callee.node(site.name, inputs, site.source)
        for tensor in body.outputs:
            node.add_output(tensor.dtype or DType.variant)
        return list(self.builder.append(node).outputs)

    def block(
        self, site: Site, reference: FunctionRef, params: list[Value], inputs: Sequence[Value]
    ) -> Block:
        """A nested block that calls a function on `inputs`."""
        block = Block(params)
        with self.builder.inside(block):
            block.outputs = self.call(site, reference, inputs)
        return block

    def control(self, site: Site, op: str, inputs: list[Value], blocks: list[Block]) -> list[Value]:
        """A control-flow node, whose outputs are like its last block's."""
        node = Node(op, site.name, inputs, blocks=blocks, source=site.source)
        for value in blocks[-1].outputs:
            node.add_output(value.dtype)
        return list(self.builder.append(node).outputs)

    def _function(self, reference: FunctionRef) -> Function:
        function = self.library.find(reference.name)
        if function is None:
            raise NotFoundError(f"function {reference.name!r} is not in the library")
        return function

    def _apply_rule(self, site: Site, inputs: list[Value]) -> list[Value]:
        if site.op_def is None:
            raise UnimplementedError("TensorFlow has no such op")
        takes = [arg for arg in site.op_def.inputs for _ in arg.dtypes(site.attrs)]
        gives = [arg for arg in site.op_def.outputs for _ in arg.dtypes(site.attrs)]
        is_array_op = site.op.startswith("TensorArray") and not self._shares_arrays
        refs = [value for arg, value in zip(takes, inputs, strict=True) if arg.is_ref]
        if not is_array_op and any(value.dtype.is_numeric for value in refs):
            raise InvalidArgumentError("it changes its input, which must be a variable and not fed")
        inputs = [
            value if arg.is_ref else self.read(value, site.name)
            for arg, value in zip(takes, inputs, strict=True)
        ]
        attrs = {name: self._callable(site, value) for name, value in site.attrs.items()}
        if (
            self._is_under_xla
            and (rule := find_rule(site.op))
            and XLA_NOTE in rule.parameters.attrs
        ):
            attrs[XLA_NOTE] = True
        rules = shared_array_rule if self._shares_arrays else find_rule
        dtypes = site.output_dtypes
        node = make_node(site.op, site.name, inputs, attrs, dtypes, self._resources, rules)
        node.source = site.source
        if node.error is not None:
            raise node.error
        outputs = list(node.outputs)
        for index, (arg, output) in enumerate(zip(gives, node.outputs, strict=True)):
            if is_array_op and arg.name.startswith("flow"):
                # A TensorArray's content travels in its flow tensor, which leaves the handle idle.
                output.dtype = DType.variant
            elif is_array_op and arg.name.endswith("handle") and len(gives) > 1:
                outputs[index] = Value(DType.bool, constant=np.asarray(False))
                output.dtype = DType.variant
            elif is_array_op:
                continue  # The oldest handles are refs, but never change.
            elif arg.is_ref and refs:
                outputs[index] = refs[0]
                output.dtype = DType.variant
            elif arg.is_ref:
                self._refs[output] = output.dtype
                output.dtype = DType.resource
        self.builder.append(node)
        return outputs

    def _callable(self, site: Site, attr: Any) -> Any:
        """A function attr as a traceable function; any other attr as it is."""
        if not isinstance(attr, FunctionRef):
            return attr
        body = self._function(attr).instantiate(attr.attrs)
        params = [Value(tensor.dtype or DType.variant) for tensor in body.inputs]
        # The rule calls it in a trace of its own, which fuel cannot be threaded through.
        return drawing_on(None)(staged_routine(self.block(site, attr, params, params)))


def function_effects(body: FunctionBody) -> list[Operation]:
    """TensorFlow runs a function's stateful nodes even if nothing depends on them."""
    return [*body.control_outputs, *filter(_must_run, body.graph.operations)]


def _must_run(operation: Operation) -> bool:
    if operation.op_def is None or not operation.op_def.is_stateful or operation.defect:
        return False
    if operation.op_type in STRUCTURAL or operation.op_type in operation.graph.library:
        return True
    rule = find_rule(operation.op_type)
    return rule is not None and rule.effect_for(operation.attrs) is Effect.WRITES


def _check_bound(site: Site) -> None:
    for name in site.op_def.attrs if site.op_def else ():
        if isinstance(site.attrs.get(name), AttrPlaceholder):
            raise InvalidArgumentError(
                f"attr {name!r} is a placeholder, which only a call can fill"
            )


def _structural(*ops: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        STRUCTURAL.update(dict.fromkeys(ops, handler))
        return handler

    return register


@_structural("Const", "HostConst")
def _constant(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    tensor, dtype = site.attrs["value"], site.attrs["dtype"]
    if tensor.dtype is not dtype:
        raise InvalidArgumentError(f"its value is {tensor.dtype}, but its dtype is {dtype}")
    if site.name in lowering.constants and not lowering.is_in_function:
        return [lowering.constants[site.name]]
    return [Value(dtype, constant=tensor.array)]


@_structural("Placeholder", "PlaceholderV2")
def _unfed(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    raise InvalidArgumentError(
        f"it needs a value; feed '{site.name}:0' a {site.attrs['dtype']} tensor "
        f"of shape {site.attrs['shape']}"
    )


@_structural("Identity", "RefIdentity", "IdentityN", "PlaceholderWithDefault", "LoopCond", *NEXT)
def _identity(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    return inputs


@_structural("NoOp", "ControlTrigger")
def _nothing(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    return []


@_structural("PartitionedCall", "StatefulPartitionedCall")
def _call(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    return lowering.call(site, site.attrs["f"], inputs)


@_structural("BatchFunction")
def _batched_call(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    """TensorFlow may join the inputs of concurrent runs; here each run is a batch of its own."""
    return lowering.call(site, site.attrs["f"], inputs)


@_structural("If", "StatelessIf", "XlaIf", "Case", "StatelessCase")
def _conditional(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    selector, *arguments = (lowering.read(value, site.name) for value in inputs)
    op = "Case" if site.op.endswith("Case") else "If"
    attrs = site.attrs
    branches = attrs["branches"] if op == "Case" else (attrs["then_branch"], attrs["else_branch"])
    blocks = [lowering.block(site, branch, [], arguments) for branch in branches]
    if any(len(block.outputs) != len(site.output_dtypes) for block in blocks):
        raise InvalidArgumentError(f"each branch must return {len(site.output_dtypes)} tensors")
    return lowering.control(site, op, [selector], blocks)


@_structural("While", "StatelessWhile", "XlaWhile")
def _loop(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    initial = [lowering.read(value, site.name) for value in inputs]
    blocks = []
    for attr, count in ("cond", 1), ("body", len(initial)):
        params = [Value(value.dtype) for value in initial]
        blocks.append(lowering.block(site, site.attrs[attr], params, params))
        if len(blocks[-1].outputs) != count:
            raise InvalidArgumentError(f"the {attr} function must return {count} tensors")
    return lowering.control(site, "While", initial, blocks)
