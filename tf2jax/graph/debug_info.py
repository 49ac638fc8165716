"""Where in the user's code each node was built."""

import os
import sys
from collections.abc import Mapping

from tf2jax_protos import graph_pb2

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def calling_line() -> str | None:
    """`file:line` of the innermost caller outside tf2jax."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def encode_sources(sources: Mapping[str, str]) -> graph_pb2.GraphDebugInfo:
    """A one-frame stack trace for each key, which is `node`, or `node@function`."""
    info = graph_pb2.GraphDebugInfo()
    files: dict[str, int] = {}
    ids: dict[str, int] = {}
    for key, source in sources.items():
        if source not in ids:
            number = ids[source] = len(ids) + 1
            file, _, line = source.rpartition(":")
            info.frames_by_id[number].file_index = files.setdefault(file, len(files))
            info.frames_by_id[number].line = int(line)
            info.traces_by_id[number].frame_id.append(number)
        info.name_to_trace_id[key] = ids[source]
    info.files.extend(files)
    return info


def decode_sources(info: graph_pb2.GraphDebugInfo) -> dict[str, dict[str, str]]:
    """`file:line` by function and node; the function of a graph's own nodes is the empty string."""
    traces = dict(info.traces)
    for key, number in info.name_to_trace_id.items():
        if number in info.traces_by_id:
            traces[key] = info.traces_by_id[number]
    sources: dict[str, dict[str, str]] = {}
    for key, trace in traces.items():
        frames = [info.frames_by_id[i] for i in trace.frame_id if i in info.frames_by_id]
        for frame in (frames or trace.file_line_cols)[-1:]:
            if 0 <= frame.file_index < len(info.files):
                node, _, function = key.partition("@")
                source = f"{info.files[frame.file_index]}:{frame.line}"
                sources.setdefault(function, {})[node] = source
    return sources
