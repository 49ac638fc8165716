import sys

import numpy as np
import pytest

import tf2jax
from tests.graph.helpers import graph_def, imported, names, node, op, run
from tf2jax import AlreadyExistsError, InvalidArgumentError, NotFoundError
from tf2jax.api import custom_ops

LIBRARY = """
import tf2jax

tf2jax.define_op(
    "{name}", inputs=["x: T"], outputs=["y: T"], attrs=["T: {{float, int32}}", "at: int = 0"]
)

@tf2jax.rule("{name}")
def zero_at(x, *, at):
    return x.at[at].set(0)
"""


@pytest.fixture(autouse=True)
def forget_custom_ops():
    with pytest.raises(tf2jax.AbortedError), custom_ops._undone_on_failure("test"):
        yield
        raise tf2jax.AbortedError("the test is over")


def write_library(folder, name, stem="my_ops", tail=""):
    path = folder / f"{stem}.py"
    path.write_text(LIBRARY.format(name=name) + tail)
    return path


def test_a_library_lists_just_its_own_ops(tmp_path):
    first = tf2jax.load_library(write_library(tmp_path, "First"))
    second = tf2jax.load_library(str(write_library(tmp_path, "Second", "more_ops")))
    assert (names(first.op_defs), names(second.op_list.op)) == (["First"], ["Second"])
    assert tf2jax.load_library(tmp_path / "my_ops.py") == first
    assert "First" in names(tf2jax.op_list().op)
    assert "First" in tf2jax.supported_ops()


def test_a_library_loads_by_name_even_if_already_imported(tmp_path, monkeypatch):
    write_library(tmp_path, "Named", "named_ops")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("named_ops")
    try:
        assert names(tf2jax.load_library("named_ops").op_defs) == ["Named"]
    finally:
        del sys.modules["named_ops"]


def test_a_custom_op_runs_in_graphs_and_eagerly(tmp_path, mode):
    tf2jax.load_library(write_library(tmp_path, "ZeroAt"))
    graph, value = tf2jax.Graph(), np.int32([4, 5, 6])
    y = op(graph, "ZeroAt", graph.placeholder(tf2jax.int32, [3], "x"), at=1)
    assert graph.get_tensor_shape(y) == tf2jax.Shape((3,))
    assert run(graph, [y], {"x": value}) == [[4, 0, 6]]
    assert tf2jax.Context().execute("ZeroAt", [value])[0].numpy().tolist() == [0, 5, 6]


def test_a_host_rule_gets_numpy_arrays_and_may_size_its_output():
    positive = tf2jax.define_op("Positive", inputs="x: float", outputs="y: float")
    tf2jax.rule(positive, host=True)(lambda x: x[x > 0])
    graph = tf2jax.Graph()
    y = op(graph, "Neg", op(graph, "Positive", graph.placeholder("float32", name="x")))
    assert run(graph, [y], {"x": np.float32([1, -2, 3])}) == [[-1, -3]]


@pytest.mark.parametrize("library", ["no_such_module", "no/such/file.py", "ghost.so"])
def test_a_missing_library_is_not_found(library):
    with pytest.raises(NotFoundError, match="cannot load library"):
        tf2jax.load_library(library)


def test_a_native_library_is_refused(tmp_path):
    (tmp_path / "ops.so").write_bytes(b"\x7fELF")
    with pytest.raises(tf2jax.UnimplementedError, match="Python module"):
        tf2jax.load_library(tmp_path / "ops.so")


def test_a_failed_library_can_be_fixed_and_loaded_again(tmp_path):
    with pytest.raises(InvalidArgumentError, match="ZeroDivisionError"):
        tf2jax.load_library(write_library(tmp_path, "Flaky", tail="1 / 0"))
    assert "Flaky" not in names(tf2jax.op_list().op)
    assert names(tf2jax.load_library(write_library(tmp_path, "Flaky")).op_defs) == ["Flaky"]


def test_a_model_cannot_load_a_library(tmp_path, monkeypatch):
    write_library(tmp_path, "Lurking", "Lurking")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(NotFoundError):
        imported(graph_def(node("n", "Lurking")))
    assert "Lurking" not in sys.modules


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y, *, k: x, "takes 2 inputs"),
        (lambda x, *, k, typo: x, "'typo'"),
        (lambda x: x, r"must take the attrs \['k'\]"),
    ],
)
def test_a_rule_is_checked_at_once(function, message):
    tf2jax.define_op("Checked", inputs="x: float", outputs="y: float", attrs="k: int")
    with pytest.raises(InvalidArgumentError, match=message):
        tf2jax.rule("Checked")(function)
    assert "Checked" not in tf2jax.supported_ops()


def test_names_cannot_be_taken_twice():
    with pytest.raises(AlreadyExistsError):
        tf2jax.define_op("Neg", inputs="x: float")
    for built_in in ("Neg", "Identity"):
        with pytest.raises(AlreadyExistsError):
            tf2jax.rule(built_in)(lambda x: x)
    with pytest.raises(NotFoundError):
        tf2jax.rule("Undefined")


def test_a_static_input_arrives_as_a_value(mode):
    tf2jax.define_op("Head", inputs=["x: float", "count: int32"], outputs="y: float")

    @tf2jax.rule("Head")
    def head(x, count: tf2jax.Static[int]):
        return x[:count]

    graph = tf2jax.Graph()
    y = op(graph, "Head", graph.constant([1.0, 2.0, 3.0]), graph.placeholder("int32", name="n"))
    assert [run(graph, [y], {"n": count}) for count in (1, 2)] == [[[1]], [[1, 2]]]
