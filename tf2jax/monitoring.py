"""Counters, gauges and samplers with TensorFlow's semantics, exported through prometheus_client.

The cells are our own, since Prometheus's hold only floats and include each bucket's upper limit.
"""

import abc
import bisect
import contextlib
import itertools
import math
import numbers
import operator
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import prometheus_client
from prometheus_client import core
from prometheus_client.utils import floatToGoString

from tf2jax.errors import AlreadyExistsError, InvalidArgumentError
from tf2jax.runtime.statistics import totals
from tf2jax_protos.config_pb2 import HistogramProto

registry = prometheus_client.CollectorRegistry(auto_describe=True)
"""Every live metric. Serve it, or register it with another Prometheus registry."""


def export_text() -> str:
    """All metrics in Prometheus's text format."""
    return prometheus_client.generate_latest(registry).decode()


class CounterCell:
    def __init__(self) -> None:
        self._value = 0
        self._lock = threading.Lock()

    def increment_by(self, amount: int) -> None:
        amount = _checked(amount, int)
        if amount < 0:
            raise InvalidArgumentError(f"a counter cannot add {amount}; use an IntGauge")
        with self._lock:
            self._value += amount

    def value(self) -> int:
        return self._value


class GaugeCell[T]:
    def __init__(self, kind: type[T]) -> None:
        self._kind, self._value = kind, kind()

    def set(self, value: T) -> None:
        self._value = _checked(value, self._kind)

    def value(self) -> T:
        return self._value


class SamplerCell:
    def __init__(self, limits: Sequence[float]) -> None:
        largest = sys.float_info.max
        self._limits = limits
        self._histogram = HistogramProto(
            min=largest,
            max=-largest,
            bucket_limit=[*limits, largest],
            bucket=[0] * (len(limits) + 1),
        )
        self._inclusive_counts = [0] * (len(limits) + 1)
        self._lock = threading.Lock()

    def add(self, sample: float) -> None:
        sample, histogram = _checked(sample, float), self._histogram
        with self._lock:
            histogram.bucket[bisect.bisect_right(self._limits, sample)] += 1
            self._inclusive_counts[bisect.bisect_left(self._limits, sample)] += 1
            histogram.min, histogram.max = min(histogram.min, sample), max(histogram.max, sample)
            histogram.num += 1
            histogram.sum += sample
            histogram.sum_squares += sample * sample

    def value(self) -> HistogramProto:
        with self._lock:
            return HistogramProto.FromString(self._histogram.SerializeToString())

    def _for_prometheus(self) -> tuple[list[tuple[str, float]], float]:
        names = map(floatToGoString, [*self._limits, math.inf])
        with self._lock:
            counts = itertools.accumulate(self._inclusive_counts)
            return list(zip(names, counts, strict=True)), self._histogram.sum


class _Metric[Cell](abc.ABC):
    """It has one cell for each tuple of label values, and lives until `delete`."""

    _family: ClassVar[Any]

    def __init__(self, name: str, description: str = "", *labels: str) -> None:
        self.name, self.description, self.labels = name, description, labels
        self._cells: dict[tuple[str, ...], Cell] = {}
        if not all(isinstance(text, str) and text for text in (name, *labels)):
            raise InvalidArgumentError(f"a metric's name and labels are strings: {(name, *labels)}")
        try:
            registry.register(self)
        except ValueError:
            raise AlreadyExistsError(
                f"a metric is already exported as {name!r}; delete it or choose another name"
            ) from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} with labels {list(self.labels)}>"

    def get_cell(self, *labels: str) -> Cell:
        if len(labels) != len(self.labels) or not all(isinstance(text, str) for text in labels):
            raise InvalidArgumentError(
                f"metric {self.name!r} takes a string for each of {list(self.labels)}, "
                f"not {list(labels)}"
            )
        return self._cells.get(labels) or self._cells.setdefault(labels, self._new_cell())

    def delete(self) -> None:
        """Stops exporting it, and frees its name."""
        with contextlib.suppress(KeyError):
            registry.unregister(self)

    def collect(self) -> Iterator[core.Metric]:
        family = self._family(self.name, self.description, labels=self.labels)
        for labels, cell in self._cells.copy().items():
            family.add_metric(labels, *self._sample(cell))
        yield family

    @abc.abstractmethod
    def _new_cell(self) -> Cell: ...

    def _sample(self, cell: Any) -> tuple[Any, ...]:
        return (cell.value(),)


class Counter(_Metric[CounterCell]):
    _family = core.CounterMetricFamily

    def _new_cell(self) -> CounterCell:
        return CounterCell()


class IntGauge(_Metric[GaugeCell[int]]):
    _family = core.GaugeMetricFamily

    def _new_cell(self) -> GaugeCell[int]:
        return GaugeCell(int)


class BoolGauge(_Metric[GaugeCell[bool]]):
    _family = core.GaugeMetricFamily

    def _new_cell(self) -> GaugeCell[bool]:
        return GaugeCell(bool)


class StringGauge(_Metric[GaugeCell[str]]):
    """Prometheus gets it as an info metric, with the string in the label `value`."""

    _family = core.InfoMetricFamily

    def _new_cell(self) -> GaugeCell[str]:
        return GaugeCell(str)

    def _sample(self, cell: GaugeCell[str]) -> tuple[Any, ...]:
        return ({"value": cell.value()},)


class Sampler(_Metric[SamplerCell]):
    """`buckets` are rising, exclusive upper limits; one more bucket takes everything above."""

    _family = core.HistogramMetricFamily

    def __init__(
        self, name: str, buckets: Iterable[float], description: str = "", *labels: str
    ) -> None:
        self.buckets = tuple(_checked(limit, float) for limit in buckets)
        bounded = itertools.pairwise([-math.inf, *self.buckets, sys.float_info.max])
        if not all(itertools.starmap(operator.lt, bounded)):
            raise InvalidArgumentError(f"bucket limits must be finite and rise: {self.buckets}")
        super().__init__(name, description, *labels)

    def _new_cell(self) -> SamplerCell:
        return SamplerCell(self.buckets)

    def _sample(self, cell: SamplerCell) -> tuple[Any, ...]:
        return cell._for_prometheus()


def exponential_buckets(scale: float, growth_factor: float, bucket_count: int) -> list[float]:
    if not (scale > 0 and growth_factor > 1 and bucket_count > 0):
        raise InvalidArgumentError(
            "exponential buckets need a positive scale and count, and a growth factor above 1"
        )
    factors = itertools.repeat(growth_factor, bucket_count - 1)
    return list(itertools.accumulate(factors, operator.mul, initial=float(scale)))


def _checked[T](value: Any, kind: type[T]) -> T:
    accepted = _ACCEPTED[kind]
    if not isinstance(value, accepted):
        raise InvalidArgumentError(f"expected a value of type {kind.__name__}, not {value!r:.100}")
    convert: Any = kind
    converted: T = convert(value)
    return converted


_ACCEPTED: dict[type, Any] = {
    int: numbers.Integral,
    float: numbers.Real,
    bool: bool | np.bool_,
    str: str,
}


class _OwnMetrics:
    _DESCRIPTIONS: ClassVar[dict[str, str]] = {
        "compiles": "Regions compiled by XLA",
        "compile_seconds": "Time spent tracing and compiling regions",
        "executable_cache_hits": "Region calls that found compiled code for their shapes",
        "executable_cache_misses": "Region calls that had to compile, or ran on NumPy",
        "runs": "Runs of sessions and models",
        "run_seconds": "Time spent in those runs, compiling included",
        "eager_ops": "Ops and functions executed eagerly",
    }

    def collect(self) -> Iterator[core.Metric]:
        for name, description in self._DESCRIPTIONS.items():
            yield core.CounterMetricFamily(f"tf2jax_{name}", description, getattr(totals, name))


registry.register(_OwnMetrics())
