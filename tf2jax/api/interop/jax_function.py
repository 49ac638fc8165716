"""What `Model.to_jax` returns, and the way from its parameters back into the model."""

import re
import warnings
from collections.abc import Collection, Mapping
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
from tf2jax.errors import InvalidArgumentError, NotFoundError
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.choices import list_choices
from tf2jax.formats.meta_graphs import collection_variables
from tf2jax.graph.graph import Output
from tf2jax.ops.resources import ResourceStore
from tf2jax_kernels.options import compiler_options
from tf2jax_protos.model_pb2 import MetaGraphDef

type Params = dict[str, Any]
type Choice = bool | Collection[str]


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
    ) -> None:
        if isinstance(frozen, str) or isinstance(constants, str):
            raise InvalidArgumentError("frozen and constants are True, False or lists of names")
        engine = runner.session.engine
        self.inputs, self.outputs = endpoints.specs, list(endpoints.fetches)
        self.compiler_options = compiler_options(engine.target)
        self._widen = widen
        self._has_custom_gradients = bool(runner.graph.library.registered_gradients)
        if not isinstance(frozen, bool):
            _check_variables(frozen, variable_names(engine.resources).values())

        def build(exposed: Collection[Output]) -> PureProgram:
            return PureProgram(
                runner.graph,
                engine.resources,
                [*endpoints.feeds.values(), *exposed],
                list(endpoints.fetches.values()),
                endpoints.targets,
                engine.target.platform,
                lambda name: frozen if isinstance(frozen, bool) else name in frozen,
            )

        exposed = _choose_constants(runner, endpoints, constants)
        program = build(exposed)
        # A constant such as a resize's scale decides shapes, so it cannot be a parameter.
        values = zip(exposed, program.feeds[len(self.inputs) :], strict=True)
        if constants is True and (sizes := {x for x, value in values if value in program.concrete}):
            exposed = [tensor for tensor in exposed if tensor not in sizes]
            program = build(exposed)
        self._call = PureCall(program, engine.target)
        self._constants = [tensor.operation.name for tensor in exposed]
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
        outputs, updates = self._call([*fed, *(state[name] for name in self._constants)], state)
        if self._has_custom_gradients:
            with jax.enable_x64(True):
                outputs = _noting_derivatives(outputs)
        kept = {name: value for name, value in updates.items() if name not in drawn}
        return dict(zip(self.outputs, outputs, strict=True)), {**params, **kept}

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


@jax.custom_jvp
def _noting_derivatives(outputs: list[Any]) -> list[Any]:
    return outputs


@_noting_derivatives.defjvp
def _warn_of_custom_gradients(primals: Any, tangents: Any) -> tuple[Any, Any]:
    # Not an error, since most of them, such as that of tf.nn.silu, only save memory.
    warnings.warn(
        "the model was saved with custom gradients, but this is the derivative of its forward "
        "ops; to use them, load it with TensorFlow and call tf2jax.convert",
        stacklevel=1,
    )
    return primals[0], tangents[0]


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
