"""Assertions, printing and the clock."""

import itertools
import logging
import sys
import time
from collections.abc import Sequence

import jax
import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.resources import OpContext
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax.ops.text.formatting import summarize_start
from tf2jax_kernels.arrays import is_traced, namespace

_LOG_LEVELS = {
    "log(info)": logging.INFO,
    "log(warning)": logging.WARNING,
    "log(error)": logging.ERROR,
}


@rule("Assert")
def assert_true(condition: Tensor, data: Sequence[Known[Tensor]], *, summarize: int) -> None:
    check_rank(condition, 0, "the condition")
    require(condition, lambda: f"assertion failed: {' '.join(_bracketed(data, summarize))}")


@rule("CheckNumerics", "CheckNumericsV2")
def check_numerics(tensor: Tensor, *, message: str) -> Tensor:
    def describe() -> str:
        values = np.asarray(tensor, np.float64)
        kinds = {"-Inf": np.isneginf(values), "+Inf": np.isposinf(values), "NaN": np.isnan(values)}
        found = ", ".join(name for name, hits in kinds.items() if hits.any())
        return f"{message} : the tensor has {found} values"

    require(namespace(tensor).isfinite(tensor), describe)
    return tensor


@host_rule("Print")
def print_tensors(
    value: Tensor,
    data: Sequence[Tensor],
    *,
    message: str,
    first_n: int,
    summarize: int,
    context: OpContext,
) -> Tensor:
    calls = context.resources.lookup_or_create(
        "print", context.node_name, itertools.count, itertools.count
    )

    def show(*computed: Tensor) -> None:
        if first_n < 0 or next(calls) < first_n:
            rest = iter(computed)
            items = [next(rest) if is_traced(item) else item for item in data]
            print(message + "".join(_bracketed(items, summarize)), file=sys.stderr)

    if is_traced(*data):
        jax.debug.callback(show, *filter(is_traced, data))
    else:
        show()
    return value


@host_rule("PrintV2")
def print_text(line: Static[bytes], *, output_stream: str, end: str) -> None:
    text = line.decode(errors="backslashreplace")
    if output_stream in ("stdout", "stderr"):
        print(text, end=end, file=getattr(sys, output_stream), flush=True)
    elif output_stream in _LOG_LEVELS:
        logging.getLogger("tf2jax").log(_LOG_LEVELS[output_stream], "%s", text)
    elif output_stream.startswith("file://"):
        # Running someone else's model must not let it append to any file of the user's.
        path = output_stream.removeprefix("file://")
        raise UnimplementedError(f"printing to a file, {path!r}, is refused; print to stdout")
    else:
        raise InvalidArgumentError(f"unknown output stream {output_stream!r}")


@host_rule("Timestamp", effect=Effect.READS)
def timestamp() -> float:
    return time.time()


def _bracketed(data: Sequence[Tensor], count: int) -> list[str]:
    return [f"[{summarize_start(np.asarray(item), count)}]" for item in data]
