#!/usr/bin/env bash
# Runs the tests on an NVIDIA GPU, then checks and times the benchmark's models there.
# Arguments go to bench.gpu, such as the names of models.
set -euo pipefail
cd "$(dirname "$0")/.."

export XLA_PYTHON_CLIENT_PREALLOCATE=false  # The test processes share the card.
run() { uv run --extra cuda "$@"; }
run python -c 'import jax; print(jax.devices("gpu"))'
run pytest -n 4
run python -m bench.gpu --prepare "$@"
run python -m bench.gpu "$@"
