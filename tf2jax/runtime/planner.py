"""Makes a session's runs into functions, on one of its devices or on several."""

import functools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from tf2jax.compiler.evaluator import Function
from tf2jax.compiler.passes import apply_part_passes, apply_passes
from tf2jax.compiler.pipeline import lower_graph
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.graph.function import FunctionBody
from tf2jax.graph.graph import Operation
from tf2jax.limits import exhaustion_errors
from tf2jax.runtime.devices import Device, choose_device
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.plan import Plan

if TYPE_CHECKING:  # A process with one device never imports these.
    from tf2jax.runtime.multi_device.layout import Layout
    from tf2jax.runtime.multi_device.spread import Spreader


class Planner:
    """Nodes run on the `usable` device that they name, and otherwise on the engine's."""

    def __init__(self, engine: Engine, devices: Sequence[Device], is_soft: bool) -> None:
        self.engine, self._devices, self._is_soft = engine, devices, is_soft
        self.usable = list(devices)
        self._engines = {engine.device: engine}

    @exhaustion_errors()
    def plan(
        self, run: FunctionBody, dtypes: Sequence[DType], done: Collection[Operation]
    ) -> Function:
        """`run` holds the feeds, fetches and targets. The operations in `done` have already run."""
        self._check_devices(run)
        engine = self.engine
        if len(self.usable) == 1:
            run = apply_passes(run, engine.setting)
        else:
            lay_out = functools.partial(self._lay_out, dtypes, done)
            run = apply_passes(run, engine.setting, "", lambda body: lay_out(body).device_names())
            if (device := (layout := lay_out(run)).only_device) is None:
                return self._spreader.prepare(layout)
            engine = self._engine_on(device)
        run = apply_part_passes(run, engine.setting, "")
        feeds = dict(zip(run.inputs, dtypes, strict=True))
        request = feeds, run.outputs, run.control_outputs, engine.resources, _twins(done, run)
        return Plan(lambda: lower_graph(run.graph.library, *request), engine)

    def _lay_out(
        self, dtypes: Sequence[DType], done: Collection[Operation], run: FunctionBody
    ) -> "Layout":
        from tf2jax.runtime.multi_device.layout import lay_out_run
        from tf2jax.runtime.multi_device.placer import Directory

        directory = Directory(self.usable)
        return lay_out_run(run, dtypes, _twins(done, run), self.engine.device, directory)

    @functools.cached_property
    def _spreader(self) -> "Spreader":
        from tf2jax.runtime.multi_device.rendezvous import Rendezvous
        from tf2jax.runtime.multi_device.spread import Spreader

        return Spreader(self._engine_on, self.engine, Rendezvous())

    def _engine_on(self, device: Device) -> Engine:
        if device not in self._engines:
            main = self.engine
            settings = main.target.precision, main.resources, self._devices, main.setting.config
            self._engines[device] = Engine(device, *settings)
        return self._engines[device]

    def _check_devices(self, run: FunctionBody) -> None:
        needed = () if self._is_soft else ancestors(run.outputs, run.control_outputs, {*run.inputs})
        for name, operation in {op.device: op for op in needed if op.device}.items():
            try:
                choose_device(self._devices, name)
            except InvalidArgumentError as error:
                raise error.within(operation.label) from None


def _twins(operations: Collection[Operation], run: FunctionBody) -> list[Operation]:
    """The operations in the copy of their graph that passes have edited."""
    return [twin for op in operations if (twin := run.graph.find_operation(op.name))]
