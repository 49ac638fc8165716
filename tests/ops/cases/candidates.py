import numpy as np

from tests.ops.dsl import Case, i64

CLASSES = i64([[0, 3], [7, 3], [19, 1]])
SAMPLER = {"num_true": 2, "num_sampled": 6, "range_max": 20, "seed": -7, "seed2": 11}
UNIGRAMS = SAMPLER | {"range_max": 5, "unigrams": [1, 0, 9, 4], "distortion": 0.5}
UNIGRAMS |= {"num_reserved_ids": 1, "num_true": 1}


def follows_unigrams(inputs, outputs):
    candidates, true_counts, sampled_counts = outputs
    chances = np.array([0, 1, 0, 3, 2]) / 6
    counts = np.bincount(candidates, minlength=5)
    assert (abs(counts - 600 * chances) <= 5 * np.sqrt(600 * chances)).all()
    np.testing.assert_allclose(true_counts, 600 * chances[inputs[0]], 1e-6)
    np.testing.assert_allclose(sampled_counts, 600 * chances[candidates], 1e-6)


def takes_every_weighted_class(inputs, outputs):
    assert sorted(outputs[0]) == [1, 3, 4]


CASES = [
    *[
        Case(f"{law}CandidateSampler", name, [CLASSES], SAMPLER | attrs)
        for law in ("Uniform", "LogUniform")
        for name, attrs in {
            "repeats": {"unique": False},
            "distinct": {"unique": True},
            "every_class": {"unique": True, "num_sampled": 20},
            "too_few_classes": {"unique": True, "num_sampled": 21},
            "true_class_beyond": {"unique": False, "range_max": 19},
        }.items()
    ],
    Case(
        "FixedUnigramCandidateSampler",
        "repeats",
        [i64([[0], [3]])],
        UNIGRAMS | {"unique": False, "num_sampled": 600},
        verify=follows_unigrams,
    ),
    Case(
        "FixedUnigramCandidateSampler",
        "distinct",
        [i64([[4]])],
        UNIGRAMS | {"unique": True, "num_sampled": 3},
        verify=takes_every_weighted_class,
    ),
    Case(
        "AllCandidateSampler",
        "plain",
        [CLASSES],
        {"num_true": 2, "num_sampled": 20, "unique": True},
    ),
    Case("ComputeAccidentalHits", "repeats", [CLASSES, i64([3, 19, 3, 5])], {"num_true": 2}),
    Case("ComputeAccidentalHits", "none", [CLASSES, i64([])], {"num_true": 2}),
    Case("ComputeAccidentalHits", "wrong_width", [CLASSES, i64([3])], {"num_true": 1}),
]
