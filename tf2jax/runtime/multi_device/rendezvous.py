"""Where the members of a collective meet on the host, each on a thread of its own."""

import contextlib
import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf2jax.errors import DeadlineExceededError, InvalidArgumentError
from tf2jax.ops.groups import Gathered, Meeting, Member
from tf2jax.runtime.devices import Device, rank_order
from tf2jax.runtime.multi_device.teams import Team, changed, current_team

_POLL_SECONDS = 0.05  # how late a timeout may be noticed

_position: ContextVar[tuple[int, ...]] = ContextVar("position", default=())


@contextlib.contextmanager
def at_position(index: int) -> Iterator[None]:
    """Marks a parallel device's component, which tells apart members on the same device."""
    token = _position.set((*_position.get(), index))
    try:
        yield
    finally:
        _position.reset(token)


@dataclass(eq=False)
class _Arrival:
    seat: tuple[Any, ...]
    meeting: Meeting
    value: np.ndarray
    team: Team
    group: list["_Arrival"] | None = None


class Rendezvous:
    """One for each session or context. A failed collective leaves nothing behind.

    Calls that run at the same time have the same keys. So a member meets those of its own call, and
    others only once that call can go no further alone.
    """

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[_Arrival]] = {}

    def meet(self, arrival: _Arrival) -> list[_Arrival]:
        key = tuple(np.asarray(part).item() for part in arrival.meeting.keys)
        with changed:
            self._waiting.setdefault(key, []).append(arrival)
            arrival.team.busy -= 1
            changed.notify_all()
            try:
                return self._wait(key, arrival)
            finally:
                if arrival.group is None:
                    self._release(key, [arrival])

    def _wait(self, key: Hashable, arrival: _Arrival) -> list[_Arrival]:
        meeting, team, started = arrival.meeting, arrival.team, time.monotonic()
        while arrival.group is None:
            if not team.busy and not team.is_closed:
                team.shared.add(key)
            group = self._candidates(key, arrival)[: meeting.size]
            if len(group) == meeting.size or any(x.meeting.size != meeting.size for x in group):
                group.sort(key=self._waiting[key].index)
                for member in group:
                    member.group = group
                self._release(key, group)
                return group
            team.check()
            progress = f"only {len(group)} of its group of {meeting.size} have come"
            if team.is_closed and not team.busy:
                raise InvalidArgumentError(f"{progress}, and no other component will")
            if 0 < meeting.timeout < time.monotonic() - started:
                raise DeadlineExceededError(f"after {meeting.timeout:g} s, {progress}")
            changed.wait(_POLL_SECONDS)
        return arrival.group

    def _candidates(self, key: Hashable, arrival: _Arrival) -> list[_Arrival]:
        waiting, team = self._waiting[key], arrival.team
        group = [arrival, *(x for x in waiting if x.team is team and x is not arrival)]
        for other in waiting if key in team.shared else ():
            # One from the same place belongs to another execution of the collective.
            place = other.seat, other.meeting.rank
            rivals = (x for x in group if (x.seat, x.meeting.rank) == place)
            is_free = all(x.team is other.team for x in rivals)
            if other.team is not team and key in other.team.shared and is_free:
                group.append(other)
        return group

    def _release(self, key: Hashable, arrivals: list[_Arrival]) -> None:
        for arrival in arrivals:
            self._waiting[key].remove(arrival)
            arrival.team.busy += 1
        if not self._waiting[key]:
            del self._waiting[key]
        changed.notify_all()


class HostMember(Member):
    def __init__(self, rendezvous: Rendezvous, device: Device) -> None:
        self._rendezvous, self._device = rendezvous, device

    def gather(self, meeting: Meeting, value: Any) -> Gathered:
        own = _Arrival((rank_order(self._device), _position.get()), meeting, value, current_team())
        arrivals = sorted(self._rendezvous.meet(own), key=lambda arrival: arrival.seat)
        for other in arrivals:
            if (theirs := _describe(other)) != (ours := _describe(own)):
                raise InvalidArgumentError(f"it is {ours}, but another member's is {theirs}")
        index = [other is own for other in arrivals].index(True)
        if meeting.rank is not None:
            arrivals.sort(key=lambda arrival: arrival.meeting.rank or 0)
            if len({other.meeting.rank for other in arrivals}) < len(arrivals):
                raise InvalidArgumentError("two members of its group have the same rank")
        return Gathered(np.stack([other.value for other in arrivals]), index)


def _describe(arrival: _Arrival) -> str:
    meeting, value = arrival.meeting, arrival.value
    return f"a {meeting.kind} of {value.dtype}{list(value.shape)} in a group of {meeting.size}"
