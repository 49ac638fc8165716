"""Damages small inputs of our own making, and feeds them to the parsers.

A target takes a scratch folder and returns a function that tries one mutation. That function may
raise `tf2jax.Error`, and nothing else.
"""

import contextlib
import io
import random
import warnings

import numpy as np
from google.protobuf import text_format

import tf2jax
from tests.api.model_files import scaling_graph, scaling_meta_graph, write_saved_model
from tests.building import Terse
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_writer import write_v2
from tf2jax.formats.sorted_table import SortedTable, checksum, write_table
from tf2jax.formats.tensors import decode_tensor, encode_tensor, encode_value_list
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto, SavedTensorSlices
from tf2jax_protos.example_pb2 import Example, SequenceExample
from tf2jax_protos.model_pb2 import SavedModel

# Sizes are either small or beyond the limits, since those in between are merely slow.
NUMBERS = [0, 1, -1, 2, -2, 3, 7, 20, 21, 101, 255, 2**40, 2**63 - 1, -(2**63)]
WORDS = [
    "",
    "x",
    "^x",
    "x:9",
    "x:-1",
    ":",
    "a/b",
    "\0",
    "é",
    "../y",
    "Const",
    "Merge",
    "While",
    "T",
]
ARRAYS = {
    "f": np.float32([[1, 2], [3, 4]]),
    "i": np.int64([1, 2, 3]),
    "h": np.float16(1),
    "b": np.array([True, False]),
    "c": np.complex64([1j]),
    "s": np.array([b"ab", b""], object),
}


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        patch = rng.choice([rng.randbytes(1), b"\0", b"\xff" * 4, b"", data[other : other + 8]])
        data[at : at + rng.choice([len(patch), len(patch), 1, 0])] = patch
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.1 else data)


def mutate_message(message, rng):
    """A copy that still parses, with a few fields cleared, repeated or given odd values."""
    message = type(message).FromString(message.SerializeToString())
    for _ in range(rng.randint(1, 3)):
        parts = list(_parts(message))
        words = [x for part in parts for _, x in part.ListFields() if isinstance(x, str)]
        part = rng.choice(parts)
        present = [field for field, _ in part.ListFields()]
        fields = present if present and rng.random() < 0.7 else list(part.DESCRIPTOR.fields)
        with contextlib.suppress(IndexError, TypeError, ValueError):  # The field cannot hold it.
            _mutate_field(part, rng.choice(fields), rng.choice([WORDS, words or WORDS]), rng)
    return message


def _parts(message):
    yield message
    for field, value in message.ListFields():
        if hasattr(value, "keys"):
            children = [value[key] for key in sorted(value)]
        else:
            children = value if field.is_repeated else [value]
        for child in children:
            if hasattr(child, "ListFields"):
                yield from _parts(child)


def _mutate_field(part, field, words, rng):
    value, word = getattr(part, field.name), rng.choice(words)
    odd = {field.TYPE_STRING: word, field.TYPE_BYTES: rng.choice([word.encode(), b"\xff"])}
    new = odd.get(field.type, rng.choice(NUMBERS))
    if rng.random() < 0.2:
        part.ClearField(field.name)
    elif hasattr(value, "keys"):
        del value[rng.choice(sorted(value))]
    elif field.is_repeated:
        if value and rng.random() < 0.5:
            del value[rng.randrange(len(value))]
        if rng.random() < 0.7:
            value.append(rng.choice(value) if field.message_type else new)
    elif field.message_type:
        value.SetInParent()
    else:
        setattr(part, field.name, new)


def mutate(message, rng):
    if rng.random() < 0.3:
        return mutate_bytes(message.SerializeToString(deterministic=True), rng)
    return mutate_message(message, rng).SerializeToString()


def checkpoints(folder):
    parts = [
        TensorPart(name.encode(), tf2jax.as_dtype(x.dtype), np.asarray(x), Slice.whole(x.shape))
        for name, x in ARRAYS.items()
    ]
    for spec in "4 2 0,2:-", "4 2 2,2:-":
        parts.append(TensorPart(b"p", tf2jax.float32, ARRAYS["f"], Slice.parse(spec)))
    write_v1(str(folder / "v1"), parts)
    write_v2(str(folder / "v2"), parts)
    files = {path: path.read_bytes() for path in sorted(folder.glob("v[12]*"))}

    def attempt(rng):
        path, data = rng.choice(list(files.items()))
        is_table = ".data" not in path.name and rng.random() < 0.8
        path.write_bytes(_mutate_table(data, path, rng) if is_table else mutate_bytes(data, rng))
        try:
            reader = tf2jax.CheckpointReader(folder / path.name[:2])
            for name in reader:
                with contextlib.suppress(tf2jax.Error):
                    assert reader.get_tensor(name).shape == reader.shape(name)
        finally:
            path.unlink()  # A V1 reader may still have it mapped.
            path.write_bytes(data)

    return attempt


def _mutate_table(data, path, rng):
    """Checksums are kept right, so that the damage reaches the code behind them."""
    if rng.random() < 0.3:
        end = next(at for at in range(len(data)) if checksum(data[:at]) == data[at : at + 4])
        block = mutate_bytes(data[:end], rng)[:end].ljust(end, b"\1")
        return block + checksum(block) + data[end + 4 :]
    entries, file = dict(SortedTable(data)), io.BytesIO()
    key = rng.choice(list(entries))
    kind = BundleEntryProto if key else BundleHeaderProto
    entries[key] = mutate(
        (kind if path.suffix else SavedTensorSlices).FromString(entries[key]), rng
    )
    write_table(file, entries)
    return file.getvalue()


def tensors(folder):
    protos = list(map(encode_tensor, ARRAYS.values()))
    for proto, array in zip(list(protos), ARRAYS.values(), strict=True):
        listed = encode_value_list(np.asarray(array), tf2jax.as_dtype(array.dtype))
        listed.dtype = proto.dtype
        listed.tensor_shape.CopyFrom(proto.tensor_shape)
        protos.append(listed)

    def attempt(rng):
        proto = mutate_message(rng.choice(protos), rng)
        assert decode_tensor(proto).shape == tuple(dim.size for dim in proto.tensor_shape.dim)
        tf2jax.tensor_from_proto(mutate(rng.choice(protos), rng))

    return attempt


def graphs(folder):
    inner, g = Terse(), Terse(scaling_graph())
    argument = inner.input()
    g.graph.library.add(inner.graph.to_function("negate", [argument], [inner.Neg(argument)]))
    total = g.Sum(g.negate(g.graph.as_output("y:0")), [0, 1])
    [count] = g.tf1_loop([total], lambda x: g.Less(x, 3.0), lambda x: [g.AddV2(x, 1.0)])
    g.Merge(*g.Switch(count, g.Greater(count, 0.0)), name="result")
    meta_graph = scaling_meta_graph(g.graph)
    model = SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    path = write_saved_model(folder, meta_graph) / "saved_model.pb"
    text = text_format.MessageToBytes(model)

    def attempt(rng):
        with contextlib.suppress(tf2jax.Error):
            tf2jax.Graph().import_graph_def(mutate(meta_graph.graph_def, rng))
        path.write_bytes(mutate_bytes(text, rng) if rng.random() < 0.1 else mutate(model, rng))
        with warnings.catch_warnings(action="ignore"), tf2jax.time_limit(1):
            loaded = tf2jax.load(folder)
            repr([loaded.inputs, loaded.outputs, *loaded.signatures.values()])
            loaded.run(["result:0"], {"x:0": [[1, 2]]})

    return attempt


def wav(folder):
    ops = tf2jax.Context().ops
    data = ops.EncodeWav(ARRAYS["f"] / 4, 8000).numpy().item()
    return lambda rng: ops.DecodeWav(mutate_bytes(data, rng), desired_channels=rng.choice([-1, 3]))


def examples(folder):
    ops = tf2jax.Context().ops
    features = {
        "f": {"float_list": {"value": [1, 2]}},
        "i": {"int64_list": {"value": [3]}},
        "s": {"bytes_list": {"value": [b"a", b"b"]}},
    }
    example = Example(features={"feature": features})
    lists = {key: {"feature": [value, value]} for key, value in features.items()}
    sequence = SequenceExample(context=example.features, feature_lists={"feature_list": lists})
    none, default = np.array([], object), [np.float32([0, 0])]

    def parse_example(rng):
        records = [mutate(example, rng), example.SerializeToString()]
        ops.ParseExampleV2(
            records, none, ["s"], ["f"], ["i"], default, num_sparse=1, dense_shapes=[(2,)],
            sparse_types=[tf2jax.string], ragged_value_types=[tf2jax.int64],
            ragged_split_types=[tf2jax.int64],
        )  # fmt: skip

    def parse_sequence(rng):
        ops.ParseSequenceExampleV2(
            [mutate(sequence, rng)], none, none, ["f"], none, ["s"], ["i"], none, [False], default,
            context_dense_shapes=[(2,)], Nfeature_list_sparse=1, Nfeature_list_dense=1,
            feature_list_sparse_types=[tf2jax.string], feature_list_dense_types=[tf2jax.int64],
            feature_list_dense_shapes=[(1,)],
        )  # fmt: skip

    return lambda rng: rng.choice([parse_example, parse_sequence])(rng)


TARGETS = {target.__name__: target for target in (checkpoints, tensors, graphs, wav, examples)}


def is_accepted(attempt, seed):
    try:
        attempt(random.Random(seed))
    except tf2jax.Error:
        return False
    except Exception as error:
        error.add_note(f"with seed {seed}")
        raise
    return True
