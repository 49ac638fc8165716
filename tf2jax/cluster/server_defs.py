"""ServerDefs in the forms that users have them in, and the tasks that they list."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf import json_format, text_format

from tf2jax.errors import InternalError, InvalidArgumentError
from tf2jax.graph.messages import is_message, parse
from tf2jax_protos.cluster_pb2 import ClusterDef as ClusterDef
from tf2jax_protos.cluster_pb2 import JobDef as JobDef
from tf2jax_protos.cluster_pb2 import ServerDef as ServerDef
from tf2jax_protos.config_pb2 import ConfigProto

_JOB = re.compile(r"[A-Za-z]\w*", re.ASCII)
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>\d{1,5})", re.ASCII)


class Task(NamedTuple):
    job: str
    number: int
    address: str

    @property
    def name(self) -> str:
        return f"/job:{self.job}/replica:0/task:{self.number}"

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    def __str__(self) -> str:
        return f"{self.name} at {self.address}"


def as_server_def(value: Any) -> ServerDef:
    """A checked copy of a ServerDef, its bytes, its text format, or a dict of its fields.

    In a dict, `cluster` maps each job's name to a list of addresses or to addresses by task index.
    """
    if isinstance(value, Mapping):
        server_def = _from_fields(dict(value))
    elif isinstance(value, str):
        try:
            server_def = text_format.Parse(value, ServerDef(), allow_unknown_field=True)
        except text_format.ParseError as error:
            raise InvalidArgumentError(f"the text is not a ServerDef: {error}") from None
    else:
        server_def = parse(ServerDef, value, copy=True)
    if server_def.replica:
        raise InvalidArgumentError(f"replica must be 0, not {server_def.replica}")
    own_task(server_def)
    return server_def


def as_cluster_def(value: Any) -> ClusterDef:
    if not isinstance(value, Mapping):
        return parse(ClusterDef, value, copy=True)
    return ClusterDef(job=[_job_def(name, tasks) for name, tasks in value.items()])


def list_tasks(cluster: ClusterDef) -> list[Task]:
    """By job name, then by index."""
    tasks = sorted(Task(job.name, *entry) for job in cluster.job for entry in job.tasks.items())
    for task in tasks:
        if not _JOB.fullmatch(task.job):
            raise InvalidArgumentError(f"{task.job!r} cannot name a job; use letters, digits and _")
        if task.number < 0:
            raise InvalidArgumentError(f"job {task.job!r} has the negative index {task.number}")
        parts = _ADDRESS.fullmatch(task.address)
        if parts is None or int(parts["port"]) > 0xFFFF:
            raise InvalidArgumentError(f"{task.name} needs a host:port, not {task.address!r}")
    for kind, values in (
        ("job", [job.name for job in cluster.job]),
        ("address", [task.address for task in tasks]),
    ):
        if len(set(values)) < len(values):
            twice = max(values, key=values.count)
            raise InvalidArgumentError(f"the cluster lists the {kind} {twice!r} twice")
    return tasks


def own_task(server_def: ServerDef) -> Task:
    tasks = list_tasks(server_def.cluster)
    for task in tasks:
        if (task.job, task.number) == (server_def.job_name, server_def.task_index):
            return task
    # The code is TensorFlow's.
    raise InternalError(
        f"the cluster does not list task {server_def.task_index} of job {server_def.job_name!r}; "
        f"it has {', '.join(task.name for task in tasks) or 'no tasks'}"
    )


def _from_fields(fields: dict[str, Any]) -> ServerDef:
    server_def = ServerDef(cluster=as_cluster_def(fields.pop("cluster", {})))
    config = fields.get("default_session_config")
    if is_message(config) or isinstance(config, bytes):
        del fields["default_session_config"]
        server_def.default_session_config.CopyFrom(parse(ConfigProto, config))
    try:
        return json_format.ParseDict(fields, server_def)
    except (json_format.ParseError, TypeError) as error:
        raise InvalidArgumentError(f"the dict is not a ServerDef: {error}") from None


def _job_def(name: str, tasks: Any) -> JobDef:
    if isinstance(tasks, Sequence) and not isinstance(tasks, str | bytes):
        tasks = dict(enumerate(tasks))
    try:
        return JobDef(name=name, tasks={int(index): address for index, address in tasks.items()})
    except (AttributeError, TypeError, ValueError):
        raise InvalidArgumentError(
            f"job {name!r} needs a list of addresses, or addresses by index, not {tasks!r}"
        ) from None
