import numpy as np
import pytest

import tf2jax
from tests.graph.helpers import (
    colocated_with,
    graph_def,
    imported,
    names,
    node,
    placeholder,
    run,
    unary_function,
)
from tf2jax import InvalidArgumentError, NotFoundError, Shape, UnimplementedError

CHAIN = graph_def(node("c", "AddV2", "b", "a"), node("b", "Neg", "a"), placeholder("a"))
GATED = graph_def(placeholder("a"), node("gate", "NoOp"), node("b", "Neg", "a", "^gate"))


def with_functions(source):
    holder = tf2jax.Graph()
    holder.copy_function(unary_function("f"), unary_function("f_grad"))
    source.library.CopyFrom(holder.to_graph_def().library)
    return source


def test_node_order_is_free():
    graph = imported(CHAIN.SerializeToString())
    assert names(graph.operations) == ["a", "b", "c"]
    assert run(graph, ["b", "c"], {"a": np.float32(2)}) == [-2, 0]


def test_functions_and_gradients_come_along():
    graph = imported(with_functions(graph_def(placeholder("a"), node("b", "f", "a", extra=""))))
    assert (names(graph.functions), graph.library.gradients) == (["f", "f_grad"], {"f": "f_grad"})
    assert run(graph, ["b"], {"a": np.float32(2)}) == [-2]


def test_a_failure_adds_nothing():
    graph = imported(graph_def(placeholder("x")))
    before = graph.to_graph_def()
    source = with_functions(graph_def(node("b", "Neg", "a"), node("c", "Neg", "no"), producer=3))
    with pytest.raises(InvalidArgumentError):
        graph.import_graph_def(source, input_map={"a": "x"})
    assert graph.to_graph_def() == before
    assert not graph.output_by_name("x").consumers


def test_a_graph_def_survives_a_round_trip():
    source = with_functions(graph_def(placeholder("a", "attr { key: '_x' value { type: 101 } }")))
    source.node[0].experimental_debug_info.original_node_names.append("old")
    first = imported(source).to_graph_def()
    assert imported(first).to_graph_def() == first
    del first.node[0].attr["shape"]  # The default, which export writes out.
    assert first == source


@pytest.mark.parametrize("prefix", ["p", "p/"])
def test_a_prefix_goes_on_nodes_and_colocations(prefix):
    source = graph_def(placeholder("a"), node("b", "Neg", "a", extra=colocated_with("a")))
    graph = imported(source, prefix=prefix)
    assert names(graph.operations) == ["p/a", "p/b"]
    assert graph.operation_by_name("p/b").attrs["_class"] == ("loc:@p/a",)


def test_a_prefix_must_be_a_valid_name():
    with pytest.raises(InvalidArgumentError, match="prefix"):
        imported(CHAIN, prefix="p q")


def test_names_clash_unless_uniquified():
    graph = imported(CHAIN)
    with pytest.raises(InvalidArgumentError, match="uniquify_names"):
        graph.import_graph_def(CHAIN)
    graph.import_graph_def(CHAIN, uniquify_names=True)
    assert graph.operation_by_name("c_1").to_node_def().input == ["b_1", "a_1"]


def test_a_prefix_in_use_clashes_unless_uniquified():
    graph = imported(CHAIN, prefix="p")
    with pytest.raises(InvalidArgumentError, match="uniquify_prefix"):
        graph.import_graph_def(graph_def(placeholder("new")), prefix="p")
    graph.import_graph_def(CHAIN, prefix="p", uniquify_prefix=True)
    assert names(graph.operations)[3:] == ["p_1/a", "p_1/b", "p_1/c"]


def test_the_default_device_fills_only_empty_fields():
    source = graph_def(placeholder("a", "device: '/gpu:0'"), placeholder("b"))
    graph = imported(source, default_device="/cpu:0")
    assert [operation.device for operation in graph.operations] == ["/gpu:0", "/cpu:0"]


def test_a_mapping_redirects_consumers_but_keeps_the_source():
    graph = tf2jax.Graph()
    five = graph.constant(5.0)
    with pytest.raises(InvalidArgumentError, match="must be float32"):
        graph.import_graph_def(CHAIN, input_map={"a:0": graph.constant(5)})
    graph.import_graph_def(CHAIN, input_map={"a:0": five})
    assert not graph.output_by_name("a").consumers
    assert run(graph, ["b"]) == [-5]


def test_mappings_neither_present_nor_used_are_reported():
    graph = tf2jax.Graph()
    keys = ["a:0", "a:3", "ghost:1", "used:0"]
    source = graph_def(placeholder("a"), node("b", "Neg", "used"))
    results = graph.import_graph_def(source, input_map=dict.fromkeys(keys, graph.constant(1.0)))
    assert results.missing_unused_input_mappings == [("a", 3), ("ghost", 1)]


def test_control_dependencies_go_only_where_they_are_not_inherited():
    graph = tf2jax.Graph()
    first = graph.add_operation("NoOp", "first")
    graph.import_graph_def(GATED, control_dependencies=[first])
    assert sorted(names(first.control_outputs)) == ["a", "gate"]


def test_control_inputs_can_be_remapped():
    graph = tf2jax.Graph()
    graph.import_graph_def(GATED, input_map={"^gate": graph.add_operation("NoOp", "first")})
    assert names(graph.operation_by_name("b").control_inputs) == ["first"]


def test_returns_keep_their_order_and_honour_mappings():
    graph = tf2jax.Graph()
    results = graph.import_graph_def(
        CHAIN,
        prefix="p",
        input_map={"a:0": graph.constant(1.0, name="one")},
        return_outputs=["c:0", "a:0", "b"],
        return_operations=["b", "a"],
    )
    assert names(results.return_outputs) == ["p/c:0", "one:0", "p/b:0"]
    assert names(results.return_operations) == ["p/b", "p/a"]


DEFECTS = {
    "has no node 'ghost'": [node("n", "Neg", "ghost")],
    "no output 1": [node("n", "Neg", "a:1")],
    "(on a cycle|on itself)": [node("n", "Neg", "n")],
    "takes 1 inputs": [node("n", "Neg", "a", "a")],
    "'T' .* is missing": [node("n", "Neg", "a", extra="")],
    "of kind type": [node("n", "Neg", "a", extra="attr { key: 'T' value { i: 1 } }")],
    "99 is not": [node("n", "Neg", "a", extra="attr { key: 'T' value { type: 99 } }")],
    "must be int32": [node("n", "Neg", "a", extra="attr { key: 'T' value { type: DT_INT32 } }")],
    "two nodes": [node("n", "Neg", "a")] * 2,
    "not a list length": [
        node(
            "n",
            "Unpack",
            "a",
            extra="attr { key: 'T' value { type: 1 } } attr { key: 'num' value { i: 9999999999 } }",
        )
    ],
}


@pytest.mark.parametrize("message", DEFECTS)
def test_a_bad_node_fails_a_strict_import(message):
    with pytest.raises(InvalidArgumentError, match=f"node 'n'.*{message}"):
        imported(graph_def(placeholder("a"), *DEFECTS[message]))


@pytest.mark.parametrize("message", DEFECTS)
def test_after_a_lenient_import_a_bad_node_fails_only_the_runs_that_need_it(message):
    source = graph_def(placeholder("a"), node("b", "Neg", "a"), *DEFECTS[message])
    graph = imported(source, validate=False)
    assert run(graph, ["b"], {"a": np.float32(1)}) == [-1]
    with pytest.raises(InvalidArgumentError, match=message):
        run(graph, ["n"], {"a": np.float32(1)})


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (b"\xff\xff\xff", {}),
        ("model.pb", {}),
        (CHAIN, {"return_outputs": ["ghost:0"]}),
        (CHAIN, {"return_outputs": ["a:1"]}),
        (CHAIN, {"return_outputs": ["^a"]}),
        (CHAIN, {"return_operations": ["ghost"]}),
        (graph_def("version: 0").SerializeToString() + b"\x22\x03\x10\xff\x7f", {}),
    ],
    ids=["bytes", "path", "output", "index", "control", "operation", "min_consumer"],
)
def test_bad_requests_are_invalid(source, options):
    with pytest.raises(InvalidArgumentError):
        imported(source, **options)


def test_an_unknown_op_is_not_found_unless_lenient():
    source = graph_def(node("odd", "Mystery"), node("n", "Neg", "odd:1"))
    with pytest.raises(NotFoundError, match="Mystery"):
        imported(source)
    graph = imported(source, validate=False)
    odd = graph.operation_by_name("odd")
    assert (odd.op_def, odd.defect, [x.dtype for x in odd.outputs]) == (None, None, [None, None])
    assert graph.output_by_name("odd:2") is odd.outputs[2]
    assert graph.operation_by_name("n").defect is None


def test_a_retired_op_needs_an_old_producer_or_leniency():
    nodes = placeholder("a"), node("n", "BatchMatrixInverse", "a")
    with pytest.raises(UnimplementedError, match="retired"):
        imported(graph_def(*nodes))
    assert imported(graph_def(*nodes, producer=12)).producer == 12
    assert imported(graph_def(*nodes), validate=False).operation_by_name("n").defect is None


def test_colocation_with_a_missing_node():
    source = graph_def(placeholder("a"), node("n", "Neg", "a", extra=colocated_with("ghost")))
    with pytest.raises(InvalidArgumentError, match="ghost"):
        imported(source)
    assert len(imported(source, validate_colocation_constraints=False).operations) == 2


@pytest.mark.parametrize(("producer", "shape"), [(0, Shape()), (21, Shape()), (22, Shape(()))])
def test_an_old_placeholder_with_an_empty_shape_has_unknown_rank(producer, shape):
    source = graph_def(
        placeholder("a", "attr { key: 'shape' value { shape {} } }"), producer=producer
    )
    assert imported(source).operation_by_name("a").attrs["shape"] == shape


def test_a_strict_import_ignores_later_changes_to_the_message():
    source = graph_def(placeholder("a", "attr { key: '_note' value { i: 1 } }"))
    graph = imported(source)
    source.node[0].attr["_note"].i = 2
    assert graph.operation_by_name("a").attrs["_note"] == 1
