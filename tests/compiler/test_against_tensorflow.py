"""Control flow and ref variables as TensorFlow itself emits them, in TF1 and TF2 style."""

import numpy as np
import pytest

import tf2jax
from tests.comparing import assert_same

pytestmark = pytest.mark.oracle

X = np.linspace(-1, 2, 6, dtype=np.float32).reshape(2, 3)
FEEDS = [
    {"x:0": X * sign, "n:0": np.int32(n), "flag:0": np.bool_(flag)}
    for sign, n, flag in [(1, 3, True), (-1, 0, False), (1, 4, False), (-1, 2, True)]
]


def nested_conds(tf, x, n, flag):
    inner = lambda: tf.cond(n > 2, lambda: (x * 2, n), lambda: (tf.sin(x), n + 1))  # noqa: E731
    return list(tf.cond(tf.reduce_sum(x) > 0, inner, lambda: (x - 1, tf.constant(7))))


def same_predicate_twice(tf, x, n, flag):
    positive = tf.reduce_sum(x) > 0
    y = tf.cond(positive, lambda: tf.cond(positive, lambda: x + 1, lambda: x + 2), lambda: x * 3)
    return [tf.cond(positive, lambda: y * y, lambda: -y)]


def many_way_case(tf, x, n, flag):
    return [tf.case([(n < 1, lambda: x), (n < 3, lambda: x + 1)], lambda: x + 2, exclusive=False)]


def cond_changes_shape(tf, x, n, flag):
    y = tf.cond(n > 2, lambda: tf.concat([x, x], 0), lambda: x[:1])
    return [tf.reshape(y, [tf.shape(y)[0], -1, 1])]


def cond_with_strings(tf, x, n, flag):
    return [tf.cond(flag, lambda: tf.strings.as_string(n), lambda: tf.constant("none"))]


def cond_guards_an_error(tf, x, n, flag):
    return [tf.cond(n < 2, lambda: tf.gather(x, n), lambda: x[0])]


def cond_gradient(tf, x, n, flag):
    y = tf.cond(n > 2, lambda: tf.exp(x) * x, lambda: tf.cond(flag, lambda: x * x, lambda: -x))
    return [y, *tf.gradients(tf.reduce_sum(y * y), x)]


def nested_loops(tf, x, n, flag):
    def outer(i, y):
        _, z = tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, z * 0.5 + x), (0, y))
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: z + 1, lambda: z - x)

    return list(tf.while_loop(lambda i, y: i < n, outer, (0, x)))


def loop_in_cond(tf, x, n, flag):
    def loop():
        return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y + x), (0, x))[1]

    return [tf.cond(flag, loop, lambda: -x)]


def loop_grows(tf, x, n, flag):
    invariants = (tf.TensorShape([]), tf.TensorShape([None, 3]))
    body = lambda i, y: (i + 1, tf.concat([y, y[-1:] * 2], 0))  # noqa: E731
    return [tf.while_loop(lambda i, y: i < n, body, (0, x), invariants)[1]]


def loop_slices_by_counter(tf, x, n, flag):
    body = lambda i, y: (i + 1, y + tf.reduce_sum(x[:, :i]) + x[0, i % 3])  # noqa: E731
    return [tf.while_loop(lambda i, y: i < n, body, (0, 0.0))[1]]


def loop_gradient(tf, x, n, flag):
    _, y = tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.tanh(y) * x), (0, x))
    return [y, *tf.gradients(y, x)]


def scan_and_map(tf, x, n, flag):
    return [tf.scan(lambda a, b: a * 0.5 + b, x), tf.map_fn(tf.reduce_max, tf.transpose(x))]


def array_gradients(tf, x, n, flag):
    """In TF1 this takes TensorArrayGradV3, stacks, and a ControlTrigger behind a cond."""
    sums = tf.scan(lambda total, row: tf.tanh(total * x[0] + row), x)
    rows = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * x[1], lambda: row**2), sums)
    return tf.gradients(rows, x)


def growing_array(tf, x, n, flag):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    body = lambda i, a: (i + 1, a.write(i, tf.fill([i + 1], x[0, 0])))  # noqa: E731
    return [tf.while_loop(lambda i, a: i <= n, body, (0, array))[1].concat()]


def variable_in_cond_and_loop(tf, x, n, flag):
    total = tf.Variable(1.0)

    def body(i):
        step = tf.cond(flag, lambda: tf.assign_add(total, 1.0), lambda: tf.assign_sub(total, 0.25))
        with tf.control_dependencies([step]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < n, body, [0])]):
        return [total.read_value() * 2]


def training_step(tf, x, n, flag):
    weights = tf.Variable(np.ones((3, 1), np.float32))
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights * 2) - 1))
    with tf.control_dependencies([loss]):
        step = tf.train.AdamOptimizer(0.1).minimize(loss)
    with tf.control_dependencies([step]):
        return [tf.identity(loss), weights.read_value() + 0]


def training_step_after_loop(tf, x, n, flag):
    """In TF1 the gradient's counter joins the forward loop, and waits for that loop's result."""
    gain = tf.Variable(0.9)
    loss = tf.reduce_sum(tf.scan(lambda total, row: total * gain + row, x) ** 2)
    with tf.control_dependencies([loss]):
        step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.control_dependencies([step]):
        return [tf.identity(loss), gain.read_value() + 0]


@pytest.fixture(params=["tf1", "tf2"])
def tf(request):
    import tensorflow.compat.v1 as tf

    if request.param == "tf1":
        tf.disable_control_flow_v2()
        tf.disable_resource_variables()
    yield tf
    tf.enable_control_flow_v2()
    tf.enable_resource_variables()


@pytest.mark.parametrize(
    "build",
    [
        nested_conds,
        same_predicate_twice,
        many_way_case,
        cond_changes_shape,
        cond_with_strings,
        cond_guards_an_error,
        cond_gradient,
        nested_loops,
        loop_in_cond,
        loop_grows,
        loop_slices_by_counter,
        loop_gradient,
        scan_and_map,
        array_gradients,
        growing_array,
        variable_in_cond_and_loop,
        training_step,
        training_step_after_loop,
    ],
)
def test_matches_tensorflow(tf, build, mode):
    with tf.Graph().as_default() as theirs:
        inputs = [
            tf.placeholder(dtype, shape, name)
            for name, dtype, shape in [
                ("x", "float32", [None, 3]),
                ("n", "int32", []),
                ("flag", "bool", []),
            ]
        ]
        fetches = [tensor.name for tensor in build(tf, *inputs)]
        initializer = tf.global_variables_initializer().name
    graph = tf2jax.Graph()
    graph.import_graph_def(theirs.as_graph_def().SerializeToString())
    with tf.Session(graph=theirs) as oracle, tf2jax.Session(graph, precision="highest") as session:
        oracle.run(initializer)
        session.run([], targets=[initializer])
        for feeds in FEEDS:
            pairs = zip(session.run(fetches, feeds), oracle.run(fetches, feeds), strict=True)
            for got, want in pairs:
                assert_same(got, np.asarray(want, object if isinstance(want, bytes) else None))
