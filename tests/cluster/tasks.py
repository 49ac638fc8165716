"""The cluster that the tests share. As in TensorFlow's own tests, the client is task 0."""

import os
import time

import numpy as np
import psutil
import pytest

import tf2jax

# Ray and its workers are slow to start, so one pytest process runs all the tests that use them.
SHARES_RAY = pytest.mark.xdist_group("cluster")

ADDRESSES = ["localhost:7100", "localhost:7101", "localhost:7102"]
T0, T1, T2 = (f"/job:worker/replica:0/task:{index}" for index in range(3))
CPU0, CPU1, CPU2 = (f"{task}/device:CPU:0" for task in (T0, T1, T2))
M = np.float32([[1, 2], [3, 4]])
SQUARED = [[7, 10], [15, 22]]
LARGE = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)  # too large to travel with a reply


def server_def(tasks=ADDRESSES, job="worker", index=0, **config):
    fields = {"cluster": {job: tasks}, "job_name": job, "task_index": index}
    return {**fields, "default_session_config": config}


def read(context, variable):
    return context.ops.ReadVariableOp(variable, dtype=tf2jax.float32).numpy().tolist()


def eventually(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Gate:
    """A named pipe. An op that reads it stays in mid-call until the test lets it go."""

    def __init__(self, folder):
        self.path = str(folder / "gate")
        os.mkfifo(self.path)

    def read_on(self, context, device):
        return context.ops.ReadFile(self.path.encode(), device=device)

    def entered(self):
        """Returns once the op has begun; closing the file ends it."""
        return open(self.path, "wb")
