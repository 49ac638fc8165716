"""Damaged inputs load or raise our own errors. `python -m bench.fuzz` tries many more."""

import pytest

from tests.safety.mutations import TARGETS, is_accepted


@pytest.mark.parametrize("mode", ["numpy"], indirect=True)
@pytest.mark.parametrize("name", TARGETS)
def test_damage_raises_only_our_errors(tmp_path, mode, name):
    attempt = TARGETS[name](tmp_path)
    assert {is_accepted(attempt, seed) for seed in range(200)} == {True, False}
