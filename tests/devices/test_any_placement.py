"""Wherever the nodes of a graph are put, it gives what it gives on one device."""

import random

import numpy as np
import pytest

import tf2jax
from tests.ops.graphs import CaseGraph, load_cases
from tf2jax.runtime.region import Region

FAMILIES = ["control_flow", "optimizers", "tables", "tensor_arrays", "tensor_lists", "variables"]


def outcome(built):
    try:
        return built.run(tf2jax.Session(built.graph).run)
    except tf2jax.Error as error:
        return error.code


@pytest.mark.parametrize("family", FAMILIES)
def test_the_op_cases_with_their_nodes_scattered(family, monkeypatch):
    monkeypatch.setattr(Region, "_runner_for", lambda *args: None)
    choose = random.Random(0).choice
    for case in load_cases(family):
        built = CaseGraph(case)
        if case.op == "Timestamp":
            continue  # No two runs agree.
        wanted = outcome(built)
        for _ in range(2):
            for operation in built.graph.operations:
                operation.set_device(choose(["", "/cpu:1", "/cpu:2", "/cpu:3"]))
            np.testing.assert_equal(outcome(built), wanted, str(case))
