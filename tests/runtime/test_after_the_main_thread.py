"""A server may go on in other threads once its main one has ended, when pools refuse work."""

import concurrent.futures.thread
import threading

import numpy as np
import pytest

from tests.comparing import assert_same
from tf2jax import Session
from tf2jax.runtime.multi_device.teams import run_steps


@pytest.fixture(autouse=True)
def closed_pools(monkeypatch):
    monkeypatch.setattr(concurrent.futures.thread, "_shutdown", True)


@pytest.mark.parametrize(("size", "has_threads"), [(27, True), (29, False)])
def test_a_convolution(g, monkeypatch, size, has_threads):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    if not has_threads:
        monkeypatch.setattr(threading.Thread, "start", refuse)
    y = g.Conv2D(g.input(), np.ones((3, 3, 24, 24), "f4"), strides=[1] * 4, padding="VALID")
    [found] = Session(g.graph, "cpu").run([y], {"x": np.ones((1, size, size, 24), "f4")})
    assert_same(found, np.full((1, size - 2, size - 2, 24), 216, "f4"))


def test_a_long_loop(g):
    ys = g.tf1_loop([g.input()], lambda x: g.Less(x, 3e6), lambda x: [g.AddV2(x, 1.0)])
    assert Session(g.graph, "cpu").run(ys, {"x": 0.0}) == [3e6]


def test_steps_that_wait_for_one_another():
    barrier, places = threading.Barrier(2, timeout=60), []
    run_steps([lambda: places.append(barrier.wait())] * 2, [(), ()])
    assert sorted(places) == [0, 1]
