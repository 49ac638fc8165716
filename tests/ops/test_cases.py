"""Runs every op case against TensorFlow's recorded answer."""

import jax
import numpy as np
import pytest

from tests.comparing import assert_same
from tests.ops import records
from tests.ops.graphs import FAMILIES, CaseGraph, cotangent, is_differentiable, load_cases
from tf2jax.compiler.evaluator import staged_routine
from tf2jax.compiler.pipeline import lower_graph, resolve
from tf2jax.errors import Error
from tf2jax.ops.resources import ResourceStore
from tf2jax.runtime.session import Session
from tf2jax_kernels.target import Target, targeting

CASES = [
    pytest.param(case, records.read(family).get(str(case), {}), id=f"{family}-{case}")
    for family in FAMILIES
    for case in load_cases(family)
]
DIFFERENTIATED = [p for p in CASES if p.values[0].gradient and p.values[1].get("gradients")]


def check_case(case, record, session_for=lambda graph: Session(graph, precision="highest")):
    built = CaseGraph(case)
    if case.want is None:
        assert record.get("fingerprint") == built.fingerprint(), "run python -m tests.ops.record"
    with session_for(built.graph) as session:
        if "error" in record:
            with pytest.raises(Error) as caught:
                built.run(session.run)
            assert caught.value.code.name == record["error"], caught.value
            return
        outputs = built.run(session.run)
    wanted = case.want if case.want is not None else list(map(records.decode, record["outputs"]))
    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in wanted]
    if case.verify:
        case.verify(list(built.feeds.values()), outputs)
        return
    for index, (got, want) in enumerate(zip(outputs, wanted, strict=True)):
        assert_same(got, want, f"output {index}")


@pytest.mark.parametrize(("case", "record"), CASES)
def test_values(case, record, mode):
    check_case(case, record)


@pytest.mark.parametrize(("case", "record"), DIFFERENTIATED)
def test_gradients(case, record):
    built = CaseGraph(case)
    graph, resources = built.graph, ResourceStore()
    outputs = dict(zip(built.fetches, map(records.decode, record["outputs"]), strict=True))
    seeds = {name: cotangent(y) for name, y in outputs.items() if is_differentiable(y)}
    feeds = {tensor: tensor.dtype for tensor in map(graph.output_by_name, built.feeds)}
    block = lower_graph(graph.library, feeds, list(map(graph.output_by_name, seeds)), [], resources)
    resolve(block, resources)
    routine = staged_routine(block)

    @jax.jit
    def gradients(sources):
        _, pullback = jax.vjp(lambda xs: routine(*(built.feeds | xs).values()), sources)
        [found] = pullback(
            [seed.conj() if seed.dtype.kind == "c" else seed for seed in seeds.values()]
        )
        return {name: gradient.conj() for name, gradient in found.items()}

    is_cpu_only = any(node.kernel and node.kernel.rule.cpu_only for node in block.nodes)
    target = Target("cpu" if is_cpu_only else jax.default_backend(), "highest")
    device = jax.default_device(jax.devices(target.platform)[0])
    with jax.enable_x64(True), targeting(target), device, np.errstate(all="ignore"):
        found = gradients({name: built.feeds[name] for name in record["gradients"]})
    for name, want in record["gradients"].items():
        assert_same(found[name], records.decode(want), f"gradient of {name}")
