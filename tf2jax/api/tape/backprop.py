"""The backward pass over recorded steps, in whichever context it is given."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf2jax.api.tape.registry import GradientFunction, RecordedOp
from tf2jax.compiler.gradients.replay import Analysis
from tf2jax.errors import InvalidArgumentError
from tf2jax.runtime.eager.backends import PACK, UNPACK, CustomDevice
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle


@dataclass(frozen=True, eq=False)
class FromRules:
    """Shared by the steps of one op with the same attrs and dtypes."""

    analysis: Analysis
    uses_state: bool


@dataclass(frozen=True, eq=False)
class FromUser:
    op: RecordedOp
    # Called in the backward pass, since only then is a missing function an error.
    find_function: Callable[[], GradientFunction | None]


class Step(NamedTuple):
    """One recorded op. Tensors are numbered, with None for those that the tape does not follow."""

    backward: FromRules | FromUser
    inputs: tuple[int | None, ...]
    outputs: tuple[int | None, ...]
    saved: tuple[int, ...] = ()  # the inputs as the op saw them, then its hidden variables
    node: str | None = None  # its name, if it was traced
    device: str | None = None


class Request(NamedTuple):
    steps: tuple[Step, ...]
    targets: tuple[tuple[int, int | None], ...]  # each with its initial gradient; None for ones
    sources: tuple[int | None, ...]


def backpropagate(
    context: ExecutionContext[Any], request: Request, tensors: Sequence[Any] | Mapping[int, Any]
) -> list[Any]:
    """The gradient of each source, or None."""
    moving = {source for source in request.sources if source is not None}
    kept = set(moving)
    for step in request.steps:
        if not moving.isdisjoint(step.inputs):
            moving.update(output for output in step.outputs if output is not None)
    terms: dict[int | None, list[Any]] = defaultdict(list)
    for target, seed in request.targets:
        if target in moving and seed is not None:
            terms[target].append(tensors[seed])
        elif target in moving:
            terms[target] += _execute_beside(context, "OnesLike", [tensors[target]])

    def total(number: int | None) -> Any:
        if len(terms[number]) > 1:
            terms[number] = _execute_beside(context, "AddN", terms[number])
        parts = terms[number] if number in kept else terms.pop(number)
        return parts[0] if parts else None

    for step in reversed(request.steps):
        wanted = [at for at, number in enumerate(step.inputs) if number in moving]
        seeds = list(map(total, step.outputs)) if wanted else []
        if all(seed is None for seed in seeds):
            continue
        if isinstance(step.backward, FromUser):
            found = _call_user(context, step.backward, seeds)
        else:
            found = _call_rules(context, step, [tensors[at] for at in step.saved], wanted, seeds)
        for at in wanted:
            if found.get(at) is not None:
                terms[step.inputs[at]].append(found[at])
    return list(map(total, request.sources))


def custom_device(tensor: Any) -> str | None:
    """The name of the custom device that holds the tensor. Its gradient belongs there too."""
    if type(tensor) is TensorHandle and (backend := tensor.device.backend) is not None:
        return tensor.device.name if isinstance(backend, CustomDevice) else None
    return None


def _execute_beside(context: ExecutionContext[Any], op: str, inputs: list[Any]) -> list[Any]:
    return context.execute(op, inputs, device=custom_device(inputs[0]))


def _reverse_packing(
    context: ExecutionContext[Any], op: str, saved: list[Any], seeds: Sequence[Any], device: str
) -> list[Any]:
    if op == PACK:
        return context.execute(UNPACK, seeds, {"num_replicas": len(saved)}, device=device)
    zeros = _execute_beside(context, "ZerosLike", saved)
    blanks = context.execute(UNPACK, zeros, {"num_replicas": len(seeds)}, device=device)
    parts = [blank if seed is None else seed for seed, blank in zip(seeds, blanks, strict=True)]
    return context.execute(PACK, parts, device=device)


def _call_rules(
    context: ExecutionContext[Any],
    step: Step,
    saved: list[Any],
    wanted: Collection[int],
    seeds: Sequence[Any],
) -> dict[int, Any]:
    assert isinstance(step.backward, FromRules)
    forward, dependence, _ = step.backward.analysis
    if step.device and forward.name in (PACK, UNPACK):
        return dict(enumerate(_reverse_packing(context, forward.name, saved, seeds, step.device)))
    targets = [at for at, seed in enumerate(seeds) if seed is not None]
    sources = dependence.connected(wanted, targets)
    if not sources:
        return {}
    attrs: dict[str, Any] = {"f": forward, "_sources": tuple(sources), "_targets": tuple(targets)}
    attrs["Tout"] = tuple(dependence.gradient_dtypes[at] for at in sources)
    attrs["_hidden"] = len(saved) - len(step.inputs)
    if step.node is not None:
        attrs["_forward"] = step.node
    inputs = saved + [seeds[at] for at in targets]
    gradients = context.execute("SymbolicGradient", inputs, attrs, device=step.device)
    return dict(zip(sources, gradients, strict=True))


def _call_user(
    context: ExecutionContext[Any], backward: FromUser, seeds: Sequence[Any]
) -> dict[int, Any]:
    op = backward.op
    function = backward.find_function()
    if function is None:
        raise InvalidArgumentError(f"the gradient function of {op.op_type} is None")
    return dict(enumerate(checked_gradients(context, op, function(context, op, *seeds))))


def checked_gradients(context: ExecutionContext[Any], op: RecordedOp, found: Any) -> list[Any]:
    """What a user's gradient function returned, as a tensor or None per input."""
    gradients = list(found) if isinstance(found, list | tuple) else [found]
    if len(gradients) != len(op.inputs):
        raise InvalidArgumentError(
            f"{op.op_type} has {len(op.inputs)} inputs, "
            f"but its gradient function returned {len(gradients)} values"
        )
    return [dx if dx is None or context.is_tensor(dx) else context.constant(dx) for dx in gradients]
