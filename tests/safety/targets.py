"""Feeds the parsers damaged copies of small inputs of our own making.

A target takes a scratch folder and returns a function that tries one mutation. That function may
raise `tf2jax.Error`, and nothing else.
"""

import contextlib
import copy
import functools
import io
import random
import shutil
import warnings
from pathlib import Path

import cramjam
import numpy as np
from google.protobuf import text_format

import tf2jax
from tests.safety import fixtures
from tests.safety.mutations import mutate, mutate_bytes, mutate_message
from tf2jax.formats.archives import is_archive, unpack
from tf2jax.formats.array_files import read_arrays, write_npz
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_writer import write_v2
from tf2jax.formats.sorted_table import SortedTable, checksum, write_table
from tf2jax.formats.tensors import decode_tensor, encode_tensor, encode_value_list
from tf2jax_protos.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto, SavedTensorSlices
from tf2jax_protos.example_pb2 import Example, SequenceExample
from tf2jax_protos.tensor_pb2 import TensorProto

POINT = [[1, 2]]
ARRAYS = {
    "f": np.float32([[1, 2], [3, 4]]),
    "i": np.int64([1, 2, 3]),
    "h": np.float16(1),
    "b": np.array([True, False]),
    "c": np.complex64([1j]),
    "s": np.array([b"ab", b""], object),
}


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
        end = _end_of_first_block(data)
        block = mutate_bytes(data[:end], rng)[:end].ljust(end, b"\1")
        if rng.random() < 0.3:  # The last byte of a block names its compression.
            block = mutate_bytes(cramjam.snappy.compress_raw(data[: end - 1]), rng)
            block = block[: end - 1].ljust(end - 1, b"\0") + b"\1"
        return block + checksum(block) + data[end + 4 :]
    entries, file = dict(SortedTable(data)), io.BytesIO()
    key = rng.choice(list(entries))
    kind = BundleEntryProto if key else BundleHeaderProto
    entries[key] = mutate(
        (kind if path.suffix else SavedTensorSlices).FromString(entries[key]), rng
    )
    write_table(file, entries)
    return file.getvalue()


@functools.cache
def _end_of_first_block(data):
    return next(at for at in range(len(data)) if checksum(data[:at]) == data[at : at + 4])


def tensors(folder):
    values = [(np.ones((2, 1), t.numpy), t) for t in tf2jax.DType if t.is_numeric]
    values += [(np.asarray(x), tf2jax.as_dtype(x.dtype)) for x in ARRAYS.values()]
    protos = [TensorProto(dtype="DT_STRING", tensor_content=b"\2ab")]
    for array, dtype in values:
        proto, listed = encode_tensor(array, dtype), encode_value_list(array, dtype)
        listed.dtype = proto.dtype
        listed.tensor_shape.CopyFrom(proto.tensor_shape)
        protos += [proto, listed]

    def attempt(rng):
        proto = mutate_message(rng.choice(protos), rng)
        assert decode_tensor(proto).shape == tuple(dim.size for dim in proto.tensor_shape.dim)
        tf2jax.tensor_from_proto(mutate(rng.choice(protos), rng))

    return attempt


def graphs(folder):
    """Whole models: their import, the rest of loading, and runs."""
    tf1, tf2 = fixtures.write_tf1_model(folder / "tf1"), fixtures.write_tf2_model(folder / "tf2")
    unsigned = copy.deepcopy(tf2)
    del unsigned.meta_graphs[0].signature_def["serving_default"]
    frozen, text = fixtures.frozen_graph(), text_format.MessageToBytes(tf1)

    def load(name, data, fetches=()):
        (folder / name).write_bytes(data)
        with warnings.catch_warnings(action="ignore"), tf2jax.time_limit(1):
            model = tf2jax.load(folder / name)
            repr([model, model.inputs, model.outputs])
            for key in model.signatures:
                with contextlib.suppress(tf2jax.Error):
                    signature = model.signatures[key]
                    signature.run_flat(dict.fromkeys(list(signature.inputs)[:1], POINT))
            if fetches:
                model.run(fetches, {"x:0": POINT})

    def import_strictly(rng):
        graph = tf2jax.Graph()
        graph_def = rng.choice([frozen, tf1.meta_graphs[0].graph_def])
        graph.import_graph_def(mutate(graph_def, rng), prefix=rng.choice(["", "copy"]))
        graph.to_graph_def()
        with tf2jax.time_limit(1):
            graph.get_tensor_shape(graph.output_by_name("result"))

    def load_strictly(rng):
        (folder / "tf1/saved_model.pb").write_bytes(mutate(tf1, rng))
        with tf2jax.time_limit(1):
            tf2jax.load_session_from_saved_model(folder / "tf1", ["serve"], tf2jax.Graph())

    attempts = {
        import_strictly: 3,
        load_strictly: 1,
        lambda rng: load("frozen.pb", mutate(frozen, rng), ["result"]): 6,
        lambda rng: load("tf1/saved_model.pb", mutate(tf1, rng), ["result"]): 6,
        lambda rng: load("tf1/saved_model.pb", mutate_bytes(text, rng), ["result"]): 0.3,
        lambda rng: load("tf1/variables/variables.meta", mutate(bare, rng), ["result"]): 1,
        lambda rng: load("tf2/saved_model.pb", mutate(rng.choice([tf2, unsigned]), rng)): 3,
    }
    bare = copy.deepcopy(tf1.meta_graphs[0])
    bare.ClearField("saver_def")
    return lambda rng: rng.choices(list(attempts), attempts.values())[0](rng)


def wav(folder):
    ops = tf2jax.Context().ops
    plain = ops.EncodeWav(ARRAYS["f"] / 4, 8000).numpy().item()
    header, layout, samples = plain[:12], plain[20:36], plain[36:]
    pcm = bytes.fromhex("1600 1000 03000000 01000000 0000 1000 800000aa00389b71")
    files = [
        plain,
        header + b"JUNK\2\0\0\0..fmt \x12\0\0\0" + layout + b"\0\0LIST\4\0\0\0INFO" + samples,
        header + b"fmt \x28\0\0\0\xfe\xff" + layout[2:] + pcm + samples,
    ]

    def attempt(rng):
        data, wanted = mutate_bytes(rng.choice(files), rng), rng.choices([-1, 1, 3], k=2)
        audio, _ = ops.DecodeWav(data, desired_samples=wanted[0], desired_channels=wanted[1])
        assert tf2jax.Shape(tuple(wanted)).accepts(audio.shape)

    return attempt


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


def archives(folder):
    """Where there is a checksum, an archive that unpacks must give the files that went in."""
    (folder / "in").mkdir()
    (folder / "in" / "graph.pb").write_bytes(content := bytes(range(100)))
    kinds = ["zip", "tar", "gztar", "bztar", "xztar"]
    paths = [Path(shutil.make_archive(folder / "m", kind, folder / "in")) for kind in kinds]
    files = {path: path.read_bytes() for path in paths}

    def attempt(rng):
        path = rng.choice(paths)
        path.write_bytes(mutate_bytes(files[path], rng))
        shutil.rmtree(folder / "out", ignore_errors=True)
        if is_archive(str(path)):
            unpack(str(path), str(folder / "out"))
        for file in folder.glob("out/graph.pb"):
            assert path.suffix == ".tar" or file.read_bytes() == content

    return attempt


def arrays(folder):
    write_npz(folder / "a.npz", {"s": np.array([b"a\0"], object), "f": ARRAYS["f"]})
    np.save(folder / "a.npy", ARRAYS["f"])
    files = [(folder / name).read_bytes() for name in ("a.npz", "a.npy")]

    def attempt(rng):
        (folder / "damaged").write_bytes(mutate_bytes(rng.choice(files), rng))
        with warnings.catch_warnings(action="ignore"):
            read_arrays(folder / "damaged")

    return attempt


TARGETS = {
    target.__name__: target
    for target in (graphs, checkpoints, tensors, wav, examples, archives, arrays)
}


def is_accepted(attempt, seed):
    try:
        attempt(random.Random(seed))
    except tf2jax.Error:
        return False
    except Exception as error:
        error.add_note(f"with seed {seed}")
        raise
    return True
