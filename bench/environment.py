"""The peers' own Python environment: DeepMind's tf2jax has our import name."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable

from bench.cases import CACHE, ROOT

_PEERS = [
    "tensorflow==2.22.1",
    "numpy<2.6",  # TensorFlow 2.22.1 does not import with NumPy 2.6.
    "tf2jax<1",
    "openvino",
    "tf-keras",
    "transformers==4.57.*",
]


def peers_python() -> str:
    """The interpreter of the peers' environment, which is created on first use."""
    folder = CACHE / "peers"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != _PEERS:
        if shutil.which("uv") is None:
            sys.exit("bench: install uv to create the peers' environment, or pass --peers-python")
        # From inside the checkout, uv would read our project's settings.
        uv = ["uv", "--directory", folder.anchor]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *_PEERS], check=True)
        installed.write_text("\n".join(_PEERS))
    return str(python)


def call_in(
    python: str, function: Callable[..., None], *arguments: str
) -> tuple[list[str], dict[str, str]]:
    """The command and environment variables that call a function of `bench` in `python`."""
    # The checkout goes last on the path, so that an installed tf2jax is found first.
    program = (
        f"import sys; sys.path.append({str(ROOT)!r}); "
        f"from {function.__module__} import {function.__name__} as call; call(*sys.argv[1:])"
    )
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Installed packages have their bytecode.
    if python != sys.executable:
        variables.pop("PYTHONPATH", None)
    return [python, "-P", "-c", program, *arguments], variables
