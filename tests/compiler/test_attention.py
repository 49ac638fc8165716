"""Attention must become one node however it is spelled, and mean just what its ops did."""

import jax
import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tests.comparing import assert_same
from tests.compiler import attentions
from tests.compiler.attentions import SPELLINGS, build, feeds
from tests.compiler.optimizing import ops_left, without_rewrites
from tests.ops.dsl import normal
from tf2jax import Session


def check(g, fetches, fed):
    found = Session(g.graph, precision="highest").run(fetches, fed)
    for got, want in zip(found, without_rewrites(g.graph, fetches, fed), strict=True):
        assert_same(got, want)
    return ops_left(g.graph, fetches)


def load(g, tmp_path):
    (tmp_path / "model.pb").write_bytes(g.graph.to_graph_def().SerializeToString())
    return tf2jax.load(tmp_path / "model.pb", precision="highest")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_fuse_and_keep_fully_masked_rows(g, spelling, mode):
    ops = check(g, [build(g, spelling)], feeds(lengths=(6, 4, 0)))
    assert ops.count("_Attention") == 1
    assert "Softmax" not in ops


@pytest.mark.parametrize("dtype", [np.float16, jax.numpy.bfloat16, np.float64])
def test_other_dtypes(g, dtype, mode):
    assert "_Attention" in check(g, [build(g, attentions.gpt2, dtype)], feeds(dtype=dtype))


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (5, 4), (5, 2), ()],
        [(2, 3, 4), (5, 4), (1, 5, 2), (6, 1, 3, 5)],
        [(2, 0, 4), (2, 5, 4), (2, 5, 2), (5,)],
        [(2, 3, 4), (2, 0, 4), (2, 0, 2), (1,)],
        [(1, 4), (1, 4), (5, 2), (3, 5)],
    ],
)
def test_any_rank_and_broadcast(g, shapes, mode):
    q, k, v, bias = map(g.input, "qkvb")
    y = g.BatchMatMulV2(g.Softmax(g.AddV2(g.BatchMatMulV2(q, k, adj_y=True), bias)), v)
    fed = {name: normal(*shape) for name, shape in zip("qkvb", shapes, strict=True)}
    assert "_Attention" in check(g, [y], fed)


@pytest.mark.parametrize("key", [(1, 3, 4), (2, 3, 5), (4,)])
def test_shapes_that_do_not_fit_are_still_refused(g, key, mode):
    q, k = map(g.input, "qk")
    y = g.BatchMatMul(g.Softmax(g.BatchMatMul(q, k, adj_y=True)), q, name="mix")
    with pytest.raises(tf2jax.InvalidArgumentError, match="node 'mix'"):
        Session(g.graph).run([y], {"q": normal(2, 3, 4), "k": normal(*key)})


@pytest.mark.parametrize(("name", "fuses"), [("scores", True), ("weights", False)])
def test_intermediates_can_be_fetched(g, name, fuses):
    fetches = [build(g, attentions.bert), g.graph.output_by_name(name)]
    assert ("_Attention" in check(g, fetches, feeds())) == fuses


@pytest.mark.parametrize(
    "mix",
    [
        lambda g, weights, v: g.BatchMatMulV2(weights, v, adj_x=True),
        lambda g, weights, v: g.BatchMatMulV2(v, weights),
        lambda g, weights, v: g.Einsum(weights, v, equation="bkq,bkd->bqd"),
        lambda g, weights, v: g.Einsum(weights, v, equation="bqk,bkd->bq"),
        lambda g, weights, v: g.Einsum(weights, v, equation="bqk,bqk->bqk"),
        lambda g, weights, v: g.Einsum(weights, v, equation="bqk,ckd->bqcd"),
        lambda g, weights, v: g.BatchMatMulV2(g.Sub(1.0, weights), v),
    ],
)
def test_other_products_are_left_alone(g, mix):
    x = g.input()
    y = mix(g, g.Softmax(g.BatchMatMulV2(x, x)), x)
    assert "_Attention" not in check(g, [y], {"x": normal(3, 3, 3)})


@pytest.mark.parametrize("spelling", [attentions.gpt2, attentions.keras3_with_dropout])
def test_gradients(spelling):
    g = Terse(tf2jax.Graph())
    y = g.Sin(build(g, spelling))
    gradients = g.graph.add_gradients([y], [g.graph.output_by_name(name) for name in "qkv"])
    assert "_Attention" in check(g, gradients, feeds())


@pytest.mark.parametrize("spelling", [attentions.gpt2, attentions.keras3])
def test_symbolic_sizes(g, spelling, tmp_path):
    y, fed = build(g, spelling), feeds()
    shapes = dict.fromkeys("qkv", "b,t,2,8") | {"mask": "b,1,1,t"}
    load(g, tmp_path).export(tmp_path / "out", inputs=list(fed), outputs=["y"], shapes=shapes)
    exported = jax.export.deserialize(bytearray((tmp_path / "out" / "model.jax").read_bytes()))
    with jax.enable_x64(True):
        assert_same(exported.call({}, fed)[0]["y"], *without_rewrites(g.graph, [y], fed))


def _transformer(model, config, **sizes):
    import transformers

    built = getattr(transformers, model)(getattr(transformers, config)(vocab_size=9, **sizes))
    built.build_in_name_scope()
    return lambda x, mask: built(None, inputs_embeds=x, attention_mask=mask).last_hidden_state


def _keras_layer(library, dropout, **options):
    layer = __import__(library).layers.MultiHeadAttention(2, 8, dropout=dropout)
    layer(*[np.zeros((1, 2, 16), np.float32)] * 2)
    return lambda x, mask: layer(x, x, attention_mask=mask[:, None] > 0, **options)


_BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
EXPORTERS = {
    "bert": lambda: _transformer("TFBertModel", "BertConfig", intermediate_size=8, **_BERT),
    "gpt2": lambda: _transformer("TFGPT2Model", "GPT2Config", **_BERT),
    "distilbert": lambda: _transformer("TFDistilBertModel", "DistilBertConfig", **_BERT),
    "t5": lambda: _transformer("TFT5EncoderModel", "T5Config", d_ff=8, **_BERT),
    "tf_keras": lambda: _keras_layer("tf_keras", 0.1, use_causal_mask=True),
    "keras3": lambda: _keras_layer("keras", 0.0, use_causal_mask=True),
    "keras3_with_dropout": lambda: _keras_layer("keras", 0.1),
}


@pytest.mark.oracle
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_real_exporters(exporter, tmp_path):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    specs = tf.TensorSpec([None, None, 16], name="x"), tf.TensorSpec([None, None], tf.int32, "mask")
    call = EXPORTERS[exporter]()  # It keeps the variables alive.
    function = tf.function(call, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(function)
    (tmp_path / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    model = tf2jax.load(tmp_path / "model.pb", precision="highest")
    x, mask = normal(3, 4, 16), np.int32([[1, 1, 1, 1], [0, 1, 1, 0], [0, 0, 0, 0]])
    y = model.graph.output_by_name(frozen.outputs[0].name)
    assert_same(*model.session.run([y], {"x": x, "mask": mask}), function(x, mask).numpy())
    assert ops_left(model.graph, [y]).count("_Attention") == 1
