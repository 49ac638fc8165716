"""Stores TensorFlow's answers, one JSON line per case, with tensors as base64 TensorProtos."""

import base64
import functools
import json
from pathlib import Path

from tf2jax.formats.tensors import decode_tensor, encode_tensor
from tf2jax_protos.tensor_pb2 import TensorProto

FOLDER = Path(__file__).parent / "recorded"


def encode(array):
    return base64.b64encode(encode_tensor(array).SerializeToString()).decode()


def decode(text):
    return decode_tensor(TensorProto.FromString(base64.b64decode(text)))


@functools.cache
def read(family):
    path = FOLDER / f"{family}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return {record["case"]: record for record in map(json.loads, lines)}


def write(family, records):
    (FOLDER / f"{family}.jsonl").write_text("".join(json.dumps(item) + "\n" for item in records))
