"""These tests need four XLA CPU devices, a number that a process fixes once and for all.

`test_in_a_process_of_their_own.py` runs them. To run some by hand:
JAX_NUM_CPU_DEVICES=4 pytest tests/devices/test_parallel.py
"""

import os
from pathlib import Path

import pytest

import tf2jax

LAUNCHER = "test_in_a_process_of_their_own.py"


def pytest_collection_modifyitems(config, items):
    has_devices = os.environ.get("JAX_NUM_CPU_DEVICES") == "4"
    here = [item for item in items if item.path.parent == Path(__file__).parent]
    others = [item for item in here if (item.path.name == LAUNCHER) == has_devices]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


@pytest.fixture(autouse=True)
def no_hang():
    with tf2jax.time_limit(300):
        yield


@pytest.fixture
def context():
    return tf2jax.Context("CPU:0")


@pytest.fixture(params=["sync", "async"])
def any_context(request):
    return tf2jax.Context("CPU:0", is_async=request.param == "async")
