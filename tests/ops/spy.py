"""A pytest plugin that prints the ops which passing tests have run through a session."""

import pytest

from tf2jax.runtime import requests

PREFIX = "ops run:"
_current, _passed = set(), set()


@pytest.fixture(autouse=True)
def _note_ops(monkeypatch):
    original = requests.ancestors

    def ancestors(fetches, targets, feeds):
        found = original(fetches, targets, feeds)
        _current.update(op.op_type for op in [*found, *(feed.operation for feed in feeds)])
        return found

    _current.clear()
    monkeypatch.setattr(requests, "ancestors", ancestors)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        _passed.update(_current)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(" ".join([PREFIX, *sorted(_passed)]))
