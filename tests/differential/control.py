"""Steps with conditionals, loops and state, in whichever form TensorFlow is set to emit."""

import tensorflow.compat.v1 as tf

from tests.differential.growing import step
from tests.differential.steps import settled, unary

MAX_DEPTH = 2


def _after(effects, tensors):
    with tf.control_dependencies(effects):
        return [tf.identity(x) for x in tensors]


def _finish(g, results):
    """Later effects wait for the construct, though the run need not use all that it gives."""
    results = tf.nest.flatten(results)
    g.effects = [results[-1]]
    g.pool += results[1:]
    return results[0]


def _predicate(g):
    known = g.graph.get_collection_ref("predicates")
    if known and g.chance(0.3):
        return g.one_of(*known)
    if g.chance(0.5):
        predicate = g.given(lambda: g.whole_numbers([], 0, 1) > 0)
    else:
        predicate = tf.equal(g.index(2), 0)
    if g.depth == 0:
        known.append(predicate)
    return predicate


@step(3)
def conditional(g):
    if g.depth == MAX_DEPTH:
        return unary(g)
    shapes = [g.tensor().shape for _ in range(g.between(1, 2))]
    is_ragged = g.chance(0.15)

    def branch():
        results, effects = g.nested([[g.between(1, 3)]] if is_ragged else shapes)
        return _after(effects, results)

    predicate, index = _predicate(g), g.index(4)
    with tf.control_dependencies(g.effects):
        if g.chance(0.75):
            results = tf.cond(predicate, branch, branch)
        else:
            results = tf.switch_case(index - 1, [branch, branch], branch)
    return _finish(g, [settled(g, y) for y in tf.nest.flatten(results)])


@step(3)
def loop(g):
    if g.depth == MAX_DEPTH:
        return unary(g)
    starts = [g.tensor() for _ in range(g.between(1, 3))]
    shapes = [x.shape for x in starts]
    limit, stride, watches_data = g.index(5), g.one_of(1, 1, 2), g.chance(0.2)
    keeps_a_log = g.chance(0.2)

    def condition(i, log, *xs):
        return (i < limit) & tf.reduce_any(g.mask(xs[0])) if watches_data else i < limit

    def body(i, log, *xs):
        results, effects = g.nested(shapes, xs, i)
        results = [x if g.chance(0.2) else tf.tanh(y) for x, y in zip(xs, results, strict=True)]
        if keeps_a_log:
            log = tf.concat([log, [tf.reduce_mean(xs[0])]], 0)
        return [*_after(effects, [i + stride]), log, *results]

    invariants = [tf.TensorShape([]), tf.TensorShape([None]), *shapes]
    first = [g.index(2), g.shaped([1]), *starts]
    with tf.control_dependencies(g.effects):
        count, log, *results = tf.while_loop(condition, body, first, invariants, 1)
    g.is_differentiable &= not keeps_a_log
    return _finish(g, [*results, settled(g, log), tf.cast(count, g.dtype)])


@step()
def scan(g):
    if g.depth == MAX_DEPTH:
        return unary(g)
    rows = g.shaped([g.between(1, 4), 2])

    def body(total, row):
        [result], effects = g.nested([[2]], [total, row])
        return _after(effects, [tf.tanh(result + total)])[0]

    # A scan's iterations have no counter here to order their effects by.
    states, g.states = g.states, []
    y = tf.scan(body, rows, g.shaped([2]), reverse=g.chance(0.3))
    g.states = states
    g.is_differentiable &= tf.control_flow_v2_enabled()  # TensorArrayGrad is out of scope.
    return y


@step(3)
def state(g):
    """Reads a variable, perhaps after writing it. Control edges leave only one order."""
    if not g.states:
        return unary(g)
    variable = g.one_of(*g.states)
    value = tf.tanh(g.shaped(variable.shape))
    updates = [
        lambda: tf.assign(variable, value),
        lambda: tf.assign_add(variable, value),
        lambda: tf.assign_sub(variable, value),
    ]
    if g.depth == 0 or tf.resource_variables_enabled():  # A ref cannot always enter a branch.
        updates.append(lambda: tf.scatter_add(variable, [g.index(variable.shape[0])], value[:1]))
    with tf.control_dependencies(g.effects):
        written = [g.one_of(*updates)()] if g.chance(0.7) else []
        with tf.control_dependencies(written):
            g.effects = [tf.sin(variable.read_value())]
    g.is_differentiable = False
    return g.effects[0]


@step()
def call(g):
    if g.depth or not tf.control_flow_v2_enabled():
        return unary(g)
    x = g.tensor()

    @tf.function(autograph=False)
    def function(x):
        results, effects = g.nested([x.shape, [2]], [x])
        return _after(effects, results)

    with tf.control_dependencies(g.effects):
        return _finish(g, function(x))
