"""Ops that read or update part of a variable."""

from collections.abc import Callable, Sequence
from typing import Unpack

from tf2jax.dtypes import DType
from tf2jax.ops.checks import check_indices, require
from tf2jax.ops.gather import gather, gather_nd, take
from tf2jax.ops.registry import rule
from tf2jax.ops.resources import Variable
from tf2jax.ops.rules import Effect
from tf2jax.ops.scatter import scatter_nd, scatter_rows
from tf2jax.ops.signature import Known, Static, Tensor
from tf2jax.ops.slicing import SliceMasks, strided_slice_update
from tf2jax.ops.support import Update, repeat_while
from tf2jax.ops.variables import read_resource
from tf2jax_kernels.arrays import namespace

type Reader = Callable[[Variable, DType], Tensor]


def read_ref(variable: Variable, dtype: DType) -> Tensor:
    return variable.read()


def update_in_turn(
    targets: Sequence[Tensor],
    rows: Tensor,
    updates: Tensor,
    combine: Callable[[Sequence[Tensor], Tensor], Sequence[Tensor]],
) -> Sequence[Tensor]:
    """Replaces each target's `rows` with `combine(those rows of all targets, updates)`.

    A repeated row sees the result of its earlier updates, so there is one round for each repeat.
    """
    check_indices(rows, len(targets[0]))
    if not rows.size or not targets[0].size:
        return targets
    xp = namespace(rows, updates, *targets)
    order = xp.argsort(rows, stable=True)
    rows, updates = take(rows, order), take(updates, order)
    turns = xp.arange(len(rows)) - xp.searchsorted(rows, rows)

    def apply(carry: tuple[Tensor, Sequence[Tensor]]) -> tuple[Tensor, Sequence[Tensor]]:
        turn, values = carry
        results = combine([take(value, rows) for value in values], updates)
        due = xp.where(turns == turn, rows, -1)
        return turn + 1, [
            scatter_nd(value, due, result.astype(value.dtype), "set", "IGNORE")
            for value, result in zip(values, results, strict=True)
        ]

    first = xp.zeros((), turns.dtype), list(targets)
    values: Sequence[Tensor] = repeat_while(lambda carry: carry[0] <= turns.max(), apply, first)[1]
    return values


@rule("ResourceGather", effect=Effect.READS, ignores=("validate_indices",))
def gather_rows(variable: Variable, indices: Tensor, *, batch_dims: int, dtype: DType) -> Tensor:
    batch_dims += indices.ndim * (batch_dims < 0)
    return gather(read_resource(variable, dtype), indices, batch_dims, batch_dims=batch_dims)


@rule("ResourceGatherNd", effect=Effect.READS)
def gather_slices(variable: Variable, indices: Tensor, *, dtype: DType) -> Tensor:
    return gather_nd(read_resource(variable, dtype), indices)


def _scatter_rows(target: Tensor, indices: Tensor, updates: Tensor, how: Update) -> Tensor:
    if how != "divide" or target.dtype.kind not in "iu":
        return scatter_rows(target, indices, updates, how)
    require(updates != 0, "integer division by zero")
    xp = namespace(target, indices, updates)
    # Truncating division by the product of repeats would be the same, but that may overflow.
    scatter_rows(target, indices, updates)  # for its checks
    divisors = xp.broadcast_to(updates, (*indices.shape, *target.shape[1:]))
    [result] = update_in_turn(
        [target],
        indices.reshape(-1),
        divisors.reshape(indices.size, *target.shape[1:]),
        lambda rows, by: [(rows[0] - xp.fmod(rows[0], by)) // by],
    )
    return result


def _register_scatter(name: str, how: Update) -> None:
    @rule(f"Scatter{name}", ignores=("use_locking",))
    def scatter_ref(variable: Variable, indices: Tensor, updates: Tensor) -> Variable:
        variable.assign(_scatter_rows(variable.read(), indices, updates, how))
        return variable

    @rule(f"ResourceScatter{name}")
    def scatter(variable: Variable, indices: Tensor, updates: Tensor, *, dtype: DType) -> None:
        read_resource(variable, dtype)
        scatter_ref(variable, indices, updates)


def _register_scatter_nd(op_type: str, how: Update, read: Reader) -> None:
    @rule(op_type, ignores=("use_locking",))
    def scatter(
        variable: Variable, indices: Tensor, updates: Tensor, *, T: DType, bad_indices_policy: str
    ) -> Variable:
        variable.assign(scatter_nd(read(variable, T), indices, updates, how, bad_indices_policy))
        return variable


def _register_slice_assign(op_type: str, read: Reader) -> None:
    @rule(op_type)
    def assign_slice(
        variable: Variable,
        begin: Known[Tensor],
        end: Known[Tensor],
        strides: Static[list[int]],
        value: Tensor,
        *,
        T: DType,
        **masks: Unpack[SliceMasks],
    ) -> Variable:
        result = strided_slice_update(read(variable, T), begin, end, strides, value, **masks)
        variable.assign(result)
        return variable


_UPDATES: dict[str, Update] = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Min": "min",
    "Max": "max",
}
for _name, _how in _UPDATES.items():
    _register_scatter(_name, _how)
    _register_scatter_nd(f"ScatterNd{_name}", _how, read_ref)
    _register_scatter_nd(f"ResourceScatterNd{_name}", _how, read_resource)
_register_scatter("Mul", "multiply")
_register_scatter("Div", "divide")
_register_slice_assign("StridedSliceAssign", read_ref)
_register_slice_assign("ResourceStridedSliceAssign", read_resource)
