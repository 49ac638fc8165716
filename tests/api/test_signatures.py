import numpy as np
import pytest

import tf2jax
from tests.api.model_files import (
    node,
    placeholder,
    scaling_graph,
    scaling_meta_graph,
    signature,
    write_saved_model,
)
from tf2jax.formats.tensors import encode_tensor
from tf2jax_protos.model_pb2 import TensorInfo

ONES = np.ones((1, 2), np.float32)


def sparse(values):
    names = {"indices_tensor_name": "i:0", "dense_shape_tensor_name": "j:0"}
    return TensorInfo(coo_sparse={"values_tensor_name": values, **names})


def ragged(values):
    components = [{"name": name} for name in (values, "i:0", "j:0")]
    spec = {"type_spec_class": "RAGGED_TENSOR_SPEC"}
    return TensorInfo(composite_tensor={"type_spec": spec, "components": components})


@pytest.fixture
def signatures(tmp_path):
    graph = scaling_graph()
    node(graph, "Neg", "negated", placeholder(graph, "v"))
    placeholder(graph, "i", tf2jax.int64)
    placeholder(graph, "j", tf2jax.int64)
    node(graph, "NoOp", "step", after=["double"])
    meta_graph = scaling_meta_graph(graph)
    for key, proto in {
        "sparse": signature({"s": sparse("v:0")}, {"t": sparse("negated:0")}),
        "ragged": signature({"r": ragged("v:0")}, {"t": ragged("negated:0")}),
        "aliased": signature({"a": "v:0", "self": "v:0"}, {"p": "negated:0", "q": "negated:0"}),
        "optional": signature({"v": "v:0"}, {"y": "negated:0"}, defaults={"v": encode_tensor(4.0)}),
        "train": signature({}, {"op": "step"}),
        "broken": signature({}, {"y": "gone:0"}),
    }.items():
        meta_graph.signature_def[key].CopyFrom(proto)
    return tf2jax.load(write_saved_model(tmp_path, meta_graph)).signatures


def test_sparse_values(signatures):
    result = signatures["sparse"](s=tf2jax.SparseValue([[0, 1]], [2.5], [2, 2]))["t"]
    assert isinstance(result, tf2jax.SparseValue)
    assert [part.tolist() for part in result] == [[[0, 1]], [-2.5], [2, 2]]
    assert list(signatures["sparse"].inputs) == ["s.indices", "s.values", "s.dense_shape"]
    with pytest.raises(
        tf2jax.InvalidArgumentError, match=r"input s: expected a tf2jax.SparseValue"
    ):
        signatures["sparse"](s=ONES)


def test_ragged_values(signatures):
    result = signatures["ragged"](r=[[[1], []], [], [[2, 3]]])["t"]
    assert [splits.tolist() for splits in result.nested_row_splits] == [[0, 2, 2, 3], [0, 1, 1, 3]]
    assert result.to_list() == [[[-1], []], [], [[-2, -3]]]
    assert signatures["ragged"](result)["t"].to_list() == [[[1], []], [], [[2, 3]]]
    with pytest.raises(tf2jax.InvalidArgumentError, match="2 arrays of row splits"):
        signatures["ragged"](r=[1, 2])


def test_two_names_for_one_tensor(signatures):
    aliased = signatures["aliased"]
    assert aliased(a=1, self=1) == aliased(self=1) == {"p": -1, "q": -1}
    with pytest.raises(tf2jax.InvalidArgumentError, match="are one tensor"):
        aliased(a=1, self=2)


def test_defaults(signatures):
    assert (signatures["optional"]()["y"], signatures["optional"](v=1)["y"]) == (-4, -1)


def test_an_output_may_be_a_step_to_run(signatures):
    assert signatures["train"]() == {}
    assert signatures.default(ONES)["y"].tolist() == [[4, 6]]


@pytest.mark.parametrize(
    ("args", "inputs", "problem"),
    [
        ((), {"z": ONES}, "has no input 'z'"),
        ((), {}, "needs a value for x"),
        ((ONES, ONES), {}, "takes its inputs by keyword"),
    ],
)
def test_misuse_lists_the_inputs(signatures, args, inputs, problem):
    with pytest.raises(tf2jax.InvalidArgumentError) as caught:
        signatures["serving_default"](*args, **inputs)
    assert str(caught.value).endswith(f"{problem}\nIts inputs are: x (float32 [?, 2])")


def test_wrong_and_broken_keys(signatures):
    with pytest.raises(tf2jax.NotFoundError, match=r"^there is no signature 'serve'.*serving_def"):
        signatures["serve"]
    assert signatures.get("serve") is None
    with pytest.raises(tf2jax.InvalidArgumentError, match="'broken' does not fit its graph"):
        signatures["broken"]
