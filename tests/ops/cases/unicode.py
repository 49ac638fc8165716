from tests.ops.dsl import Case, i32, i64, strings

TEXT = "aé€😊\n\ufffd"
DAMAGED = strings([TEXT, b"", b"\xffa\xe2\x82b\xed\xa0\x80\xc0\xaf\xf0\x9f", b"\x80"])
POINTS = [i32([97, 0x1F60A, 0xD800, -1, 0x110000, 0xFFFE]), i64([0, 3, 3, 6])]


def decode(name, texts, encoding, **attrs):
    attrs["input_encoding"] = encoding
    return Case("UnicodeDecodeWithOffsets", name, [strings(texts)], attrs)


def transcode(name, texts, source, target, **attrs):
    attrs |= {"input_encoding": source, "output_encoding": target}
    return Case("UnicodeTranscode", name, [strings(texts)], attrs)


CASES = [
    Case("UnicodeDecode", "matrix", [DAMAGED.reshape(2, 2)], {"input_encoding": "UTF-8"}),
    Case("UnicodeDecode", "no_strings", [strings([])], {"input_encoding": "UTF-8"}),
    decode("replace", DAMAGED, "utf8", replacement_char=63),
    decode("ignore", DAMAGED, "UTF-8", errors="ignore", replace_control_characters=True),
    decode("strict", DAMAGED, "UTF-8", errors="strict"),
    decode("strict_control", [TEXT], "UTF-8", errors="strict", replace_control_characters=True),
    decode("utf16", [TEXT.encode("utf-16-le") + b"\0\xd8a\0b"], "UTF16LE"),
    decode("utf16_marked", [b"\xff\xfe" + TEXT.encode("utf-16-le")], "UTF-16"),
    decode("utf16_unmarked", [TEXT.encode("utf-16-be")], "UTF-16"),
    decode("utf32", [TEXT.encode("utf-32-be") + b"\xff\0\0\0"], "UTF-32-BE"),
    decode("code_page", [b"\x80\x81\xe9"], "windows-1252"),
    decode("unknown_encoding", [b"a"], "nonesuch"),
    decode("bad_replacement", [b"a"], "UTF-8", replacement_char=-1),
    *[
        Case("UnicodeEncode", errors, POINTS, {"output_encoding": encoding, "errors": errors})
        for errors, encoding in [("replace", "UTF-8"), ("ignore", "UTF-16-BE"), ("strict", "UTF-8")]
    ],
    Case("UnicodeEncode", "bad_splits", [i32([97]), i32([0, 2])], {"output_encoding": "UTF-8"}),
    transcode("damaged", DAMAGED, "UTF-8", "UTF-32-BE"),
    transcode("scalar", b"\xe9", "ISO-8859-1", "UTF-8"),
    transcode("ascii", [b"a\xe9"], "US ASCII", "UTF-8", errors="ignore"),
    transcode("control", [TEXT], "UTF-8", "UTF-8", replace_control_characters=True),
    transcode("strict", [TEXT], "UTF-8", "UTF-8", errors="strict", replace_control_characters=True),
    Case(
        "UnicodeScript", "scripts", [i32([[38, 97, 0x410, 0x300], [0x4E00, 0x378, -1, 0x110000]])]
    ),
]
