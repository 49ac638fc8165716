import json
import os
import sys

import numpy as np
import pytest

import tf2jax
from tests.cluster.tasks import SHARES_RAY
from tf2jax.cli.main import main

pytestmark = [SHARES_RAY, pytest.mark.usefixtures("ray_settings")]

# Workers load this before the model. Each input can bring its worker down, some of the times.
CRASHING = """
import os, pathlib
from tf2jax.api.tools.entry import Entry

def run(entry, inputs, run=Entry.run):
    fuses = sorted(pathlib.Path({folder!r}).glob(f"fuse {{inputs['x:0'][0]:g}} *"))
    if fuses:
        fuses[0].unlink()
        os._exit(1)
    return run(entry, inputs)

Entry.run = run
"""


@pytest.fixture(autouse=True)
def folder(g, tmp_path, monkeypatch):
    """A model of `x * scale`, and inputs from 0 to 7."""
    monkeypatch.chdir(tmp_path)
    scale = g.PlaceholderWithDefault(2.0, shape=[], name="scale")
    g.Mul(g.input(shape=[None]), scale, name="y")
    (tmp_path / "m.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for number in range(8):
        np.save(f"in/{number}.npy", np.float32([number]))
    return tmp_path


def output(name):
    with np.load(f"out/{name}.npz") as arrays:
        return arrays["y:0"].tolist()


def test_the_batch_is_complete_though_workers_die(folder, monkeypatch):
    monkeypatch.setattr("tf2jax.cluster.pool.MAX_DEATHS", 1)
    (folder / "crashing.py").write_text(CRASHING.format(folder=str(folder)))
    for fuse in "fuse 2 once", "fuse 5 first", "fuse 5 second":
        (folder / fuse).touch()
    ended = []
    report = tf2jax.run_batch(
        "m.pb",
        "in",
        "out",
        workers=2,
        libraries=["crashing.py"],
        on_progress=lambda report: ended.append(len(report.done) + len(report.failed)),
    )
    assert ended == list(range(9)) and report.replaced_workers == 3 - len([*folder.glob("fuse*")])
    assert list(report.failed) == ["5.npy"] and "keep dying" in report.failed["5.npy"].message
    assert [output(name) for name in sorted(report.done)] == [[2 * n] for n in range(8) if n != 5]


def test_the_command_reports_bad_files_and_resumes(folder, capsys, monkeypatch):
    command = ["batch", "m.pb", "in", "out", "--input", "scale=3"]
    (folder / "in/deep/named.json").write_text(json.dumps({"x": [1, 2]}))
    (folder / "in/bad.npy").write_text("no array")
    (folder / "in/.hidden").touch()
    assert main(command) == 1
    out, err = capsys.readouterr()
    assert out == "9 of 10 files done, 1 failed\n" and "bad.npy: cannot read bad.npy" in err
    assert (output("7.npy"), output("deep/named.json")) == ([21], [3, 6])

    kept, half_written = os.stat("out/7.npy.npz"), folder / "out" / f".{'0' * 32}.tmp"
    half_written.touch()
    os.remove("out/0.npy.npz")
    for name in "bad", "1":
        np.save(f"in/{name}.npy", np.float32([10]))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert out == "3 of 10 files done, 7 done before\n" and "10/10" in err
    assert [output(f"{name}.npy") for name in ("0", "1", "bad")] == [[0], [30], [30]]
    assert os.stat("out/7.npy.npz").st_ino == kept.st_ino and not half_written.exists()

    assert main(command) == 0
    assert capsys.readouterr().out == "0 of 10 files done, 10 done before\n"
    assert main(command[:4]) == 1
    assert "other options" in capsys.readouterr().err
    assert main([*command[:4], "--overwrite"]) == 0
    assert output("7.npy") == [14]


def test_a_fault_of_the_whole_run_ends_it_at_once(folder):
    (folder / "empty").mkdir()
    for arguments, options, error in (
        (["absent.pb", "in", "out"], {}, tf2jax.NotFoundError),
        (["m.pb", "absent", "out"], {}, tf2jax.NotFoundError),
        (["m.pb", "empty", "out"], {}, tf2jax.NotFoundError),
        (["m.pb", "in", "in"], {}, tf2jax.InvalidArgumentError),
        (["m.pb", "in", "out"], {"workers": 0}, tf2jax.InvalidArgumentError),
        (["m.pb", "in", "out"], {"fetches": ["absent:0"]}, tf2jax.Error),
    ):
        with pytest.raises(error):
            tf2jax.run_batch(*arguments, **options)
    assert not list(folder.glob("out/*.npz"))
