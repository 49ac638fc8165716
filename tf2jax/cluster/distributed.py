"""Collectives that go straight from task to task, for a job that has joined `jax.distributed`.

XLA's collectives hang unless all processes enter the same one, in the same order. So the members
first meet on the client without their tensors, and go ahead only if they are exactly such a job.
"""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tf2jax.cluster.actors import TICK
from tf2jax.compiler.evaluator import Function
from tf2jax.compiler.scope import Site
from tf2jax.errors import UnavailableError
from tf2jax.ops.groups import Gathered, Meeting, Member
from tf2jax.runtime.devices import Device
from tf2jax.runtime.eager.backends import Invocation
from tf2jax.runtime.eager.context import Context
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.multi_device.teams import in_team

_KEYS_IN_ATTRS = "CollectiveGather", "CollectiveReduce"
_KEYS_IN_INPUTS = (
    *("CollectiveAllToAllV2", "CollectiveGatherV2"),
    *("CollectiveReduceScatterV2", "CollectiveReduceV2"),
)
DIRECT_OPS = frozenset({*_KEYS_IN_ATTRS, *_KEYS_IN_INPUTS})


class Seat(NamedTuple):
    """A task's place in such a job."""

    job: int  # a random number
    rank: int
    size: int


class ProcessMember(Member):
    """In a task. Each process takes part with its first device."""

    def gather(self, meeting: Meeting, value: Any) -> Gathered:
        return Gathered(_across_processes(value, is_sum=False), jax.process_index())

    def add(self, meeting: Meeting, value: Any) -> Any:
        return _across_processes(value, is_sum=True)


def _across_processes(value: np.ndarray, is_sum: bool) -> np.ndarray:
    stacked, program = _program(is_sum)
    with jax.enable_x64(True):
        own = jax.device_put(value[None], jax.local_devices()[0])
        shape = jax.process_count(), *value.shape
        try:
            result = program(jax.make_array_from_single_device_arrays(shape, stacked, [own]))
            return np.asarray(result.addressable_data(0))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise UnavailableError(f"a collective between the tasks broke off: {error}") from None


@functools.cache
def _program(is_sum: bool) -> tuple[NamedSharding, Any]:
    firsts = [jax.local_devices(process)[0] for process in range(jax.process_count())]
    mesh = Mesh(np.array(firsts), "members")
    program = jax.jit(
        (lambda x: x.sum(0, dtype=x.dtype)) if is_sum else (lambda x: x),
        out_shardings=NamedSharding(mesh, PartitionSpec()),
    )
    return NamedSharding(mesh, PartitionSpec("members")), program


class DirectCollectives:
    """On the client. After a failure a job's processes are out of step, so it is not used again."""

    def __init__(self) -> None:
        self.seats: dict[str, Seat] = {}  # by task
        self._turn = threading.Lock()
        self._broken: set[int] = set()

    def __call__(
        self, context: Context, site: Site, device: Device, member: Member, on_host: Function
    ) -> Function:
        if site.op not in DIRECT_OPS or not self.seats:
            return on_host

        def run(*values: Any) -> Sequence[Any]:
            tensor, keys = values[0], [np.asarray(each) for each in _keys(site, values)]
            if any(key.ndim for key in keys) or keys[0] < 2:
                return on_host(*values)
            kind = site.attrs.get("merge_op", site.op.removesuffix("V2"))
            kind = f"{kind} of {site.output_dtypes[0]}{list(tensor.shape)}, so a seat"
            meeting = Meeting(kind, int(keys[0]), tuple(keys[1:]), site.attrs["timeout_seconds"])
            seat = self.seats.get(device.task)
            if seat is None or seat.job in self._broken or seat.size != meeting.size:
                seat = Seat(0, 0, 0)
            seats = member.gather(meeting, np.array(seat, np.int64)).values.tolist()
            if seats != [[seat.job, rank, seat.size] for rank in range(meeting.size)]:
                return on_host(*values)
            operands = [tensor, *keys] if site.op in _KEYS_IN_INPUTS else [tensor]
            call = _invocation(context, site, device, operands)
            return self._take_turn(seat, member, meeting, call) or on_host(*values)

        return run

    def _take_turn(
        self, seat: Seat, member: Member, meeting: Meeting, call: Invocation
    ) -> list[TensorHandle] | None:
        """One collective runs at a time. The first task cannot end it before all have begun it."""
        if seat.rank == 0:
            self._turn.acquire()
        try:
            if member.gather(meeting, np.array(seat.job in self._broken)).values.any():
                return None
            return _execute_while_team_lasts(call)
        except BaseException:
            self._broken.add(seat.job)
            raise
        finally:
            if seat.rank == 0:
                self._turn.release()


def _keys(site: Site, values: Sequence[Any]) -> Sequence[Any]:
    if site.op in _KEYS_IN_INPUTS:
        return values[1:4]
    return [site.attrs[name] for name in ("group_size", "group_key", "instance_key")]


def _invocation(context: Context, site: Site, device: Device, values: Sequence[Any]) -> Invocation:
    inputs = [context.constant(value, device=device) for value in values]
    attrs = {**site.attrs, "Nordering_token": 0} if site.op in _KEYS_IN_INPUTS else site.attrs
    return Invocation(context, site.op, inputs, attrs, device, True, None)


def _execute_while_team_lasts(call: Invocation) -> list[TensorHandle]:
    """If another member fails, this one's task may wait for it for ever."""
    result: Future[list[TensorHandle]] = Future()

    def execute() -> None:
        assert call.device.backend is not None
        try:
            with call.context.synchronously():
                result.set_result(call.device.backend.execute(call))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=execute, daemon=True).start()
    with in_team() as team:
        while not wait([result], TICK).done:
            team.check()
        return result.result()
