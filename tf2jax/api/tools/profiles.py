"""Records a Perfetto trace in which XLA's kernels bear the names of the graph's nodes."""

import gzip
import json
import logging
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from tf2jax.api.model import Model
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.jobs import make_job, start_here
from tf2jax.api.tools.made_up import make_up_inputs
from tf2jax.api.tools.placement import lower
from tf2jax.api.tools.timing import measure
from tf2jax.compiler.profiling import labelling
from tf2jax.compiler.program import walk
from tf2jax.formats.files import PathLike, atomic_write

_logger = logging.getLogger("tf2jax")

_CALLS = 3
_MODULE = re.compile(r"HloModule ([\w.\-]+)")
_COMPUTATION = re.compile(r"^(?:ENTRY )?%?([\w.\-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%?([\w.\-]+) = (.*)$", re.MULTILINE)
_SCOPE = re.compile(r'op_name="((?:[^"\\]|\\.)*)"')
_FUSED = re.compile(r"calls=%?([\w.\-]+)")
_HEAVY = re.compile(r" (dot|convolution)\(")


def profile(
    model: Model,
    path: PathLike,
    inputs: Mapping[str, Any] | None = None,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
) -> dict[str, float]:
    """Writes a trace of a few steady calls, for ui.perfetto.dev, in a session of its own.

    Returns each node's seconds a call, slowest first. A fused kernel counts for its product or
    convolution, or else for the last of its nodes.
    """
    inputs = make_up_inputs(model, inputs, signature=signature, fetches=fetches)
    entry = Entry(model, signature, fetches)
    feeds, outputs = entry.feeds(inputs), list(entry.outputs(inputs).values())
    job = make_job(model, feeds, outputs, entry.targets)
    _logger.info("profiling")
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with labelling() as regions, tempfile.TemporaryDirectory() as folder:
        call = start_here(job, model.session.device.name, model.session.precision)
        measure(call, 0, 0, calls=1)  # This warms it up.
        with jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options):
            for _ in range(_CALLS):
                with jax.profiler.TraceAnnotation("call"):
                    call()
        [written] = Path(folder).rglob("perfetto_trace.json.gz")
        trace = json.loads(gzip.decompress(written.read_bytes()))
    ops = {node.name: node.op for node in walk(lower(model, feeds, outputs, entry.targets).nodes)}
    kernels = dict(pair for region in regions for pair in _kernels(region.as_text() or "", ops))
    trace["traceEvents"] = [
        event for event in trace["traceEvents"] if not event.get("name", "").startswith("end: ")
    ]
    seconds = _rename(trace["traceEvents"], kernels, ops)
    data = json.dumps(trace).encode()
    with atomic_write(path) as file:
        file.write(gzip.compress(data) if os.fspath(path).endswith(".gz") else data)
    return seconds


def _rename(
    events: list[dict[str, Any]],
    kernels: Mapping[tuple[str, str], list[str]],
    ops: Mapping[str, str],
) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for event in events:
        details = event.get("args", {})
        if nodes := kernels.get((details.get("hlo_module"), details.get("hlo_op"))):
            event["name"] = nodes[0]
            details.update(op=ops[nodes[0]], nodes=", ".join(nodes))
        elif details.get("runs") != "host":
            continue
        # The time of control flow is that of the nodes in it.
        if details["op"] not in ("While", "If", "Case"):
            name = event["name"]
            seconds[name] = seconds.get(name, 0.0) + event.get("dur", 0.0) * 1e-6 / _CALLS
    return dict(Counter(seconds).most_common())


def _kernels(hlo: str, ops: Mapping[str, str]) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """The nodes in each instruction of an optimised module, the main one first."""
    module = _MODULE.match(hlo)
    bodies = {name: _INSTRUCTION.findall(body) for name, body in _COMPUTATION.findall(hlo)}
    for name, text in (instruction for body in bodies.values() for instruction in body):
        fused = _FUSED.search(text)
        parts = [text, *(inner for _, inner in reversed(bodies.get(fused[1], []) if fused else []))]
        parts.sort(key=lambda part: not _HEAVY.search(part))
        scopes = (match[1] for part in parts if (match := _SCOPE.search(part)))
        nodes = dict.fromkeys(filter(None, (_node_in(scope, ops) for scope in scopes)))
        if module and nodes:
            yield (module[1], name), list(nodes)


def _node_in(scope: str, ops: Mapping[str, str]) -> str | None:
    """The innermost node in a scope such as jit(region)/loop/while/body/loop/MatMul/dot_general."""
    parts = scope.split("/")[:-1]
    for end in range(len(parts), 0, -1):
        for start in range(end):
            if (name := "/".join(parts[start:end])) in ops:
                return name
    return None
