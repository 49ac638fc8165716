"""Memory for the CPU's weights, which every call reads from end to end.

NumPy asks Linux to back its large arrays with huge pages, which makes such reading about a tenth
faster. XLA does not, but it adopts memory that is aligned, so weights are cut from large arrays.
"""

import threading

import numpy as np

_PAGE = 2 << 20
_CHUNK = 4 * _PAGE
_ALIGNMENT = 64
_LEAST_BYTES = 1 << 17


class HugePages:
    """A chunk is freed when the last array in it is."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)
        self._lock = threading.Lock()

    def copy(self, array: np.ndarray) -> np.ndarray:
        """A small array comes back as it is."""
        size = array.nbytes
        if size < _LEAST_BYTES:
            return array
        with self._lock:
            if size > _CHUNK // 2:
                space = _allocate(size)
            else:
                space = self._free if size <= len(self._free) else _allocate(_CHUNK)
                self._free = space[size + -size % _ALIGNMENT :]
        copy = space[:size].view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy


def _allocate(size: int) -> np.ndarray:
    memory = np.empty(size + _PAGE, np.uint8)
    start = -memory.ctypes.data % _PAGE
    return memory[start : start + size]
