import numpy as np

from tf2jax.runtime.huge_pages import HugePages


def test_copies_are_aligned_and_apart():
    pages, random = HugePages(), np.random.default_rng(0)
    arrays = [random.random((size, 3)).T for size in [50_001, 7_001, 400_001, *[150_001] * 4]]
    copies = [pages.copy(array) for array in arrays]
    for array, copy in zip(arrays, copies, strict=True):
        assert np.array_equal(array, copy)
        assert copy.flags.c_contiguous
        assert copy.ctypes.data % 64 == 0


def test_a_small_array_is_not_copied():
    array = np.ones(100)
    assert HugePages().copy(array) is array
