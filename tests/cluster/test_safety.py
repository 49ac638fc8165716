"""What a cluster exposes, contacts and leaves behind."""

import ipaddress
import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.cluster.tasks import SHARES_RAY, eventually, is_gone
from tests.pages import ROOT

pytestmark = SHARES_RAY

# Every Python process under test notes and refuses any contact beyond this machine.
GUARD = """
import sys

def guard(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = args[1] if event == "socket.connect" else args
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
            print(address, file=open({log!r}, "a"), flush=True)
            raise OSError("refused by the test")

sys.addaudithook(guard)
"""
CLIENT = """
import os, signal, sys, tf2jax
before = dict(os.environ), signal.getsignal(signal.SIGTERM)
tf2jax.cluster.start_job({"worker": ["localhost:1"]}, "worker")
print(before == (dict(os.environ), signal.getsignal(signal.SIGTERM)), flush=True)
sys.stdin.read()
"""


def without_ray_settings(**added):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return kept | added


def test_a_private_ray_keeps_to_itself_and_goes_with_a_killed_client(tmp_path):
    home, log = tmp_path / "home", tmp_path / "contacts"
    home.mkdir()
    (tmp_path / "sitecustomize.py").write_text(GUARD.format(log=str(log)))
    (home / "numpy.py").write_text("raise SystemExit('imported from the working folder')")
    with subprocess.Popen(
        [sys.executable, "-P", "-c", CLIENT],
        env=without_ray_settings(HOME=str(home), PYTHONPATH=str(tmp_path)),
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:
        assert client.stdout.readline() == "True\n"
        family = [process := psutil.Process(client.pid), *process.children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        words = [word for process in family for word in process.cmdline()]
        client.kill()
    addresses = {ipaddress.ip_address(x.laddr.ip.removeprefix("::ffff:")) for x in sockets}
    assert addresses and all(address.is_loopback for address in addresses)
    assert not [word for word in words if word.endswith(("dashboard.py", "monitor.py"))]
    [folder] = [word.partition("=")[2] for word in words if word.startswith("--temp_dir=")]
    eventually(lambda: all(map(is_gone, family)))
    assert not Path(folder).exists() and not log.exists()
    assert [path.name for path in home.iterdir()] == ["numpy.py"]


def test_joining_takes_the_token(ray_settings):
    code = """
import tf2jax
try:
    tf2jax.cluster.connect()
except tf2jax.Error as error:
    print(error.code.name)
"""
    environment = os.environ | ray_settings | {"RAY_AUTH_TOKEN": "0" * 64}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split()[-1] == "UNAUTHENTICATED"


def test_a_connection_of_the_users_own_is_kept_and_one_can_follow_another(ray_settings):
    code = """
import os, ray, tf2jax

def square():
    cluster = {"client": ["localhost:1"], "worker": ["localhost:7120"]}
    tf2jax.cluster.start_job(cluster, "worker")
    context = tf2jax.Context(is_async=True)
    context.set_server_def({"cluster": cluster, "job_name": "client"})
    print(float(context.ops.Square(3.0, device="/job:worker")))
    return context

ray.init(log_to_driver=False)
first = square()
try:
    tf2jax.cluster.connect("127.0.0.1:1")
except tf2jax.Error as error:
    print(error.code.name)
tf2jax.cluster.disconnect()
print(ray.is_initialized())
ray.shutdown()
try:
    float(first.ops.Square(3.0, device="/job:worker"))
except tf2jax.Error as error:
    print(error.code.name, ray.is_initialized())
del os.environ["RAY_ADDRESS"]
second = square()
for _ in range(20_000):  # It exits with these in flight.
    second.ops.Square(3.0, device="/job:worker")
"""
    environment = os.environ | ray_settings | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["9.0", "FAILED_PRECONDITION", "True", "UNAVAILABLE", "False", "9.0"]


def test_the_example_converges_past_a_replaced_worker_and_leaves_no_process():
    command = [sys.executable, ROOT / "examples" / "cluster.py"]
    options = {"env": without_ray_settings(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([command[0], "-u", command[1]], **options) as example:
        first = example.stdout.readline()
        family = psutil.Process(example.pid).children(recursive=True)
        lines = example.stdout.read().splitlines()
    assert example.returncode == 0 and len(family) > 5
    assert "is replaced" in lines[1] and len(lines) == 5
    assert float(lines[-1].split()[-1]) < float(first.split()[-1]) / 20
    eventually(lambda: all(map(is_gone, family)))
