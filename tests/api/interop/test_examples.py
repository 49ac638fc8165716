import runpy
import subprocess
import sys

import numpy as np
import pytest

import tf2jax
from tests.pages import code_blocks


@pytest.fixture
def blocks(pytestconfig, monkeypatch):
    monkeypatch.chdir(pytestconfig.rootpath)
    return code_blocks("docs/jax.md")


def test_the_code_in_the_docs_runs(blocks, capsys):
    names = {}
    exec("\n".join(block for block in blocks if "tensorflow" not in block), names)
    with names["folder"]:
        assert capsys.readouterr().out == "[0 1]\n"
        want = names["model"].signatures["serving_default"](points=[[0.5, 0]])["logits"]
        np.testing.assert_allclose(names["outputs"]["logits"], want, rtol=1e-5)
        # The lines that run an export must work where tf2jax cannot be imported.
        [block] = [block for block in blocks if "deserialize" in block]
        code = f"import sys; sys.modules['tf2jax'] = None; path = {names['path']!r}\n{block}"
        subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.oracle
def test_the_code_for_tensorflow_users_runs(blocks):
    names = {}
    exec("\n".join([blocks[0], *(block for block in blocks if "tensorflow" in block)]), names)
    np.testing.assert_allclose(names["y"], 2 * names["points"], atol=0.1)


@pytest.fixture
def tuned(pytestconfig, tmp_path, monkeypatch):
    """The example's names after it has run, and the checkpoint that it saved."""
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path / "tuned")])
    script = str(pytestconfig.rootpath / "examples" / "fine_tune.py")
    return runpy.run_path(script, run_name="__main__"), str(tmp_path / "tuned")


def test_fine_tuning_makes_the_model_accurate(tuned):
    example, checkpoint = tuned
    model = tf2jax.load(example["MODEL"], checkpoint=checkpoint)
    assert example["accuracy"](tf2jax.load(example["MODEL"])) < 0.5
    assert example["accuracy"](model) > 0.98
    assert model.to_jax()[1]["spread"] == 0.5  # It was saved as not trainable.


@pytest.mark.oracle
def test_tensorflow_predicts_the_same_from_the_checkpoint(tuned):
    import tensorflow as tf

    example, checkpoint = tuned
    restored = tf.saved_model.load(str(example["MODEL"]))
    tf.train.Checkpoint(restored).read(checkpoint).assert_existing_objects_matched()
    points, arms = example["spirals"](200, seed=0)
    ours = tf2jax.load(example["MODEL"], checkpoint=checkpoint).signatures.default(points=points)
    theirs = restored(points)
    np.testing.assert_allclose(theirs["logits"], ours["logits"], atol=1e-4)
    np.testing.assert_array_equal(theirs["arm"], ours["arm"])
    assert np.mean(theirs["arm"] == arms) > 0.98
