#!/usr/bin/env bash
# Installs the built wheel and the last commit, each into a new environment outside the checkout,
# and runs the example model there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$(cd "$checkout" && uv python find)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

uv build --quiet --wheel --python "$python" --out-dir "$scratch" "$checkout"
cp -r "$checkout/examples/digits" "$scratch"
cd "$scratch"
for source in "$scratch"/*.whl "git+file://$checkout"; do
    uv venv --quiet --clear --python "$python" environment
    uv pip install --quiet --python environment "$source"
    environment/bin/tf2jax run digits/digits.pb --input images=digits/images.npy --output out.npz
done
