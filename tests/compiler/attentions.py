"""Attention as each exporter spells it, from queries, keys and values of [B, T, N, H]."""

import numpy as np

from tests.ops.dsl import normal

HEADS = [0, 2, 1, 3]


def feeds(length=6, lengths=(6, 4), dtype=np.float32):
    """The mask is [B, 1, 1, S], with ones for each example's tokens."""
    arrays = {
        name: normal(len(lengths), length, 2, 8, seed=seed).astype(dtype)
        for seed, name in enumerate("qkv")
    }
    mask = np.arange(length) < np.reshape(lengths, (-1, 1, 1, 1))
    return arrays | {"mask": mask.astype(dtype)}


def build(g, spelling, dtype=np.float32):
    inputs = [g.input(name, dtype, [None] * 4) for name in ("q", "k", "v", "mask")]
    return g.Identity(spelling(g, *inputs), name="y")


def _number(value, like):
    with np.errstate(over="ignore"):
        return np.asarray(value).astype(like.dtype.numpy)


def _penalty(g, mask, size):
    return g.Mul(g.Sub(_number(1, mask), mask), _number(size, mask))


def _scores(g, q, k):
    return g.BatchMatMulV2(g.Transpose(q, HEADS), g.Transpose(k, HEADS), adj_y=True)


def _mix(g, weights, v):
    return g.BatchMatMulV2(g.Identity(weights), g.Transpose(v, HEADS))


def _stable_softmax(g, scores):
    return g.Softmax(g.AddV2(scores, _number(1e-9, scores)), name="weights")


def _triangle(g, scores):
    sizes = g.StridedSlice(g.Shape(scores), [2], [4], [1])
    return g.MatrixBandPart(g.Fill(sizes, _number(1, scores)), -1, 0)


def _truth(g, mask):
    return g.Cast(mask, DstT=np.bool_)


def tf1_bert(g, q, k, v, mask):
    q, k, v = (g.Transpose(x, HEADS) for x in (q, k, v))
    scores = g.Mul(g.BatchMatMul(q, k, adj_y=True), _number(0.35, q))
    return g.BatchMatMul(g.Softmax(g.Add(scores, _penalty(g, mask, -1e4))), v)


def bert(g, q, k, v, mask):
    scores = g.RealDiv(_scores(g, q, k), _number(2.8, q), name="scores")
    return _mix(g, _stable_softmax(g, g.AddV2(scores, _penalty(g, mask, -1e4))), v)


def vit(g, q, k, v, mask):
    return _mix(g, _stable_softmax(g, g.RealDiv(_scores(g, q, k), _number(2.8, q))), v)


def distilbert(g, q, k, v, mask):
    scores = _scores(g, g.Mul(q, _number(0.35, q)), k)
    return _mix(g, _stable_softmax(g, g.Sub(scores, _penalty(g, mask, 1e30))), v)


def gpt2(g, q, k, v, mask):
    scores = g.RealDiv(_scores(g, q, k), _number(2.8, q))
    past = _triangle(g, scores)
    scores = g.Sub(g.Mul(scores, past), _penalty(g, past, 1e4))
    return _mix(g, _stable_softmax(g, g.AddV2(scores, _penalty(g, mask, -1e4))), v)


def t5(g, q, k, v, mask):
    scores = g.Einsum(g.Transpose(q, HEADS), g.Transpose(k, HEADS), equation="bnqd,bnkd->bnqk")
    bias = g.AddV2(_number(normal(1, 2, 6, 6), q), _penalty(g, mask, -1e9))
    return _mix(g, _stable_softmax(g, g.AddV2(bias, scores)), v)


def tf_keras(g, q, k, v, mask):
    scores = g.Einsum(k, g.Mul(q, _number(0.35, q)), equation="aecd,abcd->acbe")
    weights = g.Softmax(g.AddV2(scores, _penalty(g, mask, -1e9)))
    return g.Einsum(weights, v, equation="acbe,aecd->abcd")


def keras3(g, q, k, v, mask):
    scores = g.Mul(g.Einsum(q, k, equation="BTNH,BSNH->BNTS"), _number(0.35, q))
    kept = g.LogicalAnd(g.Fill(g.Shape(scores), True), _truth(g, mask))
    kept = g.LogicalAnd(kept, _truth(g, _triangle(g, scores)))
    weights = g.Softmax(g.SelectV2(kept, scores, _number(-2.4e38, q)))
    return g.Einsum(weights, v, equation="BNTS,BSNH->BTNH")


def keras3_with_dropout(g, q, k, v, mask):
    flipped = g.BatchMatMulV2(g.Transpose(k, HEADS), g.Transpose(q, [0, 2, 3, 1]))
    scores = g.SelectV2(_truth(g, mask), g.Transpose(flipped, [0, 1, 3, 2]), _number(-1e9, q))
    return _mix(g, g.SelectV2(_truth(g, mask), g.Softmax(scores), _number(0, q)), v)


def masked_fill(g, q, k, v, mask):
    q, k, v = (g.Transpose(x, HEADS) for x in (q, k, v))
    scores = g.Einsum(q, k, equation="...qd,...kd->...qk")
    scores = g.SelectV2(g.LogicalNot(_truth(g, mask)), _number(-np.inf, q), scores)
    return g.Einsum(v, g.Softmax(scores), equation="...kd,...qk->...qd")


def heads_last(g, q, k, v, mask):
    weights = g.Softmax(g.Einsum(q, k, equation="bqnd,bknd->nbqk"))
    return g.Einsum(v, g.Mul(weights, _number(0.5, q)), equation="bknd,nbqk->qdbn")


SPELLINGS = [
    *(tf1_bert, bert, vit, distilbert, gpt2, t5),
    *(tf_keras, keras3, keras3_with_dropout, masked_fill, heads_last),
]
