"""The code in the docs runs. That of docs/jax.md is in api/interop/test_examples.py."""

import re
import shlex

import numpy as np
import pytest

from tests.ops.graphs import CaseGraph
from tests.pages import ROOT, code_blocks, output_of
from tf2jax.cli.main import main
from tf2jax.ops import joining

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
# A last line for each page's code, and how the whole output must end.
RESULTS = {
    "README.md": ("print(outputs['logits'].shape[0], 'spread' in params)", "1 True\n"),
    "docs/clusters.md": ("", "[-1. -4.]\n"),
    "docs/command-line.md": ("print(len(seconds_by_node) > 0)", "True\n"),
    "docs/devices.md": (
        "",
        '<float32[] on CPU:1: 4.>\n{"CPU:0": 1., "CPU:1": 9.}\n3.0\nNeg\n-3.0\n',
    ),
    "docs/gradients.md": ("", "8.0\n"),
    "docs/graphs.md": (
        "print(y.tolist(), tf2jax.Session(graph).run([result])[0])",
        "[[10.0]] 6561\n",
    ),
    "docs/limits.md": ("print(sorted(outputs))", "['arm', 'logits']\n"),
    "docs/running-models.md": ("print(digits)", "[3 1 4 1 5 9 2 6 5 3]\n"),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Like the checkout, but free to write in."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_every_page_with_code_is_run():
    special = {"docs/adding-an-op.md", "docs/eager.md", "docs/jax.md"}
    assert {page for page in PAGES if code_blocks(page)} == {*RESULTS, *special}


@pytest.mark.parametrize("page", RESULTS)
def test_the_python_runs(page, folder):
    epilogue, ending = RESULTS[page]
    assert output_of("\n".join([*code_blocks(page), epilogue]), folder).endswith(ending)


def test_the_eager_page_prints_what_it_says():
    code = "\n".join(code_blocks("docs/eager.md"))
    assert output_of(code).splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_sample_rule_works_and_its_cases_build():
    names = vars(joining) | {"rule": lambda op: lambda function: function}
    exec("\n".join(code_blocks("docs/adding-an-op.md")), names)
    assert [part.tolist() for part in names["split"](0, np.arange(2), num_split=2)] == [[0], [1]]
    assert all(case.op in CaseGraph(case).op_types() for case in names["CASES"])


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_run_and_the_links_lead_somewhere(page, folder):
    for line in "".join(code_blocks(page, "sh")).splitlines():
        words = shlex.split(line.removeprefix("uv run "), comments=True)
        if words[:1] == ["tf2jax"]:
            assert main(words[1:]) == 0, line
    for target in re.findall(r"(?<!\")\]\((?!https:)([^)#]+)", (ROOT / page).read_text()):
        assert (ROOT / page).parent.joinpath(target).exists(), target
