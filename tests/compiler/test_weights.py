"""Work that depends on variables alone is done ahead of time, which must never show."""

import numpy as np
import pytest

import tf2jax
from tf2jax import Session


def results_after_assigning(g, handle, values, fetch, feeds):
    new = g.input("new")
    assign, session = g.AssignVariableOp(handle, new), Session(g.graph)
    for value in values:
        session.run([], {new: np.float32(value)}, [assign])
        yield session.run([fetch], feeds)[0].tolist()


def test_a_derived_weight_may_change_size(g, mode):
    handle, _ = g.variable([0.0])
    y = g.Mul(g.Unique(g.read(handle))[0], g.input())
    results = results_after_assigning(g, handle, [[1, 1, 1], [1, 2, 3], [4, 4, 5]], y, {"x": 2.0})
    assert list(results) == [[2], [2, 4, 6], [8, 10]]


def test_an_untaken_branch_cannot_fail_on_new_weights(g, mode):
    handle, _ = g.variable(0.0)
    off, on = g.Switch(g.read(handle), g.input("flag", bool))
    y = g.Merge(g.Neg(off), g.Gather([5.0, 6.0], g.Cast(on, DstT=np.int32)))[0]
    results = results_after_assigning(g, handle, [1, 7, 0], y, {"flag": False})
    assert list(results) == [-1, -7, 0]


def test_new_weights_can_fail_a_check_that_does_run(g, mode):
    handle, _ = g.variable(0.0)
    y = g.Gather([5.0, 6.0], g.Cast(g.read(handle), DstT=np.int32))
    results = results_after_assigning(g, handle, [1, 7], y, {})
    assert next(results) == 6
    with pytest.raises(tf2jax.InvalidArgumentError, match="7"):
        next(results)


def test_a_folded_divisor_may_become_zero(g, mode):
    handle, _ = g.variable([0.0])
    y = g.RealDiv(g.MatMul(g.input(), [[2.0], [-1.0]]), g.read(handle))
    results = results_after_assigning(g, handle, [[2], [0], [4]], y, {"x": [[1.0, 1.0]]})
    assert list(results) == [[[0.5]], [[np.inf]], [[0.25]]]
