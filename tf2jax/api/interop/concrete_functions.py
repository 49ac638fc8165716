"""Runs one of TensorFlow's traced functions through our compiler, on flat lists of arrays.

The caller already holds TensorFlow objects, so importing it inside a function costs nothing.
"""

import functools
import importlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import ml_dtypes
import numpy as np

from tf2jax.api.graph import Graph
from tf2jax.api.interop.pure_call import PureCall, random_states
from tf2jax.api.interop.pure_program import RANDOM_STATE, PureProgram
from tf2jax.dtypes import as_dtype
from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.formats.attr_values import Shape
from tf2jax.ops.resources import Variable
from tf2jax.runtime.session import Session


class ConversionError(InvalidArgumentError, ValueError):
    """Programs written for DeepMind's tf2jax catch ValueError."""


def tensorflow() -> Any:
    return importlib.import_module("tensorflow")


class FlatFunction:
    """`names` gives each variable's name as a parameter, by the id of its handle."""

    def __init__(self, concrete: Any, names: Mapping[int, str], settings: Mapping[str, Any]):
        self._concrete, self._names, self._settings = concrete, names, settings
        count = len(concrete.inputs) - len(concrete.captured_inputs)
        self._inputs = concrete.inputs[:count]
        self._variables = {names[id(v.handle)]: v for v in concrete.variables}
        graph_def = concrete.graph.as_graph_def()
        self._close_over(graph_def, concrete.inputs[count:])
        has_custom_gradients = any("_gradient_op_type" in n.attr for n in _all_nodes(graph_def))
        self._asks_tensorflow = has_custom_gradients and settings["convert_custom_gradient"]
        for node in _all_nodes(graph_def):
            if node.op in ("Variable", "VariableV2"):
                raise UnimplementedError(
                    f"TensorFlow keeps the value of the ref variable {node.name!r} out of reach; "
                    "open the model with tf2jax.load and use its to_jax"
                )
            _apply_settings(node, settings)
        graph = Graph()
        graph.import_graph_def(graph_def.SerializeToString(), validate=False)
        engine = Session(graph, soft_placement=True).engine
        for name, variable in self._variables.items():
            value = np.asarray(variable.numpy())
            create = functools.partial(Variable, name, as_dtype(value.dtype), Shape(), value)
            engine.resources.lookup_or_create("", name, Variable, create)
        # A function with a custom gradient may return more than the caller sees.
        structured = tensorflow().nest.flatten(concrete.structured_outputs, expand_composites=True)
        self._outputs = concrete.outputs[: sum(leaf is not None for leaf in structured)]
        self.program = PureProgram(
            graph,
            engine.resources,
            [graph.output_by_name(tensor.name) for tensor in self._inputs],
            [graph.output_by_name(tensor.name) for tensor in self._outputs],
            [graph.operation_by_name(op.name) for op in concrete.graph.control_outputs],
            engine.target.platform,
            is_frozen=lambda name: False,
        )
        self._call = PureCall(self.program, engine.target, count)
        self._random = [name for name in self.program.state if name.endswith(RANDOM_STATE)]

    def __call__(
        self, inputs: Sequence[Any], params: Mapping[str, Any], rng: Any
    ) -> tuple[list[Any], dict[str, Any]]:
        """The outputs, and the new values of the variables that it assigns."""
        if self._random and rng is None:
            raise ConversionError("the function has random ops; pass it a PRNG key as rng=")
        if missing := [name for name in self._variables if name not in params]:
            raise ConversionError(f"some parameters are missing: {', '.join(missing)}")
        state = {name: params[name] for name in self._variables}
        state |= random_states(self.program, rng)
        if self._asks_tensorflow:
            call: Any = jax.custom_vjp(self._call.__call__)
            call.defvjp(lambda *values: (self._call(*values), values), self._backward)
        else:
            call = self._call
        outputs, updates = call(list(inputs), state)
        return outputs, {name: y for name, y in updates.items() if name in self._variables}

    def _close_over(self, graph_def: Any, placeholders: Sequence[Any]) -> None:
        """Turns the inputs that stand for captured variables and tensors into those."""
        tf = tensorflow()
        nodes = {node.name: node for node in graph_def.node}
        for placeholder, captured in zip(placeholders, self._concrete.captured_inputs, strict=True):
            node = nodes[placeholder.op.name]
            node.attr.clear()
            if captured.dtype != tf.resource:
                node.op = "Const"
                node.attr["dtype"].type = captured.dtype.as_datatype_enum
                node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(captured))
            elif (name := self._names.get(id(captured))) is not None:
                node.op = "VarHandleOp"
                node.attr["dtype"].type = self._variables[name].dtype.as_datatype_enum
                node.attr["shape"].shape.unknown_rank = True
                node.attr["shared_name"].s = name.encode()
            else:
                raise UnimplementedError(
                    f"the function captures {node.name!r}, a resource such as a table, which JAX "
                    "cannot hold; save the model and run it with tf2jax.load"
                )

    @functools.cached_property
    def _gradient(self) -> "FlatFunction":
        """TensorFlow's own gradient, since custom ones are Python code that no graph holds."""
        tf, count = tensorflow(), len(self._inputs)

        def gradient(*values: Any) -> list[Any]:
            sources = [x for x in (*values[:count], *self._variables.values()) if _is_inexact(x)]
            signature, given = self._concrete.structured_input_signature, iter(values)
            args, kwargs = tf.nest.map_structure(
                lambda leaf: next(given) if isinstance(leaf, tf.TensorSpec) else leaf, signature
            )
            with tf.GradientTape() as tape:
                tape.watch(sources)
                outputs = self._concrete(*args, **kwargs)
            outputs = [y for y in tf.nest.flatten(outputs) if y is not None and _is_inexact(y)]
            found = tape.gradient(outputs, sources, list(values[count:]))
            return [
                tf.zeros_like(x) if dx is None else tf.convert_to_tensor(dx)
                for x, dx in zip(sources, found, strict=True)
            ]

        tensors = [*self._inputs, *filter(_is_inexact, self._outputs)]
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]
        traced = tf.function(gradient, autograph=False).get_concrete_function(*specs)
        return FlatFunction(traced, self._names, self._settings)

    def _backward(self, primals: Any, cotangents: Any) -> tuple[list[Any], dict[str, Any]]:
        inputs, state = primals
        gradient = self._gradient
        # It runs the function again inside one call node, and must draw the same numbers.
        drawn = {name: state.get(name.partition("/")[2]) for name in gradient._random}
        if any(value is None for value in drawn.values()):
            raise UnimplementedError("a custom gradient with random ops of its own")
        pairs = zip(self._outputs, cotangents[0], strict=True)
        # For complex numbers, JAX's cotangents are the conjugates of TensorFlow's gradients.
        seeds = [dy.conj() for y, dy in pairs if _is_inexact(y)]
        found = iter(gradient._call([*inputs, *seeds], state | drawn)[0])

        def cotangent(source: Any, value: Any) -> Any:
            dx = next(found).conj() if _is_inexact(source) else None
            return dx.astype(value.dtype) if dx is not None and _is_inexact(value) else None

        by_input = list(map(cotangent, self._inputs, inputs))
        by_name = {name: cotangent(v, state[name]) for name, v in self._variables.items()}
        return by_input, dict.fromkeys(state) | by_name


def name_variables(concrete: Any, names: dict[int, str]) -> None:
    """Adds the function's variables to `names`, numbering those that share a name."""
    for variable in concrete.variables:
        if id(variable.handle) not in names:
            stem, taken = variable.name.partition(":")[0], set(names.values())
            options = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
            names[id(variable.handle)] = next(name for name in options if name not in taken)


def _is_inexact(value: Any) -> bool:
    dtype = getattr(value.dtype, "as_numpy_dtype", value.dtype)
    return bool(jax.numpy.issubdtype(dtype, np.inexact))


def _all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def _apply_settings(node: Any, settings: Mapping[str, Any]) -> None:
    tf = tensorflow()
    if node.op == "PreventGradient" and not settings["raise_on_prevent_gradient"]:
        node.op = "Identity"
        node.attr.pop("message", None)
    elif node.op == "XlaCallModule" and not settings["xlacallmodule_strict_checks"]:
        node.attr["disabled_checks"].list.s.append(b"platform")
    elif node.op == "Const":
        dtype = tf.as_dtype(node.attr["dtype"].type)
        if settings.get(f"force_const_{dtype.name}_to_bfloat16"):
            value = tf.make_ndarray(node.attr["value"].tensor)
            rounded = value.astype(ml_dtypes.bfloat16).astype(value.dtype)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(rounded))
