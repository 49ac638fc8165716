"""Where the members of a collective meet on the host, each on a thread of its own."""

import contextlib
import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


class _Arrival(NamedTuple):
    seat: tuple[Any, ...]
    meeting: Meeting
    value: np.ndarray
    team: Team


@dataclass
class _Room:
    arrivals: list[_Arrival] = field(default_factory=list)
    is_full: bool = False


class Rendezvous:
    """One for each session or context. A failed collective leaves nothing behind."""

    def __init__(self) -> None:
        self._rooms: dict[Hashable, _Room] = {}

    def meet(self, arrival: _Arrival) -> list[_Arrival]:
        meeting, team = arrival.meeting, arrival.team
        key = tuple(np.asarray(part).item() for part in meeting.keys)
        with changed:
            room = self._rooms.setdefault(key, _Room())
            room.arrivals.append(arrival)
            first = room.arrivals[0].meeting
            if len(room.arrivals) == meeting.size or meeting.size != first.size:
                del self._rooms[key]
                room.is_full = True
                for other in room.arrivals[:-1]:
                    other.team.busy += 1
                changed.notify_all()
                return room.arrivals
            team.busy -= 1
            try:
                _wait(room, meeting, team)
            finally:
                if not room.is_full:
                    team.busy += 1
                    room.arrivals = [other for other in room.arrivals if other is not arrival]
                    if not room.arrivals:
                        del self._rooms[key]
            return room.arrivals


def _wait(room: _Room, meeting: Meeting, team: Team) -> None:
    started = time.monotonic()
    while not room.is_full:
        team.check()
        progress = f"only {len(room.arrivals)} of its group of {meeting.size} have come"
        if team.is_closed and not team.busy:
            raise InvalidArgumentError(f"{progress}, and no other component will")
        if 0 < meeting.timeout < time.monotonic() - started:
            raise DeadlineExceededError(f"after {meeting.timeout:g} s, {progress}")
        changed.wait(_POLL_SECONDS)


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
