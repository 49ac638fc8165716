"""Trains a small network with one parameter server and two workers, of which one crashes midway.

It needs the `cluster` extra, and no set-up: with no RAY_ADDRESS, all tasks run on this machine.
"""

import os
import signal

import numpy as np

import tf2jax

CLUSTER = {
    "chief": ["localhost:7000"],
    "ps": ["localhost:7001"],
    "worker": ["localhost:7002", "localhost:7003"],
}
SERVER_DEF = {"cluster": CLUSTER, "job_name": "chief"}
PS, WORKERS = "/job:ps/task:0", ["/job:worker/task:0", "/job:worker/task:1"]
STEPS, CRASH_AT, RATE = 200, 80, 0.1


@tf2jax.function
def loss_and_gradients(context, x, y, weights):
    ops = context.ops
    with tf2jax.GradientTape(context) as tape:
        for weight in weights:
            tape.watch(weight)
        hidden = ops.Tanh(ops.MatMul(x, weights[0]) + weights[1])
        loss = ops.Mean(ops.Square(ops.MatMul(hidden, weights[2]) - y), [0, 1])
    return loss, tape.gradient(loss, weights)


def place_data(context, worker):
    """Each worker keeps its own examples of the function to learn."""
    x = np.random.default_rng(WORKERS.index(worker)).uniform(-1, 1, (4096, 2)).astype(np.float32)
    y = np.sin(2 * x[:, :1]) + x[:, 1:] / 2
    return [context.constant(array, device=worker) for array in (x, y)]


def train_step(context, variables, data):
    """The calls return at once, so the workers compute side by side."""
    weights = [context.ops.ReadVariableOp(each, dtype=tf2jax.float32) for each in variables]
    function = loss_and_gradients.get_function(context, *data[WORKERS[0]], weights)
    results = [context.execute(function.name, data[x] + weights, device=x) for x in WORKERS]
    for _, *gradients in results:
        for variable, gradient in zip(variables, gradients, strict=True):
            context.ops.ResourceApplyGradientDescent(variable, RATE / len(WORKERS), gradient)
    context.async_wait()
    return np.mean([float(loss) for loss, *_ in results])


def main() -> None:
    tf2jax.cluster.start_job(CLUSTER, "ps")
    servers = dict(zip(WORKERS, tf2jax.cluster.start_job(CLUSTER, "worker"), strict=True))
    context = tf2jax.Context(is_async=True)
    context.set_server_def(SERVER_DEF)

    random = np.random.default_rng(0)
    starts = random.normal(0, 1, (2, 8)), np.zeros(8), random.normal(0, 0.1, (8, 1))
    variables = [context.variable(start.astype(np.float32), device=PS) for start in starts]
    data = {worker: place_data(context, worker) for worker in WORKERS}

    losses, replaced = [], []
    for step in range(STEPS + 1):
        if step == CRASH_AT:
            os.kill(servers[WORKERS[1]].pid, signal.SIGKILL)
        try:
            losses.append(train_step(context, variables, data))
        except tf2jax.UnavailableError:
            context.executor.clear_error()
            lost = [worker for worker in WORKERS if not context.check_alive(worker)]
            for worker in lost:
                print(f"step {step}: {worker} has died, so it is replaced")
                servers[worker].start()
            context.update_server_def(SERVER_DEF)  # The parameter server keeps its variables.
            data |= {worker: place_data(context, worker) for worker in lost}
            replaced += lost
        if step % 50 == 0:
            print(f"step {step}: loss {losses[-1]:.4f}")
    assert replaced == [WORKERS[1]] and losses[-1] < losses[0] / 20


if __name__ == "__main__":
    main()
