"""Softmax and the cross-entropy losses built on it."""

import math

import jax
import jax.numpy as jnp

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_indices, check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import Tensor
from tf2jax.ops.support import stop_gradient
from tf2jax_kernels import attention
from tf2jax_kernels.arrays import is_traced, namespace


def _shifted(logits: Tensor) -> Tensor:
    check_rank(logits, 1, "logits", at_least=True)
    return logits - stop_gradient(logits).max(-1, keepdims=True, initial=-math.inf)


@rule("Softmax", widen=True)
def softmax(logits: Tensor) -> Tensor:
    check_rank(logits, 1, "logits", at_least=True)
    return attention.softmax(logits)


@rule("LogSoftmax", widen=True)
def log_softmax(logits: Tensor) -> Tensor:
    xp = namespace(logits)
    shifted = _shifted(logits)
    return shifted - xp.log(xp.exp(shifted).sum(-1, keepdims=True))


@rule("SoftmaxCrossEntropyWithLogits", widen=True)
def softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logits, labels = namespace(logits, labels).broadcast_arrays(logits, labels)
    check_rank(logits, 2, "logits and labels, once broadcast,")
    loss = _differentiable_loss if is_traced(logits, labels) else _loss
    return loss(logits, labels), softmax(logits) - stop_gradient(labels)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return -(labels * log_softmax(logits)).sum(-1)


# TensorFlow's gradient takes each row of labels to sum to one, whether or not it does.
_differentiable_loss = jax.custom_jvp(_loss)
_differentiable_loss.defjvps(
    lambda change, _, logits, labels: jnp.sum(change * (softmax(logits) - labels), -1),
    lambda change, _, logits, labels: -jnp.sum(change * log_softmax(logits), -1),
)


@rule("SparseSoftmaxCrossEntropyWithLogits", widen=True)
def sparse_softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    check_rank(logits, 2, "logits")
    batch, classes = logits.shape
    if labels.shape != (batch,) or not classes:
        raise InvalidArgumentError(
            f"logits of shape {list(logits.shape)} need at least one class and one label a row, "
            f"but the labels have shape {list(labels.shape)}"
        )
    check_indices(labels, classes, "label")
    xp = namespace(logits, labels)
    is_label = labels[:, None] == xp.arange(classes, dtype=labels.dtype)
    loss = -xp.where(is_label, log_softmax(logits), 0).sum(-1)
    return loss, softmax(logits) - is_label.astype(logits.dtype)
