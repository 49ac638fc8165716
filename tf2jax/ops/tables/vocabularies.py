"""Ops that read vocabulary files, which have one entry a line."""

import os

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError, OutOfRangeError
from tf2jax.formats.files import read_file
from tf2jax.ops.registry import host_rule
from tf2jax.ops.resources import OpContext
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Static
from tf2jax.ops.tables.kinds import StaticTable
from tf2jax.ops.tables.lookup import as_static_table
from tf2jax.ops.text.numbers import parse_fields

_LINE_NUMBER = -1
_WHOLE_LINE = -2
_ALL_LINES = -1


@host_rule("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
def initialize_table_from_text_file(
    handle: object,
    filename: Static[bytes],
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: bytes,
    offset: int,
    context: OpContext,
) -> None:
    table = as_static_table(handle)
    if len(delimiter) != 1:
        raise InvalidArgumentError(f"the delimiter must be one byte, but is {delimiter!r}")
    lines = _read_lines(filename, vocab_size, context)
    try:
        keys = _column(lines, key_index, table.key_dtype, delimiter, offset)
        values = _column(lines, value_index, table.value_dtype, delimiter, offset)
        if not len(table):  # Initialising from a file a second time does nothing.
            table.load(keys, values)
    except Error as error:
        raise error.within(os.fsdecode(filename)) from None


@host_rule("GenerateVocabRemapping", effect=Effect.READS)
def generate_vocab_remapping(
    new_file: Static[bytes],
    old_file: Static[bytes],
    *,
    new_vocab_offset: int,
    num_new_vocab: int,
    old_vocab_size: int,
    context: OpContext,
) -> tuple[np.ndarray, int]:
    new_lines = _read_lines(new_file, _ALL_LINES, context)
    end = new_vocab_offset + num_new_vocab
    if end > len(new_lines):
        raise InvalidArgumentError(f"the new vocabulary has {len(new_lines)} lines, not {end}")
    old_lines = _read_lines(old_file, old_vocab_size, context)
    table = StaticTable(DType.string, DType.int64)
    table.load(np.array(old_lines, object), np.arange(len(old_lines)))
    remapping = table.find(np.array(new_lines[new_vocab_offset:end], object), np.array(-1))
    return remapping, int((remapping >= 0).sum())


def _read_lines(filename: bytes, count: int, context: OpContext) -> list[bytes]:
    if not filename:
        raise InvalidArgumentError("the name of the vocabulary file is empty")
    name = context.resources.files.for_reading(filename)
    lines = read_file(name).replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if count != _ALL_LINES:
        del lines[count:]
    if len(lines) < count:
        raise InvalidArgumentError(f"vocab_size is {count}, but {name} has {len(lines)} lines")
    if not lines:
        raise OutOfRangeError(f"the vocabulary {name} is empty")
    if b"" in lines:
        raise InvalidArgumentError(f"line {lines.index(b'') + 1} of {name} is empty")
    return lines


def _column(
    lines: list[bytes], index: int, dtype: DType, delimiter: bytes, offset: int
) -> np.ndarray:
    if index == _LINE_NUMBER:
        if dtype is not DType.int64:
            raise InvalidArgumentError(f"line numbers are int64, but the table holds {dtype}")
        return np.arange(offset, offset + len(lines))
    if index == _WHOLE_LINE:
        if dtype is not DType.string and not dtype.is_integer:
            raise InvalidArgumentError(f"whole lines are strings or integers, not {dtype}")
        fields = lines
    else:
        try:
            fields = [line.split(delimiter)[index] for line in lines]
        except IndexError:
            raise InvalidArgumentError(f"a line has fewer than {index + 1} columns") from None
    values = parse_fields(fields, dtype)
    # Besides line numbers, TensorFlow offsets int32 columns only.
    return values + offset if dtype is DType.int32 else values
