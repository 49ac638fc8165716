"""Regenerates the op signatures from an installed TensorFlow's registry.

uv run --group oracle scripts/generate_op_defs.py
"""

from pathlib import Path

from tensorflow.python.client import pywrap_tf_session

from tf2jax_protos import graph_pb2

OUTPUT = Path(__file__).resolve().parent.parent / "tf2jax" / "graph" / "op_defs.binpb"


def registered_ops() -> list[graph_pb2.OpDef]:
    serialized = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    return sorted(graph_pb2.OpList.FromString(serialized).op, key=lambda op: op.name)


def strip_prose(op: graph_pb2.OpDef) -> None:
    op.ClearField("summary")
    for part in (op, *op.input_arg, *op.output_arg, *op.attr):
        part.ClearField("description")
    if op.HasField("deprecation"):
        op.deprecation.ClearField("explanation")


def main() -> None:
    ops = registered_ops()
    for op in ops:
        strip_prose(op)
    OUTPUT.write_bytes(graph_pb2.OpList(op=ops).SerializeToString(deterministic=True))
    print(f"wrote {len(ops)} ops to {OUTPUT}")


if __name__ == "__main__":
    main()
