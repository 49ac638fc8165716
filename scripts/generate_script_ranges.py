# /// script
# dependencies = ["numpy", "pyicu-wheels==2.15.2"]
# ///
"""Regenerates UnicodeScript's table from ICU 77, which agrees with TensorFlow 2.22's copy.

The table is 14 KB, where ICU itself would be a dependency of 50 MB.
"""

import sys
from pathlib import Path

import icu
import numpy as np

TARGET = Path(__file__).parents[1] / "tf2jax/ops/text/script_ranges.npy"
INVALID = -1


def main() -> None:
    codes = [icu.Script.getScript(point).getScriptCode() for point in range(sys.maxunicode + 1)]
    scripts = np.array([*codes, INVALID])
    starts = np.flatnonzero(np.diff(scripts, prepend=INVALID))
    np.save(TARGET, np.array([starts, scripts[starts]], "<i4"))


if __name__ == "__main__":
    main()
