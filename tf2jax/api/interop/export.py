"""Writes a model as a folder that runs with JAX alone. docs/jax.md describes the format."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.errors import InconclusiveDimensionOperation
from jax.extend.mlir import passmanager, serialize_portable_artifact
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from tf2jax.api.interop.endpoints import Endpoints
from tf2jax.api.interop.pure_program import PureProgram
from tf2jax.api.runner import Runner
from tf2jax.api.tensor_specs import TensorSpec, list_specs
from tf2jax.compiler.symbolic_sizes import follow_symbolic_sizes
from tf2jax.errors import AlreadyExistsError, Error, InvalidArgumentError, UnimplementedError
from tf2jax.formats.files import PathLike, as_path, os_errors, write_folder
from tf2jax_kernels.target import Target, targeting

FORMAT, FORMAT_VERSION = "tf2jax-export", 1
MANIFEST, FUNCTION, WEIGHTS, TEXT = "export.json", "model.jax", "weights.safetensors", "model.mlir"

# jax.export's name for each platform, and the kernels' name for it.
_PLATFORMS = {"cpu": "cpu", "cuda": "gpu", "tpu": "tpu"}

_FEWER_PLATFORMS = "Leave that platform out, with platforms= or --platforms"

type Shapes = Mapping[str, str | Sequence[int | str]]


def export(
    runner: Runner,
    endpoints: Endpoints,
    path: PathLike,
    shapes: Shapes,
    batch_size: int | None,
    platforms: Sequence[str],
) -> dict[str, Any]:
    """Returns the manifest."""
    path = os.path.realpath(as_path(path, "a folder"))
    _check_destination(path)
    if not platforms or not _PLATFORMS.keys() >= set(platforms):
        raise InvalidArgumentError(f"platforms is a list from cpu, cuda and tpu, not {platforms!r}")
    engine = runner.session.engine
    targets = {name: Target(_PLATFORMS[name], engine.target.precision) for name in platforms}
    program = PureProgram(
        runner.graph,
        engine.resources,
        list(endpoints.feeds.values()),
        list(endpoints.fetches.values()),
        endpoints.targets,
        "cpu",
        is_frozen=lambda name: True,
    )
    inputs = _input_types(endpoints.specs, shapes, batch_size)
    for name, target in targets.items():
        if host := program.host_nodes(target.platform):
            raise UnimplementedError(f"{name} cannot run {host[0].describe()}\n{_FEWER_PLATFORMS}")
    weights = program.state | program.weights
    try:
        exported = _export(program, list(endpoints.fetches), weights, inputs, targets)
    except NotImplementedError as error:
        raise UnimplementedError(f"{error}\n{_FEWER_PLATFORMS}") from error
    except (Error, InconclusiveDimensionOperation, TypeError, ValueError) as error:
        sizes = [size for x in inputs.values() for size in x.shape]
        if not any(map(jax.export.is_symbolic_dim, sizes)):
            raise
        raise UnimplementedError(
            f"cannot export with symbolic sizes: {str(error).splitlines()[0]}\n"
            "Give fixed sizes with batch_size= and shapes=, or --batch-size and --shape"
        ) from error
    outputs, _, _ = jax.tree.unflatten(exported.out_tree, exported.out_avals)
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "jax_version": jax.__version__,
        "platforms": list(exported.platforms),
        "inputs": _describe(inputs),
        "outputs": _describe(outputs),
        "state": sorted(program.written),
    }
    exported, text = _without_locations(exported)
    files = {
        FUNCTION: bytes(exported.serialize()),
        WEIGHTS: _safetensors(weights),
        TEXT: text.encode(),
        MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n",
    }
    write_folder(path, files)
    return manifest


def _export(
    program: PureProgram,
    output_names: Sequence[str],
    weights: Mapping[str, Any],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
    targets: Mapping[str, Target],
) -> jax.export.Exported:
    follow_symbolic_sizes(program.block)

    def trace(target: Target, arrays: dict[str, Any], values: dict[str, Any]) -> Any:
        with targeting(target):
            outputs, updates, checks = program.trace([values[name] for name in inputs], arrays)
        passed = jnp.asarray(list(checks.values()), bool).all()
        return dict(zip(output_names, outputs, strict=True)), updates, passed

    def main(weights: dict[str, Any], inputs: dict[str, Any]) -> Any:
        # Each platform gets the forms of convolution and the precision that suit it.
        branches = {name: functools.partial(trace, target) for name, target in targets.items()}
        if len(branches) == 1:
            return next(iter(branches.values()))(weights, inputs)
        return jax.lax.platform_dependent(weights, inputs, **branches)

    types = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in weights.items()}
    with jax.enable_x64(True):
        return jax.export.export(jax.jit(main), platforms=list(targets))(types, inputs)


def _without_locations(exported: jax.export.Exported) -> tuple[jax.export.Exported, str]:
    """Also the module as text. Locations hold the paths of the exporting machine's Python files."""
    with mlir.make_ir_context():
        module = exported.mlir_module(serialized=False)
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        text = str(module)
        # The same StableHLO version as jax.export chooses, so its guarantees still hold.
        age = stablehlo.StablehloCompatibilityRequirement.WEEK_4
        version = stablehlo.get_version_from_compatibility_requirement(age)
        serialized = serialize_portable_artifact(module, version, True)
    return dataclasses.replace(exported, mlir_module_serialized=serialized), text


def _input_types(
    specs: Mapping[str, TensorSpec], shapes: Shapes, batch_size: int | None
) -> dict[str, jax.ShapeDtypeStruct]:
    for name in shapes:
        if name not in specs:
            raise InvalidArgumentError(
                f"there is no input {name!r} to give a shape\n"
                f"The inputs are: {list_specs(specs.values())}"
            )
    if batch_size is not None and batch_size < 1:
        raise InvalidArgumentError(f"the batch size must be at least 1, not {batch_size}")
    scope = jax.export.SymbolicScope()
    types = {}
    for name, spec in specs.items():
        sizes = shapes[name] if name in shapes else _declared_sizes(spec, batch_size)
        text = sizes if isinstance(sizes, str) else ",".join(map(str, sizes))
        try:
            shape: Any = jax.export.symbolic_shape(text, scope=scope)
        except ValueError:
            raise InvalidArgumentError(f"{text!r} is not a shape such as batch,224,224,3") from None
        if not spec.shape.accepts(shape) or any(type(n) is int and n < 0 for n in shape):
            raise InvalidArgumentError(f"input {spec} cannot have the shape [{text}]")
        assert spec.dtype is not None
        types[name] = jax.ShapeDtypeStruct(shape, spec.dtype.numpy)
    return types


def _declared_sizes(spec: TensorSpec, batch_size: int | None) -> list[int | str]:
    dims = spec.shape.dims
    if dims is None or any(size < 0 for size in dims[1:]):
        sizes = ["batch" if at == 0 else "N" for at in range(len(dims or (0, 0)))]
        example = ",".join(
            n if not dims or dims[i] < 0 else str(dims[i]) for i, n in enumerate(sizes)
        )
        raise InvalidArgumentError(
            f"input {spec} has unknown sizes besides the batch. Give each a number, or a name to "
            f"leave it symbolic, with shapes= or --shape {spec.name}={example}"
        )
    return [(batch_size or "batch") if size < 0 else size for size in dims]


def _describe(types: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: {
            "dtype": x.dtype.name,
            "shape": [str(n) if jax.export.is_symbolic_dim(n) else int(n) for n in x.shape],
        }
        for name, x in types.items()
    }


def _safetensors(weights: Mapping[str, Any]) -> bytes:
    import safetensors.numpy

    try:
        # It writes an array's memory as it lies, whatever the strides.
        return safetensors.numpy.save({name: x.copy("C") for name, x in weights.items()})
    except safetensors.SafetensorError as error:
        raise UnimplementedError(f"safetensors cannot hold these weights: {error}") from None


def _check_destination(path: str) -> None:
    """Only an earlier export is ever replaced."""
    with os_errors(f"cannot write {path}"):
        held = set(os.listdir(path)) if os.path.isdir(path) else None
    if os.path.exists(path) and (held is None or not held <= {MANIFEST, FUNCTION, WEIGHTS, TEXT}):
        raise AlreadyExistsError(f"{path} exists and holds something other than an export")
