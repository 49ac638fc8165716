"""Regenerates docs/ops.md from the rules.

uv run scripts/generate_ops_page.py
"""
# ruff: noqa: E501  (a row of a Markdown table is one line)

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tf2jax import supported_ops
from tf2jax.dtypes import DType
from tf2jax.graph.op_registry import is_custom
from tf2jax.ops.gradients import is_differentiable
from tf2jax.ops.platforms import GAPS
from tf2jax.ops.registry import all_rules
from tf2jax.ops.rules import Runs

OUTPUT = Path(__file__).resolve().parent.parent / "docs" / "ops.md"

PAGE = """\
<!-- Written by scripts/generate_ops_page.py; edit that. -->

# Ops

{count} op types run; `tf2jax.supported_ops()` returns their names. Any other op, or an attr value that
a rule does not handle, is UNIMPLEMENTED if a run needs it.

## Out of scope

| Ops | What to do instead |
|---|---|
| `PyFunc`, `EagerPyFunc` | Feed the output tensor, which the error names, or register a custom op. |
| tf.data datasets and iterators, queues, readers | Feed the output tensor, which the error names. |
| Summary writers | Fetch the tensors and log them from Python. |
| TPU replication, infeed and embedding, and distribution ops other than [collectives](devices.md#collectives) | Export the model without a distribution strategy. |
| Ops that exist only for oneDNN, such as `QuantizedConv2DWithBias` | Use the model from before it was rewritten for oneDNN. |
| `TensorArrayGrad*`, other than `TensorArrayGradV3` | Differentiate the forward graph here. |
| Ops of TensorFlow Text, Decision Forests and other add-ons | Feed their outputs, or register custom ops. |

## Differences from TensorFlow

On these inputs TensorFlow's result is an accident of its kernel.

| Op | Input | Here |
|---|---|---|
| `SparseReduceMax` | NaN | The result is NaN. |
| `SparseAdd` | Unsorted indices | The union of the indices, sorted. |
| `SparseSegmentSumGrad` | No indices | Zeros. |
| `Unique` | 0.0 and -0.0 | They are one value. |

Other families list their differences and limits on their own pages:
[strings, tables, records and audio](text-and-tables.md),
[images and quantisation](images-and-quantisation.md), and
[random numbers, lists and Xla ops](stateful-ops.md).

## What falls back to the CPU

On a GPU or TPU these nodes run on the CPU, like host ops. CI lowers every other compiled op for CUDA
and TPU with `jax.export`, which needs no such device and runs nothing on one.

| Platform | Ops | Dtypes | Why |
|---|---|---|---|
{fallbacks}

## All ops

- **Compiled** ops join an XLA region. Given strings, they run on the host.
- **Host** ops run on NumPy between regions: they handle strings, files or resources, or the size of
  their output depends on data.
- **Bold** ops are differentiable, as they are in TensorFlow.

| Family | Compiled | Host |
|---|---|---|
{families}
"""


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def fallback_rows() -> Iterable[str]:
    cpu_only = [name for name, rule in all_rules().items() if rule.cpu_only and not is_custom(name)]
    yield f"| GPU, TPU | {listed(cpu_only)} | all | JAX has them only for the CPU. |"
    for gap in GAPS:
        is_integers = set(gap.dtypes) == {dtype for dtype in DType if dtype.is_integer}
        dtypes = "integers" if is_integers else ", ".join(dtype.name for dtype in gap.dtypes)
        cells = gap.platform.upper(), listed(gap.ops) or "all", dtypes or "all", f"{gap.reason}."
        yield f"| {' | '.join(cells)} |"


def family_and_place(name: str) -> tuple[str, bool]:
    """The op's family, and whether it always runs on the host."""
    rule = all_rules().get(name)
    if rule is None:
        return "graph structure", False
    module = getattr(rule.function, "func", rule.function).__module__
    return module.split(".")[2].replace("_", " "), rule.runs is Runs.HOST or makes_handle(name)


def makes_handle(name: str) -> bool:
    op_def = all_rules()[name].op_def
    if name.startswith("TensorArray"):  # Lowering replaces the handle.
        return any(arg.dtype is DType.string for arg in op_def.inputs)
    takes_ref = any(arg.is_ref for arg in op_def.inputs)
    return any(
        arg.dtype in (DType.resource, DType.string) or (arg.is_ref and not takes_ref)
        for arg in op_def.outputs
    )


def family_rows(names: Iterable[str]) -> Iterable[str]:
    cells: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in names:
        family, is_host = family_and_place(name)
        text = name.replace("_", r"\_")
        cells[family][is_host].append(f"**{text}**" if is_differentiable(name) else text)
    for family, (compiled, host) in sorted(cells.items()):
        yield f"| {family} | {', '.join(compiled)} | {', '.join(host)} |"


def render() -> str:
    names = [name for name in supported_ops() if not is_custom(name)]
    fallbacks, families = "\n".join(fallback_rows()), "\n".join(family_rows(names))
    return PAGE.format(count=len(names), fallbacks=fallbacks, families=families)


if __name__ == "__main__":
    OUTPUT.write_text(render())
    print(f"wrote {OUTPUT}")
