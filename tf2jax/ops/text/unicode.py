"""Ops between encoded text and Unicode code points."""

import codecs
import functools
import importlib.resources
import re
from typing import NamedTuple

import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.ragged.partitions import splits_of
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.rows import elements, lengths_of, row_bounds

_LAST_CODE_POINT = 0x10FFFF
_LAST_CONTROL = 0x1F
# Decoding never yields a surrogate, so _MALFORMED + n can stand for a run of n malformed bytes.
_MALFORMED = 0xD800
_MARK_MALFORMED = "tf2jax.mark_malformed"
# The encodings in which Python and ICU, which TensorFlow uses, agree on every character.
_ONE_BYTE = r"ascii|iso8859-\d+|cp125[0-24-8]|koi8-[ru]|mac-roman"
_UNICODE = r"utf-8|utf-(16|32)(-[bl]e)?"


class _Decoded(NamedTuple):
    splits: np.ndarray
    code_points: np.ndarray
    offsets: np.ndarray


@host_rule("UnicodeDecodeWithOffsets")
def unicode_decode_with_offsets(
    texts: np.ndarray,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> _Decoded:
    _check_replacement(replacement_char)
    codec, items = _codec_name(input_encoding), elements(texts)
    decoded = [_decode(item, codec) for item in items]
    lengths = lengths_of(decoded)
    splits = splits_of(lengths)
    code_points = np.frombuffer("".join(decoded).encode("utf-32-le", "surrogatepass"), "<i4")
    bad = _is_surrogate(code_points)
    if errors == "strict" and bad.any():
        raise InvalidArgumentError(f"the input is not valid {input_encoding}")

    # Counting back from the end of each string steps over a byte order mark at its start.
    sizes = np.where(bad, code_points - _MALFORMED, _encoded_sizes(code_points, codec))
    starts = splits_of(sizes)
    offsets = starts[:-1] + (lengths_of(items) - starts[splits[1:]]).repeat(lengths)
    offsets[splits[:-1][lengths > 0]] = 0

    if replace_control_characters:
        bad |= code_points <= _LAST_CONTROL
    if errors == "ignore":
        return _Decoded(splits_of(~bad)[splits], code_points[~bad], offsets[~bad])
    return _Decoded(splits, np.where(bad, replacement_char, code_points), offsets)


@host_rule("UnicodeDecode")
def unicode_decode(
    texts: np.ndarray,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> tuple[np.ndarray, np.ndarray]:
    return unicode_decode_with_offsets(
        texts,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )[:2]


@host_rule("UnicodeEncode")
def unicode_encode(
    code_points: np.ndarray,
    splits: np.ndarray,
    *,
    errors: str,
    output_encoding: str,
    replacement_char: int,
) -> np.ndarray:
    check_rank(code_points, 1, "input_values")
    _check_replacement(replacement_char)
    bounds = row_bounds(splits, code_points.size)
    bad = (code_points < 0) | (code_points > _LAST_CODE_POINT) | _is_surrogate(code_points)
    if errors == "strict" and bad.any():
        raise InvalidArgumentError(f"{code_points[bad][0]} is not a Unicode character")
    if errors == "ignore":
        code_points = code_points[~bad]
        bounds = row_bounds(splits_of(~bad)[splits], code_points.size)
    else:
        code_points = np.where(bad, replacement_char, code_points)
    text = code_points.astype("<i4").tobytes().decode("utf-32-le", "replace")
    return np.array([text[start:end].encode(output_encoding) for start, end in bounds], object)


@host_rule("UnicodeTranscode")
def unicode_transcode(
    texts: np.ndarray,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> np.ndarray:
    is_strict = errors == "strict"
    splits, code_points = unicode_decode(
        texts,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters and not is_strict,
    )
    if is_strict and replace_control_characters and (code_points <= _LAST_CONTROL).any():
        raise InvalidArgumentError("the input has a control character")
    return unicode_encode(
        code_points,
        splits,
        errors="replace",
        output_encoding=output_encoding,
        replacement_char=0xFFFD,
    ).reshape(texts.shape)


@host_rule("UnicodeScript")
def unicode_script(code_points: np.ndarray) -> np.ndarray:
    starts, scripts = _script_ranges()
    # The last range, of numbers that are no code points, also serves those below zero.
    return np.asarray(scripts[np.searchsorted(starts, code_points, "right") - 1])


@functools.cache
def _script_ranges() -> np.ndarray:
    """Where each run of code points starts, and ICU's number for its script."""
    with importlib.resources.files(__package__).joinpath("script_ranges.npy").open("rb") as file:
        return np.asarray(np.load(file))


def _check_replacement(code_point: int) -> None:
    if not 0 <= code_point <= _LAST_CODE_POINT:
        raise InvalidArgumentError(f"replacement_char {code_point} is not a Unicode code point")


def _is_surrogate(code_points: np.ndarray) -> np.ndarray:
    return (code_points >= 0xD800) & (code_points <= 0xDFFF)


@functools.lru_cache(64)
def _codec_name(encoding: str) -> str:
    codecs.register_error(_MARK_MALFORMED, _mark_malformed)
    try:
        # ICU ignores punctuation in these names.
        name = codecs.lookup(re.sub(r"(?i)^utf\W*(16|32)\W*([bl]e)$", r"utf-\1-\2", encoding)).name
    except LookupError:
        raise InvalidArgumentError(f"{encoding!r} is not the name of an encoding") from None
    if not re.fullmatch(f"{_UNICODE}|{_ONE_BYTE}", name):
        raise UnimplementedError(f"the encoding {encoding!r} is not supported; convert it to UTF-8")
    return name


def _mark_malformed(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    first = error.object[error.start]
    if error.encoding == "charmap" and first < 0xA0:
        return chr(first), error.end  # ICU reads the gaps in Windows code pages as C1 controls.
    return chr(_MALFORMED + error.end - error.start), error.end


def _decode(item: bytes, codec: str) -> str:
    if codec in ("utf-16", "utf-32"):
        # Without a byte order mark ICU reads big-endian, where Python would read the host's order.
        marks = tuple("\ufeff".encode(f"{codec}-{order}") for order in ("be", "le"))
        codec = codec if item.startswith(marks) else f"{codec}-be"
    return item.decode(codec, _MARK_MALFORMED)


def _encoded_sizes(code_points: np.ndarray, codec: str) -> np.ndarray | int:
    if codec == "utf-8":
        return np.searchsorted([0, 0x80, 0x800, 0x10000], code_points, "right")
    if codec.startswith("utf-16"):
        return np.where(code_points < 0x10000, 2, 4)
    return 4 if codec.startswith("utf-32") else 1
