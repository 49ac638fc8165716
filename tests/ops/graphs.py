"""Builds a case's graph, and runs it in any session that takes TensorFlow's tensor names."""

import hashlib
import importlib
import pkgutil

import numpy as np

import tests.ops.cases
from tests.ops import records
from tests.ops.dsl import Fed, Function, Op, Out, Variable, const, normal
from tf2jax.dtypes import DType, as_dtype
from tf2jax.formats.attr_values import FunctionRef, Shape
from tf2jax.graph.graph import Graph, Output

FAMILIES = [module.name for module in pkgutil.iter_modules(tests.ops.cases.__path__)]


def load_cases(family):
    return importlib.import_module(f"tests.ops.cases.{family}").CASES


def value_cases():
    """The cases whose outputs are compared, as opposed to those that expect an error."""
    return [
        case
        for family in FAMILIES
        for case in load_cases(family)
        if case.want is not None or "outputs" in records.read(family).get(str(case), {})
    ]


class Builder:
    def __init__(self, library=None):
        self.graph = Graph(library)
        self.feeds = {}
        self.initializers = []
        self.final_values = []
        self._built = {}

    def tensor(self, item):
        if isinstance(item, Output):
            return item
        if isinstance(item, Op):
            item = item[0]
        if isinstance(item, Out):
            return self.operation(item.node).outputs[item.index]
        if isinstance(item, Variable):
            if item not in self._built:
                self._built[item] = self._variable(item)
            return self._built[item]
        array = item.array if isinstance(item, Fed) else np.asarray(item)
        dtype = item.dtype if isinstance(item, Fed) else as_dtype(array.dtype)
        name = f"in{len(self.feeds)}"
        self.feeds[f"{name}:0"] = array
        return self._add("Placeholder", name=name, dtype=dtype, shape=Shape(array.shape))

    def operation(self, node, name=None):
        if node not in self._built:
            inputs = [self.tensor(item) for item in node.inputs]
            attrs = {key: self._attr(value) for key, value in node.attrs.items()}
            after = [self.operation(item) for item in node.after]
            self._built[node] = self.graph.add_operation(
                node.op, name, inputs, attrs, control_inputs=after
            )
        return self._built[node]

    def _add(self, op, *inputs, name=None, **attrs):
        operation = self.graph.add_operation(op, name, inputs, attrs)
        return operation.outputs[0] if operation.outputs else operation

    def _variable(self, variable):
        value = self.tensor(const(variable.initial))
        name = self.graph.unique_name("variable")
        attrs = {"dtype": value.dtype, "shape": Shape(variable.initial.shape), "shared_name": name}
        if variable.is_ref:
            handle = final = self._add("VariableV2", name=name, **attrs)
            initializer = self._add("Assign", handle, value).operation
        else:
            handle = self._add("VarHandleOp", name=name, **attrs)
            initializer = self._add("AssignVariableOp", handle, value)
            final = self._add("ReadVariableOp", handle, dtype=value.dtype)
        self.initializers.append(initializer.name)
        self.final_values.append(final.name)
        return handle

    def _attr(self, value):
        if isinstance(value, list | tuple):
            return [self._attr(item) for item in value]
        if not isinstance(value, Function):
            return value
        body = Builder(self.graph.library)
        params = [Op("Placeholder", attrs={"dtype": dtype}) for dtype in value.dtypes]
        inputs = [body.tensor(param) for param in params]
        outputs = [body.tensor(item) for item in value.body(*params)]
        if body.feeds:
            raise ValueError("arrays inside a Function must be wrapped in const()")
        function = body.graph.to_function("f", inputs, outputs, append_hash=True)
        return FunctionRef(self.graph.library.add(function).name)


class CaseGraph(Builder):
    def __init__(self, case):
        super().__init__()
        outputs = self.operation(Op(case.op, case.inputs, case.attrs, case.after), "op").outputs
        chosen = outputs if case.outputs is None else [outputs[index] for index in case.outputs]
        self.fetches = [y.name for y in chosen if y.dtype not in (DType.resource, DType.variant)]

    def run(self, run):
        """The outputs and then the variables, given `run(fetches, feeds, targets)`."""
        if self.initializers:
            run([], {}, self.initializers)
        outputs = run(self.fetches, self.feeds, ["op"])
        return [*outputs, *(run(self.final_values, {}, []) if self.final_values else [])]

    def op_types(self):
        bodies = [function.instantiate().graph for function in self.graph.library]
        return {op.op_type for graph in (self.graph, *bodies) for op in graph.operations}

    def fingerprint(self):
        """Changes whenever the case does, which exposes a stale record."""
        graph_def = self.graph.to_graph_def()
        graph_def.ClearField("versions")
        digest = hashlib.sha256(graph_def.SerializeToString(deterministic=True))
        digest.update(repr([self.fetches, [x.tolist() for x in self.feeds.values()]]).encode())
        return digest.hexdigest()[:12]


def is_differentiable(array):
    dtype = as_dtype(array.dtype)
    return dtype.is_floating or dtype.is_complex


def cotangent(output):
    return normal(*output.shape, dtype=output.dtype, seed=1)
