"""A run whose feeds arrive, and whose fetches are taken, in several steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax.compiler.schedule import SWITCH, Loop, Loops, Schedule, ancestors
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.graph import Graph, Operation, Output
from tf2jax.runtime.requests import Request, feed_value


class PartialRun:
    """Each declared feed, fetch and target is used once, and each node runs at most once."""

    def __init__(
        self,
        graph: Graph,
        request: Callable[..., Request],
        fetches: Sequence[Output],
        feeds: Sequence[Output],
        targets: Sequence[Operation],
    ) -> None:
        self._graph, self._request = graph, request
        self._fetches, self._feeds, self._targets = set(fetches), set(feeds), set(targets)
        self._remaining = set(ancestors(fetches, targets, self._feeds))
        self._values: dict[Output, Any] = {}
        self._done: set[Operation] = set()

    def run(
        self,
        fetches: Sequence[str | Output] = (),
        feeds: Mapping[Any, Any] | None = None,
        targets: Sequence[str | Operation] = (),
    ) -> list[Any]:
        if not (self._fetches or self._feeds or self._targets):
            raise InvalidArgumentError("this partial run has finished; set up another")
        wanted = list(map(self._graph.as_output, fetches))
        goals = list(map(self._graph.as_operation, targets))
        fed = {self._graph.as_output(key): value for key, value in (feeds or {}).items()}
        for items, open_items in (
            (wanted, self._fetches),
            (goals, self._targets),
            (fed, self._feeds),
        ):
            for item in items:
                if item not in open_items:
                    raise InvalidArgumentError(
                        f"{item.name!r} was not declared, or was used before"
                    )
        values = self._values | {x: np.array(feed_value(x, value)) for x, value in fed.items()}
        finished, results = self._advance(wanted, goals, values)
        found = self._request(results, list(values), goals, self._done)(*values.values())
        self._values = values | dict(zip(results, found, strict=True))
        self._done = self._done | finished
        self._remaining -= finished
        self._fetches.difference_update(wanted)
        self._targets.difference_update(goals)
        self._feeds.difference_update(fed)
        return [np.array(self._values[tensor]) for tensor in wanted]

    def _advance(
        self, fetches: list[Output], targets: list[Operation], values: Mapping[Output, Any]
    ) -> tuple[set[Operation], list[Output]]:
        """The operations that this step finishes, and the tensors to take from it."""
        given = {*values, *self._feeds}
        roots = [*(tensor.operation for tensor in fetches if tensor not in given), *targets]
        loops = Loops(ancestors(fetches, targets, given), given)
        schedule = Schedule(loops, given, self._done, roots)
        self._require_fed([*fetches, *(x for unit in schedule.units for x in unit.inputs)], values)
        finished = {
            operation
            for unit in schedule.units
            if not schedule.guard(unit)
            for operation in (unit.exits if isinstance(unit, Loop) else [unit])
            # Constants, variables and switches cost nothing, and cannot be fed back as they are.
            if operation.op_type not in SWITCH and not _is_source(operation)
        }
        later = self._remaining - finished
        kept = [
            tensor
            for operation in finished
            for tensor in operation.outputs
            if tensor in self._fetches or any(use.operation in later for use in tensor.consumers)
        ]
        return finished, [x for x in dict.fromkeys([*fetches, *kept]) if x not in values]

    def _require_fed(self, tensors: Iterable[Output], values: Mapping[Output, Any]) -> None:
        for tensor in tensors:
            if tensor in self._feeds and tensor not in values:
                raise InvalidArgumentError(f"this step needs {tensor.name!r}, which is not fed yet")


def _is_source(operation: Operation) -> bool:
    return operation.op_type in ("Const", "Variable", "VariableV2", "VarHandleOp")
