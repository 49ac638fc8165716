"""Ops that combine the tensors of a group of devices.

They run on the host, except in a parallel device's sharded programs, where they are traced.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InternalError, InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.checks import check_rank, require
from tf2jax.ops.groups import Gathered, Meeting, member_for
from tf2jax.ops.registry import host_rule, rule
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax_kernels.arrays import namespace

# These choose among TensorFlow's algorithms, and change no result.
_HINTS = (
    *("communication_hint", "is_stateless", "max_subdivs_per_device"),
    *("subdiv_offsets", "wait_for"),
)
_MERGES = {"Add": "sum", "Mul": "prod", "Min": "min", "Max": "max"}


@dataclass(frozen=True)
class Communicator:
    group_key: int
    rank: int
    group_size: int


def _meeting(kind: str, size: int, group: Any, instance: Any, timeout: float) -> Meeting:
    for name, key in ("group_key", group), ("instance_key", instance):
        check_rank(np.asarray(key) if isinstance(key, int) else key, 0, name)
    return Meeting(kind, size, (group, instance), timeout)


def _meeting_of(kind: str, communicator: Any, assignment: Tensor, timeout: float) -> Meeting:
    if not isinstance(communicator, Communicator):
        raise InvalidArgumentError(f"expected a communicator, but got {communicator!r}")
    if assignment.size:
        raise UnimplementedError("group_assignment must be empty, as in TensorFlow")
    size, rank = communicator.group_size, communicator.rank
    return Meeting(kind, size, (communicator.group_key,), timeout, rank)


def _gather(meeting: Meeting, value: Tensor) -> Gathered:
    return member_for(meeting).gather(meeting, value)


def _reduce(meeting: Meeting, value: Tensor, merge: str, final_op: str = "Id") -> Tensor:
    if merge == "sum":
        total = member_for(meeting).add(meeting, value)
    else:
        total = getattr(_gather(meeting, value).values, merge)(0)
    if final_op == "Id":
        return total
    if value.dtype.kind != "i":
        return total / meeting.size
    xp = namespace(total)
    return (total - xp.fmod(total, meeting.size)) // meeting.size  # towards zero


@host_rule("CollectiveReduce", ignores=_HINTS)
def reduce(
    value: Tensor,
    *,
    group_size: int,
    group_key: int,
    instance_key: int,
    merge_op: str,
    final_op: str,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting(_MERGES[merge_op], group_size, group_key, instance_key, timeout_seconds)
    return _reduce(meeting, value, _MERGES[merge_op], final_op)


@host_rule("CollectiveReduceV2", ignores=_HINTS)
def reduce_v2(
    value: Tensor,
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    ordering_tokens: Sequence[Tensor],
    *,
    merge_op: str,
    final_op: str,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting(_MERGES[merge_op], group_size, group_key, instance_key, timeout_seconds)
    return _reduce(meeting, value, _MERGES[merge_op], final_op)


@host_rule("CollectiveReduceV3")
def reduce_v3(
    value: Tensor, communicator: Any, assignment: Tensor, *, reduction: str, timeout_seconds: float
) -> Tensor:
    merge = _MERGES[reduction]
    return _reduce(_meeting_of(merge, communicator, assignment, timeout_seconds), value, merge)


@host_rule("NcclAllReduce")
def nccl_all_reduce(value: Tensor, *, reduction: str, num_devices: int, shared_name: str) -> Tensor:
    return _reduce(Meeting(reduction, num_devices, (shared_name,)), value, reduction)


@host_rule("CollectiveReduceScatterV2", ignores=_HINTS)
def reduce_scatter(
    value: Tensor,
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    ordering_tokens: Sequence[Tensor],
    *,
    merge_op: str,
    final_op: str,
    timeout_seconds: float,
) -> Tensor:
    check_rank(value, 1, "input", at_least=True)
    meeting = _meeting(_MERGES[merge_op], group_size, group_key, instance_key, timeout_seconds)
    index = _gather(meeting, np.asarray(False)).index
    if value.shape[0] % group_size:
        raise InvalidArgumentError(f"{value.shape[0]} rows cannot be shared among {group_size}")
    total = _reduce(meeting, value, _MERGES[merge_op], final_op)
    return total.reshape(group_size, value.shape[0] // group_size, *value.shape[1:])[index]


def _concatenate(meeting: Meeting, value: Tensor) -> Tensor:
    check_rank(value, 1, "input", at_least=True)
    return _gather(meeting, value).values.reshape(meeting.size * value.shape[0], *value.shape[1:])


@host_rule("CollectiveGather", ignores=(*_HINTS, "shape"))
def gather(
    value: Tensor, *, group_size: int, group_key: int, instance_key: int, timeout_seconds: float
) -> Tensor:
    meeting = _meeting("gather", group_size, group_key, instance_key, timeout_seconds)
    return _concatenate(meeting, value)


@host_rule("CollectiveGatherV2", ignores=_HINTS)
def gather_v2(
    value: Tensor,
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    ordering_tokens: Sequence[Tensor],
    *,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting("gather", group_size, group_key, instance_key, timeout_seconds)
    return _concatenate(meeting, value)


def _swap_rows(meeting: Meeting, value: Tensor) -> Tensor:
    if value.shape[:1] != (meeting.size,):
        raise InvalidArgumentError(
            f"input needs a row for each of {meeting.size} members, but is {list(value.shape)}"
        )
    values, index = _gather(meeting, value)
    return values[:, index]


@host_rule("CollectiveAllToAllV2", ignores=_HINTS)
def all_to_all(
    value: Tensor,
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    ordering_tokens: Sequence[Tensor],
    *,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting("swap", group_size, group_key, instance_key, timeout_seconds)
    return _swap_rows(meeting, value)


@host_rule("CollectiveAllToAllV3")
def all_to_all_v3(
    value: Tensor, communicator: Any, assignment: Tensor, *, timeout_seconds: float
) -> Tensor:
    return _swap_rows(_meeting_of("swap", communicator, assignment, timeout_seconds), value)


def _broadcast(meeting: Meeting, value: Tensor, is_sender: bool) -> Tensor:
    senders = _gather(meeting, np.asarray(is_sender)).values
    require(senders.sum() == 1, "a broadcast needs exactly one sender", InternalError)
    return _gather(meeting, value).values[senders.argmax()]


@host_rule("CollectiveBcastSend", ignores=_HINTS)
def send(
    value: Tensor,
    *,
    group_size: int,
    group_key: int,
    instance_key: int,
    shape: Shape,
    timeout_seconds: float,
) -> Tensor:
    if shape.is_known and shape.dims != value.shape:
        raise InvalidArgumentError(f"attr shape is {shape}, but the input is {list(value.shape)}")
    meeting = _meeting("broadcast", group_size, group_key, instance_key, timeout_seconds)
    return _broadcast(meeting, value, is_sender=True)


@host_rule("CollectiveBcastSendV2", ignores=_HINTS)
def send_v2(
    value: Tensor,
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    *,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting("broadcast", group_size, group_key, instance_key, timeout_seconds)
    return _broadcast(meeting, value, is_sender=True)


@host_rule("CollectiveBcastRecv", ignores=_HINTS)
def receive(
    *,
    T: DType,
    group_size: int,
    group_key: int,
    instance_key: int,
    shape: Shape,
    timeout_seconds: float,
) -> Tensor:
    if shape.dims is None or not shape.is_known:
        raise InvalidArgumentError(f"attr shape must be fully known, unlike {shape}")
    meeting = _meeting("broadcast", group_size, group_key, instance_key, timeout_seconds)
    return _broadcast(meeting, np.zeros(shape.dims, T.numpy), is_sender=False)


@host_rule("CollectiveBcastRecvV2", ignores=_HINTS)
def receive_v2(
    group_size: Static[int],
    group_key: Known[Tensor],
    instance_key: Known[Tensor],
    shape: Static[list[int]],
    *,
    T: DType,
    timeout_seconds: float,
) -> Tensor:
    meeting = _meeting("broadcast", group_size, group_key, instance_key, timeout_seconds)
    return _broadcast(meeting, np.zeros(shape, T.numpy), is_sender=False)


@host_rule(
    "CollectiveInitializeCommunicator", effect=Effect.NONE, ignores=(*_HINTS, "timeout_seconds")
)
def communicator(
    group_key: Static[int], rank: Static[int], group_size: Static[int]
) -> Communicator:
    if not 0 <= rank < group_size:
        raise InvalidArgumentError(f"a group of {group_size} has no rank {rank}")
    return Communicator(group_key, rank, group_size)


@rule("CollectiveAssignGroupV2", effect=Effect.NONE)
def assign_group(assignment: Tensor, device: Tensor, base_key: Tensor) -> tuple[Tensor, Tensor]:
    check_rank(assignment, 2, "group_assignment")
    check_rank(device, 0, "device_index")
    check_rank(base_key, 0, "base_key")
    rows = (assignment == device).any(1)
    require(rows.any(), lambda: f"device {device} is in no row of group_assignment")
    return np.asarray(assignment.shape[1]), base_key + rows.argmax()
