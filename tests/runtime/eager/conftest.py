import pytest

import tf2jax
from tf2jax_protos.config_pb2 import ConfigProto


@pytest.fixture
def context():
    return tf2jax.Context()


@pytest.fixture(params=["sync", "async"])
def any_context(request):
    return tf2jax.Context(is_async=request.param == "async")


@pytest.fixture
def two_cpus():
    return tf2jax.Context("CPU:0", config=ConfigProto(device_count={"CPU": 2}))
