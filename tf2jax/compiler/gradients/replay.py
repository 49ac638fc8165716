"""Lowers SymbolicGradient to a Gradient node, whose block replays the forward computation.

The op takes the inputs of `f`, an op or function, then a gradient for each output, and returns one
for each input. The nodes that tf2jax writes narrow this down with attrs of their own:

_sources, _targets  the positions of the inputs and outputs of `f` whose gradients are meant
_hidden             how many more inputs come before the gradients, to replace `hidden_variables`
_node, _forward     the node's own name and that of the forward node, as built; `_forward` is empty
                    if the nodes of `f` are themselves copies of the forward nodes
"""

from collections.abc import Sequence
from typing import NamedTuple

from tf2jax.compiler.gradients import evaluation  # noqa: F401  (it makes the nodes runnable)
from tf2jax.compiler.gradients.dependence import TRAINABLE, Dependence
from tf2jax.compiler.gradients.state import drop_side_effects, hidden_variables, rewind, substitute
from tf2jax.compiler.lowering import STRUCTURAL, Lowering
from tf2jax.compiler.nodes import make_node
from tf2jax.compiler.program import Block, Node, Value, effect_of, operands
from tf2jax.compiler.scope import Scope, Site
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import FunctionBody, FunctionLibrary
from tf2jax.graph.op_registry import unknown_op_message
from tf2jax.ops.gradients import has_gradient, null_inputs
from tf2jax.ops.resources import ResourceStore, Variable
from tf2jax.ops.rules import Effect


class Analysis(NamedTuple):
    forward: FunctionRef  # with all its attrs
    dependence: Dependence
    hidden: list[Variable]


def analyze(
    library: FunctionLibrary,
    forward: FunctionRef,
    input_dtypes: Sequence[DType],
    resources: ResourceStore,
) -> Analysis:
    """What differentiating one op or function call involves."""
    site = _site(library, forward, forward.name, input_dtypes)
    block = Block([Value(dtype) for dtype in input_dtypes])
    block.outputs = Replay(Lowering(block, library, resources)).apply(site, list(block.params))
    dependence = Dependence(block, block.params)
    return Analysis(FunctionRef(site.op, site.attrs), dependence, list(hidden_variables(block)))


class Replay(Lowering):
    """Carries on the work of another lowering, honouring the gradients attached to functions."""

    def __init__(self, outer: Lowering) -> None:
        self.origins: dict[Value, Value] = {}
        vars(self).update(vars(outer))

    def op(self, op: str, name: str, value: Value) -> Value:
        return self.apply(Site.of_op(op, name, {}, [value.dtype]), [value])[0]

    def call(self, site: Site, reference: FunctionRef, inputs: Sequence[Value]) -> list[Value]:
        gradient = self.library.gradients.get(reference.name)
        if gradient is None:
            return super().call(site, reference, inputs)
        inputs = [self.read(value, site.name) for value in inputs]
        if any(value.dtype in (DType.resource, DType.variant) for value in inputs):
            raise UnimplementedError("an attached gradient cannot take resources or variants")
        stopped = [self.op("StopGradient", site.name, x) if is_inexact(x) else x for x in inputs]
        outputs = super().call(site, reference, stopped)
        results, sources = list(filter(is_inexact, outputs)), list(filter(is_inexact, inputs))
        backward = Block([Value(value.dtype) for value in results])
        with self.builder.inside(backward):
            given = iter(backward.params)
            seeds = [
                next(given) if is_inexact(y) else self.op("ZerosLike", site.name, y)
                for y in outputs
            ]
            inner = Site(gradient, f"{site.name}/{gradient}", None, {}, ())
            found = self.call(inner, FunctionRef(gradient, reference.attrs), [*inputs, *seeds])
        if len(found) != len(inputs):
            raise InvalidArgumentError(f"gradient {gradient!r} must return {len(inputs)} tensors")
        backward.outputs = [dx for x, dx in zip(inputs, found, strict=True) if is_inexact(x)]
        node = Node("AttachGradient", site.name, [*results, *sources], blocks=[backward])
        outputs = [node.add_output(y.dtype) if is_inexact(y) else y for y in outputs]
        self.builder.append(node)
        return outputs

    def _recur(
        self, site: Site, reference: FunctionRef, body: FunctionBody, inputs: list[Value]
    ) -> list[Value]:
        raise UnimplementedError(
            f"function {reference.name!r} calls itself, so JAX can neither trace nor reverse it"
        )

    def differentiate(self, site: Site, inputs: list[Value]) -> list[Value]:
        attrs = site.attrs
        sources = attrs.get("_sources", range(len(site.output_dtypes)))
        end = len(inputs) - len(attrs["_targets"]) if "_targets" in attrs else len(sources)
        count = end - attrs.get("_hidden", 0)
        if not all(0 <= at < min(count, len(inputs)) for at in sources):
            raise InvalidArgumentError("it has fewer inputs than outputs")
        moving = [at for at in sources if inputs[at].dtype in TRAINABLE]
        handles = [at for at in range(count) if inputs[at].dtype is DType.resource]
        params = {at: Value(inputs[at].dtype) for at in dict.fromkeys([*moving, *handles])}
        outside = [inputs[at] for at in params]
        self.origins.update(zip(params.values(), outside, strict=True))

        block = Block(list(params.values()))
        with self.builder.inside(block):
            outputs = self._forward(site, [params.get(at, inputs[at]) for at in range(count)])
        targets = attrs.get("_targets", range(len(outputs)))
        if len(targets) != len(inputs) - end or not set(targets) <= set(range(len(outputs))):
            raise InvalidArgumentError(
                f"it needs a gradient for each of the {len(outputs)} outputs of {attrs['f'].name}"
            )
        pairs = [
            (outputs[at], seed)
            for at, seed in zip(targets, inputs[end:], strict=True)
            if outputs[at].dtype in TRAINABLE and outputs[at].dtype is not DType.resource
        ]
        block.outputs = [output for output, _ in pairs]
        Dependence(block, block.params).connected(range(len(moving)), range(len(pairs)))
        outside += self._isolate(site, block, inputs[count:end])

        seeds = [seed for _, seed in pairs]
        node = Node("Gradient", site.name, outside + seeds, blocks=[block], source=site.source)
        if any(value.dtype is DType.resource for value in outside):
            node.effect = Effect.READS
        gradients = [
            node.add_output(DType.variant if inputs[at].dtype is DType.variant else dtype)
            if at in moving
            else self.op("ZerosLike", site.name, inputs[at])
            for at, dtype in zip(sources, site.output_dtypes, strict=True)
        ]
        self.builder.append(node)
        return gradients

    def _forward(self, site: Site, inputs: list[Value]) -> list[Value]:
        """Lowers `f` so that its nodes get the names that they have in the forward pass."""
        reference = site.attrs["f"]
        prefix = site.name.removesuffix(site.attrs["_node"]) if "_node" in site.attrs else ""
        name = site.attrs.get("_forward", reference.name)
        if reference.name == site.op and "_forward" in reference.attrs:
            reference = FunctionRef(site.op, {**reference.attrs, "_node": name})
        if name:
            dtypes = site.attrs["Tin"][: len(inputs)]
            return self.apply(_site(self.library, reference, prefix + name, dtypes), inputs)
        body = self._function(reference).instantiate()
        return Scope(self, dict(zip(body.inputs, inputs, strict=True)), prefix).lower(body.outputs)

    def _isolate(self, site: Site, block: Block, given: Sequence[Value]) -> list[Value]:
        """Makes the block a pure function of its parameters, and returns what its new ones take."""
        hidden = hidden_variables(block)
        outside = list(given) or [Value(DType.resource, constant=item) for item in hidden]
        if len(outside) != len(hidden):
            raise InvalidArgumentError("the function has changed since the forward pass ran")
        params = {item: Value(DType.resource) for item in hidden}
        substitute(block, {value: params[item] for item in hidden for value in hidden[item]})
        block.params += params.values()
        self.origins.update(zip(params.values(), outside, strict=True))
        drop_side_effects(block)
        self._hoist_invariants(block)
        self._stop_null_gradients(block)
        if "_node" in site.attrs:
            rewind(block, self.builder.open_blocks, self.origins)
        return outside

    def _hoist_invariants(self, block: Block) -> None:
        """Moves out what the parameters do not affect: a host op there would stop it compiling."""
        inside, kept = set(block.params), []
        for node in block.nodes:
            if effect_of(node) is Effect.NONE and inside.isdisjoint(operands(node)):
                self.builder.append(node)
            else:
                inside.update(node.outputs)
                kept.append(node)
        block.nodes = kept

    def _stop_null_gradients(self, block: Block) -> None:
        nodes = []
        for node in block.nodes:
            for inner in node.blocks:
                self._stop_null_gradients(inner)
            count = len(node.inputs) if node.kernel and node.op != "StopGradient" else 0
            for at in null_inputs(node.op, count) if has_gradient(node.op) else range(count):
                if at < count and is_inexact(x := node.inputs[at]) and not x.is_constant:
                    attrs = {"T": x.dtype}
                    nodes.append(
                        make_node("StopGradient", node.name, [x], attrs, [x.dtype], self._resources)
                    )
                    node.inputs[at] = nodes[-1].outputs[0]
            nodes.append(node)
        block.nodes = nodes


def is_inexact(value: Value) -> bool:
    return value.dtype.is_floating or value.dtype.is_complex


def _site(library: FunctionLibrary, f: FunctionRef, name: str, dtypes: Sequence[DType]) -> Site:
    definition = library.find_op_def(f.name)
    if definition is None:
        raise NotFoundError(unknown_op_message(f.name))
    attrs = definition.complete_attrs(f.attrs, dtypes)
    return Site(f.name, name, definition, attrs, definition.output_dtypes(attrs))


def _symbolic_gradient(lowering: Lowering, site: Site, inputs: list[Value]) -> list[Value]:
    inputs = [lowering.builder.use(lowering.read(value, site.name)) for value in inputs]
    return Replay(lowering).differentiate(site, inputs)


STRUCTURAL["SymbolicGradient"] = _symbolic_gradient
