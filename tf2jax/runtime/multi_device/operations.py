"""What placement needs to know about single operations and tensors."""

from collections.abc import Collection, Hashable
from typing import Any

from tf2jax.compiler.calls import called_body
from tf2jax.compiler.schedule import SWITCH
from tf2jax.dtypes import DType
from tf2jax.errors import Error
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Operation, Output
from tf2jax.ops.registry import find_rule
from tf2jax.ops.resources import ANONYMOUS
from tf2jax.ops.rules import Effect

IFS = ("If", "StatelessIf")
CASES = ("Case", "StatelessCase")
WHILES = ("While", "StatelessWhile")
COPIES = ("Identity", "RefIdentity", "IdentityN")
_FUNCTION_ATTRS = {
    **dict.fromkeys(IFS, ("then_branch", "else_branch")),
    **dict.fromkeys(WHILES, ("cond", "body")),
}
_LITERALS = ("Const", "HostConst", "Placeholder", "PlaceholderV2")
_KEYS = ("group_key", "instance_key", "communicator", "shared_name")
_SIZES = ("group_size", "num_devices")
_LOOKUPS = ("VarHandleOp", "Variable", "VariableV2")


def callees(operation: Operation) -> list[FunctionBody]:
    """The bodies of a call, of a conditional's branches, or of a loop's condition and step."""
    op, library = operation.op_type, operation.graph.library
    if (op not in _FUNCTION_ATTRS and op not in CASES) or operation.defect:
        return [body] if (body := called_body(operation)) else []
    if op in CASES:
        references = operation.attrs["branches"]
    else:
        references = [operation.attrs[name] for name in _FUNCTION_ATTRS[op]]
    bodies = []
    for reference in references:
        if (function := library.find(reference.name)) is None:
            return []
        try:
            bodies.append(function.instantiate(reference.attrs))
        except Error:
            return []  # Lowering reports it, if the run needs this node.
    return bodies


def effect(operation: Operation) -> Effect:
    if operation.op_def is None or operation.defect:
        return Effect.NONE
    if operation.op_type == "SymbolicGradient":
        return Effect.READS
    if bodies := callees(operation):
        return _effect_of_bodies(bodies)
    if (rule := find_rule(operation.op_type)) is not None:
        return rule.effect_for(operation.attrs)
    return Effect.WRITES if operation.op_def.is_stateful else Effect.NONE


def _effect_of_bodies(bodies: list[FunctionBody]) -> Effect:
    seen, most = {body.graph for body in bodies}, Effect.NONE
    pending = list(seen)
    while pending:
        for operation in pending.pop().operations:
            inner = {body.graph for body in callees(operation)}
            most = most if inner else max(most, effect(operation))
            pending += inner - seen
            seen |= inner
    return most


def membership(collective: Operation) -> Hashable | None:
    """What is the same for collectives that claim one place in one group; None if it is of one."""
    assert collective.op_def is not None
    given: dict[str, Any] = dict(collective.attrs)
    for arg, tensor in zip(collective.op_def.inputs, collective.inputs, strict=False):
        if arg.name in (*_KEYS, *_SIZES):
            source = tensor.operation
            is_literal = source.op_type == "Const" and not source.defect
            given[arg.name] = str(source.attrs["value"].array) if is_literal else tensor
    if any(str(given.get(name)) == "1" for name in _SIZES):
        return None
    return collective.device, *map(given.get, _KEYS)


class Sources:
    """Finds what a tensor stands for in a graph whose `given` tensors come from outside.

    Only a session's parts all share one store of variables, and so can each look one up by name.
    """

    def __init__(self, given: Collection[Output], is_session: bool) -> None:
        self.given, self._is_session = given, is_session

    def is_repeatable(self, operation: Operation) -> bool:
        """Whether each part that uses the operation can have a copy of its own."""
        if operation.inputs or operation.control_inputs:
            return False
        if operation.op_type in _LOOKUPS and self._is_session and not operation.defect:
            return bool(operation.attrs["shared_name"] != ANONYMOUS)
        return operation.op_type in _LITERALS

    def is_repeated(self, tensor: Output) -> bool:
        return tensor not in self.given and self.is_repeatable(tensor.operation)

    def origin(self, tensor: Output) -> Output:
        """Where a handle or a ref first appears. Any other tensor is its own origin."""
        found = tensor
        while found not in self.given and not (operation := found.operation).defect:
            if operation.op_type in COPIES:
                found = operation.inputs[found.index]
            elif operation.op_type in SWITCH or (found.is_ref and _passes_ref(operation)):
                found = operation.inputs[0]
            else:
                break
        return found if self.is_state(found) else tensor

    def is_state(self, tensor: Output) -> bool:
        return tensor.dtype is DType.resource or (tensor.is_ref and tensor not in self.given)

    def state_of(self, operation: Operation) -> list[Output]:
        """The origins of the handles and refs among the operation's inputs."""
        return list(filter(self.is_state, map(self.origin, operation.inputs)))


def _passes_ref(operation: Operation) -> bool:
    """Assignments give back the variable that they were given."""
    args = operation.op_def.inputs if operation.op_def else ()
    return bool(args) and args[0].is_ref and not operation.op_type.startswith("Ref")
