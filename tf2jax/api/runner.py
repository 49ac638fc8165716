"""Runs a loaded model's graph on users' values, with errors that list the valid choices."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tf2jax.api.endpoints import likely_outputs, placeholders
from tf2jax.api.tensor_specs import TensorSpec, list_specs, spec_of
from tf2jax.compiler.schedule import ancestors
from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.graph.graph import Operation, Output
from tf2jax.runtime.session import Session


class SkippedStep(NamedTuple):
    """A part of loading that failed, and the variables and tables that it was to fill."""

    step: Operation
    state: set[Operation]
    error: Error


class Runner:
    def __init__(
        self, session: Session, skipped: Sequence[SkippedStep], own_feeds: Collection[str]
    ):
        self.session = session
        self.graph = session.graph
        self._skipped = list(skipped)
        self._own_feeds = own_feeds
        self.state_hint = ""  # why variables may lack values

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(map(spec_of, self._user_inputs()))

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(map(spec_of, likely_outputs(self.graph, self._user_inputs())))

    def _user_inputs(self) -> list[Output]:
        return [x for x in placeholders(self.graph) if x.name not in self._own_feeds]

    def find_feed(self, name: str | Output) -> Output:
        try:
            return self.graph.as_output(name)
        except InvalidArgumentError as error:
            choices = f"The inputs are: {list_specs(self.inputs, str(name))}"
            raise InvalidArgumentError(f"cannot feed {name!r}: {error}\n{choices}") from None

    def find_fetch(self, name: str | Output) -> Output:
        try:
            return self.graph.as_output(name)
        except InvalidArgumentError as error:
            choices = f"The likely outputs are: {list_specs(self.outputs, str(name))}"
            raise InvalidArgumentError(f"cannot fetch {name!r}: {error}\n{choices}") from None

    def find_target(self, name: str | Operation) -> Operation:
        return self.graph.as_operation(name.partition(":")[0] if isinstance(name, str) else name)

    def missing_inputs(
        self,
        fetches: Iterable[Output],
        feeds: Collection[Output],
        targets: Iterable[Operation] = (),
    ) -> list[Output]:
        needed = ancestors(fetches, targets, feeds)
        return [x for x in placeholders(self.graph) if x.operation in needed and x not in feeds]

    def check_loaded(
        self, fetches: Iterable[Output], feeds: Collection[Output], targets: Iterable[Operation]
    ) -> None:
        """Raises the error that loading put off, if this run needs what failed to load."""
        needed = ancestors(fetches, targets, feeds) if self._skipped else {}
        # A run that includes the step itself may have the feeds that loading lacked.
        self._skipped = [skipped for skipped in self._skipped if skipped.step not in needed]
        for step, state, error in self._skipped:
            if not state.isdisjoint(needed):
                raise error.within(f"this run depends on {step.name!r}, which failed on loading")


class Call:
    """One choice of feeds, fetches and targets. `specs` describe the feeds in the user's terms."""

    def __init__(
        self,
        runner: Runner,
        fetches: Sequence[Output],
        feeds: Sequence[Output],
        targets: Sequence[Operation],
        specs: Sequence[TensorSpec],
    ) -> None:
        runner.check_loaded(fetches, feeds, targets)
        self._runner, self._request, self._specs = runner, (fetches, feeds, targets), specs
        self._function = runner.session.make_callable(fetches, feeds, targets, converts=False)

    def __call__(self, values: Iterable[Any]) -> list[Any]:
        arrays = []
        for spec, value in zip(self._specs, values, strict=True):
            try:
                arrays.append(spec.convert(value))
            except InvalidArgumentError as error:
                raise error.within(f"input {spec}") from None
        try:
            return self._function(*arrays)
        except FailedPreconditionError as error:
            if not (self._runner.state_hint and "has no value" in error.message):
                raise
            raise FailedPreconditionError(f"{error}\n{self._runner.state_hint}") from None
        except InvalidArgumentError as error:
            # Checked only now, since the result may turn out not to need a placeholder.
            missing = self._runner.missing_inputs(*self._request)
            if not any(repr(tensor.operation.name) in error.message for tensor in missing):
                raise
            raise InvalidArgumentError(
                f"this run needs a value for {list_specs(map(spec_of, missing))}"
            ) from None
