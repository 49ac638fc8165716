"""Builds a loop of Enter, Merge, Switch, NextIteration and Exit nodes, as `TF_NewWhile` does."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf2jax.dtypes import DType
from tf2jax.errors import Error, FailedPreconditionError, InvalidArgumentError
from tf2jax.graph.debug_info import encode_sources
from tf2jax.graph.graph import Graph, Operation, Output, OutputLike
from tf2jax.graph.names import check_node_name
from tf2jax_protos import graph_pb2


class WhileLoop[G: Graph]:
    """Build in `cond_graph` and `body_graph`, set `name`, `cond_output` and `body_outputs`, finish.

    The two graphs see the outer one only through `cond_inputs` and `body_inputs`, which stand for
    the loop variables, and through its functions.
    """

    def __init__(
        self, graph: G, inputs: Iterable[OutputLike], name: str | None, new_graph: Callable[[], G]
    ) -> None:
        self._graph = graph
        self._inputs = [graph.as_output(tensor) for tensor in inputs]
        if not self._inputs:
            raise InvalidArgumentError("a loop needs at least one loop variable")
        self._is_open = True
        self.name = name
        self.cond_graph, self.body_graph = new_graph(), new_graph()
        self.cond_inputs = self._stand_ins(self.cond_graph, "cond_input")
        self.body_inputs = self._stand_ins(self.body_graph, "body_input")
        self.cond_output: OutputLike | None = None
        self.body_outputs: list[OutputLike | None] = [None] * len(self._inputs)

    def abort(self) -> None:
        self._is_open = False

    def finish(self) -> list[Output]:
        """Adds the loop to the outer graph, and returns the final values of its variables."""
        if not self._is_open:
            raise FailedPreconditionError("this loop is already finished or aborted")
        size = len(self._graph.operations)
        try:
            outputs = self._build(self._checked_name(), self._condition(), self._next_values())
        except Error as error:
            if len(self._graph.operations) > size:
                self._graph.remove_operations(self._graph.operations[size:])
            raise error.within(f"cannot add loop {self.name!r}") from None
        self._is_open = False
        return outputs

    def _stand_ins(self, graph: Graph, stem: str) -> list[Output]:
        return [
            graph.add_operation("Placeholder", f"{stem}{index}", attrs={"dtype": x.dtype}).output(0)
            for index, x in enumerate(self._inputs)
        ]

    def _checked_name(self) -> str:
        if self.name is None:
            raise InvalidArgumentError("its `name` is not set")
        check_node_name(self.name)
        if self._graph.uses_name(self.name):
            raise InvalidArgumentError("the graph already uses this name")
        return self.name

    def _condition(self) -> Output:
        return _result(self.cond_graph, self.cond_output, "cond_output", DType.bool)

    def _next_values(self) -> list[Output]:
        if len(self.body_outputs) != len(self._inputs):
            raise InvalidArgumentError(
                f"it has {len(self._inputs)} variables, but {len(self.body_outputs)} body outputs"
            )
        return [
            _result(self.body_graph, value, f"body_outputs[{index}]", self._inputs[index].dtype)
            for index, value in enumerate(self.body_outputs)
        ]

    def _build(self, name: str, condition: Output, next_values: list[Output]) -> list[Output]:
        graph = self._graph

        def add(op_type: str, *inputs: Output, **attrs: Any) -> Operation:
            node_name = graph.unique_name(f"{name}/{op_type}")
            return graph.add_operation(op_type, node_name, inputs, attrs)

        enters = [add("Enter", tensor, frame_name=name).output(0) for tensor in self._inputs]
        # The second input stands in for the back edge, whose source does not exist yet.
        merges = [add("Merge", enter, enter) for enter in enters]
        current = [merge.output(0) for merge in merges]
        [go_on] = self._copy(
            self.cond_graph, f"{name}/cond", self.cond_inputs, current, [condition]
        )
        predicate = add("LoopCond", go_on).output(0)
        switches = [add("Switch", tensor, predicate) for tensor in current]
        taken = [add("Identity", switch.output(1)).output(0) for switch in switches]
        updated = self._copy(self.body_graph, f"{name}/body", self.body_inputs, taken, next_values)
        for merge, tensor in zip(merges, updated, strict=True):
            graph.update_edge(add("NextIteration", tensor), merge, 1)
        return [add("Exit", switch.output(0)).output(0) for switch in switches]

    def _copy(
        self,
        part: Graph,
        prefix: str,
        stand_ins: Sequence[Output],
        values: Sequence[Output],
        results: Sequence[Output],
    ) -> list[Output]:
        """Imports the condition or the body, with `values` for its loop variables."""
        input_map: dict[str, OutputLike] = {}
        for stand_in, value in zip(stand_ins, values, strict=True):
            input_map[stand_in.name] = value
            input_map[f"^{stand_in.operation.name}"] = value.operation
        nodes = [op for op in part.operations if f"^{op.name}" not in input_map]
        sources = encode_sources({op.name: op.source for op in nodes if op.source})
        graph_def = graph_pb2.GraphDef(versions=part.versions, debug_info=sources)
        for operation in nodes:
            operation.write_node_def(graph_def.node.add())
        return self._graph.import_graph_def(
            graph_def,
            prefix=prefix,
            input_map=input_map,
            # This puts constants inside the loop's frame.
            control_dependencies=[values[0].operation],
            return_outputs=[tensor.name for tensor in results],
            validate_colocation_constraints=False,
        ).return_outputs


def _result(part: Graph, value: OutputLike | None, field: str, dtype: DType | None) -> Output:
    if value is None:
        raise InvalidArgumentError(f"its `{field}` is not set")
    try:
        tensor = part.as_output(value)
    except Error as error:
        raise error.within(f"`{field}` must come from the loop's own graph") from None
    if tensor.dtype is not dtype:
        raise InvalidArgumentError(f"`{field}` must be {dtype}, but is {tensor.dtype}")
    return tensor
