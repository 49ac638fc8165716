"""Compares random graphs with TensorFlow: compiled, on NumPy, and with the rewrites off.

It needs the oracle dependency group. The exit status is 1 if any graph disagrees.
"""

import argparse
import itertools
import os
import sys
import time
import traceback


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.differential", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="only these graphs")
    parser.add_argument("--first", type=int, default=1000, help="the seed to count up from")
    parser.add_argument("--seconds", type=float, default=360, help="the CPU time to spend")
    args = parser.parse_args()

    # With oneDNN, TensorFlow's own answer for some padded convolutions depends on what is fetched.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3", JAX_PLATFORMS="cpu")
    import tensorflow as tf

    from tests.differential.compare import build, disagreements, run_tensorflow

    compared = refused = failed = 0
    for seed in args.seeds or itertools.count(args.first):
        if time.process_time() > args.seconds:
            break
        try:
            trial = build(seed)
            wanted = run_tensorflow(trial)
        except (tf.errors.OpError, ValueError, TypeError) as error:
            refused += 1
            print(f"seed {seed}: TensorFlow refuses it: {' '.join(str(error).split())[-200:]}")
            continue
        try:
            lines = disagreements(trial, wanted)
        except Exception:
            lines = [traceback.format_exc(limit=-4)]
        compared += 1
        failed += bool(lines)
        for line in lines:
            print(f"seed {seed}: {line}", flush=True)
    print(f"{failed} of {compared} graphs disagree; TensorFlow refused {refused} more")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
