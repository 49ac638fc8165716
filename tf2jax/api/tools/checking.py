"""Compares a model's answers with a reference's, and finds where the two part."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2jax.api.model import Model
from tf2jax.api.tools.differences import RTOL_BY_PRECISION, Difference, Tolerance, compare
from tf2jax.api.tools.entry import Entry, in_order
from tf2jax.api.tools.jobs import graph_of, make_job, start_here
from tf2jax.api.tools.made_up import make_up_inputs
from tf2jax.api.tools.tensorflow_worker import Job, TensorFlow
from tf2jax.compiler.schedule import Loop, Loops, Schedule, ancestors
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.choices import list_choices
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.runtime.devices import Device, choose_device
from tf2jax.runtime.warmth import compiling_at_once

_logger = logging.getLogger("tf2jax")

# These hand on a value that is compared elsewhere, or that comes straight from the file.
_UNINFORMATIVE = ("Const", "Identity", "IdentityN", "Placeholder", "ReadVariableOp")

type _Engine = Callable[[Job], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Divergence:
    node: str
    op: str
    difference: Difference
    is_random: bool


@dataclass(frozen=True)
class CheckResult:
    subject: str
    against: str
    outputs: list[Difference]
    first_divergence: Divergence | None
    notes: list[str]
    inputs: dict[str, Any] = field(repr=False)
    reference: dict[str, np.ndarray] = field(repr=False)

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)


# NumPy, on which a region may start, would not show what the device and the precision do.
@compiling_at_once()
def check(
    model: Model,
    inputs: Mapping[str, Any] | None = None,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    reference: Mapping[str, Any] | None = None,
    against_device: str | None = None,
    against_precision: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> CheckResult:
    """Runs the model once, and compares it with `reference`, with itself on another device or at
    another precision, or else with an installed TensorFlow.

    The other side starts from the model's files, so the model should be freshly loaded. Inputs
    that are left out are made up, unless `reference` is given.
    """
    session = model.session
    is_against_itself = against_device is not None or against_precision is not None
    if reference is not None and is_against_itself:
        raise InvalidArgumentError("compare with reference outputs or with another run, not both")
    settings = [(session.device, session.precision)]
    if is_against_itself:
        device = choose_device(session.list_devices(), against_device or session.device)
        settings.append((device, against_precision or session.precision))
    tolerance = Tolerance(rtol, atol, max(_least_rtol(*setting) for setting in settings))
    subject = _describe(*settings[0])
    if reference is not None:
        if not (signature or fetches or model.signatures):
            fetches = [name for name in reference if _find_tensor(model.graph, name)]
        entry = Entry(model, signature, fetches)
        return _check_recorded(entry, dict(inputs or {}), reference, tolerance, subject)
    entry = Entry(model, signature, fetches)
    inputs = make_up_inputs(model, inputs, signature=signature, fetches=fetches)
    with contextlib.ExitStack() as stack:
        if is_against_itself:
            against = _describe(*settings[1])
            other: _Engine = lambda job: start_here(job, *settings[1])()  # noqa: E731
        else:
            _logger.info("starting TensorFlow")
            tensorflow = stack.enter_context(TensorFlow())
            other = tensorflow.run
        _logger.info("running on %s", subject)
        values = entry.run(inputs)
        against = against if is_against_itself else tensorflow.name
        _logger.info("running on %s", against)
        tensors, feeds = entry.outputs(inputs), entry.feeds(inputs)
        job = make_job(model, feeds, list(tensors.values()), entry.targets)
        expected = dict(zip(tensors, other(job), strict=True))
        outputs = _compare_all(values, expected, tolerance)
        wrong = [tensors[output.name] for output in outputs if not output.passed]
        divergence, notes = _locate(model, feeds, wrong, other, tolerance) if wrong else (None, [])
    if empty := [name for name, value in expected.items() if not value.size]:
        notes.append(f"nothing was compared in the empty {list_choices(empty)}; try other inputs")
    return CheckResult(subject, against, outputs, divergence, notes, inputs, expected)


def _describe(device: Device, precision: str) -> str:
    return f"{device.type}:{device.index} at {precision} precision"


def _least_rtol(device: Device, precision: str) -> float:
    if precision == "default" and device.type != "CPU":
        precision = "float16"  # TF32 has as many digits.
    return RTOL_BY_PRECISION.get(precision, 0.0)


def _compare_all(
    values: Mapping[str, Any], expected: Mapping[str, Any], tolerance: Tolerance
) -> list[Difference]:
    if not expected:
        raise InvalidArgumentError("there is no output to compare; name a tensor to fetch")
    for name in expected:
        if not isinstance(values[name], np.ndarray):
            raise InvalidArgumentError(f"{name} is a resource or variant, which cannot be compared")
    return [compare(name, values[name], expected[name], tolerance) for name in expected]


def _find_tensor(graph: Graph, name: str) -> Output | None:
    try:
        return graph.as_output(name)
    except Error:
        return None


def _check_recorded(
    entry: Entry,
    inputs: dict[str, Any],
    reference: Mapping[str, Any],
    tolerance: Tolerance,
    subject: str,
) -> CheckResult:
    """Entries that name other tensors of the graph are compared too, and place the divergence."""
    model, outputs = entry.model, entry.outputs(inputs)
    tensors = {name: outputs.get(name) or _find_tensor(model.graph, name) for name in reference}
    if len(tensors) == len(outputs) == 1 and None in tensors.values():
        [value], [name] = reference.values(), outputs
        reference, tensors = {name: value}, dict(outputs)
    found = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    if unknown := [name for name in tensors if name not in found]:
        raise InvalidArgumentError(
            f"the reference has {list_choices(unknown)}, which the model does not\n"
            f"The outputs are: {list_choices(outputs)}"
        )
    _logger.info("running on %s", subject)
    feeds = entry.feeds(inputs)
    if found.keys() <= outputs.keys():
        values = entry.run(inputs)
    else:
        results = model.run(list(found.values()), feeds, entry.targets)
        values = dict(zip(found, results, strict=True))
    differences = _compare_all(values, reference, tolerance)
    notes = []
    if unchecked := [name for name, tensor in outputs.items() if tensor not in found.values()]:
        notes.append(f"the reference has no value for {list_choices(unchecked)}")
    wrong = {found[each.name].operation: each for each in differences if not each.passed}
    first = next((op for op in in_order(found.values(), feeds) if op in wrong), None)
    if wrong:
        notes.append("only tensors that the reference holds were compared; add more to narrow down")
    divergence = _divergence(first, wrong[first]) if first else None
    against = "the reference outputs"
    return CheckResult(subject, against, differences, divergence, notes, inputs, dict(reference))


def _divergence(operation: Operation, difference: Difference) -> Divergence:
    is_random = "seed2" in operation.attrs
    return Divergence(operation.name, operation.op_type, difference, is_random)


def _locate(
    model: Model,
    feeds: Mapping[Output, np.ndarray],
    wrong: Sequence[Output],
    other: _Engine,
    tolerance: Tolerance,
) -> tuple[Divergence | None, list[str]]:
    """Runs both sides afresh with calls inlined, fetching every tensor on the way to `wrong`."""
    _logger.info("looking for the first node that diverges")
    try:
        job = make_job(model, feeds, wrong, [], inline=True)
        graph = graph_of(job)
        probes = _probes(*(list(map(graph.as_output, names)) for names in (job.fetches, job.feeds)))
        job = job._replace(fetches=[tensor.name for tensor in probes])
        ours = start_here(job, model.session.device.name, model.session.precision)()
        theirs = other(job)
    except Error as error:
        return None, [f"the nodes could not be compared one by one: {error.message}"]
    for tensor, value, expected in zip(probes, ours, theirs, strict=True):
        difference = compare(tensor.name, value, expected, tolerance)
        if not difference.passed:
            return _divergence(tensor.operation, difference), []
    return None, ["no node diverges when all are fetched, so the cause is in how they are fused"]


def _probes(fetches: Sequence[Output], fed: Sequence[Output]) -> list[Output]:
    """In the order of their computation. A loop or a conditional counts as one node."""
    needed = ancestors(fetches, [], fed)
    used = {*fetches, *(tensor for operation in needed for tensor in operation.inputs)}
    roots = [tensor.operation for tensor in fetches]
    schedule = Schedule(Loops(needed, fed), fed, [tensor.operation for tensor in fed], roots)
    return [
        tensor
        for unit in schedule.units
        for tensor in unit.outputs
        if tensor in fetches
        or (
            tensor in used
            and tensor not in fed
            and (isinstance(unit, Loop) or unit.op_type not in _UNINFORMATIVE)
            and _is_plain(tensor)
            and not schedule.tensor_guard(tensor)
        )
    ]


def _is_plain(tensor: Output) -> bool:
    """Not a handle, nor a TensorArray's flow, which holds the array here and nothing there."""
    operation = tensor.operation
    if tensor.is_ref or tensor.dtype is None or tensor.dtype.name in ("resource", "variant"):
        return False
    return not any(
        use.operation.op_type.startswith("TensorArray")
        and use.index in (0, len(use.operation.inputs) - 1)
        and (use.index or len(use.operation.inputs) > 1)
        for use in tensor.consumers
    ) and not (
        operation.op_type.startswith("TensorArray")
        and not any(word in operation.op_type for word in ("Read", "Gather", "Concat", "Size"))
    )
