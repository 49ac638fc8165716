import pytest

import tf2jax
from tests.cluster.tasks import ADDRESSES, Gate, server_def


@pytest.fixture(scope="session")
def ray_settings():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        settings = tf2jax.cluster.connect()
    yield settings
    tf2jax.cluster.disconnect()


@pytest.fixture(scope="session")
def started_servers(ray_settings):
    found = tf2jax.cluster.start_job({"worker": {1: ADDRESSES[1], 2: ADDRESSES[2]}}, "worker")
    return dict(enumerate(found, 1))


@pytest.fixture
def servers(started_servers):
    """Tasks 1 and 2 by index, both running whatever an earlier test did to them."""
    return {index: server.start() for index, server in started_servers.items()}


@pytest.fixture
def join(servers):
    """Makes a context in the cluster, which leaves it when the test ends."""
    contexts = []

    def make(definition=None, is_async=False, config=None, **terms):
        contexts.append(tf2jax.Context(is_async=is_async, config=config))
        contexts[-1].set_server_def(definition or server_def(), **terms)
        return contexts[-1]

    yield make
    for context in contexts:
        context.leave_cluster()


@pytest.fixture(params=["sync", "async"])
def context(request, join):
    return join(is_async=request.param == "async", clear_existing_contexts=True)


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


@pytest.fixture
def fetches(monkeypatch):
    """The tasks that this process asks for a tensor."""
    from tf2jax.cluster.actors import Actor

    asked, send = [], Actor.send

    def noting(actor, method, *args):
        asked.extend([actor.label] * (method == "fetch"))
        return send(actor, method, *args)

    monkeypatch.setattr(Actor, "send", noting)
    return asked
