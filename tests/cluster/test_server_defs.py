import pytest

import tf2jax
from tests.cluster.tasks import server_def
from tests.pages import output_of
from tf2jax.cluster import ClusterDef, JobDef, ServerDef, as_server_def

PROTO = ServerDef(
    cluster=ClusterDef(job=[JobDef(name="ps", tasks={0: "a:1", 3: "[::1]:2"})]),
    job_name="ps",
    task_index=3,
    default_session_config={"isolate_session_state": True},
)
TEXT = """cluster { job { name: "ps"
tasks { key: 0 value: "a:1" } tasks { key: 3 value: "[::1]:2" } } }
job_name: "ps" task_index: 3 default_session_config { isolate_session_state: true }"""


@pytest.mark.parametrize(
    "form",
    [
        PROTO,
        PROTO.SerializeToString(),
        TEXT,
        server_def({0: "a:1", "3": "[::1]:2"}, "ps", 3, isolate_session_state=True),
        {field.name: value for field, value in PROTO.ListFields()},
    ],
    ids=["proto", "bytes", "text", "dict", "dict of protos"],
)
def test_every_form_gives_the_same_message(form):
    assert as_server_def(form) == PROTO


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"\xff\xff", "not a serialized ServerDef"),
        ("cluster {", "not a ServerDef"),
        (3, "expected a ServerDef"),
        ({**server_def(), "job": "x"}, "no field named"),
        ({**server_def(), "replica": 1}, "replica"),
        (server_def("a:1"), "list of addresses"),
        (server_def([1]), "list of addresses"),
        (server_def(["a"]), "host:port"),
        (server_def(["a:70000"]), "host:port"),
        (server_def(["a:1", "a:1"]), "twice"),
        (server_def({-1: "a:1"}), "negative"),
        (server_def(job="a/b"), "cannot name a job"),
    ],
)
def test_a_bad_server_def_is_invalid(bad, words):
    with pytest.raises(tf2jax.InvalidArgumentError, match=words):
        as_server_def(bad)


def test_ray_is_imported_only_when_needed_and_its_absence_has_a_remedy():
    code = """
import sys, tf2jax
tf2jax.Context, tf2jax.run_batch, tf2jax.cluster.ServerDef
print("ray" in sys.modules)
sys.modules["ray"] = None
for use in lambda: tf2jax.cluster.Server, lambda: tf2jax.Context().set_server_def({}):
    try:
        use()
    except tf2jax.UnimplementedError as error:
        print("pip install '.[cluster]'" in error.message)
"""
    assert output_of(code).split() == ["False", "True", "True"]


@pytest.mark.oracle
def test_tensorflows_messages_are_accepted_and_accept_ours():
    import tensorflow as tf

    theirs = tf.train.ServerDef(
        cluster=tf.train.ClusterSpec({"ps": {0: "a:1", 3: "[::1]:2"}}).as_cluster_def(),
        job_name="ps",
        task_index=3,
        default_session_config=tf.compat.v1.ConfigProto(isolate_session_state=True),
    )
    assert as_server_def(theirs) == as_server_def(str(theirs)) == PROTO
    assert tf.train.ServerDef.FromString(PROTO.SerializeToString()) == theirs
