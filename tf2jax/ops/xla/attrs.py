"""Reads the serialised messages in the attrs of Xla* ops."""

import jax
from google.protobuf.message import DecodeError, Message

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax_protos.xla_pb2 import PrecisionConfig


def parse[M: Message](kind: type[M], serialized: bytes) -> M:
    try:
        return kind.FromString(serialized)
    except DecodeError:
        raise InvalidArgumentError(f"an attr is not a serialised {kind.__name__}") from None


def precision(serialized: bytes) -> jax.lax.Precision | None:
    """The higher of the operands' precisions; None leaves it to the session's setting."""
    config = parse(PrecisionConfig, serialized)
    level = max(config.operand_precision, default=PrecisionConfig.DEFAULT)
    if config.algorithm or level not in PrecisionConfig.Precision.values():
        raise UnimplementedError("this precision_config is not supported")
    return jax.lax.Precision[PrecisionConfig.Precision.Name(level)] if level else None
