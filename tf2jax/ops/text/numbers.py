"""Numbers to text and back."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.text.rows import elements, map_elements

_MAX_WIDTH = 1_000_000


@host_rule("AsString")
def as_string(
    value: np.ndarray,
    *,
    T: DType,
    precision: int,
    scientific: bool,
    shortest: bool,
    width: int,
    fill: str,
) -> np.ndarray:
    if T is DType.variant:
        raise UnimplementedError("variant tensors cannot be turned into strings")
    if (T.is_integer or T is DType.bool) and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError(f"precision, scientific and shortest do not apply to {T}")
    if scientific and shortest:
        raise InvalidArgumentError("scientific and shortest cannot both be set")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise InvalidArgumentError(f"fill must be one of ' ', '+', '-', '0' and '#', not {fill!r}")
    if width > _MAX_WIDTH:
        raise InvalidArgumentError(f"width {width} is above the limit of {_MAX_WIDTH}")
    if T is DType.bool:
        return np.array([b"false", b"true"], object)[value.astype(np.intp)]
    if T is DType.string and width <= 0:
        return value
    size = (str(width) if width > 0 else "") + (f".{precision}" if precision >= 0 else "")
    if T.is_integer or T is DType.string:
        flag = "" if value.dtype.kind == "u" and fill in " +" else fill
        return map_elements(f"%{flag}{size}{'d' if T.is_integer else 's'}".encode().__mod__, value)
    template = f"%{fill}{size}{'g' if shortest else 'e' if scientific else 'f'}".encode()
    if not T.is_complex:
        return _format_floats(value, template)
    real, imaginary = (_format_floats(part.ravel(), template) for part in (value.real, value.imag))
    pairs = map(b"(%b,%b)".__mod__, zip(real, imaginary, strict=True))
    return np.fromiter(pairs, object).reshape(value.shape)


def _format_floats(value: np.ndarray, template: bytes) -> np.ndarray:
    texts = map_elements(template.__mod__, value)
    if (special := ~np.isfinite(value)).any():
        # Unlike Python, C pads these with spaces only and shows the sign of a NaN.
        spaced = template.replace(b"%0", b"%")

        def spell(number: float) -> bytes:
            text: bytes = spaced % np.copysign(np.inf, number)
            return text.replace(b"inf", b"nan") if np.isnan(number) else text

        texts[special] = map_elements(spell, value[special])
    return texts


@host_rule("StringToNumber")
def string_to_number(texts: np.ndarray, *, out_type: DType) -> np.ndarray:
    return parse_fields(elements(texts), out_type).reshape(texts.shape)


def parse_fields(texts: list[bytes], dtype: DType) -> np.ndarray:
    """The values that the texts spell; strings stand for themselves."""
    if dtype is DType.string:
        return np.array(texts, object)
    if not (dtype.is_integer or dtype.is_floating):
        raise InvalidArgumentError(f"text cannot be read as {dtype}")
    try:
        return _parse(texts, dtype, int if dtype.is_integer else float)
    except (ValueError, OverflowError):
        return np.concatenate([_parse_unusual(text, dtype) for text in texts])


def _parse(texts: list[bytes], dtype: DType, convert: Callable[[bytes], Any]) -> np.ndarray:
    joined = b"".join(texts)
    if b"_" in joined or (dtype.numpy.kind == "u" and b"-" in joined):
        raise ValueError("only Python reads 1_000 as a number, or -0 as an unsigned one")
    with np.errstate(over="ignore"):
        return np.fromiter(map(convert, texts), dtype.numpy, len(texts))


def _parse_unusual(text: bytes, dtype: DType) -> np.ndarray:
    try:
        return _parse([text], dtype, int if dtype.is_integer else _c_float)
    except (ValueError, OverflowError):
        raise InvalidArgumentError(f"{text!r} is not a valid {dtype}") from None


def _c_float(text: bytes) -> float:
    """C also reads hexadecimal floats, and NaNs with a payload."""
    if b"0x" in text.lower():
        return float.fromhex(text.decode())
    return float(re.sub(rb"(?i)(?<=nan)\(\w*\)", b"", text))
