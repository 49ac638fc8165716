"""Two network namespaces, joined by a cable and to nothing else, stand for two machines."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cluster.tasks import SHARES_RAY

pytestmark = SHARES_RAY

HOSTS = "10.99.0.1", "10.99.0.2"
NODE = "import sys; from tf2jax.cluster.node import keep_node; keep_node(*sys.argv[1:])"
CLIENT = f"""
import json, os, subprocess, numpy as np, psutil, tf2jax, tf2jax.cluster.actors

cluster = {{"client": ["{HOSTS[0]}:1"], "worker": ["{HOSTS[0]}:2", "{HOSTS[1]}:2"]}}
servers = tf2jax.cluster.start_job(cluster, "worker")
context = tf2jax.Context()
context.set_server_def({{"cluster": cluster, "job_name": "client"}})
near, far = "/job:worker/task:0", "/job:worker/task:1"
x = context.ops.Fill([1 << 20], 3.0, device=near)
y = context.ops.Square(x, device=far)
report = {{
    "total": float(context.ops.Sum(y, 0, device=near)),
    "traffic": min(psutil.net_io_counters(pernic=True)["cable"][:2]),
    "networks": len({{os.readlink(f"/proc/{{server.pid}}/ns/net") for server in servers}}),
}}
tf2jax.cluster.actors.SILENCE_SECONDS = 1
subprocess.run(["ip", "link", "set", "cable", "down"], check=True)
try:
    context.ops.Neg(y, device=far)
except tf2jax.Error as error:
    report["when cut off"] = error.code.name
subprocess.run(["ip", "link", "set", "cable", "up"], check=True)
tf2jax.cluster.actors.SILENCE_SECONDS = 120
context.update_server_def({{"cluster": cluster, "job_name": "client"}})
report["afterwards"] = float(context.ops.Max(y, 0, device=far))
print(json.dumps(report))
"""


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True, text=True)


@pytest.fixture
def networks():
    if not shutil.which("ip"):
        pytest.skip("making network namespaces needs the ip command of iproute2")
    names = [f"tf2jax-{os.getpid()}-{side}" for side in "ab"]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            peer = "peer", "name", "cable", "netns", names[1]
            ip("-n", names[0], "link", "add", "cable", "type", "veth", *peer)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine does not allow network namespaces: {error.stderr}")
        for name, host in zip(names, HOSTS, strict=True):
            ip("-n", name, "address", "add", f"{host}/30", "dev", "cable")
            for link in "lo", "cable":
                ip("-n", name, "link", "set", link, "up")
        yield names


def test_tasks_run_on_the_hosts_that_the_cluster_names(networks):
    from tf2jax.cluster.connection import private_settings

    environment = os.environ | private_settings()

    def python_in(network, code):
        return ["ip", "netns", "exec", network, sys.executable, "-c", code]

    with contextlib.ExitStack() as stack:
        head = []
        for network, host in zip(networks, HOSTS, strict=True):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [*python_in(network, NODE), host, *head]
            node = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            head = [node.stdout.readline().strip()]
        environment["RAY_ADDRESS"] = head[0]
        output = subprocess.check_output(python_in(networks[0], CLIENT), env=environment)
    report = json.loads(output)
    assert report.pop("traffic") > 4 << 20
    assert report == {
        "total": 9 << 20,
        "networks": 2,
        "when cut off": "UNAVAILABLE",
        "afterwards": 9,
    }
