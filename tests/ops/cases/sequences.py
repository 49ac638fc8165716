import numpy as np

from tests.ops.dsl import Case, f32, f64, i32, i64, normal, strings

LOGITS = normal(5, 3, 4)
STEPS = i32([5, 4, 3])
LABELS = [[0, 0, 1], [2], [1, 2]]


def sparse(rows, kind=i32):
    indices = [[row, column] for row, items in enumerate(rows) for column in range(len(items))]
    return [i64(indices).reshape(-1, 2), kind([item for items in rows for item in items])]


def loss(name, labels=LABELS, steps=STEPS, logits=LOGITS, **attrs):
    return Case("CTCLoss", name, [logits, *sparse(labels), steps], attrs)


def beam(name, logits, steps, width, paths, **attrs):
    attrs |= {"beam_width": width, "top_paths": paths}
    return Case("CTCBeamSearchDecoder", name, [logits, steps], attrs, gradient=False)


def distance(name, hypotheses, truths, kind=i32, **attrs):
    inputs = [*sparse(hypotheses, kind), i64([len(hypotheses), 9])]
    return Case(
        "EditDistance", name, [*inputs, *sparse(truths, kind), i64([len(truths), 9])], attrs
    )


# TensorFlow registers no gradient for the decoders' scores.
CASES = [
    loss("repeated_label"),
    # TensorFlow computes the gradient with a float32 exp, so it is only right to 1e-7.
    Case("CTCLoss", "float64", [f64(LOGITS), *sparse(LABELS), STEPS], outputs=[0], gradient=False),
    loss("collapsed", preprocess_collapse_repeated=True),
    loss("unmerged", ctc_merge_repeated=False),
    loss("ended_by_blank", [[0, 3, 3], [3], [1, 7]]),
    loss("no_path", steps=i32([3, 4, 3])),
    loss("skipped", [[0] * 7, [2], [1]], i32([5, 0, 1]), ignore_longer_outputs_than_inputs=True),
    loss("too_long", steps=i32([2, 4, 3])),
    loss("label_after_blank", [[3, 0], [2], [1]]),
    loss("no_labels", [[0], [], [1]]),
    loss("steps_beyond_input", steps=i32([6, 4, 3])),
    # Over two steps, the paths to label 1 are (1, 1), (1, blank) and (blank, 1).
    Case(
        "CTCLossV2",
        "blank_first",
        [np.log(f32([[[0.2, 0.8]], [[0.5, 0.5]]])), *sparse([[1]]), i32([2])],
        want=[
            -np.log(f32([0.9])),
            f32([[[0.2 - 1 / 9, 0.8 - 8 / 9]], [[0.5 - 4 / 9, 0.5 - 5 / 9]]]),
        ],
    ),
    Case("CTCGreedyDecoder", "repeats", [LOGITS, i32([5, 0, 3])], gradient=False),
    Case(
        "CTCGreedyDecoder",
        "merged",
        [normal(8, 3, 3), STEPS + 3],
        {"merge_repeated": True, "blank_index": 0},
        gradient=False,
    ),
    Case(
        "CTCGreedyDecoder",
        "nan",
        [f32([[[np.nan, 1, 2], [0, np.nan, -1]]]), i32([1, 1])],
        gradient=False,
    ),
    Case("CTCGreedyDecoder", "steps_beyond_input", [LOGITS, STEPS + 1]),
    beam("wide", LOGITS, STEPS, 50, 3, merge_repeated=False),
    beam("narrow", normal(12, 6, 5), i32([12] * 6), 3, 3),
    beam("no_steps", LOGITS, i32([0, 1, 0]), 2, 1),
    beam("too_few_paths", LOGITS, i32([0, 1, 0]), 2, 2),
    distance("edits", [[1, 2, 3, 4], [5], [], [7], []], [[2, 3, 9, 4, 4], [5], [1, 2], []]),
    distance("counts", ["kitten", "", "ab"], ["sitting", "abc", ""], strings, normalize=False),
    distance("no_hypotheses", [[]], [[1]]),
    Case(
        "EditDistance",
        "rank_3",
        [
            *(i64([[0, 1, 0], [1, 0, 0]]), i64([1, 2]), i64([2, 2, 1])),
            *(i64([[0, 1, 0], [0, 1, 1]]), i64([3, 1]), i64([1, 3, 2])),
        ],
    ),
]
