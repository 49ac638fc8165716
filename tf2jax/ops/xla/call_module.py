"""XlaCallModule: runs the StableHLO that jax2tf and Keras 3's JAX backend embed in a graph.

The module gets a new entry point with the call's static shapes, is refined to match, and is then
spliced into the caller's own StableHLO by a JAX primitive.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend.mlir
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, mlir

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from tf2jax.ops.checks import NeedsValues
from tf2jax.ops.registry import jax_rule
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.target import current_target

_VERSIONS = range(2, 11)
_PLATFORMS = {"cpu": ("CPU",), "gpu": ("CUDA", "ROCM"), "tpu": ("TPU",)}

# A custom call runs native code that the module names, so only known numeric ones are let through.
_LAPACK = (
    r"lapack_[sdcz](potrf|geqrf|orgqr|ungqr|syevd|heevd|geev|gesdd|getrf|sytrd|hetrd|gehrd|gees"
    r"|trsm|gtsv)_ffi"
)
_NUMERIC_TARGETS = re.compile(
    "|".join(
        [
            _LAPACK,
            r"(cu|hip)solver_(getrf|geqrf|orgqr|potrf|syevd|gesvd|gesvdj|gesdd|sytrd)_ffi",
            r"(cu|hip)_(lu_pivots_to_permutation|threefry2x32_ffi)|cusparse_gtsv2_ffi",
            r"Eigh|Qr|ProductOfElementaryHouseholderReflectors|LuDecomposition|ApproxTopK",
            r"stablehlo\.dynamic_(approx_top_k|reduce_window|rng_bit_generator|top_k)",
            r"mhlo\.(erf|tan|topk)|Sharding|AllocateBuffer|shape_assertion",
        ]
    )
)
_HOST_TRANSFERS = {f"stablehlo.{name}" for name in ("infeed", "outfeed", "recv", "send")}


@dataclass(frozen=True, eq=False)
class _Program:
    """A module with static shapes, whose `main` takes and returns only the op's tensors."""

    bytecode: bytes
    results: tuple[Any, ...]
    calls_lapack: bool

    def __repr__(self) -> str:
        return f"<{len(self.bytecode)} bytes of StableHLO>"


@jax_rule(
    "XlaCallModule",
    effect=Effect.NONE,
    ignores=("Sout", "has_token_input_output", "use_shardy_partitioner"),
)
def call_module(
    args: Sequence[Tensor],
    *,
    version: int,
    module: bytes,
    Tout: Sequence[DType],
    platforms: Sequence[str],
    disabled_checks: Sequence[str],
) -> Tensor:
    if version not in _VERSIONS:
        raise UnimplementedError(
            f"version {version} is not supported; {_VERSIONS[0]} to {_VERSIONS[-1]} are"
        )
    index = _choose_platform(platforms, "platform" in disabled_checks)
    program = _specialize(
        module,
        index if len(platforms) > 1 else None,
        tuple((arg.shape, arg.dtype) for arg in args),
        tuple(Tout),
        "shape_assertions" not in disabled_checks,
    )
    is_cpu_code = program.calls_lapack and "CPU" in platforms[index : index + 1]
    if is_cpu_code and current_target().platform != "cpu":
        raise NeedsValues  # The node then runs on the host.
    call = functools.partial(_call_p.bind, program=program)
    return jax.custom_batching.sequential_vmap(lambda *values: call(*values))(*args)


def _choose_platform(platforms: Sequence[str], allows_any: bool) -> int:
    """Code exported for the CPU is portable, unless it calls LAPACK."""
    current = current_target().platform
    for name in (*_PLATFORMS[current], "CPU"):
        if name in platforms:
            return platforms.index(name)
    if platforms and not allows_any:
        raise NotFoundError(
            f"the module was exported for {', '.join(platforms)}, not for {current.upper()}; "
            "export it again with this platform included"
        )
    return 0


@functools.lru_cache(maxsize=32)
def _specialize(
    serialized: bytes,
    platform_index: int | None,
    arguments: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...],
    dtypes: tuple[DType, ...],
    checks_shapes: bool,
) -> _Program:
    with mlir.make_ir_context(), ir.Location.unknown():
        try:
            module = _deserialize(serialized)
            calls_lapack = _check_custom_calls(module)
            _add_entry_point(module, platform_index, [_tensor_type(*arg) for arg in arguments])
            module.operation.verify()
            bytecode = jax.extend.mlir.refine_polymorphic_shapes(
                mlir.module_to_bytecode(module),
                enable_shape_assertions=checks_shapes,
                validate_static_shapes=True,
                enable_shardy=True,
            )
        except (ir.MLIRError, jax.errors.JaxRuntimeError) as error:
            raise InvalidArgumentError(f"the module cannot run on these inputs: {error}") from error
        types = _main(ir.Module.parse(bytecode)).type.results
        wanted = [mlir.dtype_to_ir_type(dtype.numpy) for dtype in dtypes]
        if [result.element_type for result in types] != wanted:
            raise InvalidArgumentError(
                f"the module returns {', '.join(map(str, types))}, but Tout is {list(dtypes)}"
            )
        results = tuple(
            jax.core.ShapedArray(tuple(result.shape), dtype.numpy)
            for result, dtype in zip(types, dtypes, strict=True)
        )
    return _Program(bytecode, results, calls_lapack)


def _deserialize(serialized: bytes) -> Any:
    if not serialized.startswith(b"ML\xefR"):
        return ir.Module.parse(serialized)
    return jax.extend.mlir.deserialize_portable_artifact(serialized)


def _main(module: Any) -> Any:
    symbols = ir.SymbolTable(module.operation)
    if "main" not in symbols:
        raise InvalidArgumentError("the module has no function named main")
    return symbols["main"]


def _tensor_type(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    return ir.RankedTensorType.get(list(shape), mlir.dtype_to_ir_type(dtype))


def _check_custom_calls(module: Any) -> bool:
    """Refuses unknown code, and tells whether the module calls LAPACK."""
    targets, names = set(), set()

    def visit(operation: Any) -> Any:
        names.add(operation.name)
        if "call_target_name" in operation.attributes:
            targets.add(operation.attributes["call_target_name"].value)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    refused = {name for name in targets if not _NUMERIC_TARGETS.fullmatch(name)}
    refused |= names & _HOST_TRANSFERS
    if refused:
        raise UnimplementedError(
            f"the module calls {', '.join(sorted(refused))}; only known numeric routines may run"
        )
    if calls_lapack := any(re.fullmatch(_LAPACK, name) for name in targets):
        # JAX loads LAPACK when it first lowers a routine of its own that needs it.
        matrix = jax.ShapeDtypeStruct((1, 1), np.float32)
        jax.jit(jnp.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))
    return calls_lapack


def _add_entry_point(module: Any, platform_index: int | None, types: Sequence[Any]) -> None:
    """Wraps `main` in one that has static shapes, and supplies the platform index and tokens."""
    from jax.extend.mlir.dialects import func, stablehlo

    inner, token = _main(module), stablehlo.TokenType.get()
    expected = [kind for kind in inner.type.inputs if kind != token][platform_index is not None :]
    if len(expected) != len(types) or not all(map(_accepts, expected, types)):
        raise InvalidArgumentError(
            f"the module takes ({', '.join(map(str, expected))}), "
            f"but was given ({', '.join(map(str, types))})"
        )
    callee = ir.FlatSymbolRefAttr.get("exported_main")
    ir.SymbolTable.set_symbol_name(inner, callee.value)
    ir.SymbolTable.set_visibility(inner, "private")
    with ir.InsertionPoint(module.body):
        outer = func.FuncOp("main", (types, [kind for kind in inner.type.results if kind != token]))
    with ir.InsertionPoint(outer.add_entry_block()):
        values = list(outer.arguments)
        if platform_index is not None:
            values.insert(0, mlir.ir_constant(np.int32(platform_index)))
        operands = [
            stablehlo.create_token() if kind == token else stablehlo.convert(kind, values.pop(0))
            for kind in inner.type.inputs
        ]
        results = func.CallOp(inner.type.results, callee, operands).results
        func.ReturnOp([result for result in results if result.type != token])


def _accepts(declared: Any, given: Any) -> bool:
    return (declared.element_type, declared.rank) == (given.element_type, given.rank) and all(
        declared.is_dynamic_dim(axis) or declared.shape[axis] == size
        for axis, size in enumerate(given.shape)
    )


def _lower(context: Any, *args: Any, program: _Program) -> Any:
    from jax.extend.mlir.dialects import func

    module, outer = ir.Module.parse(program.bytecode), context.module_context
    types = _main(module).type.results
    name = mlir.merge_mlir_modules(outer.module, "xla_call_module", module, outer.symbol_table)
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), args).results


def _refuse_derivative(*_: Any, program: _Program) -> Any:
    raise UnimplementedError("XlaCallModule has no gradient")


@functools.partial(jax.jit, static_argnames="program")
def _execute(*args: Tensor, program: _Program) -> Any:
    return _call_p.bind(*args, program=program)


_call_p = Primitive("xla_call_module")
_call_p.multiple_results = True
_call_p.def_abstract_eval(lambda *_, program: program.results)
_call_p.def_impl(_execute)
mlir.register_lowering(_call_p, _lower)
ad.primitive_jvps[_call_p] = _refuse_derivative
