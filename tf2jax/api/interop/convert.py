"""The entry points of DeepMind's tf2jax, for those who hold a `tf.function` and not a file."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax.api.interop.concrete_functions import (
    ConversionError,
    FlatFunction,
    name_variables,
    tensorflow,
)
from tf2jax.config import current_settings, get_config
from tf2jax.runtime.region import MAX_EXECUTABLES

type Params = dict[str, Any]

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class MissingInputError(ConversionError):
    """A converted function was called without one of its tensors."""


class Parameter(np.ndarray):
    """A variable's value, with its `name` and whether it is `trainable`."""

    def __array_finalize__(self, source: Any) -> None:
        self.name: str | None = getattr(source, "name", None)
        self.trainable: bool | None = getattr(source, "trainable", None)

    @classmethod
    def of(cls, variable: Any) -> Self:
        parameter = np.asarray(variable.numpy()).view(cls)
        parameter.name, parameter.trainable = variable.name, variable.trainable
        return parameter


class AnnotatedFunction:
    """A converted function. It takes the original's arguments, after `params` if it has any.

    `structured_inputs`, `structured_outputs` and `signature` describe the original.
    """

    def __init__(self, function: Any, concrete: Any, takes_params: bool) -> None:
        self._function, self._takes_params = function, takes_params
        self._settings = current_settings()
        self._names: dict[int, str] = {}
        self._concrete, self._flat = concrete, self._compile(concrete, self._settings)
        self._retraced: dict[tuple[Any, ...], tuple[Any, FlatFunction]] = {}
        self.__name__ = getattr(function, "__name__", "converted")
        self.structured_inputs = concrete.structured_input_signature
        self.structured_outputs = tensorflow().nest.map_structure(
            _as_spec, concrete.structured_outputs
        )
        parameters = concrete.function_type.parameters.values()
        self.signature = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])

    def __repr__(self) -> str:
        return f"<converted function {self.__name__}{self.signature}>"

    def initial_params(self) -> Params:
        return {self._names[id(v.handle)]: Parameter.of(v) for v in self._concrete.variables}

    def __call__(self, /, *args: Any, rng: Any = None, **kwargs: Any) -> Any:
        if not self._takes_params:
            return self._apply({}, args, kwargs, rng)[0]
        if not args or not isinstance(args[0], Mapping):
            raise ConversionError("the first argument is the dict of parameters")
        return self._apply(args[0], args[1:], kwargs, rng)

    def _compile(self, concrete: Any, settings: Mapping[str, Any]) -> FlatFunction:
        tf = tensorflow()
        for spec in tf.nest.flatten(concrete.structured_input_signature):
            if isinstance(spec, tf.TypeSpec) and not isinstance(spec, tf.TensorSpec):
                raise ConversionError(f"JAX has no array for an argument of type {spec}")
        if concrete.variables and not self._takes_params:
            names = ", ".join(variable.name for variable in concrete.variables)
            raise ConversionError(f"the function uses variables ({names}); use tf2jax.convert")
        name_variables(concrete, self._names)
        return FlatFunction(concrete, self._names, settings)

    def _apply(
        self, params: Mapping[str, Any], args: Sequence[Any], kwargs: Params, rng: Any
    ) -> tuple[Any, Params]:
        tf = tensorflow()
        values = self._bind(args, kwargs)
        concrete, flat = self._specialize(values)
        pairs = zip(tf.nest.flatten(concrete.structured_input_signature), values, strict=True)
        inputs = [_accept(spec, x) for spec, x in pairs if isinstance(spec, tf.TensorSpec)]
        outputs, updates = flat(inputs, params, rng)
        if any(x.dtype == jnp.bfloat16 for x in inputs):
            outputs = [self._follow_bfloat16(y) for y in outputs]
        results = iter(outputs)
        shell = tf.nest.flatten(concrete.structured_outputs, expand_composites=True)
        if len(shell) != len(leaves := tf.nest.flatten(concrete.structured_outputs)):
            raise ConversionError(
                "JAX has no array for a sparse or ragged result; return its parts"
            )
        leaves = [None if leaf is None else next(results) for leaf in leaves]
        return tf.nest.pack_sequence_as(concrete.structured_outputs, leaves), {**params, **updates}

    def _follow_bfloat16(self, y: Any) -> Any:
        is_forced = self._settings.get(f"force_const_{y.dtype.name}_to_bfloat16")
        return y.astype(jnp.bfloat16) if is_forced else y

    def _bind(self, args: Sequence[Any], kwargs: Params) -> list[Any]:
        """The arguments' leaves, in the order of `structured_inputs`."""
        tf = tensorflow()
        by_position, by_keyword = self.structured_inputs
        names = [name for name, p in self.signature.parameters.items() if p.kind in _POSITIONAL]
        names = names[: len(by_position)] + sorted(by_keyword)
        specs = [*by_position, *(by_keyword[name] for name in sorted(by_keyword))]
        if len(args) > len(by_position):
            raise ConversionError(f"{self!r} takes {len(by_position)} positional arguments")
        for name in kwargs:
            if name not in names[len(args) :]:
                raise ConversionError(f"{self!r} got an unexpected or repeated argument {name!r}")
        given = dict(zip(names, args, strict=False)) | kwargs
        leaves = []
        for name, spec in zip(names, specs, strict=True):
            expected = tf.nest.flatten(spec)
            if name not in given and any(isinstance(leaf, tf.TensorSpec) for leaf in expected):
                raise MissingInputError(f"{self!r} needs a value for {name!r}: {spec}")
            try:
                leaves += tf.__internal__.nest.flatten_up_to(spec, given.get(name, spec), False)
            except (TypeError, ValueError):
                raise MissingInputError(f"{name!r} must have the structure {spec}") from None
        return leaves

    def _specialize(self, values: Sequence[Any]) -> tuple[Any, FlatFunction]:
        """Python values are part of a trace, so a different one takes another trace."""
        tf = tensorflow()
        traced = tf.nest.flatten(self.structured_inputs)
        specs = [
            old if isinstance(old, tf.TensorSpec) else _as_spec(new)
            for old, new in zip(traced, values, strict=True)
        ]
        # This is the one setting that counts at the call and that changes the graph.
        setting = "xlacallmodule_strict_checks"
        settings = self._settings | {setting: self._settings[setting] and get_config(setting)}
        old, new = (tuple((type(leaf), leaf) for leaf in leaves) for leaves in (traced, specs))
        is_traced, key = old == new, (settings[setting], *new)
        if is_traced and settings == self._settings:
            return self._concrete, self._flat
        if key not in self._retraced:
            if not is_traced and self._function is self._concrete:
                raise ConversionError(f"the function was traced for {self.structured_inputs}")
            if len(self._retraced) >= MAX_EXECUTABLES:
                self._retraced.clear()
            args, kwargs = tf.nest.pack_sequence_as(self.structured_inputs, specs)
            concrete = _trace(self._function, args, kwargs)
            self._retraced[key] = concrete, self._compile(concrete, settings)
        return self._retraced[key]


def convert(function: Any, /, *args: Any, **kwargs: Any) -> tuple[AnnotatedFunction, Params]:
    """Traces a `tf.function` for arguments like these, and returns it with its variables.

    Call the result as `outputs, params = converted(params, *args, **kwargs)`, adding `rng=key` if
    it has random ops.
    """
    converted = AnnotatedFunction(function, _trace(function, args, kwargs), takes_params=True)
    return converted, converted.initial_params()


def convert_functional(function: Any, /, *args: Any, **kwargs: Any) -> AnnotatedFunction:
    """`convert` for a function without variables: the result takes and returns no parameters."""
    return AnnotatedFunction(function, _trace(function, args, kwargs), takes_params=False)


def convert_from_restored(function: Any) -> tuple[AnnotatedFunction, Params]:
    """`convert` for a function of a SavedModel that was saved for one signature."""
    args, kwargs = _only_signature(function)
    return convert(function, *args, **kwargs)


def convert_functional_from_restored(function: Any) -> AnnotatedFunction:
    """`convert_from_restored` for a function without variables."""
    args, kwargs = _only_signature(function)
    return convert_functional(function, *args, **kwargs)


def _trace(function: Any, args: Sequence[Any], kwargs: Params) -> Any:
    if hasattr(function, "structured_input_signature"):
        return function
    if not hasattr(function, "get_concrete_function"):
        raise ConversionError(
            f"expected a tf.function, not {type(function).__name__}; wrap it in one"
        )
    args, kwargs = tensorflow().nest.map_structure(_as_spec, (args, kwargs))
    return function.get_concrete_function(*args, **kwargs)


def _only_signature(function: Any) -> tuple[Sequence[Any], Params]:
    if (signature := getattr(function, "input_signature", None)) is not None:
        return signature, {}
    traces = getattr(function, "concrete_functions", [function])
    if len(traces) != 1 or not hasattr(traces[0], "structured_input_signature"):
        raise ConversionError(
            "the function was not saved for exactly one signature; "
            "choose one by giving example arguments to tf2jax.convert"
        )
    args, kwargs = traces[0].structured_input_signature
    return args, kwargs


def _as_spec(value: Any) -> Any:
    """An array's shape and dtype; anything else as it is."""
    tf = tensorflow()
    if not isinstance(value, np.ndarray | np.generic | jax.Array | tf.Tensor | tf.Variable):
        return value
    shape = value.shape
    if isinstance(value, jax.Array):
        shape = tuple(None if jax.export.is_symbolic_dim(size) else size for size in shape)
    return tf.TensorSpec(shape, value.dtype)


def _accept(spec: Any, value: Any) -> Any:
    if not isinstance(value, jax.Array):
        has_dtype = hasattr(value, "dtype")
        value = np.asarray(value, None if has_dtype else spec.dtype.as_numpy_dtype)
    checks = {
        "strict_shape_check": spec.shape.is_compatible_with(_as_spec(value).shape),
        "strict_dtype_check": spec.dtype.as_numpy_dtype == value.dtype,
    }
    for setting, is_met in checks.items():
        if not is_met and get_config(setting):
            raise ConversionError(
                f"the function was traced for {spec}, but got {value.dtype}{list(value.shape)}; "
                f'convert it again, or use tf2jax.override_config("{setting}", False)'
            )
    return value
