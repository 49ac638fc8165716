import io
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tf2jax
from tf2jax.dtypes import DType

BOM = b"\xef\xbb\xbf"
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 15


@pytest.fixture
def echo(g, save, cli):
    """What an input of this dtype and shape receives for an option."""

    def feed(dtype, shape, option, status=0):
        g.Identity(g.input(dtype=dtype, shape=shape), name="y")
        save()
        printed = cli(f"run m.pb -o out.npz -i {option}", status)
        return printed if status else np.load("out.npz")["y:0"].tolist()

    return feed


@pytest.mark.parametrize(
    ("dtype", "shape", "option", "content", "value"),
    [
        ("float32", (-1,), "x=f.json", BOM + b"[1,\r\n2]\r\n", [1, 2]),
        ("float32", (-1,), "f.json", '{"x": [1]}'.encode("utf-16"), [1]),
        (
            "int64",
            (-1, 2),
            "f.csv",
            BOM + b"1,2\r\n3, 9007199254740993\r\n",
            [[1, 2], [3, 2**53 + 1]],
        ),
        ("float32", (-1,), "f.txt", b"0.5\n2\n", [0.5, 2]),
        ("int16", (-1, -1, 1), "f.bin", b"\1\0\2\0", [[[1], [2]]]),
        ("uint8", (2,), "raw:f.wav", b"ab", [97, 98]),
        ("string", (-1,), "f.txt", BOM + b"a\r\nb", [b"a\nb"]),
        ("string", (-1,), "raw:f.txt", BOM + b"a\r\n", [BOM + b"a\r\n"]),
        ("string", (-1, 1), "lines:f.txt", BOM + b"a\r\n\r\nb\r\n", [[b"a"], [b""], [b"b"]]),
        ("string", (), "x=f.json", b"[1]", b"[1]"),
        ("string", (-1,), "json:f.json", b'["a", "b"]', [b"a", b"b"]),
    ],
)
def test_files(dtype, shape, option, content, value, echo):
    Path(option[option.rindex("f.") :]).write_bytes(content)
    assert echo(dtype, shape, option) == value


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("'a fine film.'", b"a fine film."),
        ("x=12", b"12"),
        ("text:a=b.txt", b"a=b.txt"),
        ("-", b"\xff"),
    ],
)
def test_text(option, value, echo, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xff")))
    assert echo("string", (-1,), option) == [value]


@pytest.mark.parametrize(
    ("dtype", "shape", "option", "value"),
    [
        ("uint8", (-1, -1, -1, 3), "", PIXELS[None]),
        ("float32", (2, 3, 3), "", PIXELS),
        (
            "float64",
            (1, 3, -1, -1),
            "--pixel-range=-255,255",
            PIXELS.transpose(2, 0, 1)[None] * 2.0 - 255,
        ),
    ],
)
def test_images(dtype, shape, option, value, echo):
    Image.fromarray(PIXELS).save("f.png")
    assert echo(dtype, shape, f"f.png {option}") == value.tolist()


def test_an_image_is_fitted_with_a_warning(echo, cli):
    Image.fromarray(np.full((5, 7), 0x8000, np.uint16)).save("f.png")
    assert echo("float32", (-1, 2, 2), "f.png") == [[[128, 128], [128, 128]]]
    assert "resized from 7x5 to 2x2" in cli.stderr and "--pixel-range" in cli.stderr


@pytest.mark.parametrize(
    ("dtype", "shape", "option", "message"),
    [
        ("string", (), "speach.wav", "cannot read speach.wav"),
        ("float32", (2,), "[1,", "not valid JSON"),
        ("float32", (2,), "x=f.json", "cannot read f.json"),
        ("uint8", (2,), "raw:f.json", "it holds 3 values"),
        ("float32", (1, 2, 2, 3), "image:f.json", "it is not an image"),
        ("string", (1,), """'{"a": 1}'""", "takes no tf.Example"),
    ],
)
def test_mistakes(dtype, shape, option, message, echo):
    Path("f.json").write_text("abc")
    assert message in echo(dtype, shape, option, status=1)


def test_examples_come_from_json_or_are_made_up(g, save, cli):
    records = g.input(dtype="string")
    none = np.array([], object)
    dense = {"Tdense": [DType.float32], "dense_shapes": [tf2jax.Shape((2,))]}
    others = dict.fromkeys(["sparse_types", "ragged_value_types", "ragged_split_types"], ())
    inputs = records, none, none, [b"size"], none, np.float32([])
    g.ParseExampleV2(*inputs, num_sparse=0, name="y", **dense, **others)
    save()
    assert "[[1. 2.]]" in cli("""run m.pb -i '{"size": [1, 2]}'""")
    assert "it reads size" in cli("""run m.pb -i '{"sise": 1}'""", status=1)
    assert "float32 [3, 2]" in cli("check m.pb --against-device cpu --batch 3")


def test_made_up_inputs_fit_the_graph(g, save):
    kernel = np.ones((3, 3, 5, 1), np.float32)
    features = g.Conv2D(g.input(), kernel, strides=[1] * 4, padding="SAME")
    g.Mul(features, g.input("keep_prob"))
    g.DecodeWav(g.input("sound", "string"))
    g.DecodeJpeg(g.input("photo", "string", ()))
    save()
    model = tf2jax.load("m.pb")
    inputs = tf2jax.make_up_inputs(model, batch=2)
    assert (inputs["x:0"].shape, inputs["keep_prob:0"]) == ((2, 64, 64, 5), 1)
    outputs = model.run([spec.name for spec in model.outputs], inputs)
    assert [y.shape for y in outputs] == [(2, 64, 64, 1), (16000, 1), (), (64, 64, 3)]
    again, other = (tf2jax.make_up_inputs(model, batch=2, seed=n)["x:0"] for n in (0, 1))
    assert (again == inputs["x:0"]).all() and (other != again).any()


def test_a_guess_follows_a_reshape_and_need_not_be_a_batch(g, save):
    g.Reshape(g.input("flat"), [-1, 28, 28])
    series = g.ExpandDims(g.ExpandDims(g.input("series"), 0), 2)
    g.Conv2D(series, np.ones((5, 1, 40, 1), np.float32), strides=[1] * 4, padding="VALID")
    save()
    model = tf2jax.load("m.pb")
    for fetch, shape in zip(model.outputs, [(1, 784), (64, 40)], strict=True):
        [value] = tf2jax.make_up_inputs(model, fetches=[fetch.name]).values()
        assert value.shape == shape


def test_a_bad_guess_says_what_to_do(g, save, cli):
    g.Reshape(g.input(), [-1, 7, 7])
    save()
    assert "give sizes with --shape" in cli("bench m.pb --no-tensorflow --shape x=5", status=1)
    assert "x [2, 49]" in cli("bench m.pb --no-tensorflow --calls 1 --shape x=2,49")
