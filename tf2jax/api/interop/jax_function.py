"""What `Model.to_jax` returns, and the way from its parameters back into the model."""

import functools
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import numpy as np

from tf2jax.api.interop.endpoints import Endpoints, check_input_names
from tf2jax.api.interop.pure_call import PureCall, random_states, to_device
from tf2jax.api.interop.pure_program import RANDOM_STATE, PureProgram, variable_names
from tf2jax.api.runner import Runner
from tf2jax.api.tensor_specs import TensorSpec, list_specs
from tf2jax.compiler.schedule import ancestors
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import Error, InvalidArgumentError, NotFoundError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.choices import list_choices
from tf2jax.formats.meta_graphs import collection_variables
from tf2jax.graph.graph import Output
from tf2jax.ops.resources import ResourceStore
from tf2jax_kernels.arrays import is_traced
from tf2jax_kernels.options import compiler_options
from tf2jax_protos.model_pb2 import MetaGraphDef

type Params = dict[str, Any]
type Choice = bool | Collection[str]

# Parameters that keep changing, as under `remat` in a loop without `jit`, must not keep compiling.
_MAX_CLOSURES = 4


class JaxFunction:
    """`outputs, params = apply(params, inputs, rng=None)`, where all three are dicts of arrays.

    `inputs` describes what it takes, and `outputs` names what it gives. `trainable` names the
    parameters for an optimiser. `compiler_options` are the ones to give to `jax.jit`.
    """

    def __init__(
        self,
        runner: Runner,
        meta_graph: MetaGraphDef,
        endpoints: Endpoints,
        frozen: Choice,
        constants: Choice,
        widen: bool,
        custom_gradients: bool,
    ) -> None:
        if isinstance(frozen, str) or isinstance(constants, str):
            raise InvalidArgumentError("frozen and constants are True, False or lists of names")
        engine = runner.session.engine
        self.inputs, self.outputs = endpoints.specs, list(endpoints.fetches)
        self.compiler_options = compiler_options(engine.target)
        self._widen = widen
        self._graph, self._engine, self._endpoints = runner.graph, engine, endpoints
        if not isinstance(frozen, bool):
            _check_variables(frozen, variable_names(engine.resources).values())
        self._objects = meta_graph.object_graph_def if custom_gradients else None
        self._gradient_fault: Error | None = None

        def build(exposed: Collection[Output]) -> PureProgram:
            return self._build(
                dict.fromkeys(exposed),
                lambda n: frozen if isinstance(frozen, bool) else n in frozen,
            )

        exposed = _choose_constants(runner, endpoints, constants)
        try:
            program = build(exposed)
        except Error as error:
            library = runner.graph.library
            if self._objects is None or not (library.gradients or library.registered_gradients):
                raise
            # A gradient that cannot run matters only to those who ask for it.
            self._objects, self._gradient_fault = None, error
            program = build(exposed)
        # A constant such as a resize's scale decides shapes, so it cannot be a parameter.
        values = zip(exposed, program.feeds[len(self.inputs) :], strict=True)
        if constants is True and (sizes := {x for x, value in values if value in program.concrete}):
            exposed = [tensor for tensor in exposed if tensor not in sizes]
            program = build(exposed)
        self._call = PureCall(program, engine.target, len(self.inputs))
        self._constants = {tensor.operation.name: tensor for tensor in exposed}
        self._closure: tuple[Params, PureCall] = {}, self._call
        self._closures_left = _MAX_CLOSURES
        self._initial = program.state | {
            tensor.operation.name: tensor.operation.attrs["value"].array for tensor in exposed
        }
        self._specs = {name: _spec_like(name, array) for name, array in self._initial.items()}
        held = _untrainable(meta_graph, program.state) | program.written
        self.trainable = [
            name
            for name, array in self._initial.items()
            if name not in held and as_dtype(array.dtype).is_floating
        ]

    def __repr__(self) -> str:
        inputs, outputs = list_specs(self.inputs.values()), list_choices(self.outputs)
        return f"<JaxFunction of {len(self._specs)} parameters: {inputs} -> {outputs}>"

    def initial_params(self) -> Params:
        """The parameters as they were when the function was made."""
        return {name: to_device(array) for name, array in self._initial.items()}

    def __call__(
        self, params: Mapping[str, Any], inputs: Mapping[str, Any], rng: Any = None
    ) -> tuple[dict[str, Any], Params]:
        if not isinstance(params, Mapping) or not isinstance(inputs, Mapping):
            raise InvalidArgumentError("call it as apply(params, inputs), with two dicts")
        check_input_names(inputs, self.inputs)
        drawn = {} if rng is None else random_states(self._call.program, rng)
        given = {**params, **drawn}
        if missing := [name for name in self._specs if name not in given]:
            raise InvalidArgumentError(f"params lacks {list_choices(missing)}")
        state = {name: self._accept("parameter", s, given[name]) for name, s in self._specs.items()}
        fed = [self._accept("input", spec, inputs[name]) for name, spec in self.inputs.items()]
        known, call = self._call_for(state)
        fed += [state[name] for name in self._constants if name not in known]
        outputs, updates = call(fed, state)
        if self._gradient_fault or call.program.unsaved_gradients:
            with jax.enable_x64(True):
                outputs, updates = _noting_derivatives(self._note_derivative, (outputs, updates))
        kept = {name: value for name, value in updates.items() if name not in drawn}
        return dict(zip(self.outputs, outputs, strict=True)), {**params, **kept}

    def _build(
        self,
        constants: Mapping[Output, np.ndarray | None],
        is_frozen: Callable[[str], bool],
        values: Params | None = None,
    ) -> PureProgram:
        engine, endpoints = self._engine, self._endpoints
        return PureProgram(
            self._graph,
            engine.resources,
            list(endpoints.feeds.values()),
            list(endpoints.fetches.values()),
            endpoints.targets,
            engine.target.platform,
            is_frozen,
            values=values,
            constants=constants,
            objects=self._objects,
        )

    def _call_for(self, state: Params) -> tuple[Params, PureCall]:
        """Freezes the parameters that `jit` closes over, since they become its constants anyway."""
        program = self._call.program
        known = {n: x for n, x in state.items() if n not in program.written and _is_settled(x)}
        if not known or not _is_staging():
            return {}, self._call
        before, call = self._closure
        if before.keys() != known.keys() or any(x is not before[n] for n, x in known.items()):
            if self._closures_left <= 0:
                return {}, self._call
            arrays = {n: np.asarray(x, self._initial[n].dtype) for n, x in known.items()}
            frozen = self._build(
                {tensor: arrays.get(name) for name, tensor in self._constants.items()},
                lambda name: name in known or name not in program.state,
                program.values | arrays,
            )
            call = PureCall(frozen, self._engine.target, len(self.inputs))
            self._closure = known, call
            self._closures_left -= 1
        return known, call

    def _note_derivative(self) -> None:
        if self._gradient_fault:
            raise UnimplementedError(
                f"a custom gradient of the model cannot run: {self._gradient_fault.message}\n"
                "To differentiate the forward ops instead, call to_jax with custom_gradients=False"
            )
        # Not an error, since most of them, such as that of tf.nn.silu, only save memory.
        warnings.warn(
            f"the model lacks the custom gradient of {self._call.program.unsaved_gradients[0]!r}, "
            "so this is the derivative of its forward ops",
            stacklevel=1,
        )

    def _accept(self, role: str, spec: TensorSpec, value: Any) -> Any:
        try:
            if not isinstance(value, jax.Array):
                return spec.convert(value)
            spec.check_layout(as_dtype(value.dtype), value.shape)
            assert spec.dtype is not None
            if not self._widen and _is_narrowed(value.dtype, spec.dtype):
                raise InvalidArgumentError(
                    f"got {value.dtype}, to which JAX narrows 64-bit NumPy arrays. Make the array "
                    "with jnp.asarray inside `with jax.enable_x64(True):`, or, if 32 bits are "
                    "enough, call to_jax with widen=True"
                )
        except InvalidArgumentError as error:
            raise error.within(f"{role} {spec}") from None
        return value


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _noting_derivatives(note: Callable[[], None], results: Any) -> Any:
    return results


@_noting_derivatives.defjvp
def _note_and_pass_on(note: Callable[[], None], primals: Any, tangents: Any) -> tuple[Any, Any]:
    note()
    return primals[0], tangents[0]


def _is_settled(value: Any) -> bool:
    """Whether it is an array that cannot change, and that is whole on one device."""
    return isinstance(value, jax.Array) and not is_traced(value) and len(value.devices()) == 1


def _is_staging() -> bool:
    """Under `jit` or `scan` even an op on constants is traced; under `grad` or `vmap` it is not."""
    return is_traced(jax.lax.optimization_barrier(np.False_))


def assign_params(resources: ResourceStore, params: Mapping[str, Any]) -> None:
    """Changes all of the variables or, on an error, none."""
    variables = {name: variable for variable, name in variable_names(resources).items()}
    _check_variables(params, variables.keys())
    values = {}
    for name, value in params.items():
        variable = variables[name]
        spec = TensorSpec(name, variable.dtype, variable.shape)
        spec = spec if variable.value is None else _spec_like(name, variable.value)
        try:
            values[variable] = spec.convert(np.asarray(value))
        except InvalidArgumentError as error:
            raise error.within(f"parameter {spec}") from None
    with resources.update_lock:
        for variable, array in values.items():
            variable.assign(array)


def _check_variables(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = list_choices([n for n in known if not n.endswith(RANDOM_STATE)], name)
            raise NotFoundError(f"there is no variable {name!r}; the model has {choices}")


def _spec_like(name: str, array: Any) -> TensorSpec:
    return TensorSpec(name, as_dtype(array.dtype), Shape(array.shape))


def _is_narrowed(held: np.dtype[Any], wanted: DType) -> bool:
    with jax.enable_x64(False):
        return bool(held != wanted.numpy and held == jax.dtypes.canonicalize_dtype(wanted.numpy))


def _choose_constants(runner: Runner, endpoints: Endpoints, choice: Choice) -> list[Output]:
    """By default the floating-point arrays, since scalars are seldom weights."""
    if isinstance(choice, bool):
        fed = set(endpoints.feeds.values())
        needed = ancestors(endpoints.fetches.values(), endpoints.targets, fed) if choice else ()
        found = [op for op in needed if op.op_type == "Const" and not op.defect]
        values = {op.outputs[0]: op.attrs["value"] for op in found if op.outputs[0] not in fed}
        return [x for x, value in values.items() if value.dtype.is_floating and value.array.ndim]
    tensors = list(dict.fromkeys(map(runner.find_feed, choice)))
    for tensor in tensors:
        if tensor.operation.op_type != "Const" or tensor in endpoints.feeds.values():
            raise InvalidArgumentError(f"{tensor.name!r} is not a constant")
    return tensors


def _untrainable(meta_graph: MetaGraphDef, names: Collection[str]) -> set[str]:
    """The variables, such as moving averages, that the model's author kept from the optimiser."""

    def listed(collection: str) -> list[str]:
        variables = collection_variables(meta_graph, collection)
        return [variable.variable_name.partition(":")[0] for variable in variables]

    flags = dict.fromkeys(listed("variables"), False)
    flags |= dict.fromkeys(listed("trainable_variables"), True)
    saved = [n.variable for n in meta_graph.object_graph_def.nodes if n.HasField("variable")]
    for variable in saved:
        flags[variable.name] = flags.get(variable.name, False) or variable.trainable
    # Saving numbers the variables that share a name.
    return {name for name in names if not flags.get(name, flags.get(_stem(name), True))}


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)
