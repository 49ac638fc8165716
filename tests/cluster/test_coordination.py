from concurrent.futures import ThreadPoolExecutor

import pytest

import tf2jax
from tests.cluster.tasks import ADDRESSES, SHARES_RAY, T0, server_def

pytestmark = SHARES_RAY


@pytest.fixture
def clients(join):
    """Two tasks of a job of clients, which see the workers but not each other's devices."""
    cluster = {"chief": ["localhost:7110", "localhost:7111"], "worker": ADDRESSES[1:]}
    fields = {"cluster": cluster, "default_session_config": {"device_filters": ["/job:worker"]}}
    return [join({**fields, "job_name": "chief", "task_index": index}) for index in range(2)]


def test_keys_are_written_once_and_get_waits_for_them(clients):
    first, second = clients
    with ThreadPoolExecutor() as threads:
        getting = threads.submit(second.get_config_key_value, "late")
        with pytest.raises(tf2jax.DeadlineExceededError):
            first.get_config_key_value("late", timeout_ms=700)
        assert not getting.done()
        first.insert_config_key_value("/late/", "here")
        assert getting.result(120) == b"here"
    with pytest.raises(tf2jax.AlreadyExistsError):
        second.insert_config_key_value("late", b"again")
    for key, value in ("/", b""), ("a", 1):
        with pytest.raises(tf2jax.InvalidArgumentError):
            first.insert_config_key_value(key, value)


def test_deleting_a_directory_is_recursive(clients):
    first, second = clients
    for key in "dir", "dir/a", "dir/b/c", "directory":
        first.insert_config_key_value(key, b"")
    second.delete_config_key_value("dir")
    for key in "dir", "dir/a", "dir/b/c":
        with pytest.raises(tf2jax.DeadlineExceededError):
            first.get_config_key_value(key, timeout_ms=1)
    assert first.get_config_key_value("directory") == b""
    first.insert_config_key_value("dir/a", b"anew")
    assert second.get_config_key_value("dir//a") == b"anew"


def test_a_barrier_holds_each_task_until_all_have_come(clients):
    first, second = clients
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(first.wait_at_barrier, "both")
        with pytest.raises(TimeoutError):
            waiting.result(0.7)
        second.wait_at_barrier("both")
        assert waiting.result(120) is None


def test_a_barrier_that_timed_out_fails_for_all(clients):
    for context in clients:
        with pytest.raises(tf2jax.DeadlineExceededError, match="chief/replica:0/task:1 did not"):
            context.wait_at_barrier("broken", timeout_ms=50)
    with pytest.raises(tf2jax.InvalidArgumentError, match="is for"):
        clients[0].wait_at_barrier("broken", tasks=[clients[0].task])
    with pytest.raises(tf2jax.InvalidArgumentError, match="must include"):
        clients[0].wait_at_barrier("others", tasks=[clients[1].task])


def test_keys_need_a_server(join):
    alone = join(server_def(ADDRESSES[:1]))
    with pytest.raises(tf2jax.FailedPreconditionError, match="Server"):
        alone.wait_at_barrier("alone", tasks=[T0])
