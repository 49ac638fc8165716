"""The graph that users build."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax.api.operation_builder import OperationBuilder
from tf2jax.api.while_loop import WhileLoop
from tf2jax.compiler.shapes.dims import merge
from tf2jax.compiler.shapes.inference import ShapeAndType, ShapeInference
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import Error, OutOfRangeError
from tf2jax.formats.attr_values import Shape
from tf2jax.graph import graph as core
from tf2jax.graph.attr_kinds import as_shape, as_tensor_value
from tf2jax.graph.debug_info import encode_sources
from tf2jax.graph.debug_strings import operation_string
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.graph import Operation, Output, OutputLike
from tf2jax_protos import graph_pb2


class Graph(core.Graph):
    """A dataflow graph, with the builder and the shape checks of TensorFlow's C API."""

    def __init__(self, library: FunctionLibrary | None = None) -> None:
        super().__init__(library)
        self._shapes = ShapeInference()

    def new_operation(self, op_type: str, name: str | None = None) -> OperationBuilder:
        """Starts a node; without a `name` it gets a free one."""
        return OperationBuilder(self, op_type, name)

    def placeholder(self, dtype: Any, shape: Any = None, name: str | None = None) -> Output:
        attrs = {"dtype": dtype, "shape": shape}
        return self.add_operation("Placeholder", name, attrs=attrs).outputs[0]

    def constant(self, value: Any, dtype: Any = None, name: str | None = None) -> Output:
        tensor = as_tensor_value(value, None if dtype is None else as_dtype(dtype))
        attrs = {"dtype": tensor.dtype, "value": tensor}
        return self.add_operation("Const", name, attrs=attrs).outputs[0]

    def new_while(
        self, inputs: Iterable[OutputLike], name: str | None = None
    ) -> WhileLoop["Graph"]:
        """Starts a loop whose variables begin as `inputs`."""
        return WhileLoop(self, inputs, name, lambda: Graph(self.library))

    def while_loop(
        self,
        cond: Callable[..., OutputLike],
        body: Callable[..., Iterable[OutputLike]],
        inputs: Iterable[OutputLike],
        name: str | None = None,
    ) -> list[Output]:
        """Builds a whole loop. `cond` and `body` get a graph to build in, then the variables."""
        loop = self.new_while(inputs, name or self.unique_name("while"))
        loop.cond_output = cond(loop.cond_graph, *loop.cond_inputs)
        loop.body_outputs = list(body(loop.body_graph, *loop.body_inputs))
        return loop.finish()

    def add_gradients(
        self,
        ys: Iterable[OutputLike],
        xs: Iterable[OutputLike],
        grad_ys: Iterable[OutputLike | None] | None = None,
        prefix: str | None = None,
    ) -> list[Output | None]:
        """The gradient of the sum of the ys for each x, or None where that is null.

        `grad_ys` are the ys' own gradients, by default ones. The new nodes go under `prefix`.
        """
        # This loads JAX and the rules, and most graphs are built without them.
        from tf2jax.api.graph_gradients import add_gradients

        return add_gradients(self, ys, xs, grad_ys, prefix)

    @property
    def functions(self) -> list[Function]:
        """Copies of this graph's functions."""
        return [function.copy() for function in self.library]

    def copy_function(self, function: Function, gradient: Function | None = None) -> None:
        """Makes a function callable as an op. Functions that it calls come along if missing."""
        with self.library.transaction():
            for each in (function,) if gradient is None else (function, gradient):
                self.library.add(each)
                for callee in each.dependencies():
                    if callee.name not in self.library:
                        self.library.add(callee)
            if gradient is not None:
                self.library.set_gradient(function.name, gradient.name)

    def remove_function(self, name: str) -> None:
        self.library.remove(name)

    def get_tensor_shape(self, tensor: OutputLike) -> Shape:
        """What is known of a tensor's shape. Imported nodes are inferred on demand."""
        return self._shapes.shape(self.as_output(tensor, OutOfRangeError))

    def get_tensor_num_dims(self, tensor: OutputLike) -> int:
        """The rank, or -1 if that is unknown."""
        dims = self.get_tensor_shape(tensor).dims
        return -1 if dims is None else len(dims)

    def set_tensor_shape(self, tensor: OutputLike, shape: Any) -> None:
        """Merges `shape` with what is known. Only inference uses it; runs do not check it."""
        output = self.as_output(tensor, OutOfRangeError)
        try:
            self._shapes.promise(output, as_shape(shape))
        except Error as error:
            raise error.within(f"cannot set the shape of {output.name}") from None

    def get_handle_shape_and_type(self, tensor: OutputLike) -> list[ShapeAndType]:
        """What a resource or variant tensor is known to hold."""
        return self._shapes.handle_data(self.as_output(tensor, OutOfRangeError))

    def set_handle_shape_and_type(
        self, tensor: OutputLike, shapes_and_types: Iterable[tuple[Any, Any]]
    ) -> None:
        data = [ShapeAndType(as_shape(shape), as_dtype(dtype)) for shape, dtype in shapes_and_types]
        self._shapes.set_handle_data(self.as_output(tensor, OutOfRangeError), data)

    def try_evaluate_constant(self, tensor: OutputLike) -> np.ndarray | None:
        """The tensor's value, or None if it depends on a feed or on state."""
        return self._shapes.constant(self.as_output(tensor, OutOfRangeError))

    def debug_string(self) -> str:
        """The functions, then one line for each node."""
        functions = [function.debug_string() for function in self.library]
        return "\n".join([*functions, *map(operation_string, self.operations)])

    def debug_info(self) -> graph_pb2.GraphDebugInfo:
        """The line that built each node, under the key `node` or `node@function`."""
        sources = {op.name: op.source for op in self.operations if op.source}
        for function in self.library:
            sources |= {f"{node}@{function.name}": at for node, at in function.sources.items()}
        return encode_sources(sources)

    def note_edit(self, operation: Operation) -> None:
        super().note_edit(operation)
        self._shapes.forget(operation)

    def _admit(self, operation: Operation) -> None:
        self._shapes.check_new(operation)

    def _admit_edge(self, source: Output, operation: Operation, index: int) -> None:
        merge(*(self._shapes.shape_or_unknown(x).dims for x in (operation.inputs[index], source)))


def infer_shapes(
    op_type: str, inputs: Sequence[Any], attrs: dict[str, Any] | None = None
) -> list[Shape]:
    """The shapes of one op's outputs. Each input is a value, or a pair of a DType and a shape."""
    graph = Graph()
    graph.get_op_def(op_type)
    tensors = [
        graph.placeholder(*item)
        if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], DType)
        else graph.constant(item)
        for item in inputs
    ]
    outputs = graph.add_operation(op_type, None, tensors, attrs).outputs
    return [graph.get_tensor_shape(output) for output in outputs]
