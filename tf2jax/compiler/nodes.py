"""Makes a node for an op, bound to its rule."""

from collections.abc import Callable, Sequence

from tf2jax.compiler.program import Node, Value
from tf2jax.dtypes import DType
from tf2jax.errors import Error, UnimplementedError
from tf2jax.formats.attr_values import Attrs, Shape
from tf2jax.ops.registry import find_rule
from tf2jax.ops.resources import OP_STATE, OpContext, ResourceStore, Variable
from tf2jax.ops.rules import Rule


def make_node(
    op: str,
    name: str,
    inputs: Sequence[Value],
    attrs: Attrs,
    output_dtypes: Sequence[DType],
    resources: ResourceStore,
    rules: Callable[[str], Rule | None] = find_rule,
) -> Node:
    """A node that cannot run keeps its error, which counts only if the node survives pruning."""
    node = Node(op, name, list(inputs), attrs)
    for dtype in output_dtypes:
        node.add_output(dtype)
    rule = rules(op)
    if rule is None:
        node.error = UnimplementedError("tf2jax has no rule for this op")
        return node
    try:
        node.effect = rule.effect_for(attrs)
        node.kernel = rule.bind(attrs, OpContext(name, resources))
    except Error as error:
        node.error = error
        return node
    if rule.state is not None:
        node.inputs.append(Value(DType.resource, constant=_state(rule, node, resources)))
    return node


def _state(rule: Rule, node: Node, resources: ResourceStore) -> Variable:
    def create() -> Variable:
        assert rule.state is not None
        return Variable(node.name, DType.variant, Shape(), rule.state(node.attrs))

    # Eager nodes all bear their op's name, so the attrs must tell their seeds apart.
    attrs = sorted((name, repr(value)) for name, value in node.attrs.items())
    return resources.lookup_or_create(OP_STATE, f"{node.name} {attrs}", Variable, create)
