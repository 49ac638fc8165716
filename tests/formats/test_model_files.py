import gzip

import pytest
from google.protobuf import text_format

import tf2jax
from tf2jax.formats.meta_graphs import asset_files
from tf2jax.formats.model_files import read_model_file
from tf2jax_protos.graph_pb2 import GraphDef
from tf2jax_protos.model_pb2 import MetaGraphDef, SavedModel

TEXT = (
    'node {\n  name: "x"\n  op: "Placeholder"\n  attr { key: "dtype" value { type: DT_FLOAT } }\n}'
)
GRAPH = text_format.Parse(TEXT, GraphDef())
META = MetaGraphDef(meta_info_def={"meta_graph_version": "v1", "tags": ["a"]}, graph_def=GRAPH)
MODELS = [
    GRAPH,
    META,
    MetaGraphDef(graph_def=GRAPH),
    SavedModel(meta_graphs=[META]),
    SavedModel(saved_model_schema_version=1, meta_graphs=[META]),
]


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "model").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_model_file(str(tmp_path / "model"))

    return read


@pytest.mark.parametrize("model", MODELS)
def test_the_content_decides_the_kind(read, model):
    assert read(model.SerializeToString()) == model
    assert read(str(model)) == model


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        "\n# library {\n\n" + TEXT.replace("node {", "node: {"),
        b"# caf\xe9\n" + TEXT.encode(),
    ],
)
def test_text_as_editors_save_it(read, text):
    assert read(text) == GRAPH


def test_fields_of_other_versions_are_skipped_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 7 has the unknown field 'provenance'"):
        assert read(TEXT + '\n\nprovenance { tool: "new" }') == GRAPH


def test_a_misspelt_field_is_refused(read):
    with pytest.raises(tf2jax.DataLossError, match=r"line 4 .* 'atr'; did you mean 'attr'"):
        read(TEXT.replace("attr", "atr"))


def test_text_may_spell_out_packed_assets(read):
    assets = """collection_def { key: "saved_model_assets" value { any_list { value {
        [type.googleapis.com/tensorflow.AssetFileDef] { filename: "words.txt" } } } } }"""
    assert [asset.filename for asset in asset_files(read(str(META) + assets))] == ["words.txt"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x89HDF\r\n", "Keras HDF5"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"\x08\x09\x12\x08skl2onnx", "ONNX"),
        (b"\x08\x0a\x3a\x90\x01\x0a", "ONNX"),
        (b'\x40\0\0\0\0\0\0\0{"w":', "safetensors"),
        (b"\x80\x04\x95", "pickle"),
        (gzip.compress(b"", mtime=0), "unpack"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("\n<!DOCTYPE html>", "web page"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (GRAPH.SerializeToString()[:-3], "cut short"),
        (TEXT.replace("DT_FLOAT", "FLOAT" + " " * 9999), r"^.{,600}no value named FLOAT"),
        (TEXT[:-1], "not a valid text GraphDef"),
        (TEXT.replace("DT_FLOAT", "FLOAT"), "4:.*FLOAT"),
        ('item { id: 1 name: "cat" }', "not a GraphDef"),
    ],
)
def test_a_mistaken_file_is_named(read, data, message):
    with pytest.raises(tf2jax.DataLossError, match=message):
        read(data)
