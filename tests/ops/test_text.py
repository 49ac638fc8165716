"""String behaviour that has no recorded answer: refusals, and the layout of Assert's messages."""

import numpy as np
import pytest

from tests.ops.cases import hashing, strings, unicode
from tests.ops.graphs import CaseGraph
from tf2jax.errors import DataLossError, UnimplementedError
from tf2jax.ops.text.formatting import summarize_start
from tf2jax.runtime.session import Session


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        # Python's table differs from ICU's.
        (unicode.decode("", [b"a"], "shift-jis"), UnimplementedError, "convert it to UTF-8"),
        # TensorFlow crashes.
        (hashing.salted("", hashing.NUMBERS, strong=True), UnimplementedError, "dense integers"),
        # TensorFlow returns what it could read, without a word.
        (strings.compressed("", [strings.ZLIB[:-5]], "ZLIB"), DataLossError, "not a whole"),
    ],
)
def test_refusals(case, error, message):
    built = CaseGraph(case)
    with Session(built.graph) as session, pytest.raises(error, match=message):
        built.run(session.run)


@pytest.mark.parametrize(
    ("value", "count", "want"),
    [
        (np.arange(12).reshape(2, 2, 3), 4, "[[0 1 2][3...]]..."),
        (np.arange(4).reshape(2, 2), -1, "[0 1][2 3]"),
        (np.arange(4), 2, "0 1..."),
        (np.array(b'a"', object), 3, 'a\\"'),
        (np.zeros((2, 0)), 3, ""),
    ],
)
def test_start_of_a_tensor(value, count, want):
    assert summarize_start(value, count) == want
