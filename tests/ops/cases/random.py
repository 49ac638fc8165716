import numpy as np
from scipy import stats

from tests.ops.dsl import (
    Case,
    Function,
    Op,
    const,
    f16,
    f32,
    f64,
    i32,
    i64,
    normal,
    strings,
    u64,
    variable,
)
from tf2jax.dtypes import bfloat16, float16, float32, float64, int32, int64, uint32, uint64

SEED = i64([-3, 2**40])
# The counter carries into its upper half after one block.
KEYED = [u64([2**63 + 5]), u64([2**64 - 1, 7]), i32(1)]
SEEDS = {"seed": -7, "seed2": 11}
SHAPE = i32([3, 5])
MANY = 400
LOGITS = f32([[0, 1, -np.inf, 2], [np.nan, 5, 5, np.inf]])


def generator():
    return [variable(i64([-2, 4, -9])), i64(1)]


def follows(*laws):
    """Checks the mean of each column, to five standard errors; the laws' own tests go further."""

    def verify(inputs, outputs):
        columns = outputs[0].astype(np.float64).reshape(MANY, -1).T
        for column, law in zip(columns, laws, strict=True):
            assert abs(column.mean() - law.mean()) < 5 * law.std() / MANY**0.5

    return verify


def second_call(op, *inputs, **attrs):
    """The second draw of one node, which a loop runs twice."""
    dtypes = [int32, attrs.get("dtype", attrs.get("output_dtype", int32))]
    draw = Op(op, [const(value) for value in inputs], SEEDS | attrs)
    functions = {
        "cond": Function(dtypes, lambda i, _: [Op("Less", [i, const(i32(2))])]),
        "body": Function(dtypes, lambda i, _: [Op("AddV2", [i, const(i32(1))]), draw]),
    }
    return Case("While", f"second_{op}", [i32(0), draw], functions)


GAMMAS = follows(stats.gamma(0.3), stats.gamma(4))
POISSONS = follows(stats.poisson(2), stats.poisson(50))
BINOMIALS = follows(stats.binom(8, 0.25), stats.binom(1000, 0.75))
BOUNDS = [f32([0, 1]), f32(2), f32([-1, 7]), f32([1, np.inf])]
BOUNDED = [stats.truncnorm(-0.5, 0.5, 0, 2), stats.truncnorm(3, np.inf, 1, 2)]
COLUMNS = i32([MANY, 2])

CASES = [
    *(
        Case(f"Stateless{kind}V2", dtype.name, [SHAPE, *KEYED], {"dtype": dtype})
        for kind in ("RandomUniform", "RandomNormal", "TruncatedNormal")
        for dtype in (float16, bfloat16, float32, float64)
    ),
    Case("StatelessRandomUniform", "narrow_seed", [SHAPE, i32([-1, 2])]),
    Case("StatelessRandomUniform", "scalar", [i32([]), SEED]),
    Case("StatelessRandomUniform", "negative_size", [i32([-1]), SEED]),
    Case("StatelessRandomUniform", "long_seed", [SHAPE, i32([1, 2, 3])]),
    Case("StatelessRandomNormal", "plain", [SHAPE, SEED]),
    Case("StatelessTruncatedNormal", "many", [i32([300]), SEED]),
    Case("StatelessTruncatedNormal", "empty", [i32([0, 2]), SEED]),
    Case("StatelessRandomUniformV2", "threefry", [SHAPE, *KEYED[:2], i32(2)]),
    Case("StatelessRandomUniformV2", "unknown_algorithm", [SHAPE, *KEYED[:2], i32(9)]),
    Case(
        "StatelessRandomUniformV2",
        "chosen_algorithm",
        [SHAPE, *KEYED[:2], Op("StatelessRandomGetAlg")],
    ),
    Case("StatelessRandomUniformFullInt", "signed", [SHAPE, SEED], {"dtype": int64}),
    Case("StatelessRandomUniformFullIntV2", "unsigned", [SHAPE, *KEYED], {"dtype": uint32}),
    Case("StatelessRandomUniformInt", "wide_range", [SHAPE, SEED, i32(-(2**31)), i32(2**30)]),
    Case("StatelessRandomUniformInt", "empty_range", [SHAPE, SEED, i32(2), i32(2)]),
    Case("StatelessRandomUniformIntV2", "signed", [SHAPE, *KEYED, i64(-5), i64(2**50)]),
    Case("StatelessRandomGetKeyCounter", "plain", [SEED]),
    Case("StatelessRandomGetKeyCounterAlg", "plain", [SEED]),
    Case("StatelessMultinomial", "skips_non_finite", [LOGITS, i32(7), SEED]),
    Case("StatelessMultinomial", "nothing_finite", [f16([[-np.inf] * 3]), i32(2), SEED]),
    Case("StatelessMultinomial", "no_classes", [normal(2, 0), i32(2), SEED]),
    Case("StatelessShuffle", "vector", [np.arange(50, dtype=np.int32), *KEYED]),
    Case("StatelessShuffle", "rows", [normal(5, 2), *KEYED]),
    Case("StatelessShuffle", "strings", [strings(list("abcdef")), *KEYED]),
    Case("StatelessShuffle", "scalar", [f32(1), *KEYED]),
    Case("StatelessRandomGammaV2", "columns", [COLUMNS, SEED, f32([0.3, 4])], verify=GAMMAS),
    Case("StatelessRandomGammaV3", "columns", [COLUMNS, *KEYED, f64([0.3, 4])], verify=GAMMAS),
    Case("StatelessRandomGammaV2", "wrong_shape", [SHAPE, SEED, f32([1, 2])]),
    Case(
        "StatelessRandomPoisson",
        "columns",
        [COLUMNS, SEED, f32([2, 50])],
        {"dtype": int32},
        verify=POISSONS,
    ),
    Case(
        "StatelessRandomPoisson", "certain", [i32([2]), SEED, f32([0, np.inf])], {"dtype": float32}
    ),
    Case(
        "StatelessRandomBinomial",
        "columns",
        [COLUMNS, SEED, f32([8, 1000]), f32([0.25, 0.75])],
        verify=BINOMIALS,
    ),
    Case("StatelessRandomBinomial", "certain", [i32([3]), SEED, f32([0, 5, 50]), f32([0.5, 0, 1])]),
    Case(
        "StatelessParameterizedTruncatedNormal",
        "columns",
        [COLUMNS, SEED, *BOUNDS],
        verify=follows(*BOUNDED),
    ),
    Case(
        "StatelessParameterizedTruncatedNormal",
        "crossed_bounds",
        [SHAPE, SEED, f32(0), f32(1), f32(1), f32(-1)],
    ),
    Case("RandomGammaGrad", "broadcast", [f32([0.1, 2, 30]), f32([[5], [25]])]),
    Case("RandomGammaGrad", "edges", [f64([1, 0, 1, np.nan]), f64([0, 1, -1, 1])]),
    second_call("RandomUniform", SHAPE, dtype=float32),
    second_call("RandomStandardNormal", SHAPE, dtype=float64),
    second_call("TruncatedNormal", SHAPE, dtype=float32),
    second_call("RandomUniformInt", SHAPE, i32(-4), i32(100)),
    second_call("RandomShuffle", i32(range(10))),
    second_call("Multinomial", LOGITS, i32(5), output_dtype=int64),
    Case("RandomUniformInt", "nothing_from_empty_range", [i32([0]), i32(1), i32(1)], SEEDS),
    Case("RandomGamma", "columns", [i32([MANY]), f32([0.3, 4])], SEEDS, verify=GAMMAS),
    Case("RandomPoisson", "columns", [i32([MANY]), f32([2, 50])], SEEDS, verify=POISSONS),
    Case("RandomPoissonV2", "columns", [i32([MANY]), i32([2, 50])], SEEDS, verify=POISSONS),
    Case(
        "ParameterizedTruncatedNormal",
        "rows",
        [i32([2, MANY]), *BOUNDS],
        SEEDS,
        verify=lambda inputs, outputs: follows(*BOUNDED)(inputs, [outputs[0].T]),
    ),
    Case("StatefulUniform", "plain", [*generator(), SHAPE]),
    Case("StatefulUniform", "short_state", [variable(i64([1, 2])), i64(1), SHAPE]),
    Case("StatefulStandardNormalV2", "plain", [*generator(), SHAPE], {"dtype": float64}),
    Case("StatefulStandardNormalV2", "float32", [*generator(), SHAPE]),
    Case("RandomStandardNormal", "float32", [SHAPE], SEEDS | {"dtype": float32}),
    Case("StatefulTruncatedNormal", "plain", [*generator(), SHAPE]),
    Case("StatefulUniformFullInt", "plain", [*generator(), SHAPE], {"dtype": uint64}),
    Case("StatefulUniformInt", "plain", [*generator(), SHAPE, i32(-3), i32(9)]),
    Case(
        "StatefulRandomBinomial",
        "columns",
        [*generator(), COLUMNS, f32([8, 1000]), f32([0.25, 0.75])],
        verify=BINOMIALS,
    ),
    Case("RngSkip", "plain", [*generator(), i64(5)]),
    Case("RngReadAndSkip", "plain", [variable(i64([-2, 4, -9])), i32(1), u64(5)]),
]
