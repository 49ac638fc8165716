"""How a collective op reaches the other members of its group."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.signature import Tensor

COLLECTIVES = frozenset(
    """
    CollectiveAllToAllV2 CollectiveAllToAllV3 CollectiveBcastRecv CollectiveBcastRecvV2
    CollectiveBcastSend CollectiveBcastSendV2 CollectiveGather CollectiveGatherV2 CollectiveReduce
    CollectiveReduceScatterV2 CollectiveReduceV2 CollectiveReduceV3 NcclAllReduce
    """.split()  # noqa: SIM905
)
"""The ops that wait for their counterparts on other devices."""


class Meeting(NamedTuple):
    """One execution of a collective. Those whose scalar `keys` are equal belong together."""

    kind: str
    size: int
    keys: tuple[Any, ...]
    timeout: float = 0  # in seconds; 0 is none
    rank: int | None = None


class Gathered(NamedTuple):
    values: Tensor  # of all members, stacked by rank, or else in the order of their devices
    index: Tensor  # this member's place in the order of devices


class Member:
    """This one is alone. The runtime has others, which meet on the host or inside XLA."""

    def gather(self, meeting: Meeting, value: Tensor) -> Gathered:
        if meeting.size != 1:
            raise UnimplementedError(
                f"a group of {meeting.size} cannot meet here: each member needs a device of its "
                "own, and none may be in a TF1 loop or conditional, or in a backward pass"
            )
        return Gathered(value[None], 0)

    def add(self, meeting: Meeting, value: Tensor) -> Tensor:
        return self.gather(meeting, value).values.sum(0, dtype=value.dtype)


_ALONE = Member()
_member = ContextVar("member", default=_ALONE)


def member_for(meeting: Meeting) -> Member:
    if meeting.size < 1:
        raise InvalidArgumentError(f"group_size must be positive, not {meeting.size}")
    return _ALONE if meeting.size == 1 else _member.get()


@contextlib.contextmanager
def acting_as(member: Member) -> Iterator[None]:
    token = _member.set(member)
    try:
        yield
    finally:
        _member.reset(token)
