"""Builds the random graph of a seed, and runs it in TensorFlow and in each of our ways."""

import contextlib
from dataclasses import dataclass
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

import tf2jax
from tests.differential import control, layers, steps  # noqa: F401  (they register steps)
from tests.differential.growing import Grower
from tf2jax.compiler import pipeline
from tf2jax.runtime.region import Region
from tf2jax.runtime.warmth import Warmth

TOLERANCE = 2e-4  # of the largest value; float64 graphs pass through float32 image ops
RUNS = 3

WAYS = {
    "compiled": [(Warmth, "should_compile", lambda *args: True)],
    "on NumPy": [(Region, "_runner_for", lambda *args: None)],
    "without rewrites": [(Region, "_runner_for", lambda *args: None), (pipeline, "REWRITES", {})],
}


@dataclass
class Trial:
    graph: tf.Graph
    calls: list  # the (fetches, feeds, targets) of each run, by name


@contextlib.contextmanager
def _style(is_tf1_flow, has_refs):
    if is_tf1_flow:
        tf.disable_control_flow_v2()
    if has_refs:
        tf.disable_resource_variables()
    try:
        yield
    finally:
        tf.enable_control_flow_v2()
        tf.enable_resource_variables()


def build(seed):
    with _style(seed % 2 == 1, seed % 4 == 1), tf.Graph().as_default() as graph:
        g = Grower(seed)
        g.tensor(1)
        g.grow(g.between(2, 7))
        fetches = [g.pool[-1], *(x for x in g.pool if g.chance(0.3)), *g.extras, *g.effects]
        if g.is_differentiable and g.chance(0.25):
            fetches += _gradients(g)
        names = [tf.identity(x).name for x in fetches]
        states = [variable.read_value().name for variable in g.states]
        calls = [([], {}, [tf.global_variables_initializer().name])]
        for _ in range(RUNS):
            calls.append((names, {name: draw() for name, draw in g.draws.items()}, []))
            calls.append((states, {}, [op.name for op in g.reassignments if g.chance(0.5)]))
    return Trial(graph, calls)


def _gradients(g):
    """As more ops in the graph, which brings in the gradient ops and reversed loops."""
    sources = [x for x in map(g.graph.get_tensor_by_name, g.draws) if x.dtype.is_floating]
    try:
        found = tf.gradients(tf.sin(g.pool[-1]), sources)
    except LookupError:  # An op on the way has no gradient.
        return []
    return [tf.convert_to_tensor(x) for x in found if x is not None]


def run_tensorflow(trial):
    config = tf.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    with tf.Session(graph=trial.graph, config=config) as session:
        return [session.run([ys, targets], feeds)[0] for ys, feeds, targets in trial.calls]


def run_ours(trial, graph, way):
    with contextlib.ExitStack() as stack:
        for patch in WAYS[way]:
            stack.enter_context(mock.patch.object(*patch))
        session = stack.enter_context(tf2jax.Session(graph))
        return [session.run(*call) for call in trial.calls]


def _agree(got, want):
    want = np.asarray(want, object if isinstance(want, bytes) else None)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return got.tolist() == want.tolist()
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, 0, TOLERANCE * scale, equal_nan=True)


def disagreements(trial, wanted):
    """One line for each of our ways that fails, or differs from `wanted`."""
    graph = tf2jax.Graph()
    graph.import_graph_def(trial.graph.as_graph_def().SerializeToString())
    lines = []
    for way in WAYS:
        try:
            results = run_ours(trial, graph, way)
        except tf2jax.Error as error:
            lines.append(f"{way}: {error!r}")
            continue
        lines += [
            f"{way}, run {index}, {name}: {got.ravel()[:6]} is not {np.ravel(want)[:6]}"
            for index, (call, *pair) in enumerate(zip(trial.calls, results, wanted, strict=True))
            for name, got, want in zip(call[0], *pair, strict=True)
            if not _agree(got, want)
        ][:1]
    return lines
