import math

import numpy as np
import pytest

from tests.ops.dsl import normal
from tf2jax import InvalidArgumentError, Session
from tf2jax.runtime.region import Region
from tf2jax.runtime.warmth import FREE_COMPILES, Warmth


@pytest.mark.parametrize(
    ("calls_per_shape", "is_on_cpu", "count"),
    [(1, True, 1), (2, True, FREE_COMPILES), (1, False, FREE_COMPILES)],
)
def test_a_large_region_compiles_freely_only_if_shapes_recur(calls_per_shape, is_on_cpu, count):
    warmth = Warmth(500, FREE_COMPILES, is_on_cpu)
    assert sum(warmth.should_compile(n, 1 + n * calls_per_shape) for n in range(50)) == count


def test_remembered_shape_arithmetic_follows_attrs_and_values(g, monkeypatch):
    monkeypatch.setattr(Region, "_runner_for", lambda *args: None)
    x = g.input(dtype=np.int32)
    fetches = [g.StridedSlice(x, [1], [2], [1], end_mask=mask) for mask in (0, 1)]
    session, fed = Session(g.graph), np.empty(3, np.int32)
    for values in [1, 2, 3], [4, 5, 6], [1, 2, 3]:
        fed[:] = values
        got = session.run(fetches, {x: fed})
        assert [y.tolist() for y in got] == [values[1:2], values[1:]]
        fed = fed if values[0] == 1 else fed.copy()


def test_a_group_of_size_arithmetic_serves_every_reader_and_raises_every_time(g, monkeypatch):
    monkeypatch.setattr(Region, "_runner_for", lambda *args: None)
    x, divisor = g.input(dtype=np.int32), g.input("divisor", np.int32)
    doubled = g.Mul(x, 2)
    quotient = g.FloorDiv(g.AddV2(doubled, 1), divisor)
    fetches = [g.Sub(quotient, g.Neg(doubled)), doubled, g.Max(quotient, 0)]
    session = Session(g.graph)
    for size in 3, 3, 100, 3:
        values = np.arange(size, dtype=np.int32)
        got = session.run(fetches, {x: values, divisor: 3})
        thirds = (2 * values + 1) // 3
        assert [y.tolist() for y in got] == [
            y.tolist() for y in (thirds + 2 * values, 2 * values, thirds.max())
        ]
        with pytest.raises(InvalidArgumentError, match="FloorDiv"):
            session.run(fetches, {x: values, divisor: 0})


@pytest.mark.parametrize("op", ["Erf", "Erfc"])
def test_tiles_give_the_same_error_functions(g, monkeypatch, op):
    monkeypatch.setattr(Region, "_runner_for", lambda *args: None)
    x = normal(301, 500).T
    [y] = Session(g.graph).run([getattr(g, op)(g.input())], {"x": x})
    np.testing.assert_allclose(y, np.vectorize(getattr(math, op.lower()))(x), rtol=2e-6)


def test_chance_streaks_and_cheap_shapes_earn_no_compile():
    warmth = Warmth(100, 0, is_on_cpu=True)
    for call, count in enumerate([8, 9, 10, 11, 9, 9, 9, 9, 10, 8, 10, 8, 10, 8, 10], start=1):
        assert not warmth.should_compile(count, call)
        warmth.record(count, 0.01)
    for _ in range(100):
        warmth.record(11, 0.01)
    assert warmth.should_compile(11, 16)
