"""Measures start-up, peak memory and streams of changing shapes, beside TensorFlow.

Every figure comes from a new process. TensorFlow's is the better of its Session and tf.function.
The exit status is 1 if tf2jax fails or its answers differ.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import streams, zoo
from bench.cases import CACHE, ROOT, TOLERANCE, Case, relative_error
from bench.engines import BASELINES, OURS
from bench.environment import call_in, peers_python
from bench.worker import Worker


class Measurements:
    def __init__(self, args: argparse.Namespace, scratch: str) -> None:
        self._args, self._scratch = args, scratch
        self._peers = args.peers_python or peers_python()

    def start(self) -> None:
        name, rounds = "mobilenet_v2", []
        for _ in range(self._args.rounds):
            self._empty_cache()
            engines = [OURS, OURS, *BASELINES]
            rounds.append([self._first_result(engine, name).first_result for engine in engines])
        cold, warm, *peers = np.min(rounds, axis=0)
        _show(f"{name}: first result, empty cache", cold, min(peers), "s")
        _show(f"{name}: first result, warm cache", warm, min(peers), "s")

    def memory(self) -> None:
        self._empty_cache()
        ours, *peers = [self._first_result(e, "bert_base").peak_bytes for e in (OURS, *BASELINES)]
        _show("bert_base: peak memory", ours / 1e9, min(peers) / 1e9, "GB")

    def lengths(self) -> None:
        folders = {name: streams.transformer_folder(name) for name in streams.TRANSFORMERS}
        if not all((folder / "case.json").exists() for folder in folders.values()):
            self._call(self._peers, streams.build_transformers)
        for name, folder in folders.items():
            self._empty_cache()
            seconds, answers = {}, {}
            for engine in OURS, *BASELINES:
                path = os.path.join(self._scratch, "answers.npy")
                report = self._report(engine, streams.answer_sentences, str(folder), path)
                seconds[engine], answers[engine] = report["wall"], {"y": np.load(path)}
            label = f"{name}: {streams.REQUESTS} lengths, empty cache"
            _show(label, seconds.pop(OURS), min(seconds.values()), "s")
            if (error := relative_error(answers[OURS], answers[BASELINES[0]])) > TOLERANCE:
                sys.exit(f"bench: the answers differ from TensorFlow's by {error:.1e}")

    def faces(self) -> None:
        folder = self._args.cases / "mtcnn_faces"
        if not folder.exists():
            print(f"There is no {folder}")
            return
        self._empty_cache()
        ours, peer = (
            self._report(engine, streams.detect_faces, str(folder.resolve()))
            for engine in (OURS, BASELINES[0])
        )
        for which, half, theirs in zip(("first", "last"), ours, peer, strict=True):
            label = f"mtcnn_faces: {which} {streams.IMAGES // 2} images"
            note = f"  {half['compiles']} compiles, peak {half['peak'] / 1e9:.2f} GB"
            _show(label, half["wall"], theirs["wall"], "s", note)

    def _empty_cache(self) -> None:
        os.environ["TF2JAX_CACHE_DIR"] = tempfile.mkdtemp(dir=self._scratch)

    def _python(self, engine: str) -> str:
        return sys.executable if engine == OURS else self._peers

    def _first_result(self, engine: str, name: str) -> Worker:
        folder = zoo.case_folder(name, 1)
        if not (folder / "case.json").exists():
            self._call(self._peers, zoo.build, name)
        worker = Worker(self._python(engine), engine, name, Case.read(folder))
        worker.close()
        if not worker.is_close:
            sys.exit(f"bench: {engine} failed on {name}: {worker.failure or 'a wrong answer'}")
        return worker

    def _report(self, engine: str, function: Callable[..., None], *arguments: str) -> Any:
        output = self._call(self._python(engine), function, engine, *arguments)
        return json.loads(output.splitlines()[-1])

    def _call(self, python: str, function: Callable[..., None], *arguments: str) -> str:
        command, variables = call_in(python, function, *arguments)
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}\nbench: {function.__name__}{arguments} failed")
        return done.stdout


def _show(label: str, ours: float, theirs: float, unit: str, note: str = "") -> None:
    figures = f"{ours:7.2f} {unit:2}{theirs:9.2f} {unit:2}{theirs / ours:7.2f}x"
    print(f"{label:42}{figures}{note}", flush=True)


def main() -> None:
    parts = ["start", "memory", "lengths", "faces"]
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cases", type=Path, default=ROOT.parent / "shared" / "cases" / "models")
    parser.add_argument("--peers-python", help="an existing environment's interpreter")
    parser.add_argument("--rounds", type=int, default=3, help="starts; the fastest one counts")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    # Both sides get compiled bytecode, as after `pip install`; the first round writes it.
    os.environ["PYTHONPYCACHEPREFIX"] = str(CACHE / "bytecode")
    for name in "PYTHONDONTWRITEBYTECODE", "TF2JAX_CACHE", "TF2JAX_CACHE_MB":
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        measurements = Measurements(args, scratch)
        print(f"{'':42}{OURS:>10}{'TensorFlow':>12}{'ratio':>8}")
        for part in args.only:
            getattr(measurements, part)()


if __name__ == "__main__":
    main()
