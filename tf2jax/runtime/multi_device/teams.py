"""Runs the steps of one call concurrently, so that a failure ends them all and none hangs."""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tf2jax.errors import CancelledError
from tf2jax.limits import check_deadline
from tf2jax_kernels.threads import on_new_thread

changed = threading.Condition()
"""Guards every team and every rendezvous. It is never held while an op runs."""

# A step may block until another has started, so none may wait for a thread. Idle ones are reused.
_threads = ThreadPoolExecutor(1 << 16, "tf2jax-step")


class Team:
    """The threads of one call, those of the calls that it makes included.

    A closed team's collectives have no members outside it, so once no thread is busy it is stuck.
    """

    def __init__(self, is_closed: bool) -> None:
        self.is_closed = is_closed
        self.busy = 1  # the threads that are not waiting for another
        self.shared: set[Hashable] = set()  # the keys of collectives that need other teams
        self.error: BaseException | None = None

    def fail(self, error: BaseException) -> None:
        with changed:
            self.error = self.error or error
            changed.notify_all()

    def check(self) -> None:
        check_deadline()
        if self.error is not None:
            raise CancelledError("another part of the call failed")


_team: contextvars.ContextVar[Team | None] = contextvars.ContextVar("team", default=None)


def current_team(*, is_closed: bool = False) -> Team:
    """This thread's team, or else a new one."""
    return _team.get() or Team(is_closed)


@contextlib.contextmanager
def in_team(*, is_closed: bool = False) -> Iterator[Team]:
    """Any failure inside ends the team's other work, and raises the team's first."""
    team = current_team(is_closed=is_closed)
    token = _team.set(team)
    try:
        yield team
    except BaseException as error:
        team.fail(error)
        if team.error is None or team.error is error or not isinstance(error, Exception):
            raise
        raise team.error from None
    finally:
        _team.reset(token)


def run_steps(steps: Sequence[Callable[[], object]], after: Sequence[Collection[int]]) -> None:
    """Calls each step once those that it comes `after` have returned. A chain needs no thread."""
    with in_team() as team:
        _Run(team, steps, after).finish()
        team.check()


class _Run:
    def __init__(
        self, team: Team, steps: Sequence[Callable[[], object]], after: Sequence[Collection[int]]
    ) -> None:
        self._team, self._steps = team, steps
        self._waiting = [len(earlier) for earlier in after]
        self._followers: list[list[int]] = [[] for _ in steps]
        for index, earlier in enumerate(after):
            for source in earlier:
                self._followers[source].append(index)
        self._workers = 1

    def finish(self) -> None:
        ready = [index for index, count in enumerate(self._waiting) if not count]
        with changed:
            first = self._share(ready)
        self._work(first)
        with changed:
            changed.wait_for(lambda: not self._workers)

    def _work(self, index: int | None) -> None:
        while index is not None:
            try:
                self._team.check()
                self._steps[index]()
            except BaseException as error:
                self._team.fail(error)
            with changed:
                followers = self._followers[index] if self._team.error is None else []
                for follower in followers:
                    self._waiting[follower] -= 1
                index = self._share([each for each in followers if not self._waiting[each]])

    def _share(self, ready: list[int]) -> int | None:
        """Starts a thread for all the steps but one, which is left to this thread."""
        self._workers += len(ready) - 1
        if self._workers:  # The last worker hands its place to the thread that waits in `finish`.
            self._team.busy += len(ready) - 1
        for index in ready[1:]:
            work = functools.partial(contextvars.copy_context().run, self._work, index)
            try:
                _threads.submit(work)
            except RuntimeError:  # The main thread has ended.
                on_new_thread(work)
        if not ready:
            changed.notify_all()
        return ready[0] if ready else None
