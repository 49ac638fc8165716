"""Our messages, op signatures and checkpoints against TensorFlow's own."""

import os
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
from google.protobuf import descriptor_pool

import tf2jax
from tests.comparing import assert_same
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_v1 import write_v1
from tf2jax.formats.checkpoint_writer import write_v2
from tf2jax.formats.tensors import decode_tensor, encode_tensor
from tf2jax_protos import (
    checkpoint_pb2,
    config_pb2,
    example_pb2,
    graph_pb2,
    model_pb2,
    tensor_pb2,
)

pytestmark = pytest.mark.oracle

NUMBERS = "float32 float64 float16 int8 uint8 int16 uint16 int32 int64 bool complex64 complex128"
TENSORS = {name: np.array([[0, 1, 100], [3, 2, 2]]).astype(name) for name in NUMBERS.split()}
TENSORS |= {
    "strings": np.array([b"", b"a\0", b"x" * 200], object),
    "scalar": np.array(1.5, np.float32),
    "large": np.arange(100_000, dtype=np.float32),
}
PARTITIONED = np.arange(600, dtype=np.int32).reshape(200, 3)
PARTS = {"200 3 0,130:-": PARTITIONED[:130], "200 3 130,70:-": PARTITIONED[130:]}
ROWS = [(name, "", array) for name, array in TENSORS.items()]
ROWS += [("partitioned", spec, array) for spec, array in PARTS.items()]


def layout(descriptor):
    """What decides the wire and text forms of a message or an enum."""
    if hasattr(descriptor, "values"):
        return {(value.name, value.number) for value in descriptor.values}
    is_map = descriptor.GetOptions().map_entry  # Its keys are always present.
    return {
        (
            field.name,
            field.number,
            field.type,
            field.is_repeated,
            is_map or field.has_presence,
            kind,
        )
        for field in descriptor.fields
        for kind in [getattr(field.message_type or field.enum_type, "name", None)]
    }


def with_nested(messages):
    for message in messages:
        yield from [message, *message.enum_types, *with_nested(message.nested_types)]


@pytest.mark.parametrize(
    "module", [tensor_pb2, graph_pb2, model_pb2, checkpoint_pb2, example_pb2, config_pb2]
)
def test_messages_match(tf, module):
    from tensorflow.core.protobuf import tensor_bundle_pb2  # noqa: F401
    from tensorflow.core.util import saved_tensor_slice_pb2  # noqa: F401

    pool, file = descriptor_pool.Default(), module.DESCRIPTOR
    for ours in [
        *with_nested(file.message_types_by_name.values()),
        *file.enum_types_by_name.values(),
    ]:
        find = pool.FindEnumTypeByName if hasattr(ours, "values") else pool.FindMessageTypeByName
        theirs = find(ours.full_name.replace("tf2jax.", "tensorflow."))
        assert layout(ours) <= layout(theirs), ours.full_name
        assert module is config_pb2 or layout(ours) == layout(theirs), ours.full_name


def test_op_signatures_are_current(tf):
    from scripts.generate_op_defs import registered_ops, strip_prose

    shipped = resources.files("tf2jax.graph").joinpath("op_defs.binpb").read_bytes()
    ours = {op.name: op for op in graph_pb2.OpList.FromString(shipped).op}
    theirs = {op.name: op for op in registered_ops()}
    for name, op in ours.items():
        strip_prose(theirs[name])
        assert op == theirs[name]


@pytest.mark.parametrize("name", TENSORS)
def test_tensor_protos(tf, name):
    from tensorflow.python.framework.tensor_util import make_tensor_proto

    array = TENSORS[name]
    theirs = make_tensor_proto(array).SerializeToString()
    assert_same(decode_tensor(tensor_pb2.TensorProto.FromString(theirs)), array)
    ours = encode_tensor(array).SerializeToString()
    assert_same(tf.io.parse_tensor(ours, tf.as_dtype(array.dtype)).numpy(), array)


@pytest.mark.parametrize("version", [1, 2])
def test_we_read_tensorflows_checkpoints(tf, tmp_path, version):
    prefix = str(tmp_path / "ckpt")
    names, specs, arrays = map(list, zip(*ROWS, strict=True))
    if version == 1:
        tf.raw_ops.SaveSlices(
            filename=prefix, tensor_names=names, shapes_and_slices=specs, data=arrays
        )
    else:
        shards = {f"{prefix}_a": slice(-1), f"{prefix}_b": slice(-1, None)}
        for shard, at in shards.items():
            tf.raw_ops.SaveV2(
                prefix=shard, tensor_names=names[at], shape_and_slices=specs[at], tensors=arrays[at]
            )
        tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=list(shards), destination_prefix=prefix)
    reader = tf2jax.CheckpointReader(prefix)
    assert reader.names == sorted(set(names))
    for name, array in {**TENSORS, "partitioned": PARTITIONED}.items():
        assert_same(reader.get_tensor(name), array, name)


@pytest.mark.parametrize("write", [write_v1, write_v2])
def test_tensorflow_reads_our_checkpoints(tf, tmp_path, write):
    prefix = str(tmp_path / "ckpt")
    # Enough names to fill several blocks of the index.
    padding = [(f"{number:0300}", "", np.array(number)) for number in range(2000)]
    parts = [
        TensorPart(name.encode(), tf2jax.as_dtype(array.dtype), array, where)
        for name, spec, array in ROWS + padding
        for where in [Slice.parse(spec) if spec else Slice.whole(array.shape)]
    ]
    write(prefix, parts)
    wanted = {**TENSORS, "partitioned": PARTITIONED, f"{1234:0300}": np.array(1234)}
    for name, array in wanted.items():
        [value] = tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[array.dtype]
        )
        assert_same(value.numpy(), array, name)
    assert len(tf.train.list_variables(prefix)) == len(TENSORS) + 1 + len(padding)


def test_tensorflow_reads_what_a_failed_save_leaves(tf, tmp_path, monkeypatch):
    def save(value):
        write_v2(prefix, [TensorPart(b"w", tf2jax.int64, np.array(value), Slice.whole(()))])

    def replace_all_but_data(source, target, replace=os.replace):
        if target.endswith(".data-00000-of-00001"):
            raise PermissionError
        replace(source, target)

    prefix = str(tmp_path / "ckpt")
    save(1)
    monkeypatch.setattr(os, "replace", replace_all_but_data)
    with pytest.raises(tf2jax.Error):
        save(2)
    assert tf.train.load_variable(prefix, "w") == 1


@pytest.mark.parametrize("order", [("tensorflow", "ours"), ("ours", "tensorflow")], ids="-".join)
def test_imports_beside_tensorflow(order, pytestconfig):
    statements = {
        "tensorflow": "import tensorflow as tf; print(tf.add(1, 2).numpy())",
        "ours": "import numpy, tf2jax; model = tf2jax.load('digits.pb'); "
        "print(model.run(['digit'], {'images': numpy.load('images.npy')})[0][0])",
    }
    command = [sys.executable, "-c", "\n".join(statements[name] for name in order)]
    folder = pytestconfig.rootpath / "examples" / "digits"
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stdout.split() == ["3", "3"], done.stderr
