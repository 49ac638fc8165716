"""Seeded random inputs for the string, parsing and sequence ops, compared with TensorFlow."""

import random

import numpy as np
import pytest

from tests.ops.cases import parsing, sequences, strings, unicode
from tests.ops.dsl import Case, f32, i32, i64, normal
from tests.ops.dsl import strings as as_strings
from tests.ops.graphs import CaseGraph
from tests.ops.test_cases import check_case
from tf2jax.dtypes import DType

pytestmark = pytest.mark.oracle
ROUNDS = 20


def soup(rng, pieces, count=8, longest=6):
    """Strings made of pieces that an op treats specially."""
    pieces = as_strings(list(pieces)).tolist()
    return as_strings(
        [b"".join(rng.choices(pieces, k=rng.randint(0, longest))) for _ in range(count)]
    )


def split(rng):
    inputs = [soup(rng, "ab, \té"), as_strings(rng.choice(["", " ", ",", ", ", "aa"]))]
    if rng.random() < 0.3:
        return Case("StringSplit", "", inputs, {"skip_empty": rng.random() < 0.5})
    return Case("StringSplitV2", "", inputs, {"maxsplit": rng.randint(-2, 2)})


def substr(rng):
    inputs = [soup(rng, "aé€😊", 1) + b"z", i32(rng.randint(-4, 4)), i32(rng.randint(0, 5))]
    return Case("Substr", "", inputs, {"unit": rng.choice(["BYTE", "UTF8_CHAR"])})


def ngrams(rng):
    inputs = [soup(rng, "ab"), i64([0, *sorted(rng.choices(range(9), k=3)), 8])]
    widths = rng.choices(range(1, 6), k=rng.randint(1, 2))
    return strings.ngrams("", inputs, widths, rng.randint(-1, 3), rng.random() < 0.5)


def replace(rng):
    atoms = ["a", "a*", "(b)?", "(a|)", ".", "^", "$", r"\b", "[a,]", "[^a]", "|", r"\s+", "é"]
    atoms += [r"[^\w,]+", r"[\n-b]", "[^^]", r"\w"]
    [pattern], [rewrite] = soup(rng, atoms, 1, 3), soup(rng, ["-", r"\0", r"\1"], 1, 2)
    texts = soup(rng, [*"ab, \né", b"\xff"])
    return strings.replace("", texts, pattern, rewrite, replace_global=rng.random() < 0.8)


def decode(rng):
    pieces = [bytes([code]) for code in b"a\0\n\x80\x90\xa0\xbf\xc2\xe0\xed\xf0\xf4\xff\xd8\xdc"]
    encoding = rng.choice(["UTF-8", "UTF-8", "UTF-16-BE", "UTF-32-LE"])
    return unicode.decode("", soup(rng, pieces), encoding, errors=rng.choice(["replace", "ignore"]))


def csv(rng):
    pieces = ["a", "", '"a,"', '""', '"a""b"', '"', "\n", " "]
    record = b",".join(soup(rng, pieces, 3, rng.choice([1, 1, 2])))
    columns = rng.choice([[], [0, 1], [1, 2]])
    defaults = [as_strings(["?"])] * (len(columns) or 3)
    return parsing.csv(
        "", record, *defaults, select_cols=columns, use_quote_delim=rng.random() < 0.8
    )


def feature(rng, make, values, sizes):
    size = rng.choice([*sizes, None])
    return parsing.NO_LIST if size is None else make(*rng.choices(values, k=size))


def examples(rng):
    records = [
        parsing.example(
            f=feature(rng, parsing.floats, [1, 2.5], [2] * 8 + [0, 4]),
            i=feature(rng, parsing.ints, [-1, 7], [0, 1, 3]),
            s=feature(rng, parsing.texts, [b"", b"a"], [0, 1, 3]),
        )
        for _ in range(3)
    ]
    dims, default = rng.choice([([2], f32([8, 9])), ([2], f32([])), ([-1, 2], f32(9))])
    return parsing.parse("", as_strings(rng.choice([records, records[0]])), "f", dims, default)


def sequence_examples(rng):
    records = [
        parsing.sequence(
            {"s": feature(rng, parsing.texts, [b"a"], [0, 2])}
            | {"t": feature(rng, parsing.texts, [b"b"], [0, 2])}
            | rng.choice([{}, {"f": feature(rng, parsing.floats, [1], [2] * 8 + [0])}]),
            d=[feature(rng, parsing.texts, [b"x"], [1] * 20) for _ in range(rng.randint(0, 2))],
            r=[feature(rng, parsing.ints, [3, 4], [0, 1, 2]) for _ in range(rng.randint(0, 3))],
        )
        for _ in range(2)
    ]
    if rng.random() < 0.3:
        return parsing.parse_one_sequence("", records[0])
    return parsing.parse_sequences("", as_strings(rng.choice([records, records[0]])))


def label_rows(rng, shortest):
    return [rng.choices(range(3), k=rng.randint(shortest, 4)) for _ in range(3)]


def ctc_loss(rng):
    flags = "preprocess_collapse_repeated", "ctc_merge_repeated"
    return sequences.loss(
        "",
        label_rows(rng, 1),
        i32(rng.choices(range(7), k=3)),
        normal(6, 3, 4, seed=rng.random()) * 3,
        ignore_longer_outputs_than_inputs=True,
        **{flag: rng.random() < 0.5 for flag in flags},
    )


def beam_search(rng):
    logits = normal(15, 4, rng.randint(3, 8), seed=rng.random()) * rng.choice([0.3, 1, 3])
    width = rng.randint(2, 12)
    return sequences.beam("", logits, i32([15, 9, 2, 15]), width, 2, merge_repeated=width % 2 == 0)


def edit_distance(rng):
    return sequences.distance("", label_rows(rng, 0), label_rows(rng, 0))


def as_string(rng):
    values = np.ldexp(normal(8, seed=rng.random()), rng.choices(range(-30, 30), k=8))
    attrs = {"precision": rng.randint(-1, 9), "width": rng.randint(-1, 14)}
    attrs |= rng.choice([{}, {"scientific": True}, {"shortest": True}])
    return Case("AsString", "", [values], attrs | {"fill": rng.choice(["", *" +-0#"])})


def to_number(rng):
    texts = soup(rng, [*"0119.-+e _", "0x", "inf", "p"], 1, 4)
    return strings.to_number("", texts, rng.choice([DType.float32, DType.int32, DType.uint64]))


@pytest.mark.parametrize(
    "make",
    [
        split,
        substr,
        ngrams,
        replace,
        decode,
        csv,
        examples,
        sequence_examples,
        ctc_loss,
        beam_search,
        edit_distance,
        as_string,
        to_number,
    ],
)
def test_random_inputs(make):
    from tests.ops.record import record_case

    for seed in range(ROUNDS):
        case = make(random.Random(seed))
        case.gradient = False
        built = CaseGraph(case)
        record = {"fingerprint": built.fingerprint()} | record_case(case, built)
        try:
            check_case(case, record)
        except BaseException as error:
            error.add_note(f"seed {seed}: {case!r}")
            raise
