"""All that the commands print goes through here, since a model's names can hold anything."""

import contextlib
import json
import logging
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_logger = logging.getLogger("tf2jax")


def printable(text: str) -> str:
    """One line, with control characters, direction marks and stray bytes spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show(*lines: str, to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def tell(kind: str, message: str) -> None:
    """Indents further lines, so that a name with a line break cannot pass for a message."""
    first, *rest = message.split("\n")
    show(f"tf2jax: {kind}: {first}", *(f"  {line}" for line in rest), to_stderr=True)


def show_json(value: Any) -> None:
    print(json.dumps(_finite(value), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become the strings "inf" and "nan"."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def table(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def byte_size(number: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if number >= size:
            return f"{number / size:.1f} {unit}"
    return counted(number, "byte")


class _Handler(logging.Handler):
    def __init__(self, on_step: Callable[[str], None]) -> None:
        super().__init__()
        self._on_step = on_step

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            tell(record.levelname.lower(), record.getMessage())
        else:
            self._on_step(record.getMessage())


@contextlib.contextmanager
def progress(is_verbose: bool = False) -> Iterator[None]:
    """Shows the library's latest step on a terminal, and leaves no trace of it."""
    with contextlib.ExitStack() as stack:
        if is_verbose:
            handler = _Handler(lambda step: tell("info", step))
        elif sys.stderr.isatty():
            handler = _Handler(stack.enter_context(_spinner()))
        else:
            handler = _Handler(lambda step: None)
        stack.callback(_logger.setLevel, _logger.level)
        stack.callback(_logger.removeHandler, handler)
        _logger.setLevel(logging.INFO)
        _logger.addHandler(handler)
        yield


@contextlib.contextmanager
def _spinner() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # Redrawing takes the interpreter from a benchmark, so it is done seldom.
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=3,
    ) as display:
        task = display.add_task("starting", total=None)
        yield lambda step: display.update(task, description=printable(step))
