"""How large and how long a model may be. docs/limits.md states the same figures."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from tf2jax.errors import DeadlineExceededError, InvalidArgumentError, ResourceExhaustedError

MAX_FILE_BYTES = 4 << 30  # of a file that is read whole
MAX_CONSTANT_BYTES = 4 << 30  # of a serialised tensor, which may declare far more than it stores
MAX_TENSOR_BYTES = 128 << 30
MAX_RANK = 64
MAX_NODES = 1_000_000
MAX_OUTPUTS = 4_000_000  # of all the nodes of a graph or a function
MAX_SCOPE_DEPTH = 1000  # slashes in the name of a node
MAX_CALL_DEPTH = 100
MAX_LIST_LENGTH = 1 << 20  # of the inputs or outputs of one node
MAX_SHARDS = 100_000
MAX_ARCHIVE_MEMBERS = 10_000
MAX_ARCHIVE_RATIO = 20
ALWAYS_UNPACKED_BYTES = 1 << 30


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise ResourceExhaustedError(f"{what} is {amount:,}, above the limit of {limit:,}")


def check_tensor_size(shape: Sequence[Any], itemsize: int, limit: int = MAX_TENSOR_BYTES) -> None:
    """Symbolic sizes pass."""
    size = math.prod(shape) * itemsize
    if isinstance(size, int) and size > limit:
        check_limit(size, limit, f"the size in bytes of a tensor of shape {list(shape)}")


def exhausted(error: MemoryError | RecursionError) -> ResourceExhaustedError:
    if isinstance(error, RecursionError):
        return ResourceExhaustedError("the model nests too deeply for Python's recursion limit")
    return ResourceExhaustedError(f"out of memory: {error}".removesuffix(": "))


@contextlib.contextmanager
def exhaustion_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RecursionError) as error:
        raise exhausted(error) from None


class _Deadline(NamedTuple):
    moment: float
    seconds: float


_deadline: ContextVar[_Deadline | None] = ContextVar("deadline", default=None)


@contextlib.contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Ends this thread's loads and runs with DeadlineExceededError once `seconds` have passed.

    An op or a compile that has begun is not cut short. An enclosing limit still holds.
    """
    deadline = _deadline.get()
    if seconds is not None:
        if not (isinstance(seconds, int | float) and seconds > 0):
            raise InvalidArgumentError(
                f"a timeout is a positive number of seconds, not {seconds!r}"
            )
        own = _Deadline(time.monotonic() + seconds, seconds)
        deadline = min(own, deadline or own)
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    deadline = _deadline.get()
    if deadline is not None and time.monotonic() > deadline.moment:
        raise DeadlineExceededError(f"the timeout of {deadline.seconds:g} s has passed")
