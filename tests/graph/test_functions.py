import numpy as np
import pytest

import tf2jax
from tests.graph.helpers import function, names, op, run, unary_function
from tf2jax import FunctionRef, InvalidArgumentError, OutOfRangeError, Shape, float32, int32


@pytest.fixture
def body():
    graph = tf2jax.Graph()
    x, y = graph.placeholder(float32, [None], "Feed/X"), graph.placeholder(float32, name="feed.x")
    op(graph, "Unpack", op(graph, "Sub", x, y, name="diff"), name="parts", num=2)
    return graph


def call(callee, *values, **attrs):
    graph = tf2jax.Graph()
    graph.copy_function(callee)
    inputs = [graph.constant(value) for value in values]
    return run(graph, graph.add_operation(callee.name, None, inputs, attrs).outputs)


def test_the_body_is_every_node_but_the_inputs(body):
    made = body.to_function("f", ["Feed/X", "feed.x"], ["parts:1"])
    assert names(made.to_function_def().node_def) == ["diff", "parts_0"]
    assert call(made, [5.0, 7.0], 1.0) == [6]
    assert made.instantiate().inputs[0].operation.attrs["shape"] == Shape((-1,))


def test_an_input_from_a_node_with_several_outputs_needs_an_explicit_body(body):
    with pytest.raises(InvalidArgumentError, match="several outputs"):
        body.to_function("f", ["parts:0"])
    negated = op(body, "Neg", "parts:1")
    assert call(body.to_function("f", ["parts:1"], [negated], operations=[negated]), 2.0) == [-2]


def test_an_empty_body_permutes(body):
    swap = body.to_function("swap", ["parts:0", "parts:1"], ["parts:1", "parts:0"], operations=[])
    assert call(swap, 1.0, 2.0) == [2, 1]


def test_argument_names_are_normalised_and_outputs_may_repeat(body):
    made = body.to_function("f", ["Feed/X", "feed.x"], ["diff", "diff", "feed.x"])
    assert names(made.signature.outputs) == ["diff", "diff_0", "feed_x"]
    assert names(made.signature.inputs) == ["feed_x_0", "feed_x_1"]
    assert call(made, [3.0, 4.0], 1.0) == [[2, 3], [2, 3], 1]


def test_given_names_are_kept_and_control_outputs_always_run():
    body = tf2jax.Graph()
    handle = body.placeholder(tf2jax.resource, name="handle")
    store = body.add_operation("AssignVariableOp", "store", [handle, body.constant(7.0)])
    made = body.to_function(
        "set",
        [handle],
        [body.constant(0)],
        output_names=["zero"],
        control_outputs=[store],
        control_output_names=["stored"],
        description="Stores seven.",
    )
    signature = made.signature
    assert (names(signature.outputs), signature.control_outputs) == (["zero"], ("stored",))
    assert (signature.description, signature.is_stateful) == ("Stores seven.", True)
    graph = tf2jax.Graph()
    graph.copy_function(made)
    variable = op(graph, "VarHandleOp", dtype=float32, shape=[], shared_name="v")
    with tf2jax.Session(graph) as session:
        session.run([op(graph, "set", variable)])
        assert session.run([op(graph, "ReadVariableOp", variable, dtype=float32)]) == [7]


def test_the_hash_suffix_follows_the_definition(body):
    def name(output):
        return body.to_function("f", outputs=[output], append_hash=True).name

    assert name("diff").startswith("f_")
    assert name("diff") == name("diff") != name("parts:0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": ["feed.x", "feed.x"]}, "input twice"),
        ({"inputs": [None]}, "expected a graph's Output"),
        ({"outputs": ["diff", "diff"], "output_names": ["a", "a"]}, "name of its own"),
        ({"outputs": ["diff"], "output_names": []}, "there are 1 outputs"),
        ({"inputs": ["feed.x"], "operations": ["diff"]}, "reads Feed/X:0"),
        ({"outputs": ["diff"], "operations": []}, "returns diff:0"),
        ({"inputs": ["v"]}, "reference"),
        ({"outputs": ["v"]}, "reference"),
        ({"operations": ["late"]}, "outside the function"),
        ({"operations": [], "control_outputs": ["late"]}, "not in the body"),
    ],
)
def test_a_function_must_be_self_contained(body, arguments, message):
    op(body, "VariableV2", name="v", dtype=float32, shape=[])
    body.add_operation("NoOp", "late", control_inputs=["diff"])
    with pytest.raises(InvalidArgumentError, match=message):
        body.to_function("f", **arguments)


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_bad_tensor_index_is_out_of_range(body, side):
    with pytest.raises(OutOfRangeError):
        body.to_function("f", **{side: [(body.operation_by_name("diff"), 1)]})


def test_only_a_stateful_node_makes_the_signature_stateful(body):
    assert not body.to_function("f").signature.is_stateful
    op(body, "RandomUniform", body.constant([1]), dtype=float32)
    assert body.to_function("f").signature.is_stateful


def test_attr_placeholders_become_signature_attrs():
    body = tf2jax.Graph()
    x = body.placeholder(float32)
    leaky = body.new_operation("LeakyRelu").add_input(x).set_attr_placeholder("alpha", "slope")
    made = body.to_function("leak", [x], [leaky.finish()])
    assert made.signature.attrs["slope"].kind == "float"
    assert (call(made, -4.0, slope=0.5), call(made, -4.0, slope=0.25)) == ([-2], [-1])


def test_function_defs_round_trip():
    made = unary_function()
    made.set_attr("_noinline", True)
    data = made.to_function_def().SerializeToString(deterministic=True)
    back = tf2jax.Function.from_function_def(data)
    assert back.to_function_def().SerializeToString(deterministic=True) == data
    assert (back.attrs, back.get_attr_value_proto("_noinline").b) == ({"_noinline": True}, True)
    back.set_attr("_copied", back.get_attr_value_proto("_noinline"))
    assert back.attrs["_copied"] is True
    with pytest.raises(InvalidArgumentError):
        back.get_attr_value_proto("absent")
    with pytest.raises(InvalidArgumentError):
        tf2jax.Function.from_function_def(b"\xff\xff")


def test_a_copy_ignores_later_edits_to_the_original():
    graph, made = tf2jax.Graph(), unary_function()
    graph.copy_function(made)
    made.set_attr("_late", 1)
    graph.functions[0].set_attr("_late", 2)
    assert graph.functions[0].attrs == {}
    assert run(graph, [op(graph, "negate", graph.constant(2.0))]) == [-2]


def test_recopying_changes_nothing_and_gradients_can_follow_or_be_shared():
    graph, gradient = tf2jax.Graph(), unary_function("grad")
    for arguments in [("f",), ("f",), ("f", gradient), ("f", gradient), ("g", gradient)]:
        graph.copy_function(unary_function(arguments[0]), *arguments[1:])
    assert names(graph.functions) == ["f", "grad", "g"]
    assert graph.library.gradients == {"f": "grad", "g": "grad"}
    assert graph.library.find_gradient("g").name == "grad"


@pytest.mark.parametrize(
    "action",
    [
        lambda graph: graph.copy_function(unary_function("f", "Abs")),
        lambda graph: graph.copy_function(unary_function("Neg")),
        lambda graph: graph.copy_function(unary_function("f"), unary_function("other_grad")),
        lambda graph: graph.copy_function(b"bytes"),
        lambda graph: graph.remove_function("ghost"),
    ],
)
def test_library_conflicts_are_invalid_and_change_nothing(action):
    graph = tf2jax.Graph()
    graph.copy_function(unary_function("f"), unary_function("grad"))
    with pytest.raises(InvalidArgumentError):
        action(graph)
    assert (names(graph.functions), graph.library.gradients) == (["f", "grad"], {"f": "grad"})


def test_removing_a_function_is_an_edit():
    graph = tf2jax.Graph()
    graph.copy_function(unary_function())
    graph.remove_function("negate")
    assert (graph.functions, graph.version) == ([], 1)


def test_the_functions_that_a_copy_calls_come_along():
    body = tf2jax.Graph()
    for name in ("by_type", "by_attr", "unused"):
        body.copy_function(unary_function(name))
    x = body.placeholder(float32)
    y = op(body, "PartitionedCall", op(body, "by_type", x), f="by_attr", Tout=[float32])
    outer = body.to_function("outer", [x], [y])
    assert sorted(names(outer.dependencies())) == ["by_attr", "by_type"]
    assert call(outer, 3.0) == [3]


def test_the_debug_string_shows_signature_nodes_and_returns():
    assert unary_function().debug_string().splitlines() == [
        "negate(x:float32) -> (y:float32) {",
        "  y_0 = Neg[T=float32](x)",
        "  return y = y_0:y:0",
        "}",
    ]


GENERIC = """
    signature {
      name: 'generic'
      input_arg { name: 'xs' type_attr: 'T' number_attr: 'N' }
      output_arg { name: 'copies' type_attr: 'T' number_attr: 'N' }
      output_arg { name: 'positions' type: DT_INT32 }
      attr { name: 'T' type: 'type' }
      attr { name: 'N' type: 'int' default_value { i: 2 } }
    }
    node_def {
      name: 'unique' op: 'Unique' input: 'stack:output:0' input: '^xs'
      attr { key: 'T' value { placeholder: 'T' } }
      attr { key: '_f' value { func { name: 'g' attr { key: 'U' value { placeholder: 'T' } } } } }
    }
    node_def {
      name: 'stack' op: 'Pack' input: 'xs'
      attr { key: 'T' value { placeholder: 'T' } } attr { key: 'N' value { placeholder: 'N' } }
    }
    node_def {
      name: 'parts' op: 'Unpack' input: 'stack:output'
      attr { key: 'T' value { placeholder: 'T' } } attr { key: 'num' value { placeholder: 'N' } }
    }
    node_def { name: 'broken' op: 'Neg' input: 'stack:nothing:0' }
    node_def { name: 'odd' op: 'later' input: 'xs:1' }
    ret { key: 'copies' value: 'parts:output' }
    ret { key: 'positions' value: 'unique:idx:0' }
"""


def test_instantiation_expands_lists_and_placeholders():
    generic = function(GENERIC)
    body = generic.instantiate({"T": int32, "N": 3, "_ignored": 1})
    assert names(body.inputs) == ["xs_0:0", "xs_1:0", "xs_2:0"]
    assert names(body.outputs) == ["parts:0", "parts:1", "parts:2", "unique:1"]
    assert body.graph.operation_by_name("unique").attrs["_f"] == FunctionRef("g", {"U": int32})
    assert body is generic.instantiate({"T": int32, "N": 3})
    assert len(generic.instantiate({"T": float32}).inputs) == 2
    generic.library.add(unary_function("g"))
    assert call(generic, np.int64(4), np.int64(9), np.int64(4)) == [4, 9, 4, [0, 1, 0]]
    with pytest.raises(InvalidArgumentError, match=r"'generic'.*'T'"):
        generic.instantiate()


def test_instantiation_is_lenient_and_follows_the_library():
    generic = function(GENERIC)
    graph = generic.instantiate({"T": float32}).graph
    assert "nothing" in graph.operation_by_name("broken").defect.message
    assert graph.operation_by_name("odd").op_def is None
    generic.library.add(unary_function("later"))
    graph = generic.instantiate({"T": float32}).graph
    assert graph.output_by_name("odd").dtype is float32


@pytest.mark.parametrize("wrong", ["ghost:idx:0", "unique:idx:1", "unique:y:0", "unique"])
def test_a_bad_return_fails_instantiation(wrong):
    with pytest.raises(InvalidArgumentError, match="generic"):
        function(GENERIC.replace("unique:idx:0", wrong)).instantiate({"T": float32})
