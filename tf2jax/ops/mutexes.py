"""The ops of `tf.CriticalSection`.

Taking a lock counts as a write to a resource, and runs that write already exclude one another.
"""

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.registry import host_rule
from tf2jax.ops.rules import Effect


class Mutex:
    """It stands for its lock too."""


@host_rule("MutexV2", effect=Effect.NONE, ignores=("container", "shared_name"))
def mutex() -> Mutex:
    return Mutex()


@host_rule("MutexLock", "ConsumeMutexLock")
def lock(handle: object) -> Mutex:
    if not isinstance(handle, Mutex):
        raise InvalidArgumentError(f"expected a mutex or its lock, not {handle!r}")
    return handle
