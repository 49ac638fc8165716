"""The laws, gradients and state of the random ops; recorded cases check their exact numbers."""

import jax
import numpy as np
import pytest
from scipy import stats

from tests.building import Terse
from tf2jax.dtypes import DType
from tf2jax.ops.random import exact, shaped
from tf2jax.ops.random.philox import Philox
from tf2jax.runtime.session import Session

STREAM = Philox.from_seed(np.array([3, 4]))
COUNT = 20_000
LEVEL = 1e-4


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64(True):
        yield


def columns(draw, *parameters):
    parameters = [np.array(values, np.float64) for values in parameters]
    shape = [COUNT, len(parameters[0])]
    return np.asarray(jax.jit(lambda *xs: draw(STREAM, shape, *xs))(*parameters)).T


def assert_follows(sample, law):
    """A discrete law's steps are smeared at random, which makes its quantiles uniform too."""
    quantiles = law.cdf(sample)
    if hasattr(law.dist, "pmf"):
        quantiles -= law.pmf(sample) * np.random.default_rng(0).random(len(sample))
    assert stats.kstest(quantiles, "uniform").pvalue > LEVEL, law.args


def test_philox_matches_its_published_answer():
    ones = np.array([2**64 - 1], np.uint64)
    words = np.concatenate(Philox(ones, ones, ones).first_blocks(1))
    assert words.tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


def test_gamma():
    alphas = [0.02, 0.7, 1, 3, 1e4]
    for sample, alpha in zip(columns(shaped.gamma, alphas), alphas, strict=True):
        assert_follows(sample, stats.gamma(alpha))


def test_poisson():
    rates = [0.01, 3, 9.99, 10, 200, 1e9]
    for sample, rate in zip(columns(shaped.poisson, rates), rates, strict=True):
        assert_follows(sample, stats.poisson(rate))


def test_binomial():
    counts, chances = [1, 12, 40, 5000, 1e9], [0.5, 0.9, 0.3, 0.001, 0.6]
    for sample, *law in zip(
        columns(shaped.binomial, counts, chances), counts, chances, strict=True
    ):
        assert_follows(sample, stats.binom(*law))


def test_bounded_normal_even_in_far_tails():
    lows, highs = [-1, 10, -np.inf, 100, 0], [2, 11, -38, np.inf, 1e-3]
    samples = columns(shaped.bounded_normal, np.zeros(5), np.ones(5), lows, highs)
    for sample, low, high in zip(samples, lows, highs, strict=True):
        assert_follows(sample, stats.truncnorm(low, high))


def test_invalid_parameters_give_nan_and_do_not_hang():
    assert np.isnan(columns(shaped.gamma, [np.nan, -1, -5])).all()
    assert np.isnan(columns(shaped.poisson, [np.nan])).all()


def test_gamma_mean_grows_with_alpha_at_rate_one():
    slope = jax.jit(jax.grad(lambda alpha: shaped.gamma(STREAM, [COUNT], alpha).mean()))
    assert slope(np.float64(2.5)) == pytest.approx(1, abs=0.02)


def test_bounded_normal_gradients_match_differences():
    total = jax.jit(lambda xs: shaped.bounded_normal(STREAM, [50], *xs).sum())
    point, steps = np.array([0.3, 1.5, -0.2, 2.0]), 1e-6 * np.eye(4)
    differences = [(total(point + step) - total(point - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(jax.jit(jax.grad(total))(point), differences, rtol=1e-5)


@pytest.mark.parametrize("size", [2, 3, 1000])
def test_shuffles_agree_on_numpy_and_compiled(size):
    compiled = jax.jit(lambda stream: exact.shuffle(stream, np.arange(size)))(STREAM)
    assert exact.shuffle(STREAM, np.arange(size)).tolist() == compiled.tolist()
    assert sorted(compiled.tolist()) == list(range(size))


def three_calls(**seeds):
    g = Terse()
    g.RandomStandardNormal([2000], name="noise", dtype=DType.float32, **seeds)
    with Session(g.graph) as session:
        return np.concatenate([session.run(["noise:0"], {})[0] for _ in range(3)])


def test_seeded_op_repeats_across_sessions_but_not_across_calls(mode):
    sample = three_calls(seed=1, seed2=2)
    assert sample.tolist() == three_calls(seed=1, seed2=2).tolist()
    assert len(set(sample[::2000])) == 3
    assert_follows(sample, stats.norm())


def test_unseeded_op_differs_across_sessions():
    assert three_calls().tolist() != three_calls().tolist()


def test_binomial_moves_a_generator_as_far_as_tensorflow_does():
    g = Terse()
    state, initializer = g.variable(np.array([256, 0, 1]))
    draw = g.StatefulRandomBinomial(
        state, np.int64(1), [5, 2], [3.0, 4.0], [0.5, 0.5], after=[initializer]
    )
    with Session(g.graph) as session:
        [moved] = session.run([g.read(state, after=[draw.operation]).name], {})
    assert moved.tolist() == [205056, 0, 1]
