"""A loaded model."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Self

from tf2jax.api.interop.endpoints import Names, choose_endpoints
from tf2jax.api.interop.export import Shapes, export
from tf2jax.api.interop.jax_function import JaxFunction, assign_params
from tf2jax.api.runner import Call, Runner
from tf2jax.api.signatures import Signatures
from tf2jax.api.source import Source
from tf2jax.api.tensor_specs import TensorSpec, spec_of
from tf2jax.errors import FailedPreconditionError, InvalidArgumentError
from tf2jax.formats.file_access import saving_to
from tf2jax.formats.files import PathLike
from tf2jax.graph.graph import Operation, Output
from tf2jax.limits import time_limit
from tf2jax_protos.model_pb2 import MetaGraphDef

_MAX_CALLS = 256


class Model:
    """What `tf2jax.load` returns. Its variables last between calls, and all calls share them."""

    def __init__(self, runner: Runner, meta_graph: MetaGraphDef, source: Source) -> None:
        self.source = source
        self.graph = runner.graph
        self.session = runner.session
        self.meta_graph = meta_graph
        self.signatures = Signatures(meta_graph, runner)
        self._runner = runner
        self._calls: dict[Hashable, Call] = {}

    def __repr__(self) -> str:
        signatures = f", signatures {list(self.signatures)}" * bool(self.signatures)
        return f"<Model of {len(self.graph.operations)} operations{signatures}, from {self.source}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the variables and the compiled code."""
        self.session.close()

    @property
    def inputs(self) -> list[TensorSpec]:
        """The graph's placeholders. Any other tensor can be fed too."""
        return self._runner.inputs

    @property
    def outputs(self) -> list[TensorSpec]:
        """A guess at the graph's results. Any other tensor can be fetched too."""
        return self._runner.outputs

    def input_spec(self, name: str) -> TensorSpec:
        return spec_of(self._runner.find_feed(name))

    def missing_inputs(self, fetches: Sequence[str], feeds: Sequence[str]) -> list[TensorSpec]:
        """The placeholders that `fetches` depend on and that `feeds` leave without a value."""
        runner = self._runner
        given = set(map(runner.find_feed, feeds))
        return list(map(spec_of, runner.missing_inputs(map(runner.find_fetch, fetches), given)))

    def run(
        self,
        fetches: Sequence[str | Output],
        feeds: Mapping[Any, Any] | None = None,
        targets: Sequence[str | Operation] = (),
        *,
        timeout: float | None = None,
    ) -> list[Any]:
        """The fetched tensors as NumPy arrays. `targets` are nodes to run for their effects.

        `timeout` is in seconds; see `tf2jax.time_limit`.
        """
        if timeout is not None:
            with time_limit(timeout):
                return self.run(fetches, feeds, targets)
        feeds = {} if feeds is None else feeds
        if isinstance(fetches, str | Output) or isinstance(targets, str | Operation):
            raise InvalidArgumentError("fetches and targets are lists, even when there is just one")
        if type(feeds) is not dict and not isinstance(feeds, Mapping):
            raise InvalidArgumentError("feeds are a dict from tensor names to values")
        key = tuple(fetches), tuple(feeds), tuple(targets)
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _MAX_CALLS:
                self._calls.clear()
            call = self._calls[key] = self._prepare(*key)
        return call(feeds.values())

    def _prepare(
        self,
        fetches: Sequence[str | Output],
        feeds: Sequence[str | Output],
        targets: Sequence[str | Operation],
    ) -> Call:
        runner = self._runner
        fed = list(map(runner.find_feed, feeds))
        fetched, run = list(map(runner.find_fetch, fetches)), list(map(runner.find_target, targets))
        return Call(runner, fetched, fed, run, list(map(spec_of, fed)))

    def to_jax(
        self,
        signature: str | None = None,
        *,
        inputs: Names = None,
        outputs: Names = None,
        frozen: bool | Collection[str] = False,
        constants: bool | Collection[str] = False,
        widen: bool = False,
        custom_gradients: bool = True,
    ) -> tuple[JaxFunction, dict[str, Any]]:
        """A pure function, called as `outputs, params = apply(params, inputs)`, and its parameters.

        `frozen` variables are built into the function, which is faster, and `constants` become
        parameters; each is True for all, or a list of names. `widen` accepts 32-bit JAX arrays
        where the model takes 64-bit ones. Without `custom_gradients`, JAX differentiates the
        forward ops even where the model was saved with gradients of its own.
        """
        endpoints = choose_endpoints(self._runner, self.signatures, signature, inputs, outputs)
        options = frozen, constants, widen, custom_gradients
        apply = JaxFunction(self._runner, self.meta_graph, endpoints, *options)
        return apply, apply.initial_params()

    def assign(self, params: Mapping[str, Any]) -> None:
        """Sets variables from parameters of `to_jax`, for later runs, checkpoints and exports."""
        assign_params(self.session.engine.resources, params)

    def export(
        self,
        path: PathLike,
        signature: str | None = None,
        *,
        inputs: Names = None,
        outputs: Names = None,
        shapes: Shapes | None = None,
        batch_size: int | None = None,
        platforms: Sequence[str] = ("cpu", "cuda", "tpu"),
    ) -> dict[str, Any]:
        """Writes a folder that runs with JAX alone, and returns the description stored in it.

        An unknown first size is symbolic unless `batch_size` fixes it. `shapes` gives any input's
        sizes as numbers or symbols, such as `{"x": "batch, 224, 224, 3"}`.
        """
        endpoints = choose_endpoints(self._runner, self.signatures, signature, inputs, outputs)
        return export(self._runner, endpoints, path, shapes or {}, batch_size, platforms)

    def save_checkpoint(self, prefix: PathLike) -> str:
        """Saves the variables under the keys that the model was loaded from.

        Returns the prefix to give to `tf2jax.load(..., checkpoint=)` or to TensorFlow. If the save
        fails, an earlier checkpoint with this prefix stays whole.
        """
        saver = self.meta_graph.saver_def
        if not saver.save_tensor_name:
            raise FailedPreconditionError("the model has no variables to save")
        with saving_to(prefix):
            self.run([saver.save_tensor_name], {saver.filename_tensor_name: os.fsencode(prefix)})
        return os.fspath(prefix)
