# /// script
# requires-python = ">=3.12,<3.14"
# dependencies = ["grpcio-tools==1.73.1"]
# ///
"""Regenerates the Python code for protos/: `uv run scripts/generate_protos.py`.

Generated code refuses a runtime older than its generator, so the generator is pinned to the oldest
protobuf that the project supports.
"""

import subprocess
import sys
from pathlib import Path

PROTOS = Path(__file__).resolve().parent.parent / "protos"


def main() -> None:
    sources = sorted(str(path.relative_to(PROTOS)) for path in PROTOS.glob("*/*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run(
        [*protoc, "--proto_path=.", "--python_out=.", "--pyi_out=.", *sources],
        cwd=PROTOS,
        check=True,
    )


if __name__ == "__main__":
    main()
