import base64

import numpy as np

from tests.ops.dsl import Case, bf16, boolean, c64, f16, f32, f64, i8, i32, i64, strings, u8, u64
from tf2jax.dtypes import DType

WORDS = strings([["a", "bé"], ["", "d\0"]])
CUBE = strings([[["a", "b"], ["c", "d"]], [["e", "f"], ["g", "h"]]])
NONE = strings([])
LINES = strings(["a,b;;c", "", " x  y ", ",", "é"])
SPECIALS = f32([-1.5, 0, 1e20, np.nan, -np.nan, -np.inf])
TOKENS = [strings(["a", "b", "c", "d", "e"]), i64([0, 3, 3, 4, 5])]
# b"aaa" in each format, written out because compressors differ between versions.
ZLIB = base64.b64decode("eJxLTEwEAAJJASQ=")
GZIP = base64.b64decode("H4sIAAAAAAACA0tMTAQALXMH8AMAAAA=")
ZSTD = base64.b64decode("KLUv/SADGQAAYWFh")


def ngrams(name, inputs, widths, pad_width, preserve=False):
    attrs = {"separator": "|", "left_pad": "<", "right_pad": ">", "pad_width": pad_width}
    attrs |= {"ngram_widths": widths, "preserve_short_sequences": preserve}
    return Case("StringNGrams", name, inputs, attrs)


def to_number(name, texts, dtype):
    return Case("StringToNumber", name, [strings(texts)], {"out_type": dtype})


def replace(name, texts, pattern, rewrite, **attrs):
    return Case("RegexReplace", name, [strings(texts), strings(pattern), strings(rewrite)], attrs)


def raw(name, data, dtype, **attrs):
    return Case("DecodeRaw", name, [strings(data)], {"out_type": dtype, **attrs})


def compressed(name, data, kind):
    return Case("DecodeCompressed", name, [strings(data)], {"compression_type": kind})


def formatted(name, *inputs, summarize=3):
    attrs = {"template": "é" + " {}" * len(inputs), "placeholder": "{}", "summarize": summarize}
    return Case("StringFormat", name, inputs, attrs)


CASES = [
    Case("StringLength", "bytes", [WORDS]),
    Case("StringLength", "characters", [WORDS], {"unit": "UTF8_CHAR"}),
    Case("StringStrip", "ascii_space_only", [strings(["\t a b\r\n\v\f", "\xa0a\x1f"])]),
    Case("StringLower", "ascii", [strings("AbÉ")]),
    Case("StringLower", "utf8", [strings(["ΟΔΟΣ İ", b"A\xff"])], {"encoding": "utf-8"}),
    Case("StringLower", "other_encoding", [WORDS], {"encoding": "latin1"}),
    Case("StringUpper", "ascii", [WORDS]),
    Case("StringUpper", "utf8", [strings(["straße é"])], {"encoding": "utf-8"}),
    Case("Substr", "scalars", [strings(["héllo", "ab"]), i32(-2), i32(5)]),
    Case("Substr", "to_the_end", [strings(["hello", "a"]), i32(1), i32(-1)]),
    Case("Substr", "broadcast", [strings([["hello"], ["world"]]), i64([0, 5, -5]), i64([2, 1, 1])]),
    Case(
        "Substr", "characters", [strings("hé😊o"), i32([1, -2]), i32([2, 1])], {"unit": "UTF8_CHAR"}
    ),
    Case("Substr", "past_the_end", [strings("ab"), i32(3), i32(1)]),
    Case("Substr", "shapes_differ", [strings("ab"), i32([0]), i32(1)]),
    Case("StringJoin", "with_a_scalar", [WORDS, strings("x"), WORDS], {"separator": "--"}),
    Case("StringJoin", "empty", [NONE, strings("x")]),
    Case("StringJoin", "no_broadcast", [WORDS, strings(["x", "y"])]),
    Case("ReduceJoin", "axis_order", [CUBE, i32([0, 2])], {"separator": "."}),
    Case("ReduceJoin", "all_kept", [CUBE, i32([-1, 0, 1])], {"keep_dims": True}),
    Case("ReduceJoin", "no_axes", [WORDS, i32([])]),
    Case("ReduceJoin", "empty_axis", [NONE.reshape(2, 0), i32(1)], {"separator": "."}),
    Case("ReduceJoin", "duplicate", [WORDS, i32([1, -1])]),
    Case("UnsortedSegmentJoin", "rows", [CUBE, i32([[2, 0], [2, 2]]), i32(3)], {"separator": "."}),
    Case("UnsortedSegmentJoin", "empty_strings", [WORDS, i32([0, 0]), i32(1)], {"separator": "."}),
    Case("UnsortedSegmentJoin", "negative_id", [WORDS, i32([0, -1]), i32(1)]),
    Case("StringSplit", "any_delimiter", [LINES, strings(",; ")]),
    Case("StringSplit", "keeps_empty", [LINES, strings(",;")], {"skip_empty": False}),
    Case("StringSplit", "into_bytes", [LINES, strings("")]),
    Case("StringSplit", "no_rows", [NONE, strings(" ")]),
    Case("StringSplit", "matrix", [WORDS, strings(" ")]),
    Case("StringSplitV2", "whitespace", [LINES, strings("")]),
    Case("StringSplitV2", "whitespace_once", [LINES, strings("")], {"maxsplit": 1}),
    Case("StringSplitV2", "long_separator", [LINES, strings(";;")]),
    Case("StringSplitV2", "never", [LINES, strings("")], {"maxsplit": 0}),
    Case("StringSplitV2", "twice", [LINES, strings(" ")], {"maxsplit": 2}),
    ngrams("unpadded", TOKENS, [2, 1], 0),
    ngrams("fully_padded", TOKENS, [3], -1),
    ngrams("partly_padded", TOKENS, [1, 4], 1),
    ngrams("short_kept", TOKENS, [5], 1, preserve=True),
    ngrams("no_tokens", [NONE, i32([0, 0])], [2], -1),
    ngrams("bad_splits", [TOKENS[0], i64([0, 3])], [2], 0),
    *[
        Case(
            "AsString", f"fill_{ord(fill)}", [SPECIALS], {"fill": fill, "width": 9, "precision": 1}
        )
        for fill in " +-0#"
    ],
    Case("AsString", "scientific", [f64(12345.678)], {"scientific": True}),
    Case("AsString", "shortest", [f16([0.1, 1e-6, 100])], {"shortest": True}),
    Case("AsString", "bfloat16", [bf16([0.1, np.inf])]),
    Case("AsString", "scalar_nan", [f32(np.nan)]),
    Case("AsString", "complex", [c64([[1 - 2j]])], {"precision": 0, "width": 3}),
    Case("AsString", "signed", [i8([-3, 65])], {"fill": "0", "width": 4}),
    Case("AsString", "unsigned", [u64([2**64 - 1, 1])], {"fill": "+"}),
    Case("AsString", "bool", [boolean([True, False])], {"width": 8}),
    Case("AsString", "scalar_bool", [boolean(True)]),
    Case("AsString", "string", [WORDS], {"width": 3, "precision": 2}),
    Case("AsString", "integer_precision", [i32(1)], {"precision": 2}),
    Case("AsString", "bad_fill", [i32(1)], {"fill": "x"}),
    to_number("floats", [" 1.5\n", "+.5", "1e50", "1e-50", "-Infinity", "NaN"], DType.float32),
    to_number("c_only", ["-0x1.8p1", "nan(1)", "0.1"], DType.float64),
    to_number("integers", [[" -7"], ["9223372036854775807"]], DType.int64),
    to_number("unsigned", "18446744073709551615", DType.uint64),
    to_number("underscore", ["1_0"], DType.float32),
    to_number("overflow", ["2147483648"], DType.int32),
    to_number("fraction", ["1.0"], DType.int32),
    to_number("negative_zero", ["-0"], DType.uint32),
    to_number("blank", [""], DType.float32),
    formatted("floats", f32([np.pi, 0.1, 1e10, -np.nan]), f64([0.1, 1 / 3]), f16(0.1), bf16([2])),
    formatted("strings", strings('a"\n'), strings([b"\xc3\xa9\x01\xff'"])),
    formatted("others", boolean([True, False]), u8(65), c64([[1, 2], [3, 4]]), c64(1)),
    formatted("long_axes", np.arange(30).reshape(3, 2, 5), summarize=1),
    formatted("everything", np.arange(8), summarize=-1),
    formatted("nothing", i32([1, 2]), i32(3), f32([[], []]), summarize=0),
    Case("StringFormat", "too_few_inputs", [i32(1)], {"template": "%s %s"}),
    Case("RegexFullMatch", "whole_only", [strings(["ab", "abc", "é"]), strings(r"ab|\pL")]),
    Case("RegexFullMatch", "no_lookahead", [WORDS, strings("(?=a)")]),
    Case("StaticRegexFullMatch", "ascii_words", [WORDS], {"pattern": r"\w*"}),
    replace("groups", ["ab b", ""], "(a)?(b)", r"\2\\\1[\0]"),
    replace("first_only", ["aaa"], "a", "b", replace_global=False),
    replace("empty_matches", ["abbé", "", b"\xff\x80"], "b*", "-"),
    replace("anchors", ["aa\n", "a a"], r"^a|a$|\b", "-"),
    replace("missing_group", ["ab"], "a", r"\1"),
    replace("bad_escape", ["ab"], "a", r"x\ny"),
    replace("bad_escape_once", ["ab"], "a", "x\\", replace_global=False),
    replace("punctuation", ["It's (é), [1-2]\\!"], r"[!(),-\.\[\\\]\']", ""),
    replace("negated_class", ["aé,b", "a,;b"], "[^a-z]", "-"),
    replace("literal", ["a<br /><br />"], "<br />", " "),
    replace("ascii_spaces", ["a\v \t\xa0b"], r"[\s\d]+", "_"),
    Case("StaticRegexReplace", "spaces", [LINES], {"pattern": r"\s+", "rewrite": "_"}),
    Case("EncodeBase64", "web_safe", [strings([b"\xfb\xff", b""])]),
    Case("EncodeBase64", "padded", [WORDS], {"pad": True}),
    Case("DecodeBase64", "either_padding", [strings(["-_8", "-_8=", "YQ==", "", "YR"])]),
    *[
        Case("DecodeBase64", f"malformed_{index}", [strings(text)])
        for index, text in enumerate(["+/8=", "Y", "YQ=", "Y===", "YQ==YQ==", "YQ\n"])
    ],
    raw("little_endian", [b"\1\2\3\4", b"\0\0\0\xff"], DType.int16),
    raw("big_endian", b"\x3f\x80\x40\0", DType.bfloat16, little_endian=False),
    raw("complex", b"\x3f\x80\0\0\x40\0\0\0", DType.complex64, little_endian=False),
    raw("bool", b"\0\1", DType.bool),
    raw("no_strings", [], DType.float32),
    raw("empty_strings", [b"", b""], DType.float32),
    raw("ragged", [b"a", b"ab"], DType.uint8),
    raw("odd_size", [b"abc"], DType.int16),
    Case("DecodePaddedRaw", "cut_and_padded", [LINES, i32(4)], {"out_type": DType.uint16}),
    Case("DecodePaddedRaw", "odd_size", [LINES, i32(3)], {"out_type": DType.uint16}),
    compressed("plain", [ZLIB], ""),
    compressed("zlib", [ZLIB, b""], "ZLIB"),
    compressed("gzip_members", GZIP * 2, "GZIP"),
    compressed("zstd", [ZSTD], "ZSTD"),
    compressed("wrong_format", [GZIP], "ZLIB"),
    compressed("not_zstd", [GZIP], "ZSTD"),
]
