"""Times one op of each family beside TensorFlow, through a Session, on a small and a large input.

It needs the oracle dependency group. The exit status is 1 if a result is wrong, or if a family is
more than 3 times slower on the large input with no stated reason.
"""

import argparse
import functools
import os
import sys
import time
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

import tf2jax
from bench.race import SETTLING_SECONDS
from bench.worker import time_calls

SMALL, LARGE = 16, 1024
MAX_RATIO = 3


class Timing(NamedTuple):
    seconds: float  # ours
    ratio: float  # our time over TensorFlow's
    is_close: bool


def is_close(got: np.ndarray, want: Any) -> bool:
    want = np.asarray(want)
    want = want.view(want.dtype[0]) if want.dtype.names else want  # A quantised dtype.
    if got.shape != want.shape or want.dtype.kind not in "fc":
        return np.array_equal(got, want)
    return np.allclose(got, want, 1e-3, 1e-4 * np.abs(want).max(initial=1))


def measure(workload: Any, size: int, rounds: int, seconds: float) -> Timing:
    import tensorflow.compat.v1 as tf

    arrays = workload.inputs(size)
    with tf.Graph().as_default() as source:
        inputs = [tf.placeholder(x.dtype, x.shape) for x in arrays]
        fetches = [y.name for y in tf.nest.flatten(workload.function(*inputs))]
        start = tf.group(tf.global_variables_initializer(), tf.tables_initializer()).name
    feeds = [x.name for x in inputs]
    graph = tf2jax.Graph()
    graph.import_graph_def(source.as_graph_def().SerializeToString())
    with tf.Session(graph=source) as peer, tf2jax.Session(graph, device="cpu") as session:
        peer.run(start)
        session.run([], targets=[start])
        calls = [
            functools.partial(s.make_callable(fetches, feeds), *arrays) for s in (session, peer)
        ]
        agrees = all(map(is_close, calls[0](), calls[1]()))
        for call in calls:
            time_calls(call, 2 * seconds)  # Regions behind a host op compile once they prove hot.
        turns = []
        for call in calls * rounds:
            time.sleep(SETTLING_SECONDS)
            turns.append(median(time_calls(call, seconds)))
    ratios = np.divide(turns[::2], turns[1::2])
    return Timing(median(turns[::2]), median(ratios), agrees)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.op_sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the workloads whose names contain one")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each engine")
    parser.add_argument("--seconds", type=float, default=0.03, help="the length of a turn")
    args = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from bench.op_workloads import WORKLOADS

    chosen = [w for w in WORKLOADS if any(word in w.name for word in args.words or [""])]
    if not chosen or args.rounds < 1:
        parser.error("that leaves nothing to time")
    print(f"{'Our time, and its ratio to TensorFlow':38}{'small':>11}{'large':>20}")
    failed, rows = [], []
    for workload in chosen:
        small, large = row = [
            measure(workload, n, args.rounds, args.seconds) for n in (SMALL, LARGE)
        ]
        note = (workload.why_slow or "SLOW") if large.ratio > MAX_RATIO else ""
        if not (small.is_close and large.is_close):
            note = "WRONG"
        cells = "".join(f"{1e3 * cell.seconds:9.3f} ms{cell.ratio:7.2f}x" for cell in row)
        print(f"  {workload.name:30}{cells}  {note}".rstrip(), flush=True)
        rows.append(row)
        if note in ("SLOW", "WRONG"):
            failed.append(workload.name)
    means = [geometric_mean(cell.ratio for cell in column) for column in zip(*rows, strict=True)]
    print(f"{'Geometric mean':32}" + "".join(f"{mean:19.2f}x" for mean in means))
    if failed:
        print(f"tf2jax failed on {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
