"""Arrays that nobody can change any more, so that a variable may keep them without a copy.

A read-only flag proves nothing: its owner can clear it, or write through another view.
"""

import numpy as np


class _Seal:
    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.__array_interface__ = data.__array_interface__ | {"data": (data.ctypes.data, True)}


def seal(array: np.ndarray) -> np.ndarray:
    """The same memory, for good. The caller must hold the only reference to it, and drop that."""
    if array.dtype.hasobject or not array.size:
        return array
    sealed = np.asarray(_Seal(array.ravel().view(np.uint8)))
    return sealed.view(array.dtype).reshape(array.shape)


def is_sealed(array: np.ndarray) -> bool:
    """A part of a sealed array does not count, as it would keep the rest alive."""
    owner = getattr(array.base, "base", None)
    return type(owner) is _Seal and array.flags.c_contiguous and array.nbytes == owner.data.nbytes
