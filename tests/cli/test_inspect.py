import contextlib
import logging
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_checkpoint, write_saved_model


@pytest.fixture
def mixed(g):
    """A region, a host op, and a region that needs its result."""
    y = g.MatMul(g.input(shape=(-1, 2)), np.ones((2, 3), np.float32), name="layer/product")
    g.Neg(g.Unique(g.Reshape(y, [-1]), name="unique")[0], name="y")


def make_unknown(graph_def):
    next(node for node in graph_def.node if node.name == "unique").op = "Homemade"


def test_a_graph_is_planned_and_not_compiled(mixed, save, cli, compiles):
    save()
    report = cli("inspect m.pb --json")
    [entry] = report["entries"]
    assert entry["inputs"] == [{"name": "x:0", "dtype": "float32", "shape": [None, 2]}]
    assert entry["outputs"] == [{"name": "y:0", "dtype": "float32", "shape": [None]}]
    assert (entry["regions"], entry["host"], entry["unsupported"]) == (2, {"Unique": 1}, [])
    assert entry["compiled"] == {"MatMul": 1, "Reshape": 1, "Neg": 1}
    assert (report["parameter_count"], report["ops"]["Const"], compiles) == (6, 2, [])
    assert "compiles 3 nodes into 2 XLA regions" in cli("inspect m.pb")
    assert cli("inspect m.pb --find matmul") == "layer/product:0  MatMul  float32 [?, 3]\n"


def test_an_unsupported_op_counts_unless_it_is_fed(mixed, save, cli):
    save(make_unknown)
    assert "UNSUPPORTED Homemade at unique" in cli("inspect m.pb")
    assert "every op is supported" in cli("inspect m.pb --fetch y --feed unique:0")
    assert "The likely outputs are: y:0" in cli("inspect m.pb --fetch z", status=1)


def test_a_broken_signature_leaves_the_others(cli, tmp_path):
    meta_graph = scaling_meta_graph()
    meta_graph.signature_def["broken"].outputs["y"].name = "absent:0"
    write_saved_model(tmp_path / "saved", meta_graph, scaling_meta_graph(tags=["train"]))
    report = cli("inspect saved --json --html page.html")
    assert [bool(entry["error"]) for entry in report["entries"]] == [True, False, False]
    assert report["parameters"] == [{"name": "scale", "dtype": "float32", "shape": [2]}]
    assert "serve (--tags can also be train)" in cli("inspect saved")
    assert "the model has broken, double" in cli("inspect saved --signature other", status=1)


@pytest.mark.parametrize("path", ["run/step", "run/step.index", "run"])
def test_a_checkpoint_lists_its_variables(path, cli):
    write_checkpoint("run/step", kernel=np.ones((4, 5), np.float32), count=np.int64(1))
    text = cli(f"inspect {path}")
    assert "21 in 2 tensors, 88 bytes" in text and "kernel  float32 [4, 5]" in text
    assert "no graph to draw" in cli(f"inspect {path} --html page.html", status=1)


@pytest.mark.parametrize("command", ["inspect", "run -i [[1,2]]", "check --against-device cpu"])
def test_names_cannot_control_the_terminal(command, cli, tmp_path):
    meta_graph = scaling_meta_graph()
    outputs = meta_graph.signature_def["serving_default"].outputs
    outputs["\x1b[2J\r\n\x9b\u202e"].name = "y:0"
    write_saved_model(tmp_path / "saved", meta_graph)
    text = cli(f"{command} saved")
    assert r"\x1b[2J\r\n\x9b\u202e" in text and text.replace("\n", "").isprintable()
    assert cli("run saved --signature '\x1b[2J' -i '\x07'", status=1).strip().isprintable()


def test_progress_shows_on_a_terminal_only(mixed, save, cli):
    save()
    expected = cli("inspect m.pb")
    assert cli.stderr == ""
    cli("inspect m.pb --verbose")
    assert "tf2jax: info: loading m.pb" in cli.stderr
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "tf2jax", "inspect", "m.pb"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
            while chunk := file.read(4096):
                shown += chunk
        assert run.stdout.read().decode() == expected
    assert b"planning the graph" in shown


def test_the_library_logs_and_does_not_print(mixed, save, capsys, caplog):
    save()
    with caplog.at_level(logging.INFO, "tf2jax"):
        model = tf2jax.load("m.pb")
        report = tf2jax.inspect(model)
        assert tf2jax.check(model, against_precision="highest").passed
    assert "loading m.pb" in caplog.messages and capsys.readouterr() == ("", "")
    assert repr(model) == "<Model of 7 operations, from the GraphDef m.pb>"
    assert repr(report) == "<Report on the GraphDef m.pb: 6 parameters>"


def test_the_package_is_typed_and_its_classes_have_reprs():
    assert Path(tf2jax.__file__).with_name("py.typed").is_file()
    held = "CheckpointReader Context Function Graph Model Operation Session Signature TensorHandle"
    assert [x for x in held.split() if getattr(tf2jax, x).__repr__ is object.__repr__] == []
