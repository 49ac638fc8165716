"""Ray spends 50 µs on each argument that is not bytes, so a small message is pickled whole."""

import pickle
from typing import Any

import numpy as np

_MAX_COPIED_BYTES = 1 << 16


def pack(message: Any) -> Any:
    """Large arrays stay out of the pickle, for Ray to put in shared memory without a copy."""
    large = []

    def is_copied(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= _MAX_COPIED_BYTES:
            return True
        large.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    data = pickle.dumps(message, 5, buffer_callback=is_copied)
    return (data, large) if large else data


def unpack(packed: Any) -> Any:
    data, large = (packed, ()) if isinstance(packed, bytes) else packed
    return pickle.loads(data, buffers=large)
