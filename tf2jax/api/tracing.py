"""A context that writes the ops it is given to a function instead of running them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NoReturn

from tf2jax.api.graph import Graph
from tf2jax.compiler.gradients.replay import analyze
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import FunctionRef
from tf2jax.graph.function import Function, FunctionLibrary
from tf2jax.graph.graph import Operation, Output
from tf2jax.ops.groups import COLLECTIVES
from tf2jax.ops.resources import ResourceStore, Variable
from tf2jax.runtime.eager.execution import ExecutionContext
from tf2jax.runtime.eager.handle import TensorHandle
from tf2jax.runtime.eager.operators import Operators


class TracedTensor(Operators):
    """Stands for a tensor while a function is traced: it has a dtype and a shape, but no value."""

    __slots__ = ("context", "dtype", "origin", "output")

    def __init__(self, context: "TracingContext", output: Output) -> None:
        self.context = context
        self.output = output
        self.dtype = output.dtype or DType.variant
        self.origin = output  # for a resource, where its handle first appears

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """None is an unknown size, or in place of the tuple, an unknown rank."""
        dims = self.context.graph.get_tensor_shape(self.output).dims
        return None if dims is None else tuple(None if size < 0 else size for size in dims)

    def numpy(self, *args: Any, **options: Any) -> NoReturn:
        raise InvalidArgumentError(
            f"{self!r} has no value; use it only in ops of the context that is tracing it"
        )

    __array__ = __bool__ = __float__ = __int__ = numpy

    def __repr__(self) -> str:
        shape = self.context.graph.get_tensor_shape(self.output)
        return f"<traced {self.dtype}{shape} {self.output.name}>"


class TracingContext(ExecutionContext[TracedTensor]):
    """Add parameters, execute ops on them, then `finalize`. Stateful ops keep their order.

    The ops may call the functions of `library`, such as an eager context's. With `capture`, a
    tensor from outside becomes one more parameter instead of an error, and is listed in `captures`.
    """

    def __init__(
        self, name: str, library: FunctionLibrary | None = None, *, capture: bool = False
    ) -> None:
        self.name = name
        self.graph = Graph(library)
        self.library = self.graph.library
        self.resources = ResourceStore()
        self.parameters: list[TracedTensor] = []
        self._captured: dict[Hashable, tuple[Any, TracedTensor]] | None = {} if capture else None
        self._last_effect: list[Operation] = []
        # Nothing else waits for a collective, or its members on other devices could never come.
        self._last_collectives: dict[str | None, Operation] = {}

    def __repr__(self) -> str:
        return f"<TracingContext of {self.name!r}>"

    @property
    def captures(self) -> list[Any]:
        return [tensor for tensor, _ in (self._captured or {}).values()]

    def add_parameter(self, dtype: Any, shape: Any = None) -> TracedTensor:
        name = self.graph.unique_name(f"arg{len(self.parameters)}")
        self.parameters.append(TracedTensor(self, self.graph.placeholder(dtype, shape, name)))
        return self.parameters[-1]

    def add_parameter_like(self, tensor: TensorHandle | TracedTensor) -> TracedTensor:
        parameter = self.add_parameter(tensor.dtype, tensor.shape)
        if isinstance(tensor, TensorHandle) and isinstance(variable := tensor.value, Variable):
            held = [(variable.shape, variable.dtype)]
            self.graph.set_handle_shape_and_type(parameter.output, held)
        return parameter

    def constant(self, value: Any, dtype: DType | None = None) -> TracedTensor:
        if isinstance(value, TensorHandle | TracedTensor):
            if dtype not in (None, value.dtype):
                raise InvalidArgumentError(f"{value!r} is not {dtype}; use the op Cast")
            return self._own(value)
        return TracedTensor(self, self.graph.constant(value, dtype))

    def variable(self, value: Any, *, device: str | None = None) -> NoReturn:
        raise InvalidArgumentError(
            "a trace cannot create a variable; create it in the eager context beforehand"
        )

    def add_function(self, function: Function) -> NoReturn:
        raise UnimplementedError(
            "a trace cannot register a function; add it to the eager context whose library it uses"
        )

    def execute(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
        name: str | None = None,
    ) -> list[TracedTensor]:
        definition = self.op_def(op)
        tensors = self.as_tensors(op, inputs, attrs)
        attrs = dict(attrs or {})
        name = self.graph.unique_name(name or op.lstrip("_"))
        has_effect = definition.is_stateful or any(x.dtype is DType.resource for x in tensors)
        after = list(self._last_effect) if has_effect else []
        if op in COLLECTIVES and device in self._last_collectives:
            after.append(self._last_collectives[device])
        if op == "SymbolicGradient" and "_forward" in attrs:
            attrs["_node"] = name
            after.append(self.graph.operation_by_name(attrs["_forward"]))
        operation = self.graph.add_operation(
            op, name, [x.output for x in tensors], attrs, control_inputs=after, device=device or ""
        )
        if op in COLLECTIVES:
            self._last_collectives[device] = operation
        elif has_effect:
            self._last_effect = [operation]
        results = [TracedTensor(self, output) for output in operation.outputs]
        if any(result.dtype is DType.resource for result in results):
            self._follow_handles(operation, tensors, results)
        return results

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, TensorHandle | TracedTensor)

    def as_tensors(
        self, op: str, inputs: Sequence[Any], attrs: Mapping[str, Any] | None
    ) -> list[TracedTensor]:
        return [self._own(tensor) for tensor in super().as_tensors(op, inputs, attrs)]

    def finalize(self, outputs: Sequence[Any], *, append_hash: bool = False) -> Function:
        """The function from the parameters to `outputs`, of which any None is left out."""
        if self._captured is None and any(isinstance(y, TensorHandle) for y in outputs):
            raise UnimplementedError("a trace cannot return an eager tensor; make it a parameter")
        results = [self.constant(y).output for y in outputs if y is not None]
        return self.graph.to_function(
            self.name,
            [parameter.output for parameter in self.parameters],
            results,
            output_names=[self.graph.unique_name(f"output{at}") for at in range(len(results))],
            control_outputs=[*self._last_effect, *self._last_collectives.values()],
            append_hash=append_hash,
        )

    def _own(self, tensor: TensorHandle | TracedTensor) -> TracedTensor:
        if isinstance(tensor, TracedTensor) and tensor.context is self:
            return tensor
        if self._captured is None:
            raise InvalidArgumentError(
                f"{tensor!r} is not part of the trace of {self.name!r}; make it a parameter"
            )
        if (key := identity(tensor)) not in self._captured:
            self._captured[key] = tensor, self.add_parameter_like(tensor)
        return self._captured[key][1]

    def _follow_handles(
        self, operation: Operation, inputs: list[TracedTensor], results: list[TracedTensor]
    ) -> None:
        forward = FunctionRef(operation.op_type, operation.attrs)
        dtypes = [tensor.dtype for tensor in inputs]
        dependence = analyze(self.library, forward, dtypes, self.resources).dependence
        handles = [at for at, dtype in enumerate(dtypes) if dtype is DType.resource]
        for index, result in enumerate(results):
            for at in dependence.connected(handles, [index] * (result.dtype is DType.resource)):
                result.origin = inputs[at].origin


def identity(tensor: TensorHandle | TracedTensor) -> Hashable:
    """What is the same for all handles on one tensor or variable."""
    if tensor.dtype is not DType.resource:
        return tensor
    if isinstance(tensor, TracedTensor):
        return tensor.origin
    resource: Hashable = tensor.value
    return resource.original or resource if isinstance(resource, Variable) else resource


def layout(tensor: TensorHandle) -> tuple[DType, Any]:
    """What a trace may assume of a tensor."""
    if tensor.dtype is DType.resource and isinstance(variable := tensor.value, Variable):
        return tensor.dtype, (variable.dtype, variable.shape)
    return tensor.dtype, tensor.shape
