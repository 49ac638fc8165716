"""The graph that users build."""

from tf2jax.api.operation_builder import OperationBuilder
from tf2jax.graph import graph as core


class Graph(core.Graph):
    """A dataflow graph, with the builder of TensorFlow's C API."""

    def new_operation(self, op_type: str, name: str | None = None) -> OperationBuilder:
        """Starts a node; without a `name` it gets a free one."""
        return OperationBuilder(self, op_type, name)
