"""Every form of pooling, against NumPy's reductions over a strided view."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.kernels.test_convolution import compiled
from tests.ops.dsl import normal
from tf2jax_kernels.pooling import average_pool, max_pool
from tf2jax_kernels.windows import Window, overlap_add, patches

POOLS = {
    "joint": ((2, 7, 8, 3), Window((3, 2), (2, 1), (1, 1), ((1, 1), (0, 1)))),
    "by_axis": ((1, 9, 9, 2), Window((6, 5), (1, 2), (1, 1), ((2, 3), (2, 2)))),
    "global": ((2, 7, 5, 3), Window((6, 1), (6, 2), (1, 1), ((0, 0), (0, 0)))),
    "long": ((1, 90, 2, 2), Window((70, 1), (7, 1), (1, 1), ((3, 4), (0, 0)))),
}


@pytest.mark.parametrize("platform", ["numpy", "cpu", "gpu"])
@pytest.mark.parametrize("name", POOLS)
def test_pools_and_patches(name, platform):
    shape, window = POOLS[name]
    x = normal(*shape)
    padded = np.pad(x, [(0, 0), *window.padding, (0, 0)], constant_values=np.nan)
    view = sliding_window_view(padded, window.sizes, (1, 2))
    view = view[:, :: window.strides[0], :: window.strides[1]]

    def pools(x):
        pieces = patches(x, window)
        summed = overlap_add(pieces, window, shape)
        return max_pool(x, window, -9), average_pool(x, window), pieces, summed

    maxima, means, pieces, summed = (pools if platform == "numpy" else compiled(pools, platform))(x)
    np.testing.assert_array_equal(maxima, np.nanmax(view, (-1, -2)))
    np.testing.assert_allclose(means, np.nanmean(view, (-1, -2)), atol=1e-6)
    want = np.nan_to_num(view).reshape(*view.shape[:4], -1).swapaxes(-1, -2)
    np.testing.assert_array_equal(pieces, want)
    assert np.vdot(summed, x) == pytest.approx(np.vdot(want, want), rel=1e-5)
