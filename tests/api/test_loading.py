import shutil

import numpy as np
import pytest

import tf2jax
from tests.api.model_files import (
    node,
    placeholder,
    scaling_graph,
    scaling_meta_graph,
    signature,
    write_checkpoint,
    write_saved_model,
)
from tf2jax.api.savers import add_constant
from tf2jax_protos.model_pb2 import AssetFileDef

ONES = np.ones((1, 2), np.float32)


def scale_of(model):
    return model.run(["y:0"], {"x:0": ONES})[0][0].tolist()


@pytest.fixture
def folder(tmp_path):
    return write_saved_model(tmp_path / "model", scaling_meta_graph())


def test_signatures_share_state_that_can_be_saved(folder, tmp_path):
    model = tf2jax.load(folder)
    assert list(model.signatures) == ["double", "serving_default"]
    assert model.signatures["double"]()["scale"].tolist() == [4, 6]
    assert model.signatures["serving_default"](x=ONES)["y"].tolist() == [[4, 6]]
    prefix = model.save_checkpoint(tmp_path / "new" / "trained")
    assert scale_of(tf2jax.load(folder, checkpoint=prefix)) == [4, 6]
    assert scale_of(tf2jax.load(folder / "saved_model.pb")) == [2, 3]


def test_restoring_compiles_nothing(folder, compiles):
    tf2jax.load(folder)
    assert not compiles


def test_tags_match_as_a_set(tmp_path):
    for_gpu = scaling_meta_graph(tags=["serve", "gpu"])
    del for_gpu.signature_def["double"]
    folder = write_saved_model(tmp_path, for_gpu, scaling_meta_graph())
    assert len(tf2jax.load(folder).signatures) == len(tf2jax.load(folder, "serve").signatures) == 2
    assert len(tf2jax.load(folder, ["gpu", "serve"]).signatures) == 1
    with pytest.raises(tf2jax.NotFoundError, match=r"\['gpu', 'serve'\], \['serve'\]"):
        tf2jax.load(folder, ["gpu"])


@pytest.mark.parametrize("name", ["ckpt-7.meta", "ckpt-7", "ckpt-7.index", "."])
def test_a_meta_graph_finds_its_checkpoint(tmp_path, name):
    (tmp_path / "ckpt-7.meta").write_bytes(scaling_meta_graph().SerializeToString())
    write_checkpoint(tmp_path / "ckpt-7", **{"saved/scale": np.float32([5, 6])})
    assert scale_of(tf2jax.load(tmp_path / name)) == [5, 6]


def test_a_bare_graph_is_restored_by_variable_name(tmp_path):
    path = tmp_path / "graph.pbtxt"
    path.write_text(str(scaling_graph().to_graph_def()))
    with pytest.raises(tf2jax.FailedPreconditionError, match="scale"):
        scale_of(tf2jax.load(path))
    write_checkpoint(tmp_path / "good", scale=np.float32([7, 8]))
    model = tf2jax.load(path, checkpoint=tmp_path / "good")
    assert scale_of(model) == [7, 8]
    assert [str(spec) for spec in model.inputs] == ["x:0 (float32 [?, 2])"]
    assert [spec.name for spec in model.outputs] == ["y:0"]
    write_checkpoint(tmp_path / "other", weight=np.float32([7, 8]))
    with pytest.raises(tf2jax.NotFoundError, match=r"(?s)none of the graph's variables.*weight"):
        tf2jax.load(path, checkpoint=tmp_path / "other")
    write_checkpoint(tmp_path / "longer", scale=np.float32([7, 8, 9]))
    with pytest.raises(tf2jax.InvalidArgumentError, match="shape"):
        tf2jax.load(path, checkpoint=tmp_path / "longer")


def test_wrong_paths_point_to_right_ones(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(tf2jax.NotFoundError, match=r"has no saved_model\.pb"):
        tf2jax.load(tmp_path / "empty")
    shutil.copytree(folder, tmp_path / "other")
    for path in (tmp_path, tmp_path / "mode"):
        with pytest.raises(tf2jax.NotFoundError, match=f"these look like models: {folder}"):
            tf2jax.load(path)
    with pytest.raises(tf2jax.NotFoundError, match="no checkpoint at"):
        tf2jax.load(folder, checkpoint=tmp_path / "absent")
    with pytest.raises(tf2jax.DataLossError, match="part of a checkpoint"):
        tf2jax.load(folder / "variables" / "variables.index")
    (folder / "saved_model.pb").rename(folder / "saved_model.cpb")
    with pytest.raises(tf2jax.UnimplementedError, match="chunked"):
        tf2jax.load(folder)


def reading_meta_graph(asset_name=None):
    """`fill` reads a file into the variable behind `text`."""
    graph = scaling_graph()
    path = add_constant(graph, "path", "elsewhere/words.txt")
    store = node(graph, "VariableV2", "store", dtype=tf2jax.string, shape=tf2jax.Shape(()))
    node(graph, "Assign", "fill", store, node(graph, "ReadFile", "read", path))
    node(graph, "Identity", "text", store)
    meta_graph = scaling_meta_graph(graph)
    if asset_name:
        asset = AssetFileDef(tensor_info={"name": "path:0"}, filename=asset_name)
        meta_graph.collection_def["saved_model_assets"].any_list.value.add().Pack(asset)
    return meta_graph


@pytest.mark.parametrize(
    "key", ["__saved_model_init_op", "saved_model_main_op", "legacy_init_op", "table_initializer"]
)
def test_initializers_run_with_the_assets(tmp_path, key):
    meta_graph = reading_meta_graph("words.txt")
    if key.startswith("__"):
        meta_graph.signature_def[key].CopyFrom(signature({}, {key: "fill"}))
    else:
        meta_graph.collection_def[key].node_list.value.append("fill")
    (write_saved_model(tmp_path, meta_graph) / "assets").mkdir()
    (tmp_path / "assets" / "words.txt").write_text("hello")
    model = tf2jax.load(tmp_path)
    assert model.run(["text"])[0].item() == b"hello"
    assert key not in model.signatures


@pytest.mark.parametrize("name", ["../../notes.txt", r"..\..\notes.txt", "{outside}", "link"])
def test_assets_cannot_leave_the_folder(tmp_path, name):
    outside = tmp_path / "notes.txt"
    outside.write_text("not the model's")
    folder = write_saved_model(tmp_path / "model", reading_meta_graph(name.format(outside=outside)))
    (folder / "assets").mkdir()
    (folder / "assets" / "link").symlink_to(outside)
    with pytest.raises(tf2jax.InvalidArgumentError, match="leads out of the folder"):
        tf2jax.load(folder)


def test_a_download_cache_may_link_every_file(tmp_path):
    meta_graph = reading_meta_graph("words.txt")
    meta_graph.collection_def["legacy_init_op"].node_list.value.append("fill")
    blobs = write_saved_model(tmp_path / "blobs", meta_graph)
    (blobs / "1f3a").write_text("hello")
    (tmp_path / "snapshot" / "assets").mkdir(parents=True)
    (tmp_path / "snapshot" / "saved_model.pb").symlink_to(blobs / "saved_model.pb")
    (tmp_path / "snapshot" / "assets" / "words.txt").symlink_to(blobs / "1f3a")
    assert tf2jax.load(tmp_path / "snapshot").run(["text"])[0].item() == b"hello"


def test_a_failed_initializer_stops_only_the_runs_that_need_it(tmp_path):
    meta_graph = reading_meta_graph()
    meta_graph.collection_def["table_initializer"].node_list.value.append("fill")
    model = tf2jax.load(write_saved_model(tmp_path, meta_graph))
    assert scale_of(model) == [2, 3]
    with pytest.raises(tf2jax.PermissionDeniedError, match=r"'fill'.*elsewhere/words.txt"):
        model.run(["text"])
    (tmp_path / "words.txt").write_text("found")
    model.run([], {"path": str(tmp_path / "words.txt")}, ["fill"])
    assert model.run(["text"])[0].item() == b"found"


def test_unknown_ops_and_devices_do_not_stop_other_runs(tmp_path):
    meta_graph = scaling_meta_graph()
    nodes = meta_graph.graph_def.node
    nodes.add(name="secret", op="InHouseOp", input=["x"])
    nodes.add(name="init", op="NoOp", input=["^secret"])
    meta_graph.collection_def["legacy_init_op"].node_list.value.append("init")
    for each in nodes:
        each.device = "/job:ps/task:3/device:GPU:7"
    model = tf2jax.load(write_saved_model(tmp_path, meta_graph))
    assert scale_of(model) == [2, 3]
    with pytest.raises(tf2jax.UnimplementedError, match="InHouseOp"):
        model.run(["secret:0"], {"x": ONES})


@pytest.mark.parametrize(
    ("fetches", "feeds", "message"),
    [
        (["z:0"], {"x": ONES}, r"(?s)cannot fetch 'z:0'.*outputs are: y:0"),
        (["y:1"], {"x": ONES}, "no output 1"),
        (["y"], {"in": ONES}, r"(?s)cannot feed 'in'.*inputs are: x:0 \(float32 \[\?, 2\]\)$"),
        (["y"], {}, r"needs a value for x:0 \(float32 \[\?, 2\]\)"),
        (["y"], {"x": ONES[0]}, r"expected shape \[\?, 2\], got \[2\]; add a batch axis"),
        (["y"], {"x": ONES.astype(np.uint8)}, "expected float32, got an array of uint8"),
        (["y"], {"x": [["a", "b"]]}, "expected float32"),
        (["y"], {"x": ONES, "x:0": ONES}, "fed twice"),
        (["y"], [ONES], "feeds are a dict"),
        ("y", {"x": ONES}, "are lists"),
    ],
)
def test_a_wrong_request_gets_the_valid_choices(folder, fetches, feeds, message):
    with pytest.raises(tf2jax.InvalidArgumentError, match=message):
        tf2jax.load(folder).run(fetches, feeds)


def test_feeds_may_be_wider_or_plain_python_and_may_be_fetched(folder):
    model = tf2jax.load(folder)
    for x in (np.ones((1, 2)), [[1, 1]]):
        y, fed = model.run(["y", "x"], {"x": x})
        assert (y.dtype, fed.dtype, y.tolist()) == (np.float32, np.float32, [[2, 3]])


def test_a_frozen_graph_has_no_checkpoint(folder, tmp_path):
    graph = tf2jax.Graph()
    node(graph, "Neg", "y", placeholder(graph, "x"))
    (tmp_path / "frozen.pb").write_bytes(graph.to_graph_def().SerializeToString())
    with pytest.raises(tf2jax.FailedPreconditionError, match="no variables"):
        tf2jax.load(tmp_path / "frozen.pb").save_checkpoint(tmp_path / "ckpt")
    with pytest.raises(tf2jax.InvalidArgumentError, match="takes no checkpoint"):
        tf2jax.load(tmp_path / "frozen.pb", checkpoint=folder)


def test_loading_into_a_session(folder, tmp_path):
    graph = tf2jax.Graph()
    session, meta_graph = tf2jax.load_session_from_saved_model(folder, ["serve"], graph)
    name = meta_graph.signature_def["serving_default"].outputs["y"].name
    assert session.run([name], {"x:0": ONES})[0].tolist() == [[2, 3]]
    with pytest.raises(tf2jax.InvalidArgumentError, match="empty graph"):
        tf2jax.load_session_from_saved_model(folder, ["serve"], graph)
    for path, tags in [(folder, ["train"]), (tmp_path, ["serve"])]:
        with pytest.raises(tf2jax.NotFoundError):
            tf2jax.load_session_from_saved_model(path, tags, tf2jax.Graph())


def two_init_ops(meta_graph):
    meta_graph.collection_def["legacy_init_op"].node_list.value.extend(["double", "y"])


def const_without_value(meta_graph):
    meta_graph.graph_def.node.add(name="hollow", op="Const")


@pytest.mark.parametrize("spoil", [two_init_ops, const_without_value])
def test_session_loading_refuses_a_malformed_model(tmp_path, spoil):
    meta_graph = scaling_meta_graph()
    spoil(meta_graph)
    folder = write_saved_model(tmp_path, meta_graph)
    with pytest.raises(tf2jax.FailedPreconditionError):
        tf2jax.load_session_from_saved_model(folder, ["serve"], tf2jax.Graph())


def test_session_loading_accepts_missing_variables_but_not_a_damaged_file(tmp_path):
    folder = write_saved_model(tmp_path, scaling_meta_graph(), scale=None)
    session, _ = tf2jax.load_session_from_saved_model(folder, ["serve"], tf2jax.Graph())
    with pytest.raises(tf2jax.FailedPreconditionError):
        session.run(["y:0"], {"x:0": ONES})
    (folder / "saved_model.pb").write_bytes(b"\x08\x01\x12\xff")
    with pytest.raises(tf2jax.DataLossError):
        tf2jax.load_session_from_saved_model(folder, ["serve"], tf2jax.Graph())
