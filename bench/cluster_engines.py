"""A client and two workers, of tf2jax or of TensorFlow. A device of None is the client's."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tf2jax
from bench.cases import Case

CLUSTER = {"client": ["localhost:7300"], "worker": ["localhost:7301", "localhost:7302"]}
SERVER_DEF = {"cluster": CLUSTER, "job_name": "client"}
NEAR, FAR = (f"/job:worker/replica:0/task:{index}/device:CPU:0" for index in range(2))
_HOME = "/job:client/replica:0/task:0/device:CPU:0"
_TENSORFLOW_SERVER = f"""
import sys, tensorflow as tf
server = tf.distribute.Server({CLUSTER}, "worker", int(sys.argv[1]))
print(flush=True)
sys.stdin.read()
"""

type ModelCall = Callable[..., list[np.ndarray]]


class Ours(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        tf2jax.cluster.start_job(CLUSTER, "worker")
        self._context = tf2jax.Context("CPU")
        self._context.set_server_def(SERVER_DEF)
        self._ops, self._pipeline = self._context.ops, tf2jax.Executor(is_async=True)

    @contextlib.contextmanager
    def asynchronously(self) -> Iterator[None]:
        usual, self._context.executor = self._context.executor, self._pipeline
        yield
        self._context.async_wait()
        self._context.executor = usual

    def add(self, x: Any, y: Any, device: str) -> Any:
        return self._ops.AddV2(x, y, device=device)

    def fill(self, size: int, device: str | None) -> Any:
        """Fill alone would give a view of one number."""
        return self._ops.Neg(self._ops.Fill([size], -3.0, device=device), device=device)

    def last(self, x: Any, device: str | None) -> float:
        return float(self._ops.GatherV2(x, 24_999_999, 0, device=device))

    def model(self, case: Case, device: str) -> ModelCall:
        name = case.folder.parent.name
        graph = tf2jax.load(case.model).graph
        self._context.add_function(graph.to_function(name, case.inputs, case.outputs))
        return lambda *x: [y.numpy() for y in self._context.execute(name, x, device=device)]


class Theirs(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        os.environ.update(CUDA_VISIBLE_DEVICES="", TF_CPP_MIN_LOG_LEVEL="3")
        command = sys.executable, "-c", _TENSORFLOW_SERVER
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        servers = [self.enter_context(subprocess.Popen([*command, x], **pipes)) for x in "01"]
        import tensorflow as tf

        for server in servers:
            self.callback(server.kill)
            server.stdout.readline()
        tf.config.experimental_connect_to_cluster(
            tf.train.ClusterSpec(CLUSTER), "client", make_master_device_default=False
        )
        self._tf, self._is_scoped = tf, False

    @contextlib.contextmanager
    def asynchronously(self) -> Iterator[None]:
        """Entering a device's scope for each op would cost TensorFlow more than the op."""
        self._is_scoped = True
        with self._tf.experimental.async_scope(), self._tf.device(NEAR):
            yield
        self._is_scoped = False

    def add(self, x: Any, y: Any, device: str) -> Any:
        if self._is_scoped:
            return self._tf.raw_ops.AddV2(x=x, y=y)
        with self._tf.device(device):
            return self._tf.raw_ops.AddV2(x=x, y=y)

    def fill(self, size: int, device: str | None) -> Any:
        with self._tf.device(device or _HOME):
            return self._tf.fill([size], 3.0)

    def last(self, x: Any, device: str | None) -> float:
        with self._tf.device(device or _HOME):
            return float(self._tf.raw_ops.GatherV2(params=x, indices=24_999_999, axis=0))

    def model(self, case: Case, device: str) -> ModelCall:
        tf = self._tf
        graph_def = tf.compat.v1.GraphDef.FromString(Path(case.model).read_bytes())
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
        function = whole.prune(list(case.inputs), list(case.outputs))

        def call(*inputs: np.ndarray) -> list[np.ndarray]:
            with tf.device(_HOME):
                tensors = list(map(tf.constant, inputs))
            with tf.device(device):
                return [y.numpy() for y in function(*tensors)]

        return call


ENGINES = {"tf2jax": Ours, "tensorflow": Theirs}
