"""What the ops of a loaded model may read and write."""

import os

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import scaling_meta_graph, write_checkpoint, write_saved_model
from tests.building import Terse
from tf2jax import PermissionDeniedError
from tf2jax.api.tools.jobs import make_job, start_here
from tf2jax.cli.main import main

READERS = ["read", "restore", "restore_v1", "vocabulary", "remap", "match"]
WRITERS = ["write", "save", "save_v1", "merge"]


@pytest.fixture
def folder(tmp_path):
    """A model with one node for each kind of file op, all of which take `path`."""
    g = Terse()
    path, one = g.input("path", tf2jax.string), np.float32(1)
    g.ReadFile(path, name="read")
    g.MatchingFiles(path, name="match")
    g.RestoreV2(path, [b"v"], [b""], dtypes=[tf2jax.float32], name="restore")
    g.Restore(path, b"v", dt=tf2jax.float32, name="restore_v1")
    table = g.HashTableV2(key_dtype=tf2jax.string, value_dtype=tf2jax.int64)
    g.InitializeTableFromTextFileV2(table, path, key_index=-2, value_index=-1, name="vocabulary")
    g.GenerateVocabRemapping(path, path, new_vocab_offset=0, num_new_vocab=1, name="remap")
    g.WriteFile(path, b"new", name="write")
    g.SaveV2(path, [b"v"], [b""], one, name="save")
    g.Save(path, [b"v"], one, name="save_v1")
    g.MergeV2Checkpoints(g.Pack(path), path, name="merge")
    for name in "model", "model2":
        (tmp_path / name).mkdir()
        (tmp_path / name / "words").write_text(f"{name}\n")
        write_checkpoint(tmp_path / name / "words", v=one)
    (tmp_path / "model/graph.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    return tmp_path / "model"


def run(model, node, path):
    operation = model.graph.operation_by_name(node)
    return model.run(operation.outputs, {"path": str(path)}, [operation])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("node", READERS)
def test_reading_is_kept_to_the_folder_and_what_is_allowed(folder, node):
    other = folder.parent / "model2"
    (folder / "link").symlink_to(other)
    model = tf2jax.load(folder)
    assert len(run(model, node, folder / "words")) == len(model.graph.as_operation(node).outputs)
    for path in other / "words", folder / "../model2/words", folder / "link/words", other / "none":
        with pytest.raises(PermissionDeniedError, match="--allow-read"):
            run(model, node, path)
    run(tf2jax.load(folder, allow_read=other), node, other / "words")


@pytest.mark.parametrize("node", WRITERS)
def test_writing_needs_leave(folder, node):
    out = folder.parent / "model2"
    (out / "link").symlink_to(folder)
    before = contents(folder.parent)
    model = tf2jax.load(folder, allow_write=[out])
    for path in folder / "words", out / "link/words", folder / "new/../../model2/words":
        with pytest.raises(PermissionDeniedError, match="--allow-write"):
            run(model, node, path)
    with pytest.raises(PermissionDeniedError):
        run(tf2jax.load(folder, allow_read=out), node, out / "words")
    assert contents(folder.parent) == before
    run(model, node, out / "words")


def test_patterns_do_not_list_what_links_lead_to(folder):
    (folder / "link").symlink_to(folder.parent / "model2")
    [found] = run(tf2jax.load(folder), "match", folder / "*/words")
    assert found.size == 0


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_variables_cannot_be_links_out_unless_the_caller_names_them(tmp_path, name):
    folder = write_saved_model(tmp_path / "model", scaling_meta_graph())
    (folder / "variables" / name).rename(tmp_path / name)
    (folder / "variables" / name).symlink_to(tmp_path / name)
    with pytest.raises(PermissionDeniedError):
        tf2jax.load(folder)
    with pytest.raises(PermissionDeniedError):
        tf2jax.load_session_from_saved_model(folder, ["serve"], tf2jax.Graph())
    assert tf2jax.load(folder, checkpoint=folder).run(["scale:0"])[0].tolist() == [2, 3]


def test_a_named_checkpoint_is_only_for_restoring(tmp_path):
    folder = write_saved_model(tmp_path / "model", scaling_meta_graph())
    (tmp_path / "notes").write_text("not the model's")
    link = folder / "variables/variables.data-1-of-1"
    link.symlink_to(tmp_path / "notes")
    model = tf2jax.load(folder, checkpoint=folder)
    with pytest.raises(PermissionDeniedError):
        model.run([Terse(model.graph).ReadFile(os.fsencode(link))])


@pytest.mark.parametrize("place", ["{outside}/c", "../outside/c", "link/c"])
def test_a_list_of_checkpoints_cannot_lead_out_of_its_folder(tmp_path, place):
    folder, outside = tmp_path / "model", tmp_path / "outside"
    write_checkpoint(outside / "c", **{"saved/scale": np.float32([1, 2])})
    (outside / "c.meta").write_bytes(scaling_meta_graph().SerializeToString())
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{place.format(outside=outside)}"')
    with pytest.raises(tf2jax.NotFoundError, match="no checkpoint"):
        tf2jax.load(outside / "c.meta", checkpoint=folder)


def test_a_download_cache_of_links_loads(tmp_path):
    folder = write_saved_model(tmp_path / "snapshot", scaling_meta_graph())
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / "blobs" / str(number)))
    model = tf2jax.load(folder)
    assert model.run(["scale:0"])[0].tolist() == [2, 3]
    assert not model.session.resources.files.may_read(str(tmp_path / "blobs/0"))


def test_save_checkpoint_allows_only_its_target_and_only_meanwhile(tmp_path):
    meta_graph = scaling_meta_graph()
    saver = meta_graph.saver_def
    model = tf2jax.load(write_saved_model(tmp_path / "model", meta_graph))
    prefix = model.save_checkpoint(tmp_path / "out" / "step")
    assert tf2jax.CheckpointReader(prefix).names == ["saved/scale"]
    with pytest.raises(PermissionDeniedError):
        model.run([saver.save_tensor_name], {saver.filename_tensor_name: prefix})
    g = Terse(model.graph)
    path = g.StringJoin(model.graph.as_output(saver.filename_tensor_name), b".txt")
    written = g.Identity(path, after=[g.WriteFile(path, b"")])
    model.meta_graph.saver_def.save_tensor_name = written.name
    with pytest.raises(PermissionDeniedError):
        model.save_checkpoint(prefix)


def test_the_tools_second_copy_is_confined_too(folder):
    model = tf2jax.load(folder)
    path, read = map(model.graph.as_output, ["path:0", "read:0"])
    feeds = {path: np.asarray(os.fsencode(folder.parent / "model2/words"), object)}
    with pytest.raises(PermissionDeniedError):
        start_here(make_job(model, feeds, [read], []), None, "default")()


def test_the_command_takes_the_same_options(folder, capsys):
    other = folder.parent / "model2"
    command = ["run", str(folder), "--fetch", "read:0", "-i", f'path="{other}/words"']
    assert main(command) == 1
    assert "--allow-read" in capsys.readouterr().err
    assert main([*command, "--allow-read", str(other)]) == 0
