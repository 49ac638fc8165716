import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import node, placeholder, scaling_meta_graph, write_saved_model
from tf2jax.cli.main import main
from tf2jax.cli.options import PRECISIONS
from tf2jax_kernels import target

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_saved_model(tmp_path / "saved", scaling_meta_graph())
    graph = tf2jax.Graph()
    y = node(graph, "Neg", "y", placeholder(graph, "x", shape=(-1, 2)))
    node(graph, "Sub", "loss", y, placeholder(graph, "label"))
    node(graph, "Identity", "prediction", y)
    node(graph, "Identity", "echo", placeholder(graph, "text", tf2jax.string, (-1,)))
    Path("graph.pbtxt").write_text(str(graph.to_graph_def()))
    np.save("x.npy", np.ones((1, 2), np.float32))
    np.savez("named.npz", x=np.ones((1, 2)))
    np.savez("unnamed.npz", np.ones((1, 2)))
    np.save("bytes.npy", np.ones((1, 2), np.uint8))
    Path("sound.wav").write_bytes(b"RIFF\xff")


def run(arguments):
    assert main(["run", *arguments.split(), "--output", "out.npz"]) == 0
    with np.load("out.npz") as outputs:
        return {name: value.tolist() for name, value in outputs.items()}


def test_the_example_reads_digits(capsys):
    arguments = ["run", str(DIGITS / "digits.pb"), "--input", str(DIGITS / "images.npy")]
    assert main(arguments) == 0
    assert "digit:0  int64 [10]  [3 1 4 1 5 9 2 6 5 3]\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    "value", ["x=x.npy", "x.npy", "named.npz", "unnamed.npz", "x=named.npz", "x=[[1,1]]"]
)
def test_ways_to_give_an_input(value):
    assert run(f"saved --input {value}") == {"y": [[2, 3]]}


@pytest.mark.parametrize(
    ("arguments", "outputs"),
    [
        ("saved --signature double --tags serve --device cpu", {"scale": [4, 6]}),
        ("saved -i x:0=x.npy --fetch y:0,x --precision highest", {"y:0": [[2, 3]], "x": [[1, 1]]}),
        ("graph.pbtxt -i x=x.npy", {"prediction:0": [[-1, -1]]}),
        ("graph.pbtxt -i y=2 -i label=0.5 --fetch loss", {"loss": 1.5}),
        ("graph.pbtxt -i text=sound.wav", {"echo:0": [b"RIFF\xff"]}),
        ('graph.pbtxt -i text=["a","b"]', {"echo:0": [b"a", b"b"]}),
    ],
)
def test_ways_to_choose_outputs(arguments, outputs):
    assert run(arguments) == outputs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grap.pb", "these look like models: saved, graph.pbtxt"),
        ("x.npy", "it is a NumPy array"),
        ("saved -i x=absent.npy", "cannot read absent.npy"),
        ("saved -i x=sound.wav", "not an .npy or .npz file"),
        ("saved -i z=x.npy", "Its inputs are: x (float32 [?, 2])"),
        ("saved -i x.npy -i x=x.npy", "given twice"),
        ("saved -i x=bytes.npy", "expected float32, got an array of uint8"),
        ("saved -i x=[1,2,3]", "expected shape [?, 2], got [3]"),
        ("saved --signature predict", "the model has double, serving_default"),
        ("saved --tags train", "its tag sets: ['serve']"),
        ("saved --device gpu:99", "the choices are CPU:0"),
        ("saved --checkpoint absent", "no checkpoint at absent"),
        ("saved -i x.npy -o absent/out.npz", "there is no folder absent"),
        ("graph.pbtxt -i x=x.npy -o graph.pbtxt", "names an .npz file"),
        ("graph.pbtxt -i x.npy", "The inputs are: x:0 (float32 [?, 2]), label:0"),
        ("graph.pbtxt -i in=x.npy", "The inputs are: x:0"),
        ("graph.pbtxt -i x=x.npy --fetch out", "The likely outputs are: loss:0"),
        ("graph.pbtxt --fetch loss", "needs a value for x:0 (float32 [?, 2]), label:0"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(arguments, message, capsys):
    before = sorted(os.listdir())
    assert main(["run", "--output", "out.npz", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("tf2jax: error: ")) == ("", 1)
    assert message in printed.err
    assert sorted(os.listdir()) == before


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "tf2jax", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--fetch" in done.stdout
    assert "argparse" in imported and not imported & {"jax", "numpy"}


def test_help_lists_the_precisions_that_exist():
    assert set(PRECISIONS) == set(target.PRECISIONS)
