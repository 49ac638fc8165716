"""Compares results with reference values, at one tolerance per dtype."""

import numpy as np

TOLERANCES = {  # (rtol, atol); every other dtype compares exactly
    "float16": (1e-2, 1e-2),
    "bfloat16": (4e-2, 4e-2),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float64": (1e-7, 1e-9),
    "complex128": (1e-7, 1e-9),
}


def assert_same(got, want, label=""):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if want.dtype.name not in TOLERANCES:
        assert got.tolist() == want.tolist() or got.tobytes() == want.tobytes(), (label, got, want)
        return
    rtol, atol = TOLERANCES[want.dtype.name]
    got, want = (
        x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (got, want)
    )
    finite = np.abs(want[np.isfinite(want)])
    # A sum that cancels is only as exact as its terms.
    scale = max(1.0, np.quantile(finite, 0.5, method="lower")) if finite.size else 1.0
    np.testing.assert_allclose(got, want, rtol, atol * scale, err_msg=label)
