"""Reads the strings with which TensorFlow's REGISTER_OP declares inputs, outputs and attrs."""

import dataclasses
import re
from collections.abc import Iterable, Mapping

from google.protobuf import text_format

from tf2jax.dtypes import DType
from tf2jax.errors import Error, InvalidArgumentError
from tf2jax.formats.attr_values import Attr
from tf2jax.formats.attrs import decode_attr
from tf2jax.graph.attr_kinds import KINDS, element_kind
from tf2jax.graph.op_def import ArgDef, AttrDef, OpDef
from tf2jax_protos import graph_pb2

_DTYPES = {
    **DType.__members__,
    "float": DType.float32,
    "double": DType.float64,
    "half": DType.float16,
}
_REAL = tuple(dtype for dtype in DType if dtype.is_floating or dtype.is_integer)
_QUANTIZED = tuple(dtype for dtype in DType if dtype.is_quantized)
_FAMILIES = {
    "numbertype": (*_REAL, DType.complex64, DType.complex128, *_QUANTIZED),
    "realnumbertype": _REAL,
    "quantizedtype": _QUANTIZED,
}
_PROTO_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}

_ATTR = re.compile(
    r"\s*(?P<name>[A-Za-z]\w*)\s*:\s*(?P<list>list\s*\(\s*)?(?P<element>\w+|\{[^}]*\})"
    r"(?(list)\s*\))\s*(?:>=\s*(?P<minimum>-?\d+)\s*)?(?:=\s*(?P<default>.+?)\s*)?",
    re.DOTALL,
)
_ARG = re.compile(
    r"\s*(?P<name>[a-z][a-z0-9_]*)\s*:\s*(?P<ref>Ref\s*\(\s*)?(?:(?P<count>\w+)\s*\*\s*)?"
    r"(?P<element>\w+)(?(ref)\s*\))\s*"
)


def parse_op_def(
    name: str,
    inputs: Iterable[str],
    outputs: Iterable[str],
    attrs: Iterable[str],
    is_stateful: bool,
) -> OpDef:
    if not re.fullmatch(r"_?[A-Z][A-Za-z0-9_>]*", name):
        raise InvalidArgumentError(f"{name!r} is not an op name; write it in CamelCase")
    try:
        attr_defs = [_parse_attr(spec) for spec in _specs(attrs)]
        by_name = {attr.name: attr for attr in attr_defs}
        input_defs = tuple(_parse_arg(spec, by_name) for spec in _specs(inputs))
        output_defs = tuple(_parse_arg(spec, by_name) for spec in _specs(outputs))
        for args in (input_defs, output_defs):
            names = [*(attr.name for attr in attr_defs), *(arg.name for arg in args)]
            if len(set(names)) < len(names):
                raise InvalidArgumentError(f"a name occurs twice in {names}")
    except Error as error:
        raise error.within(f"op {name}") from None
    # As in TensorFlow, a list argument is not empty unless its attr says `>= 0`.
    for arg in input_defs + output_defs:
        length = by_name.get(arg.number_attr or arg.type_list_attr)
        if length is not None and length.minimum is None:
            by_name[length.name] = dataclasses.replace(length, minimum=1)
    return OpDef(name, input_defs, output_defs, by_name, is_stateful)


def _specs(specs: Iterable[str]) -> Iterable[str]:
    return [specs] if isinstance(specs, str) else specs


def _parse_attr(spec: str) -> AttrDef:
    match = _ATTR.fullmatch(spec)
    if match is None:
        raise InvalidArgumentError(
            f"cannot read attr {spec!r}; write, say, 'rate: float = 0.5' or 'T: {{float, int32}}'"
        )
    element, allowed = _parse_element(match["element"])
    kind = f"list({element})" if match["list"] else element
    if kind not in KINDS:
        raise InvalidArgumentError(f"attr {spec!r} is of none of the kinds {sorted(KINDS)}")
    if match["minimum"] and not (match["list"] or kind == "int"):
        raise InvalidArgumentError(f"attr {spec!r}: only an int or a list has a minimum")
    default = _parse_default(match["default"], kind) if match["default"] else None
    minimum = int(match["minimum"]) if match["minimum"] else None
    attr = AttrDef(match["name"], kind, default, allowed, minimum)
    if default is not None:
        attr.check(default)
    return attr


def _parse_element(text: str) -> tuple[str, tuple[Attr, ...] | None]:
    """An element kind, and the values that it is limited to."""
    if text in _FAMILIES:
        return "type", _FAMILIES[text]
    if not text.startswith("{"):
        return text, None
    if quoted := re.findall(r"""(['"])(.*?)\1""", text):
        return "string", tuple(choice for _, choice in quoted)
    words = re.findall(r"\w+", text)
    return "type", tuple(dtype for word in words for dtype in _FAMILIES.get(word) or [_dtype(word)])


def _parse_default(text: str, kind: str) -> Attr:
    element = element_kind(kind)
    if element == "type":
        dtypes = tuple(
            _dtype(word.removeprefix("DT_").lower()) for word in re.findall(r"\w+", text)
        )
        return dtypes[0] if kind == element and len(dtypes) == 1 else dtypes
    source = f"{_PROTO_FIELDS.get(element, element)}: {text}"
    try:
        source = source if kind == element else f"list {{ {source} }}"
        return decode_attr(text_format.Parse(source, graph_pb2.AttrValue()))
    except text_format.ParseError:
        raise InvalidArgumentError(f"{text!r} is not a value of kind {kind}") from None


def _parse_arg(spec: str, attrs: Mapping[str, AttrDef]) -> ArgDef:
    match = _ARG.fullmatch(spec)
    if match is None:
        raise InvalidArgumentError(
            f"cannot read argument {spec!r}; write, say, 'x: float', 'x: T' or 'xs: N * T'"
        )
    element, count = match["element"], match["count"] or ""
    if count and (count not in attrs or attrs[count].kind != "int"):
        raise InvalidArgumentError(f"argument {spec!r} needs the attr '{count}: int'")
    arg = ArgDef(match["name"], number_attr=count, is_ref=bool(match["ref"]))
    kind = attrs[element].kind if element in attrs else None
    if kind == "type":
        return dataclasses.replace(arg, type_attr=element)
    if kind == "list(type)" and not count:
        return dataclasses.replace(arg, type_list_attr=element)
    if element not in _DTYPES:
        raise InvalidArgumentError(
            f"argument {spec!r} needs a dtype, or the attr '{element}: type'"
        )
    return dataclasses.replace(arg, dtype=_DTYPES[element])


def _dtype(word: str) -> DType:
    if word not in _DTYPES:
        raise InvalidArgumentError(f"{word!r} is not a dtype")
    return _DTYPES[word]
