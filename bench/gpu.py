"""Checks and times the models on a GPU, with neither TensorFlow nor a network.

It needs bench/.cache/weightless, which `python -m bench --build-only` writes on any machine. Errors
are against tf2jax on the CPU; the exit status is 1 if one exceeds 1e-4 at the highest precision.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench import weightless, zoo
from bench.cases import TOLERANCE, Case, relative_error
from bench.engines import ours
from bench.worker import time_calls, warm_up
from tf2jax.errors import Error
from tf2jax_kernels.target import PRECISIONS


def measure(name: str, case: Case, args: argparse.Namespace) -> bool:
    """Prints a line for each precision and batch size; returns whether the model passed."""
    single = case.feeds()
    reference = ours(case, "cpu", "highest")(single)
    passed = True
    for precision in args.precisions:
        run = ours(case, args.device, precision)
        for batch in args.batches or (1, zoo.MODELS[name].large_batch):
            feeds, expected = (
                {key: np.repeat(value, batch, 0) for key, value in arrays.items()}
                for arrays in (single, reference)
            )
            started = time.perf_counter()
            outputs = run(feeds)
            first_call = time.perf_counter() - started
            warm_up(partial(run, feeds))
            milliseconds = 1e3 * median(time_calls(partial(run, feeds), args.seconds))
            # The last call counts too, as the first may have come before the compile.
            error = max(relative_error(got, expected) for got in (outputs, run(feeds)))
            is_wrong = not error <= (TOLERANCE if precision == "highest" else np.finfo(float).max)
            passed &= not is_wrong
            print(
                f"{name:16}{precision:10}{batch:6}{milliseconds:10.3f}{error:9.0e}"
                f"{first_call:10.2f} s" + "  WRONG" * is_wrong,
                flush=True,
            )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", choices=zoo.MODELS, help="default: all")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS[:3])
    parser.add_argument("--batches", nargs="+", type=int, help="default: 1 and a large one")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each for")
    args = parser.parse_args()
    names = args.models or list(zoo.MODELS)
    if missing := [name for name in names if not (weightless.FOLDER / name).exists()]:
        parser.error(f"first run: python -m bench --build-only {' '.join(missing)}")
    print(f"{'model':16}{'precision':10}{'batch':>6}{'ms':>10}{'error':>9}{'first call':>12}")
    passed = True
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            weightless.restore(weightless.FOLDER / name, Path(folder, name))
            try:
                passed &= measure(name, Case.read(Path(folder, name, "batch1")), args)
            except Error as error:
                print(f"{name:16}cannot run: {error}")
                passed = False
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
