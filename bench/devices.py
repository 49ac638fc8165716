"""What two CPU devices gain: `python -m bench.devices [--batch N] [CASE_FOLDER ...]`.

Each case's first example is repeated to make the batch. The ways take turns, so that a busy
machine slows them alike.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import tf2jax
from bench.cases import Case
from tf2jax_protos.config_pb2 import ConfigProto

DEVICES = ["cpu:0", "cpu:1"]


def report(name: str, ways: Mapping[str, Callable[[], object]], seconds: float) -> None:
    for call in [*ways.values()] * 3:
        call()
    times: dict[str, list[float]] = {way: [] for way in ways}
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for way, call in ways.items():
            started = time.perf_counter()
            call()
            times[way].append(time.perf_counter() - started)
    figures = [f"{way} {statistics.median(each) * 1e3:.2f} ms" for way, each in times.items()]
    print(f"{name}: {', '.join(figures)}", flush=True)


def model_call(case: Case, batch: int, device: Any) -> Callable[[], object]:
    model = tf2jax.load(case.model, case.tags, case.checkpoint, device)
    feeds = {name: np.repeat(x[:1], batch, 0) if x.ndim else x for name, x in case.feeds().items()}
    if case.signature:
        return partial(model.signatures[case.signature], **feeds)
    return partial(model.run, list(case.outputs), feeds)


@tf2jax.function
def training_step(context: Any, w: Any, x: Any) -> None:
    ops = context.ops
    with tf2jax.GradientTape(context) as tape:
        y = ops.Tanh(ops.MatMul(x, ops.ReadVariableOp(w, dtype="float32")))
    mean = ops.CollectiveReduceV2(tape.gradient(y, w), 2, 1, 1, [], merge_op="Add", final_op="Div")
    ops.AssignSubVariableOp(w, mean * 1e-6)


def parallel_step(components: list[str]) -> Callable[[], object]:
    context = tf2jax.Context("cpu:0", config=ConfigProto(device_count={"CPU": 3}))
    parallel = tf2jax.ParallelDevice(context, components)
    w = context.variable(np.zeros((256, 256), np.float32), device=parallel.name)
    x = parallel.pack([np.ones((32, 256), np.float32)] * 2)

    def step() -> None:
        with parallel:
            training_step(context, w, x)
        for each in parallel.unpack(w):
            jax.block_until_ready(each.value.value)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=2)
    args = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", len(DEVICES))
    for case in map(Case.read, args.cases):
        ways = {"one device": DEVICES[0], "two": DEVICES}
        calls = {way: model_call(case, args.batch, device) for way, device in ways.items()}
        report(str(case.folder), calls, args.seconds)
    # CPU:2 shares an XLA device with CPU:0, so that pair cannot be a mesh.
    steps = {"sharded": parallel_step(DEVICES), "threads": parallel_step(["cpu:0", "cpu:2"])}
    report("parallel training step", steps, args.seconds)


if __name__ == "__main__":
    main()
