"""Feeds the parsers damaged inputs for a while: `python -m bench.fuzz --seconds 1200`.

It prints each distinct foreign exception with its seed, and dumps the stack on a crash or a hang.
"""

import argparse
import faulthandler
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest import mock

from tests.safety.mutations import TARGETS, is_accepted
from tf2jax.runtime.region import Region

HANG_SECONDS = 30


def fuzz(name: str, seconds: float, first_seed: int) -> int:
    """The number of distinct faults."""
    faults, accepted, seed = set(), 0, first_seed
    with tempfile.TemporaryDirectory() as folder:
        attempt = TARGETS[name](Path(folder))
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                accepted += is_accepted(attempt, seed)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                if (fault := (type(error), frame.filename, frame.lineno)) not in faults:
                    faults.add(fault)
                    traceback.print_exception(error, limit=-3, chain=False)
            seed += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{name}: {seed - first_seed} inputs, {accepted} accepted, {len(faults)} faults")
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--seconds", type=float, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    args = parser.parse_args()
    faulthandler.enable()
    # Compiling would take nearly all the time, and it is the parsers that are on trial.
    with mock.patch.object(Region, "_runner_for", lambda *_: None):
        faults = sum(fuzz(name, args.seconds, args.seed) for name in args.target or TARGETS)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
