import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tf2jax
from tf2jax import InvalidArgumentError, monitoring


@pytest.fixture
def new():
    made = []

    def make(kind, *arguments):
        made.append(kind(*arguments))
        return made[-1]

    yield make
    for metric in made:
        metric.delete()


def test_each_label_tuple_has_its_own_atomic_cell(new):
    counter = new(monitoring.Counter, "/test/counter", "Things", "a", "b")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: counter.get_cell("x", "y").increment_by(2), range(1000)))
    assert (counter.get_cell("x", "y").value(), counter.get_cell("y", "x").value()) == (2000, 0)
    assert '_test_counter_total{a="x",b="y"} 2000.0' in monitoring.export_text()


@pytest.mark.parametrize(
    ("kind", "start", "values", "line"),
    [
        (monitoring.IntGauge, 0, [2**62 + 1, -5], "gauge -5.0"),
        (monitoring.BoolGauge, False, [True, False, True], "gauge 1.0"),
        (monitoring.StringGauge, "", ["a", "b"], 'gauge_info{value="b"} 1.0'),
    ],
)
def test_gauges_keep_the_last_value(new, kind, start, values, line):
    cell = new(kind, "gauge").get_cell()
    assert repr(cell.value()) == repr(start)
    for value in values:
        cell.set(value)
        assert cell.value() == value
    assert line in monitoring.export_text().splitlines()


def test_sampler_buckets_are_exclusive(new):
    cell = new(monitoring.Sampler, "sampler", monitoring.exponential_buckets(1, 2, 2)).get_cell()
    assert cell.value().num == 0
    cell.add(1)
    cell.add(5)
    histogram = cell.value()
    assert (histogram.bucket_limit, histogram.bucket) == ([1, 2, sys.float_info.max], [0, 1, 1])
    assert (histogram.min, histogram.max, histogram.sum, histogram.sum_squares) == (1, 5, 6, 26)
    # Prometheus's own are cumulative and inclusive.
    value = monitoring.registry.get_sample_value
    assert [value("sampler_bucket", {"le": le}) for le in ("1.0", "2.0", "+Inf")] == [1, 1, 2]


def test_a_live_name_cannot_be_taken(new):
    first = new(monitoring.Counter, "taken")
    for name in "taken", "tf2jax_compiles":
        with pytest.raises(tf2jax.AlreadyExistsError, match=name):
            monitoring.IntGauge(name)
    first.delete()
    assert new(monitoring.IntGauge, "taken").get_cell().value() == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda new: new(monitoring.Counter, "m").get_cell().increment_by(-1),
        lambda new: new(monitoring.Counter, "m").get_cell().increment_by(0.5),
        lambda new: new(monitoring.Counter, "m", "", "label").get_cell(),
        lambda new: new(monitoring.Counter, ""),
        lambda new: new(monitoring.StringGauge, "m").get_cell().set(1),
        lambda new: new(monitoring.Sampler, "m", [2, 1]),
        lambda new: monitoring.exponential_buckets(1, 1, 2),
    ],
)
def test_misuse(new, misuse):
    with pytest.raises(InvalidArgumentError):
        misuse(new)


def test_our_own_metrics(g):
    def read():
        samples = (sample for family in monitoring.registry.collect() for sample in family.samples)
        return {s.name.removeprefix("tf2jax_").removesuffix("_total"): s.value for s in samples}

    y, session, before = g.Neg(g.input()), tf2jax.Session(g.graph), read()
    for size in 2, 2, 2, 3:
        session.run([y], {"x": np.ones(size, np.float32)})
    tf2jax.Context("CPU").ops.Neg(1)
    change = {name: value - before[name] for name, value in read().items()}
    assert change.pop("run_seconds") > change.pop("compile_seconds") > 0
    counts = {"runs": 4, "compiles": 2, "executable_cache_hits": 2, "executable_cache_misses": 2}
    assert change == counts | {"eager_ops": 1}


def test_running_does_not_import_prometheus():
    code = (
        "import sys, tf2jax; tf2jax.Context, tf2jax.load; print('prometheus_client' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
