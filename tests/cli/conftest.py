import json
import shlex
from pathlib import Path

import pytest

from tf2jax.cli.main import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in a new folder. Gives stdout, parsed for --json, or else the error."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr()
        out, run.stderr = capsys.readouterr()
        if status == 1:
            assert (out, run.stderr.count("tf2jax: error: ")) == ("", 1)
            return run.stderr
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return run


@pytest.fixture
def save(g, cli):
    """Writes the graph built with `g` to m.pb, after `edit` has had its GraphDef."""

    def write(edit=None):
        graph_def = g.graph.to_graph_def()
        if edit:
            edit(graph_def)
        Path("m.pb").write_bytes(graph_def.SerializeToString())

    return write
