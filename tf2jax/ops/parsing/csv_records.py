"""DecodeCSV. It is stricter about quotes than the csv module, and works on bytes."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from tf2jax.dtypes import as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.numbers import parse_fields
from tf2jax.ops.text.rows import elements, map_elements


@host_rule("DecodeCSV")
def decode_csv(
    records: np.ndarray,
    defaults: Sequence[np.ndarray],
    *,
    field_delim: bytes,
    use_quote_delim: bool,
    na_value: bytes,
    select_cols: Sequence[int],
) -> list[np.ndarray]:
    if len(field_delim) != 1:
        raise InvalidArgumentError(f"field_delim must be one byte, but is {field_delim!r}")
    if select_cols and (select_cols[0] < 0 or list(select_cols) != sorted(set(select_cols))):
        raise InvalidArgumentError(f"select_cols must rise from 0 or more: {list(select_cols)}")
    if select_cols and len(select_cols) != len(defaults):
        raise InvalidArgumentError("there must be one default for each of select_cols")
    needed = select_cols[-1] + 1 if select_cols else None
    rows = [_split(record, field_delim, use_quote_delim, needed) for record in elements(records)]
    for index, row in enumerate(rows):
        if len(row) != (needed or len(defaults)):
            raise InvalidArgumentError(
                f"record {index} has {len(row)} fields, not {needed or len(defaults)}"
            )
    fields = np.array(rows, object).reshape(len(rows), needed or len(defaults))
    return [
        _column(fields[:, index], index, default, na_value).reshape(records.shape)
        for index, default in zip(select_cols or range(len(defaults)), defaults, strict=True)
    ]


def _column(fields: np.ndarray, index: int, default: np.ndarray, na_value: bytes) -> np.ndarray:
    if default.ndim > 1 or default.size > 1:
        raise InvalidArgumentError(f"field {index} can have at most one default")
    is_missing = map_elements({b"", na_value}.__contains__, fields, bool)
    values = np.empty(len(fields), default.dtype)
    if is_missing.any():
        if not default.size:
            raise InvalidArgumentError(
                f"field {index} is required, but record {is_missing.argmax()} lacks it"
            )
        values[is_missing] = default
    values[~is_missing] = parse_fields(elements(fields[~is_missing]), as_dtype(default.dtype))
    return values


def _split(record: bytes, delimiter: bytes, use_quotes: bool, limit: int | None) -> list[bytes]:
    """The record's fields; what follows the first `limit` of them is not read."""
    if len(record.translate(None, b'"\r\n')) == len(record):
        return record.split(delimiter)[:limit] if record else []
    pattern = _field_pattern(delimiter, use_quotes)
    fields: list[bytes] = []
    position, end = 0, len(record.rstrip(b"\r\n"))
    while position < end and len(fields) != limit:
        match = pattern.match(record, position)
        if match is None:
            raise InvalidArgumentError(
                f"field {len(fields)} of {record!r} has a stray quote or line break"
            )
        fields.append(match["plain"] or (match["quoted"] or b"").replace(b'""', b'"'))
        position = match.end()
    return ([*fields, b""] if record.endswith(delimiter) else fields)[:limit]


@functools.lru_cache(16)
def _field_pattern(delimiter: bytes, use_quotes: bool) -> re.Pattern[bytes]:
    quote, mark = b'"' if use_quotes else b"", re.escape(delimiter)
    quoted = (b"" if use_quotes else b"(?!)") + b'"(?P<quoted>(?:[^"]|"")*)"'
    plain = rb"(?P<plain>[^%b%b\r\n]*)" % (quote, mark)
    return re.compile(rb"[\r\n]*+(?:%b|%b)(?:%b|\Z)" % (quoted, plain, mark))
