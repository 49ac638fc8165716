"""Describes a model or a checkpoint as plain data, without running it."""

import logging
import math
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tf2jax.api.model import Model
from tf2jax.api.tensor_specs import TensorSpec
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.placement import Place, lower, place
from tf2jax.compiler.schedule import ancestors
from tf2jax.compiler.shapes.inference import ShapeInference
from tf2jax.dtypes import DType
from tf2jax.errors import Error, NotFoundError
from tf2jax.formats.attr_values import Shape, TensorValue
from tf2jax.formats.checkpoints import CheckpointReader, find_checkpoint
from tf2jax.formats.files import PathLike
from tf2jax.graph.graph import Operation, Output

_logger = logging.getLogger("tf2jax")

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


@dataclass(frozen=True)
class TensorReport:
    """`shape` is None for an unknown rank, and has None for an unknown size."""

    name: str
    dtype: str | None
    shape: list[int | None] | None

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(size or 0 for size in self.shape)

    @property
    def bytes(self) -> int:
        return self.size * DType[self.dtype].size if self.dtype else 0

    @property
    def form(self) -> str:
        dims = None if self.shape is None else tuple(-1 if n is None else n for n in self.shape)
        return f"{self.dtype or 'any dtype'} {'of any shape' if dims is None else Shape(dims)}"


@dataclass(frozen=True)
class Unsupported:
    op: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class EntryReport:
    """A signature, or with None a run of the graph. Ops are counted after optimisation."""

    signature: str | None
    inputs: list[TensorReport] = field(default_factory=list)
    outputs: list[TensorReport] = field(default_factory=list)
    parameter_count: int = 0  # without those that only training or other signatures use
    regions: int = 0
    compiled: dict[str, int] = field(default_factory=dict)
    host: dict[str, int] = field(default_factory=dict)
    unsupported: list[Unsupported] = field(default_factory=list)
    error: str | None = None  # why it could not be planned at all


@dataclass(frozen=True)
class Report:
    """`parameters` are the variables, and the constants that hold weights."""

    path: str
    kind: str  # GraphDef, MetaGraph, SavedModel or checkpoint
    parameters: list[TensorReport]
    checkpoint: str | None = None
    tags: list[str] = field(default_factory=list)
    tag_sets: list[list[str]] = field(default_factory=list)
    tensorflow_version: str | None = None
    functions: int = 0
    ops: dict[str, int] = field(default_factory=dict)  # in the graph and its functions
    entries: list[EntryReport] = field(default_factory=list)

    def __repr__(self) -> str:
        count = sum(tensor.size for tensor in self.parameters)
        return f"<Report on the {self.kind} {self.path}: {count:,} parameters>"


def inspect(
    model: Model,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    feeds: Collection[str] = (),
) -> Report:
    """Reports on every signature unless one is chosen, or else on the graph's likely outputs.

    `feeds` names tensors that will be fed, so that what lies before them does not count.
    """
    keys: list[str | None] = [signature]
    if signature is not None:
        model.signatures[signature]  # It raises if there is none.
    elif fetches or not model.signatures:
        Entry(model, None, fetches).missing(feeds)  # So it does for a wrong name.
    else:
        keys = list(model.signatures)
    shapes = ShapeInference()
    source, info = model.source, model.meta_graph.meta_info_def
    # The loader may have added a saver, which is no part of the file.
    stored = [operation for operation in model.graph.operations if operation.original is not None]
    functions = [function.to_function_def() for function in model.graph.library]
    ops = [operation.op_type for operation in stored]
    ops += [node.op for function in functions for node in function.node_def]
    return Report(
        path=source.location.path,
        kind=source.kind,
        parameters=list(_parameters(stored)),
        checkpoint=source.checkpoint and source.location.as_given(source.checkpoint),
        tags=sorted(info.tags),
        tag_sets=source.tag_sets,
        tensorflow_version=info.tensorflow_version or None,
        functions=len(functions),
        ops=_tally(ops),
        entries=[_inspect_entry(model, key, fetches, feeds, shapes) for key in keys],
    )


def inspect_checkpoint(path: PathLike) -> Report:
    """Lists the tensors of the checkpoint with this prefix, file or folder."""
    prefix = find_checkpoint(os.fspath(path))
    if prefix is None:
        raise NotFoundError(f"there is no checkpoint at {path}")
    reader = CheckpointReader(prefix)
    tensors = [describe(name, reader.dtype(name), Shape(reader.shape(name))) for name in reader]
    return Report(os.fspath(path), "checkpoint", tensors, prefix)


def find_tensors(model: Model, text: str) -> list[tuple[str, TensorReport]]:
    """Each tensor whose name or op contains the text, with that op."""
    shapes = ShapeInference()
    return [
        (operation.op_type, describe(tensor.name, tensor.dtype, shapes.shape_or_unknown(tensor)))
        for operation in model.graph.operations
        for tensor in operation.outputs
        if text.lower() in f"{tensor.name} {operation.op_type}".lower()
    ]


def describe(name: str, dtype: DType | None, shape: Shape) -> TensorReport:
    dims = None if shape.dims is None else [None if size < 0 else size for size in shape.dims]
    return TensorReport(name, dtype and dtype.name, dims)


def fed_tensors(entry: Entry, given: Collection[str]) -> dict[str, Output]:
    """The inputs of a run in which everything that needs a value gets one."""
    if entry.signature is not None:
        return entry.signature.feeds
    names = [*given, *(spec.name for spec in entry.missing(given))]
    return {name: entry.input_tensor(name) for name in names}


def is_weight(dtype: DType, shape: tuple[int, ...]) -> bool:
    """Other constants are mostly shapes, axes and epsilons."""
    is_number = dtype.is_floating or dtype.is_complex or dtype.is_quantized or dtype.size == 1
    return is_number and dtype is not DType.bool and math.prod(shape) > 1


def _tally(ops: Iterable[str]) -> dict[str, int]:
    return dict(Counter(ops).most_common())


def _parameters(operations: Iterable[Operation]) -> Iterator[TensorReport]:
    for operation in operations:
        if operation.defect:
            continue
        attrs = operation.attrs
        if operation.op_type in VARIABLES:
            yield describe(operation.name, attrs["dtype"], attrs["shape"])
        elif operation.op_type == "Const":
            value: TensorValue = attrs["value"]
            users = [use.operation.op_type for use in operation.outputs[0].consumers]
            is_initial_value = all(op in ("Assign", "AssignVariableOp") for op in users)
            if is_weight(value.dtype, value.shape) and not is_initial_value:
                yield describe(operation.name, value.dtype, Shape(value.shape))


def _inspect_entry(
    model: Model,
    key: str | None,
    fetches: Sequence[str] | None,
    given: Collection[str],
    shapes: ShapeInference,
) -> EntryReport:
    _logger.info("planning %s", key or "the graph")
    try:
        entry = Entry(model, key, fetches)
        feeds, results = fed_tensors(entry, given), entry.outputs(given)
        block = lower(model, feeds.values(), list(results.values()), entry.targets)
        places = place(model, block)
    except Error as error:
        return EntryReport(key, error=error.message)
    specs = [entry.input_spec(name) for name in feeds]
    needed = ancestors(results.values(), entry.targets, feeds.values())
    if entry.signature is None:
        optional = [op for op in needed if op.op_type == "PlaceholderWithDefault" and not op.defect]
        specs += [model.input_spec(operation.name) for operation in optional]
        feeds = {spec.name: model.graph.as_output(spec.name) for spec in specs}
    declared = entry.signature.outputs if entry.signature else {}
    return EntryReport(
        key,
        _describe_all(feeds, {spec.name: spec for spec in specs}, shapes),
        _describe_all(results, declared, shapes),
        parameter_count=sum(tensor.size for tensor in _parameters(needed)),
        regions=len({each.region for each in places} - {None}),
        compiled=_tally(each.op for each in places if each.region),
        host=_tally(each.op for each in places if not (each.region or each.problem)),
        unsupported=_unsupported(places),
    )


def _describe_all(
    tensors: Mapping[str, Output], specs: Mapping[str, TensorSpec], shapes: ShapeInference
) -> list[TensorReport]:
    reports = []
    for name, tensor in tensors.items():
        shape = specs[name].shape if name in specs else Shape()
        if shape.dims is None:
            shape = shapes.shape_or_unknown(tensor)
        reports.append(describe(name, tensor.dtype, shape))
    return reports


def _unsupported(places: Iterable[Place]) -> list[Unsupported]:
    groups: dict[tuple[str, str], list[str]] = {}
    for each in places:
        if each.problem:
            groups.setdefault((each.op, each.problem), []).append(each.name)
    return [Unsupported(op, reason, nodes) for (op, reason), nodes in groups.items()]
