"""Models that declare more than any real one needs are refused, quickly and with our own errors."""

import subprocess
import sys

import numpy as np
import pytest

import tf2jax
from tests.building import Terse
from tf2jax import ResourceExhaustedError, Session, limits
from tf2jax.compiler import lowering
from tf2jax.formats import files
from tf2jax.formats.checkpoint_slices import Slice, TensorPart
from tf2jax.formats.checkpoint_writer import write_v2
from tf2jax.graph import importer, node_defs
from tf2jax_protos.graph_pb2 import GraphDef

TERA = np.int64(2**38)  # elements of four bytes
HUGE = {
    "Fill": lambda g, x: g.Fill(TERA[None], x),
    "Tile": lambda g, x: g.Tile(g.Pack(x), TERA[None]),
    "Range": lambda g, x: g.Range(x, np.float32(TERA), 1.0),
    "BroadcastTo": lambda g, x: g.BroadcastTo(x, TERA[None]),
}
UNDER_A_CAP = """
import resource, sys, time, tf2jax
model = tf2jax.load(sys.argv[1])
model.run(["small:0"], {"x": 1})
pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + (1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[2:]:
    started = time.process_time()
    try:
        tf2jax.load(sys.argv[1]).run([name], {"x": 1})
    except tf2jax.Error as error:
        print(error.code.name, time.process_time() - started < 1)
"""


@pytest.mark.parametrize("op", HUGE)
@pytest.mark.parametrize("is_fed", [False, True])
def test_a_terabyte_result_is_refused(g, mode, op, is_fed):
    x = g.input()
    y = g.Sum(HUGE[op](g, x if is_fed else g.const(1.0)), 0)
    with pytest.raises(ResourceExhaustedError, match="above the limit"):
        Session(g.graph).run([y], {x: np.float32(1)})


def test_any_compiled_op_is_held_to_the_limit(g):
    x = g.input()
    y = g.Sum(g.AddV2(x, g.Transpose(x, [1, 0])), [0, 1])
    with pytest.raises(ResourceExhaustedError, match=r"AddV2.*above the limit"):
        Session(g.graph).run([y], {x: np.ones((2**19, 1), np.float32)})


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_under_a_memory_cap(g, tmp_path):
    x = g.input()
    g.Neg(x, name="small")
    names = [build(g, x).name for build in HUGE.values()]
    # These are within the limits, but not within the cap.
    names += [g.Fill([2**30], x).name, g.Range(0, 2**30, 1).name, "tera:0", "giga:0"]
    graph_def = g.graph.to_graph_def()
    for name, size in ("tera", TERA), ("giga", 2**29):
        node = graph_def.node.add(name=name, op="Const", attr={"dtype": {"type": "DT_FLOAT"}})
        tensor = node.attr["value"].tensor
        tensor.dtype, tensor.tensor_shape.dim.add().size, tensor.float_val[:] = 1, size, [1]
    (tmp_path / "graph.pb").write_bytes(graph_def.SerializeToString())
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path / "graph.pb", *names]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.stdout.splitlines() == ["RESOURCE_EXHAUSTED True"] * len(names), result.stderr


def nested_calls(depth, calls=1):
    """A graph whose `y` calls a function, which calls another `calls` times, and so on."""
    graph_def = tf2jax.Graph().to_graph_def()
    for level in range(depth):
        function = graph_def.library.function.add()
        function.signature.name = f"f{level}"
        function.signature.input_arg.add(name="x", type="DT_FLOAT")
        function.signature.output_arg.add(name="y", type="DT_FLOAT")
        last = "x"
        for call in range(calls if level else 0):
            function.node_def.add(name=f"c{call}", op=f"f{level - 1}", input=[last])
            last = f"c{call}:y:0"
        function.ret["y"] = last
    graph_def.node.add(name="x", op="Placeholder", attr={"dtype": {"type": "DT_FLOAT"}})
    graph_def.node.add(name="y", op=f"f{depth - 1}", input=["x"])
    graph = tf2jax.Graph()
    graph.import_graph_def(graph_def)
    return graph


def run_y(graph):
    return Session(graph).run(["y:0"], {"x": np.float32(1)})


def test_function_depth():
    assert run_y(nested_calls(limits.MAX_CALL_DEPTH)) == [1]
    for depth in limits.MAX_CALL_DEPTH + 1, 2000:
        with pytest.raises(ResourceExhaustedError, match="depth of function calls"):
            run_y(nested_calls(depth))


def test_node_count_before_and_after_inlining(monkeypatch):
    monkeypatch.setattr(lowering, "MAX_NODES", 1000)
    with pytest.raises(ResourceExhaustedError, match="with calls inlined"):
        run_y(nested_calls(40, calls=2))
    monkeypatch.setattr(importer, "MAX_NODES", 10)
    with pytest.raises(ResourceExhaustedError, match="number of nodes"):
        nested_calls(40)


def test_a_small_graph_cannot_declare_endless_tensors_or_scopes(monkeypatch):
    monkeypatch.setattr(node_defs, "MAX_OUTPUTS", 1000)
    attrs = {"T": {"type": "DT_FLOAT"}, "num": {"i": 600}}
    wide = GraphDef(node=[{"name": name, "op": "Unpack", "attr": attrs} for name in "ab"])
    deep = GraphDef(node=[{"name": "a/" * 1001, "op": "NoOp"}])
    for graph_def, message in (wide, "number of tensors"), (deep, "depth of the scopes"):
        with pytest.raises(ResourceExhaustedError, match=message):
            tf2jax.Graph().import_graph_def(graph_def, validate=False)


def test_a_terabyte_in_a_checkpoint_is_refused(tmp_path):
    piece = Slice((int(TERA),), ((0, 1),))
    write_v2(str(tmp_path / "c"), [TensorPart(b"w", tf2jax.float32, np.float32([1]), piece)])
    with pytest.raises(ResourceExhaustedError, match="above the limit"):
        tf2jax.CheckpointReader(tmp_path / "c").get_tensor("w")


def test_deeply_nested_loops():
    g, limit = Terse(), sys.getrecursionlimit()

    def nest(x, depth):
        if not depth:
            return g.AddV2(x, 1.0)
        return g.tf1_loop([x], lambda x: g.Less(x, 2.0), lambda x: [nest(x, depth - 1)])[0]

    sys.setrecursionlimit(10 * limit)
    try:
        g.Identity(nest(g.input(), 300), name="y")
    finally:
        sys.setrecursionlimit(limit)
    with pytest.raises(ResourceExhaustedError, match="nests too deeply"):
        run_y(g.graph)


def test_file_size(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    (tmp_path / "graph.pb").write_bytes(bytes(11))
    with pytest.raises(ResourceExhaustedError, match=r"graph\.pb is 11"):
        tf2jax.load(tmp_path / "graph.pb")
