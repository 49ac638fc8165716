"""A model's named entry points."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tf2jax.api.composite_values import Layout, layout_of
from tf2jax.api.runner import Call, Runner
from tf2jax.api.tensor_specs import TensorSpec, list_specs, spec_of
from tf2jax.errors import Error, InvalidArgumentError, NotFoundError
from tf2jax.formats.choices import list_choices
from tf2jax.formats.meta_graphs import signature_keys
from tf2jax.formats.tensors import decode_shape, decode_tensor
from tf2jax.graph.graph import Operation, Output
from tf2jax.limits import time_limit
from tf2jax_protos.model_pb2 import MetaGraphDef, SignatureDef, TensorInfo


class Signature:
    """Call it with its inputs as keywords; it returns its outputs as a dict.

    `timeout=` limits the call in seconds, unless an input has that name.

    `inputs`, `outputs`, `feeds`, `fetches` and `run_flat` deal in plain tensors: a sparse value
    `x` is `x.indices`, `x.values` and `x.dense_shape` there.
    """

    def __init__(self, key: str, proto: SignatureDef, runner: Runner) -> None:
        self.key = key
        self._proto, self._runner = proto, runner
        self._input_layouts = {name: layout_of(proto.inputs[name]) for name in sorted(proto.inputs)}
        self._output_layouts: dict[str, Layout] = {}
        self.targets: list[Operation] = []
        for name, info in sorted(proto.outputs.items()):
            operation = runner.graph.find_operation(info.name)
            if operation is not None and not (info.dtype and operation.outputs):
                self.targets.append(operation)  # such as a training step
            else:
                self._output_layouts[name] = layout_of(info)
        self.feeds = self._find(self._input_layouts)
        self.fetches = self._find(self._output_layouts)
        self._is_dense = self.feeds.keys() == self._input_layouts.keys() and (
            self.fetches.keys() == self._output_layouts.keys()
        )
        self._calls: dict[tuple[str, ...], _FlatCall] = {}

    def __repr__(self) -> str:
        inputs, outputs = list_specs(self.inputs.values()), list_specs(self.outputs.values())
        return f"<Signature {self.key}: {inputs} -> {outputs}>"

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        return _describe(self.feeds, self._proto.inputs)

    @cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        return _describe(self.fetches, self._proto.outputs)

    def __call__(self, /, *only_input: Any, **inputs: Any) -> dict[str, Any]:
        if "timeout" in inputs and "timeout" not in self._input_layouts:
            with time_limit(inputs.pop("timeout")):
                return self(*only_input, **inputs)
        if only_input:
            if inputs or not len(only_input) == len(self._input_layouts) == 1:
                raise self._misuse("takes its inputs by keyword")
            inputs = dict(zip(self._input_layouts, only_input, strict=True))
        if self._is_dense:
            return self.run_flat(inputs)
        flat = self.run_flat(dict(self._split(inputs)))
        return {
            name: layout.join([flat[name + suffix] for suffix in layout.tensor_names])
            for name, layout in self._output_layouts.items()
        }

    def run_flat(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        names = tuple(inputs)
        call = self._calls.get(names)
        if call is None:
            call = self._calls[names] = self._prepare(names)
        return dict(zip(self.fetches, call([*inputs.values()]), strict=True))

    def _split(self, inputs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in inputs.items():
            if name not in self._input_layouts:
                yield name, value
                continue
            layout = self._input_layouts[name]
            try:
                parts = layout.split(value)
            except InvalidArgumentError as error:
                raise error.within(f"input {name}") from None
            yield from zip([name + suffix for suffix in layout.tensor_names], parts, strict=True)

    def check_input(self, name: str) -> None:
        if name not in self.feeds:
            raise self._misuse(f"has no input {name!r}", name)

    def _prepare(self, names: Sequence[str]) -> "_FlatCall":
        for name in names:
            self.check_input(name)
        given = {self.feeds[name] for name in names}
        absent = [name for name, tensor in self.feeds.items() if tensor not in given]
        defaults = {
            name: decode_tensor(self._proto.defaults[name])
            for name in absent
            if name in self._proto.defaults
        }
        missing = [
            name
            for name in absent
            if name not in defaults
            and self.feeds[name].operation.op_type != "PlaceholderWithDefault"
        ]
        if missing:
            raise self._misuse(f"needs a value for {list_choices(missing)}")
        return _FlatCall(self, self._runner, [*names, *defaults], list(defaults.values()))

    def _find(self, layouts: Mapping[str, Layout]) -> dict[str, Output]:
        try:
            return {
                name + suffix: self._runner.graph.output_by_name(tensor_name)
                for name, layout in layouts.items()
                for suffix, tensor_name in layout.tensor_names.items()
            }
        except Error as error:
            raise error.within(f"signature {self.key!r} does not fit its graph") from None

    def _misuse(self, problem: str, wanted: str | None = None) -> InvalidArgumentError:
        choices = list_specs(self.inputs.values(), wanted)
        return InvalidArgumentError(f"signature {self.key!r} {problem}\nIts inputs are: {choices}")


class _FlatCall:
    """A signature's call for one order of inputs, of which several may name the same tensor."""

    def __init__(
        self, signature: Signature, runner: Runner, names: list[str], defaults: list[np.ndarray]
    ) -> None:
        tensors = [signature.feeds[name] for name in names]
        firsts = [tensors.index(tensor) for tensor in tensors]
        self._distinct = sorted(set(firsts))
        self._aliases = [(at, first) for at, first in enumerate(firsts) if at != first]
        self._specs = [signature.inputs[name] for name in names]
        self._defaults = defaults
        self._call = Call(
            runner,
            list(signature.fetches.values()),
            [tensors[at] for at in self._distinct],
            signature.targets,
            [self._specs[at] for at in self._distinct],
        )

    def __call__(self, values: list[Any]) -> list[Any]:
        values += self._defaults
        if not self._aliases:
            return self._call(values)
        for pair in self._aliases:
            one, other = (self._specs[at].convert(values[at]) for at in pair)
            if not np.array_equal(one, other, equal_nan=one.dtype != object):
                names = " and ".join(self._specs[at].name for at in pair)
                raise InvalidArgumentError(f"{names} are one tensor, but were given two values")
        return self._call([values[at] for at in self._distinct])


def _describe(
    tensors: Mapping[str, Output], infos: Mapping[str, TensorInfo]
) -> dict[str, TensorSpec]:
    specs = {}
    for name, tensor in tensors.items():
        spec = spec_of(tensor)._replace(name=name)
        # Early versions wrote an unknown shape as an empty one, so only sizes can be believed.
        if spec.shape.dims is None and name in infos and infos[name].tensor_shape.dim:
            spec = spec._replace(shape=decode_shape(infos[name].tensor_shape))
        specs[name] = spec
    return specs


class _NoSuchSignatureError(NotFoundError, KeyError):
    def __str__(self) -> str:
        return self.message  # KeyError would quote it.


class Signatures(Mapping[str, Signature]):
    """Each is resolved on first use, so a broken one does not stop the others."""

    def __init__(self, meta_graph: MetaGraphDef, runner: Runner) -> None:
        self._protos = {key: meta_graph.signature_def[key] for key in signature_keys(meta_graph)}
        self._runner = runner
        self._resolved: dict[str, Signature] = {}

    def __getitem__(self, key: str) -> Signature:
        if key not in self._resolved:
            if key not in self._protos:
                choices = list_choices(self._protos, key)
                raise _NoSuchSignatureError(
                    f"there is no signature {key!r}; the model has {choices}"
                )
            self._resolved[key] = Signature(key, self._protos[key], self._runner)
        return self._resolved[key]

    def __contains__(self, key: object) -> bool:
        return key in self._protos

    def __iter__(self) -> Iterator[str]:
        return iter(self._protos)

    def __len__(self) -> int:
        return len(self._protos)

    def __repr__(self) -> str:
        return f"<Signatures {list(self._protos)}>"

    @property
    def default(self) -> Signature:
        """The only signature, or else `serving_default` or `default`."""
        for key in self if len(self) == 1 else ("serving_default", "default"):
            if key in self:
                return self[key]
        raise NotFoundError(f"name a signature; the model has {list_choices(self._protos)}")
