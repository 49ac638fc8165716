"""Tensors as text, in the two layouts that TensorFlow prints them in."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax.dtypes import as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import attr_bytes
from tf2jax.ops.registry import host_rule

_UNPRINTABLE = re.compile(r"""[\x00-\x1f\x7f"'\\]""")
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "'": r"\'", "\\": r"\\"}


def summarize_edges(value: np.ndarray, count: int) -> str:
    """As `tf.print` shows it: `count` entries at both ends of every axis, or all if negative."""
    count = value.size if count < 0 else min(count, value.size)
    if value.dtype.kind == "c":
        text = summarize_start(value.reshape(-1), count)
        return f"[{text}]" if value.ndim else text
    return _edges(value, count, 0) if count or value.ndim else "..."


def summarize_start(value: np.ndarray, count: int) -> str:
    """As Print and Assert show it: the first `count` elements, or all if negative."""
    count = value.size if count < 0 else min(count, value.size)
    if value.dtype.kind == "c":
        value = value.reshape(-1)
    return (_start(value, count, 0) if count else "") + "..." * (count < value.size)


@host_rule("StringFormat")
def string_format(
    inputs: Sequence[np.ndarray], *, template: str, placeholder: str, summarize: int
) -> bytes:
    first, *rest = template.split(placeholder) if placeholder else list(template) or [""]
    if len(rest) != len(inputs):
        raise InvalidArgumentError(
            f"the template has {len(rest)} placeholders, but there are {len(inputs)} inputs"
        )
    pieces = [first]
    for value, text in zip(inputs, rest, strict=True):
        pieces += [summarize_edges(value, summarize), text]
    return attr_bytes("".join(pieces))


def _edges(value: np.ndarray, count: int, depth: int) -> str:
    if not value.ndim:
        return _element(value, quote='"')
    size = len(value)
    shown = [*range(min(count, size)), *range(max(count, size - count), size)]
    parts = [_edges(value[index, ...], count, depth + 1) for index in shown]
    if size > 2 * count:
        parts[count:count] = ["..."] if count else ["", "..."]
    gap = " " if value.ndim == 1 else "\n" * (value.ndim - 1) + " " * (depth + 1)
    return f"[{gap.join(parts)}]"


def _start(value: np.ndarray, count: int, depth: int) -> str:
    if value.ndim > 1:
        return "".join(
            f"[{_start(row, count - done, depth + 1)}]"
            for row, done in zip(value, range(0, count, value[0].size), strict=False)
        )
    row = value.reshape(-1)
    text = " ".join(_element(row[index, ...]) for index in range(min(count, row.size)))
    return text + "..." * (depth > 0 and count < row.size)


def _element(scalar: np.ndarray, quote: str = "") -> str:
    item = scalar.item()
    if isinstance(item, bytes):
        text = item.decode(errors="surrogateescape")
        escaped = _UNPRINTABLE.sub(lambda hit: _ESCAPES.get(hit[0], f"\\{ord(hit[0]):03o}"), text)
        return quote + escaped + quote
    if isinstance(item, complex):
        return "?"  # TensorFlow prints no complex numbers.
    if as_dtype(scalar.dtype).is_floating:
        return _float(item, np.float64 if scalar.dtype == np.float64 else np.float32)
    return str(int(item)) if isinstance(item, int) else repr(item)


def _float(number: float, kind: Any) -> str:
    """The short form if it reads back as the same number, else the long one."""
    short, long = (15, 17) if kind is np.float64 else (6, 9)
    if math.isnan(number):
        return "-nan" if np.signbit(number) else "nan"
    text = f"{number:.{short}g}"
    return text if kind(text) == kind(number) else f"{number:.{long}g}"
