"""A pytest plugin that prints the ops which passing tests have run in a session or eagerly."""

import pytest

from tf2jax.compiler.schedule import ancestors
from tf2jax.runtime.eager.routing import Router
from tf2jax.runtime.planner import Planner

PREFIX = "ops run:"
_current, _passed = set(), set()


@pytest.fixture(autouse=True)
def _note_ops(monkeypatch):
    plan, route = Planner.plan, Router.route

    def noting_plan(self, run, *options):
        found = ancestors(run.outputs, run.control_outputs, set(run.inputs))
        _current.update(op.op_type for op in [*found, *(feed.operation for feed in run.inputs)])
        return plan(self, run, *options)

    def noting_route(self, call):
        _current.add(call.op)
        return route(self, call)

    _current.clear()
    monkeypatch.setattr(Planner, "plan", noting_plan)
    monkeypatch.setattr(Router, "route", noting_route)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        _passed.update(_current)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(" ".join([PREFIX, *sorted(_passed)]))
