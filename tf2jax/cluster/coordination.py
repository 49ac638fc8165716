"""The key-value store and barriers that one task keeps for all the clients of a cluster."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field

from tf2jax.errors import AlreadyExistsError, DeadlineExceededError, InvalidArgumentError


@dataclass
class _Barrier:
    expected: frozenset[str]
    arrived: set[str] = field(default_factory=set)
    is_broken: bool = False


class Coordination:
    """Waits are short, and clients repeat them, so that one who has gone holds no thread."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._values: dict[str, bytes] = {}
        self._barriers: dict[str, _Barrier] = {}

    def insert(self, key: str, value: bytes) -> None:
        with self._changed:
            if key in self._values:
                raise AlreadyExistsError(f"the key {key!r} has a value; delete it to set another")
            self._values[key] = value
            self._changed.notify_all()

    def get(self, key: str, seconds: float) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: key in self._values, seconds)
            return self._values.get(key)

    def delete(self, key: str) -> None:
        with self._changed:
            for each in list(self._values):
                if each == key or each.startswith(f"{key}/"):
                    del self._values[each]

    def arrive(
        self, name: str, task: str, tasks: Collection[str], seconds: float, is_last_try: bool
    ) -> bool:
        """Whether all of `tasks` have come. If one of them gives up, the barrier fails for all."""
        with self._changed:
            barrier = self._barriers.setdefault(name, _Barrier(frozenset(tasks)))
            if barrier.expected != frozenset(tasks):
                raise InvalidArgumentError(
                    f"barrier {name!r} is for {sorted(barrier.expected)}, not {sorted(tasks)}"
                )
            if not barrier.is_broken:
                barrier.arrived.add(task)
                self._changed.notify_all()
            self._changed.wait_for(
                lambda: barrier.is_broken or barrier.arrived == barrier.expected, seconds
            )
            missing = barrier.expected - barrier.arrived
            if missing and (is_last_try or barrier.is_broken):
                barrier.is_broken = True
                self._changed.notify_all()
                raise DeadlineExceededError(
                    f"{', '.join(sorted(missing))} did not reach barrier {name!r} in time"
                )
            return not missing
