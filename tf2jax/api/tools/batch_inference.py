"""Runs a model on each file of a folder, on a pool of workers."""

import contextlib
import functools
import hashlib
import json
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax.api.custom_ops import load_library
from tf2jax.api.loading import load
from tf2jax.api.tensor_specs import list_specs
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.input_files import PixelRange, read_input, read_named_inputs
from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError, NotFoundError
from tf2jax.formats.array_files import write_npz
from tf2jax.formats.file_access import Places, real_paths
from tf2jax.formats.files import PathLike, atomic_write, make_parent, os_errors, read_file

RECORD = ".tf2jax-batch.json"
_SCRATCH = re.compile(r"\.[0-9a-f]{32}\.tmp")

type _Result = tuple[dict[str, np.ndarray], list[str]]  # outputs and warnings


@dataclass
class BatchReport:
    """Files go by their paths within the input folder."""

    total: int
    skipped: list[str]  # An earlier run wrote their outputs.
    done: list[str] = field(default_factory=list)
    failed: dict[str, Error] = field(default_factory=dict)
    replaced_workers: int = 0


@dataclass(frozen=True)
class _Request:
    """All that decides the output for a file."""

    model: str
    tags: list[str] | None
    checkpoint: str | None
    precision: str
    signature: str | None
    fetches: Sequence[str] | None
    inputs: Mapping[str, Any]
    pixel_range: PixelRange | None
    libraries: Sequence[str]


def run_batch(
    model: PathLike,
    input_folder: PathLike,
    output_folder: PathLike,
    *,
    workers: int | None = None,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    inputs: Mapping[str, Any] | None = None,
    pixel_range: PixelRange | None = None,
    overwrite: bool = False,
    on_progress: Callable[[BatchReport], object] | None = None,
    tags: str | Iterable[str] | None = None,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    precision: str = "default",
    libraries: Sequence[PathLike] = (),
    allow_read: Places = (),
    allow_write: Places = (),
) -> BatchReport:
    """Writes the outputs for each input file NAME to NAME.npz, unless an earlier run has.

    `inputs` are fed along with every file. A file that fails is listed in the report, and stops no
    other. Only this process needs the two folders; each machine needs the model at the same path.
    """
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise InvalidArgumentError(f"workers is a positive integer, not {workers!r}")
    if not os.path.exists(model):
        raise NotFoundError(f"there is no model at {model}")
    request = _Request(
        os.path.abspath(model),
        None if tags is None else sorted([tags] if isinstance(tags, str) else tags),
        None if checkpoint is None else os.path.join(os.getcwd(), checkpoint),
        precision,
        signature,
        fetches,
        dict(inputs or {}),
        pixel_range,
        [os.path.abspath(each) if os.path.exists(each) else str(each) for each in libraries],
    )
    access = {"allow_read": real_paths(allow_read), "allow_write": real_paths(allow_write)}
    make = functools.partial(_make_runner, request, device=device, **access)
    folders = _Folders(Path(input_folder), Path(output_folder))
    names = folders.list_inputs()

    from tf2jax.cluster.pool import Pool

    folders.claim(request, overwrite)
    report = BatchReport(len(names), [name for name in names if folders.is_done(name)])
    pool = Pool(make, folders.read, folders.write, workers)
    notify = on_progress or (lambda report: None)
    notify(report)
    with contextlib.closing(pool.map(sorted({*names} - {*report.skipped}))) as endings:
        for name, error in endings:
            if error is None:
                report.done.append(name)
            else:
                report.failed[name] = error
            report.replaced_workers = pool.replacements
            notify(report)
    for message in folders.warnings:
        warnings.warn(message, stacklevel=2)
    return report


class _Folders:
    def __init__(self, inputs: Path, outputs: Path) -> None:
        if not inputs.is_dir():
            raise NotFoundError(f"there is no folder {inputs}")
        self._inputs, self._outputs = inputs.resolve(), outputs.resolve()
        if self._inputs.is_relative_to(self._outputs):
            raise InvalidArgumentError(f"the outputs need a folder of their own, not {outputs}")
        self._claimed_at = 0
        self.warnings: dict[str, None] = {}

    def list_inputs(self) -> list[str]:
        """At any depth, without hidden files."""
        names = []
        for folder, below, files in self._inputs.walk():
            below[:] = [x for x in below if x[0] != "." and folder / x != self._outputs]
            paths = [folder / name for name in files if name[0] != "."]
            names += [str(path.relative_to(self._inputs)) for path in paths if path.is_file()]
        if not names:
            raise NotFoundError(f"there are no files in {self._inputs}")
        return sorted(names)

    def claim(self, request: _Request, overwrite: bool) -> None:
        """Outputs older than the record are another request's, so an overwrite can resume too."""
        record, wanted = self._outputs / RECORD, _describe(request)
        if record.exists() and not overwrite and read_file(record) != wanted:
            if any(self._outputs.rglob("*.npz")):
                raise FailedPreconditionError(
                    f"{self._outputs} holds the outputs of another model or other options, as "
                    f"{RECORD} there says; choose another folder, or overwrite them"
                )
            overwrite = True
        if overwrite or not record.exists():
            make_parent(str(record))
            with atomic_write(record) as file:
                file.write(wanted)
        self._claimed_at = record.stat().st_mtime_ns
        with os_errors(f"cannot clean {self._outputs}"):
            for path in self._outputs.rglob(".*.tmp"):
                if _SCRATCH.fullmatch(path.name):  # It was being written when a run was killed.
                    path.unlink()

    def is_done(self, name: str) -> bool:
        try:
            written = self._output(name).stat().st_mtime_ns
            return written >= max(self._claimed_at + 1, (self._inputs / name).stat().st_mtime_ns)
        except OSError:
            return False

    def read(self, name: str) -> tuple[str, bytes]:
        return name, read_file(self._inputs / name)

    def write(self, name: str, result: _Result) -> None:
        outputs, messages = result
        self.warnings |= dict.fromkeys(messages)
        make_parent(str(self._output(name)))
        write_npz(self._output(name), outputs)

    def _output(self, name: str) -> Path:
        return self._outputs / f"{name}.npz"


def _describe(request: _Request) -> bytes:
    arrays = {name: np.asarray(value) for name, value in sorted(request.inputs.items())}
    content = [(name, str(x.dtype), x.shape, x.tolist()) for name, x in arrays.items()]
    model = Path(request.model)
    files = [model, *model.glob("*.pb*"), *model.glob("variables/*")]
    record = vars(request) | {
        "inputs": hashlib.sha256(repr(content).encode()).hexdigest(),
        "model_written": max((x.stat().st_mtime_ns for x in files if x.is_file()), default=0),
    }
    return json.dumps(record, indent=2).encode()


def _make_runner(request: _Request, **options: Any) -> Callable[[tuple[str, bytes]], _Result]:
    for library in request.libraries:
        load_library(library)
    model = load(
        request.model, request.tags, request.checkpoint, precision=request.precision, **options
    )
    entry = Entry(model, request.signature, request.fetches)
    entry.feeds(request.inputs)  # A fault in these, or in a fetch, is the run's and not a file's.
    entry.outputs(request.inputs)
    return functools.partial(_run_file, entry, request)


def _run_file(entry: Entry, request: _Request, file: tuple[str, bytes]) -> _Result:
    name, data = file
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        path = Path(folder, os.path.basename(name))
        path.write_bytes(data)
        try:
            inputs = _read_inputs(entry, request, str(path))
        except Error as error:
            raise type(error)(error.message.replace(str(path), name)) from None
        outputs = entry.run({**request.inputs, **inputs})
    return outputs, [re.sub(r" from \d+x\d+", "", str(each.message)) for each in caught]


def _read_inputs(entry: Entry, request: _Request, path: str) -> dict[str, Any]:
    if named := read_named_inputs(entry, path):
        return named
    missing = entry.missing(request.inputs) or entry.inputs
    if len(missing) != 1:
        raise InvalidArgumentError(
            f"it holds one value, but the model takes {list_specs(missing)}; "
            "use .npz or .json files of named inputs, or give the others for all files"
        )
    name = missing[0].name
    spec, tensor = entry.input_spec(name), entry.input_tensor(name)
    return {name: read_input(path, spec, tensor, request.pixel_range)}
