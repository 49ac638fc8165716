"""A terse way to build graphs in tests: `g.MatMul(a, b, transpose_a=True)`."""

import numpy as np

from tf2jax.dtypes import as_dtype
from tf2jax.graph.graph import Graph, Output


class Terse:
    """Arrays among the inputs become constants. A node with one output gives that output."""

    def __init__(self, graph=None):
        self.graph = Graph() if graph is None else graph

    def __getattr__(self, op):
        def add(*inputs, name=None, after=(), device="", **attrs):
            tensors = [x if isinstance(x, Output) else self.const(x) for x in inputs]
            operation = self.graph.add_operation(
                op, name, tensors, attrs, control_inputs=after, device=device
            )
            outputs = operation.outputs
            return outputs[0] if len(outputs) == 1 else outputs or operation

        return add

    def const(self, value, **options):
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            narrow = {"f": np.float32, "i": np.int32, "S": object}
            array = array.astype(narrow.get(array.dtype.kind, array.dtype))
        return self.Const(value=array, dtype=as_dtype(array.dtype), **options)

    def input(self, name="x", dtype=np.float32, shape=None):
        return self.Placeholder(name=name, dtype=dtype, shape=shape)

    def variable(self, value, name="v"):
        """The handle and its initialiser."""
        value = self.const(value)
        handle = self.VarHandleOp(name=name, dtype=value.dtype, shape=None)
        return handle, self.AssignVariableOp(handle, value)

    def read(self, handle, **options):
        return self.ReadVariableOp(handle, dtype=handle.operation.attrs["dtype"], **options)

    def tf1_loop(self, starts, condition, body, ref=False):
        """A frame. The two callbacks may use constants and the loop variables only."""
        kind = "Ref" * ref
        frame = self.graph.unique_name("frame")
        enters = [getattr(self, kind + "Enter")(x, frame_name=frame) for x in starts]
        merges = [getattr(self, kind + "Merge")(enter, enter)[0] for enter in enters]
        verdict = self.LoopCond(condition(*merges))
        switches = [getattr(self, kind + "Switch")(merge, verdict) for merge in merges]
        results = body(*(switch[1] for switch in switches))
        for merge, result in zip(merges, results, strict=True):
            self.graph.update_edge(
                getattr(self, kind + "NextIteration")(result), merge.operation, 1
            )
        return [getattr(self, kind + "Exit")(switch[0]) for switch in switches]
