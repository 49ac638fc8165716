"""Times remote calls beside TensorFlow's gRPC cluster, and batch inference on one and two cores.

`calls` needs TensorFlow, whose servers listen on every interface and ask for no token. So it runs
in a network namespace that has only loopback, which takes Linux's `unshare` and `ip`.
The exit status is 1 if a result is wrong or `churn` finds a leak.
"""

import argparse
import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

import tf2jax
from bench import zoo
from bench.cases import Case
from bench.cluster_engines import CLUSTER, ENGINES, FAR, NEAR, SERVER_DEF

_PARTS = "calls", "batch", "churn"
_MODELS = "mobilenet_v2", "resnet50"
_CHAIN = 2000
_IN_LOOPBACK_ONLY = "unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"'
_ONE_CORE = """import os, psutil
for thread in psutil.Process().threads():
    os.sched_setaffinity(thread.id, [min(os.sched_getaffinity(0))])
"""


def model_case(name: str) -> Case:
    if not (zoo.case_folder(name, 1) / "case.json").exists():
        zoo.build(name)
    return Case.read(zoo.case_folder(name, 1))


def seconds_a_call(call: Callable[..., Any], seconds: float, prepare: Any = tuple) -> float:
    """The median, after three calls that do not count. `prepare` gives fresh arguments."""
    samples: list[float] = []
    while len(samples) < 8 or sum(samples[3:]) < seconds:
        arguments = prepare()
        started = time.perf_counter()
        call(*arguments)
        samples.append(time.perf_counter() - started)
    return median(samples[3:])


def measure_calls(engine: Any, seconds: float, models: list[str]) -> dict[str, float]:
    one = engine.add(np.ones((8, 8), np.float32), 0.0, NEAR)

    def chain() -> None:
        x = one
        with engine.asynchronously():
            for _ in range(_CHAIN):
                x = engine.add(x, one, NEAR)
        assert x.numpy()[0, 0] == _CHAIN + 1

    times = {
        "add and read the result": seconds_a_call(
            lambda: engine.add(one, one, NEAR).numpy(), seconds
        ),
        "add, pipelined": seconds_a_call(chain, seconds) / _CHAIN,
    }
    for name, source, target in ("to", None, NEAR), ("between", NEAR, FAR), ("from", NEAR, None):

        def fresh(source: str | None = source) -> list[Any]:
            """TensorFlow remembers where it has copied a tensor."""
            tensor = engine.fill(25_000_000, source)
            engine.last(tensor, source)
            return [tensor]

        def copy(tensor: Any, target: str | None = target) -> None:
            assert engine.last(tensor, target) == 3

        label = f"100 MB {name} {'two workers' if name == 'between' else 'a worker'}"
        times[label] = seconds_a_call(copy, seconds / 4, fresh)
    for name in models:
        case = model_case(name)
        call, feeds = engine.model(case, NEAR), list(case.feeds().values())
        times[f"{name}, one image"] = seconds_a_call(call, seconds, lambda feeds=feeds: feeds)
        assert case.check(dict(zip(case.outputs, call(*feeds), strict=True)))[1], name
    return times


def calls(args: argparse.Namespace) -> bool:
    times = {}
    for engine in ENGINES:
        command = [sys.executable, "-m", "bench.cluster", f"--engine={engine}"]
        command += [f"--seconds={args.seconds}", "--models", *args.models]
        run = subprocess.run([*_IN_LOOPBACK_ONLY, "sh", *command], capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"bench: {engine} failed:\n{run.stderr[-2000:]}")
        times[engine] = json.loads(run.stdout.splitlines()[-1])
    print(f"{'ms a call':30}{'tf2jax':>10}{'TensorFlow':>12}{'speed-up':>10}")
    for name, ours in times["tf2jax"].items():
        theirs = times["tensorflow"][name]
        print(f"  {name:28}{ours * 1e3:10.3f}{theirs * 1e3:12.3f}{theirs / ours:9.2f}x")
    return True


def batch(args: argparse.Namespace) -> bool:
    case, rates, is_right = model_case("resnet50"), [], True
    [image], [output] = case.feeds().values(), case.outputs
    with tempfile.TemporaryDirectory() as scratch:
        inputs, one_core = Path(scratch, "in"), Path(scratch, "one_core.py")
        inputs.mkdir()
        one_core.write_text(_ONE_CORE)
        for number in range(args.files):
            np.save(inputs / f"{number}.npy", image)
        tf2jax.cluster.connect()
        print(f"{'resnet50, a file an image':30}{'files/s':>10}{'s in all':>12}")
        for workers in 1, 2:
            moments: list[float] = []
            report = tf2jax.run_batch(
                case.model,
                inputs,
                outputs := Path(scratch, f"out{workers}"),
                workers=workers,
                fetches=[output],
                libraries=[one_core],
                on_progress=lambda _, moments=moments: moments.append(time.perf_counter()),
            )
            steady = moments[len(moments) // 4 :]  # once every worker has loaded and compiled
            rates.append((len(steady) - 1) / (steady[-1] - steady[0]))
            name = f"{workers} one-core worker{'s' * (workers > 1)}"
            print(f"  {name:28}{rates[-1]:10.1f}{moments[-1] - moments[0]:12.1f}")
            is_right &= len(report.done) == args.files
            is_right &= all(case.check(np.load(path))[1] for path in outputs.glob("*.npz"))
    print(f"  {'two against one':28}{rates[1] / rates[0]:9.2f}x" + "  WRONG" * (not is_right))
    return is_right


def churn(args: argparse.Namespace) -> bool:
    """Kills a worker under a chain of calls, and replaces it, round after round."""
    keeper, victim = tf2jax.cluster.start_job(CLUSTER, "worker")
    context = tf2jax.Context(is_async=True)
    context.set_server_def(SERVER_DEF)
    ops, counter = context.ops, context.variable(0.0, device=NEAR)
    slowest, readings = 0.0, []
    for number in range(1, args.rounds + 1):
        x = ops.Fill([1024, 1024], 1 / 1024, device=FAR)
        ops.AssignAddVariableOp(counter, ops.Sum(x, [0, 1], device=NEAR) / 1024)
        context.async_wait()
        for _ in range(500):
            x = ops.MatMul(x, x, device=FAR)
        time.sleep(0.05)
        psutil.Process(victim.pid).kill()
        killed = time.perf_counter()
        with contextlib.suppress(tf2jax.UnavailableError):
            context.async_wait()
            sys.exit("bench: the calls on a dead worker did not fail")
        slowest = max(slowest, time.perf_counter() - killed)
        victim.start()
        context.update_server_def(SERVER_DEF)
        del x
        if number in (max(args.rounds // 5, 1), args.rounds):
            readings.append(_footprint(keeper))
    print(f"{'killing and replacing':30}{'early':>10}{'at the end':>12}")
    leaks = []
    for name, early in readings[0].items():
        late = readings[-1][name]
        leaks.append(late > (early * 1.1 + 4 if name.startswith(("MB", "files")) else early + 1))
        print(f"  {name:28}{early:10.0f}{late:12.0f}" + "  LEAK" * leaks[-1])
    print(f"  {args.rounds} rounds; UNAVAILABLE came within {slowest * 1e3:.0f} ms")
    return not any(leaks) and float(ops.ReadVariableOp(counter, dtype=np.float32)) == args.rounds


def _footprint(keeper: Any) -> dict[str, float]:
    gc.collect()
    time.sleep(2)  # for idle threads to end and dropped tensors to be freed
    client, survivor = psutil.Process(), psutil.Process(keeper.pid)
    family = client.children(recursive=True)
    groups = {"client": [client], "survivor": [survivor]}
    groups["Ray"] = [each for each in family if each.name() in ("gcs_server", "raylet")]
    reading = {"processes": len(family), "tensors, survivor": keeper.statistics()["tensors"]}
    for name, processes in groups.items():
        memory = [each.memory_info() for each in processes]
        reading[f"MB, {name}"] = sum(each.rss - each.shared for each in memory) / 1e6
        reading[f"files, {name}"] = sum(each.num_fds() for each in processes)
    return reading | {"threads, client": client.num_threads()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.cluster", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each kind of call")
    parser.add_argument("--models", nargs="*", choices=_MODELS, default=_MODELS)
    parser.add_argument("--files", type=int, default=300, help="for batch")
    parser.add_argument("--rounds", type=int, default=50, help="for churn")
    parser.add_argument("--engine", choices=ENGINES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)
    if args.engine:
        with ENGINES[args.engine]() as engine:
            print(json.dumps(measure_calls(engine, args.seconds, args.models)))
        return 0
    parts = {"calls": calls, "batch": batch, "churn": churn}
    return int(not all([parts[name](args) for name in args.only]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
