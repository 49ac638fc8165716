"""Steps on their way to a task, the values that they make, and the queues that batch them.

A call to a Ray actor costs as much as a hundred small ops. So an asynchronous executor has a lane
to each task, on which one batch is in flight while the next one fills.
"""

import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax.cluster.sessions import KEYS_PER_CALL, Recipe, Reply, Step
from tf2jax.errors import CancelledError, Error, InternalError
from tf2jax.limits import check_deadline
from tf2jax.runtime.eager.backends import DeviceValue
from tf2jax.runtime.eager.executor import Executor

if TYPE_CHECKING:
    from tf2jax.cluster.link import Link

_MAX_STEPS = 4096
_MAX_BYTES = 64 << 20
_IDLE_SECONDS = 1.0

new_key = itertools.count(0, KEYS_PER_CALL).__next__


class RemoteRoutine:
    """A recipe, which goes with each batch that uses it until the task is known to have it."""

    def __init__(self, link: "Link", recipe: Recipe) -> None:
        self.key, self.has_failed = new_key(), False
        self.recipe: Recipe | None = recipe
        self._dropped = link.dropped

    def __del__(self) -> None:
        self._dropped.append(self.key)


class RemoteValue(DeviceValue):
    """A tensor or resource in a task's memory."""

    def __init__(self, key: int, batch: "Batch") -> None:
        self.key = key
        self.batch = self.last_use = batch

    def __del__(self) -> None:
        # It may run on any thread at any time, so it takes no lock. In a batch that is still
        # filling, the task frees the value straight after its last use.
        batch = self.last_use
        batch.steps.append(self.key)
        if batch.is_done:
            batch.sweep()

    @property
    def shape(self) -> tuple[int, ...]:
        self.wait()
        return self.batch.reply.shapes[self.key]

    @property
    def is_ready(self) -> bool:
        return self.batch.is_done and self.key < self.batch.reply.failed_from

    @property
    def preview(self) -> np.ndarray | None:
        return self.batch.reply.previews.get(self.key)

    def summarize(self) -> str:
        if not self.is_ready:
            return "failed" if self.batch.is_done else "pending"
        if (preview := self.preview) is not None:
            return np.array2string(preview)
        return f"shape {list(self.shape)}"

    def wait(self) -> None:
        self.batch.wait()
        reply = self.batch.reply
        if reply.error is not None and self.key >= reply.failed_from:
            raise _fresh(reply.error)

    def snapshot(self) -> DeviceValue:
        return self.batch.link.snapshot(self)


_NO_REPLY = Reply({}, {}, None, math.inf)


class Batch:
    """A `check` runs before the batch is sent; if it raises, that step and the later ones fail."""

    def __init__(self, link: "Link", lane: "Lane | None" = None) -> None:
        self.link, self.lane = link, lane
        self.steps: deque[Step] = deque()
        self.call_count = self.byte_count = self.last_key = 0
        self.checks: list[tuple[int, Callable[[], object]]] = []
        self.awaited: set[Batch] = set()
        self.reply, self.is_done = _NO_REPLY, False
        self._routines: set[RemoteRoutine] = set()
        self._held: list[RemoteValue] = []
        self._running = threading.Lock()
        self._running.acquire()

    def add(
        self, routine: RemoteRoutine, inputs: Sequence[Any], output_count: int
    ) -> list[RemoteValue]:
        key, encoded = new_key(), []
        for value in inputs:
            if type(value) is not RemoteValue:
                self.byte_count += getattr(value, "nbytes", 0)
                encoded.append(value)
                continue
            if self.lane is not None and value.batch.lane is self.lane:
                value.last_use = self
            else:
                self.hold(key, value)
            encoded.append(value.key if value.batch.link is self.link else [value.key])
        self._routines.add(routine)
        self.steps.append((key, routine.key, encoded))
        self.call_count += 1
        self.last_key = key
        return [RemoteValue(key + index, self) for index in range(output_count)]

    def hold(self, key: int, value: RemoteValue) -> None:
        self._held.append(value)
        if not value.is_ready:
            self.awaited.add(value.batch)
            self.checks.append((key, value.wait))

    def run(self, error: Error | None = None) -> Error | None:
        """Sends the batch and waits for it; with an `error`, it only frees. Returns the failure."""
        stop = math.inf if error is None else 0
        try:
            for key, check in self.checks if error is None else ():
                try:
                    check()
                except Error as failure:
                    error, stop = failure, key
                    break
            steps = take_all(self.steps)
            recipes = {x.key: recipe for x in self._routines if (recipe := x.recipe) is not None}
            reply = self.link.run(steps, recipes, stop)
            self.reply = reply if reply.error else reply._replace(error=error)
            for routine in self._routines:
                if self.reply.error is None:
                    routine.recipe = None
                routine.has_failed = routine.recipe is not None
        except Error as failure:
            self.reply = Reply({}, {}, error or failure, 0)
        except Exception as failure:
            self.reply = Reply({}, {}, InternalError(f"a remote call raised {failure!r}"), 0)
        except BaseException:
            self.reply = Reply({}, {}, CancelledError("the call was interrupted"), 0)
            raise
        finally:
            self.checks, self._held, self._routines, self.awaited = [], [], set(), set()
        return self.reply.error and _fresh(self.reply.error)

    def finish(self) -> None:
        self.is_done = True
        self.sweep()
        self._running.release()

    def wait(self) -> None:
        while not self.is_done:
            if self._running.acquire(timeout=0.25):
                self._running.release()
            check_deadline()

    def sweep(self) -> None:
        """Passes on the keys that were dropped after the batch had left."""
        self.link.dropped.extend(key for key in take_all(self.steps) if isinstance(key, int))


class Lane:
    """The calls of one asynchronous executor to one task, which run in order."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._queue: deque[Batch] = deque()
        self._last: Batch | None = None
        self._has_thread = False

    def submit(
        self,
        link: "Link",
        executor: Executor,
        routine: RemoteRoutine,
        inputs: Sequence[Any],
        output_count: int,
        check: Callable[[], object] | None,
    ) -> list[RemoteValue]:
        executor.admit()
        with self._changed:
            batch = self._queue[-1] if self._queue else None
            if batch is None or check is not None or not self._fits(batch, inputs):
                self._last = batch = Batch(link, self)
                self._queue.append(batch)
                self._changed.notify()
            outputs = batch.add(routine, inputs, output_count)
            if check is not None:
                batch.checks.append((batch.last_key, check))
            if not self._has_thread:
                self._has_thread = True
                threading.Thread(target=self._send, args=(executor,), daemon=True).start()
        return outputs

    def drain(self) -> None:
        if (last := self._last) is not None:
            last.wait()

    def _fits(self, batch: Batch, inputs: Sequence[Any]) -> bool:
        """A batch waits only for older ones, so that two lanes never wait for each other."""
        for value in inputs:
            is_foreign = type(value) is RemoteValue and value.batch.lane is not self
            if is_foreign and not value.is_ready and value.batch not in batch.awaited:
                return False
        return batch.call_count < _MAX_STEPS and batch.byte_count < _MAX_BYTES

    def _send(self, executor: Executor) -> None:
        error, failure = None, None  # this lane's, and the executor's at that time
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                    self._has_thread, self._last = False, None
                    return
                batch = self._queue.popleft()
            error = batch.run(error if failure is executor.error else None)
            executor.release(batch.call_count, error)
            failure = executor.error
            batch.finish()


def take_all[T](queue: deque[T]) -> list[T]:
    """Safe while other threads add or take."""
    items = []
    try:
        while True:
            items.append(queue.popleft())
    except IndexError:
        return items


def _fresh(error: Error) -> Error:
    """Raising the stored error would tie it, through its traceback, to the caller's handles."""
    return type(error)(error.message, error.payloads)
