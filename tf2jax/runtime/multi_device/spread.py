"""Runs a layout. Tensors pass between its steps as they are, and each step fetches its own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax.compiler.control import branch_index
from tf2jax.compiler.evaluator import Function, call_kernel, to_host
from tf2jax.compiler.nodes import make_node
from tf2jax.compiler.passes import apply_part_passes
from tf2jax.compiler.pipeline import lower_body
from tf2jax.compiler.program import Block, Node, Value
from tf2jax.compiler.scope import Site
from tf2jax.dtypes import DType
from tf2jax.graph.function import FunctionBody
from tf2jax.ops.groups import acting_as
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.devices import Device
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.multi_device.layout import Layout, Step
from tf2jax.runtime.multi_device.operations import CASES, IFS, WHILES
from tf2jax.runtime.multi_device.rendezvous import HostMember, Rendezvous
from tf2jax.runtime.multi_device.teams import run_steps
from tf2jax.runtime.plan import Plan


class Spreader:
    """Makes layouts into functions of this process's devices. A subclass reaches other tasks.

    Every part has been through its passes, and been lowered, before any of them runs.
    `function_name` is for the passes, and is None if none is to run.
    """

    def __init__(
        self,
        engine_on: Callable[[Device], Engine],
        home: Engine,
        rendezvous: Rendezvous,
        function_name: str | None = "",
    ) -> None:
        self._engine_on, self._home = engine_on, home
        self._rendezvous, self._function_name = rendezvous, function_name

    def prepare(self, layout: Layout) -> Function:
        functions = [self.step(self._prepare_step(step, layout.prefix)) for step in layout.steps]
        after = [list(map(layout.steps.index, step.after)) for step in layout.steps]

        def run(*arguments: Any) -> list[Any]:
            values = dict(enumerate(arguments))

            def take(step: Step, function: Function) -> None:
                results = function(*[values[number] for number in step.inputs])
                values.update(zip(step.outputs, results, strict=True))

            pairs = zip(layout.steps, functions, strict=True)
            run_steps([functools.partial(take, *pair) for pair in pairs], after)
            return [values[number] for number in layout.outputs]

        return run

    def step(self, function: Function) -> Function:
        """A step as a thread is to call it."""
        return function

    def part(self, body: FunctionBody, device: Device, prefix: str) -> Function:
        engine = self._engine_on(device)
        # A tape looks for the state of a function's random ops in one place.
        resources = engine.resources.with_op_state_of(self._home.resources)
        plan = Plan(functools.partial(lower_body, body, prefix, resources), engine)
        return lambda *values: plan(*[self.move(value, device) for value in values])

    def move(self, value: Any, device: Device) -> Any:
        """The value as a program on a local `device` takes it."""
        return self._engine_on(device).take(value)

    def to_host(self, value: Any, device: Device) -> Any:
        """The value that an op on `device` would see."""
        return to_host(value)

    def _prepare_step(self, step: Step, prefix: str) -> Function:
        if step.body is not None:
            setting = self._home.setting._replace(device=step.device.name)
            name, body = self._function_name, step.body
            body = body if name is None else apply_part_passes(body, setting, name)
            return self.part(body, step.device, prefix)
        assert step.operation is not None
        site, inner = Site.of_operation(step.operation, prefix), list(map(self.prepare, step.inner))
        if site.op in WHILES:
            return functools.partial(self._loop, step.device, *inner)
        if site.op in IFS or site.op in CASES:
            node = Node("If" if site.op in IFS else "Case", site.name, [])
            node.blocks = [Block() for _ in inner]
            return functools.partial(self._choose, step.device, node, inner)
        return inner[0] if inner else self._collective(site, step.device)

    def _choose(
        self, device: Device, node: Node, branches: list[Function], selector: Any, *values: Any
    ) -> Sequence[Any]:
        return branches[int(branch_index(node, self.to_host(selector, device)))](*values)

    def _loop(self, device: Device, test: Function, body: Function, *start: Any) -> Sequence[Any]:
        values: Sequence[Any] = start
        while not branch_index(Node("If", "", []), self.to_host(test(*values)[0], device)):
            values = body(*values)
        return values

    def _collective(self, site: Site, device: Device) -> Function:
        """It runs on this host wherever it is placed, so it never blocks a device or a task."""
        assert site.op_def is not None
        args = [arg for arg in site.op_def.inputs for _ in arg.dtypes(site.attrs)]
        inputs = [Value(dtype) for dtype in site.op_def.input_dtypes(site.attrs)]
        node = make_node(
            site.op, site.name, inputs, site.attrs, site.output_dtypes, ResourceStore()
        )
        member = HostMember(self._rendezvous, device)

        def run(*values: Any) -> Sequence[Any]:
            arrays = [
                None if arg.is_list and arg.dtype is DType.resource else self.to_host(value, device)
                for arg, value in zip(args, values, strict=True)
            ]
            with acting_as(member), np.errstate(all="ignore"):
                return call_kernel(node, *arrays)

        return run
