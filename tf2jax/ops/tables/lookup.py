"""Ops that create, read and edit lookup tables. A handle, ref or resource, is the table itself."""

from collections.abc import Callable

import numpy as np

from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.formats.attr_values import Attrs, Shape
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import host_rule
from tf2jax.ops.resources import ANONYMOUS, OpContext
from tf2jax.ops.rules import Effect
from tf2jax.ops.tables.kinds import DenseTable, StaticTable, Table

_SCALAR = Shape(())


def _handle_effect(attrs: Attrs) -> Effect:
    return Effect.WRITES if attrs.get("shared_name", ANONYMOUS) == ANONYMOUS else Effect.NONE


def _shared[T: Table](
    context: OpContext,
    container: str,
    shared_name: str,
    use_node_name: bool,
    kind: type[T],
    create: Callable[[], T],
    dtypes: tuple[DType, DType],
) -> T:
    # A table that is not shared still outlives a run, under a name that no graph can give.
    name = shared_name or (context.node_name if use_node_name else f"_{context.node_name}")
    table = context.resources.lookup_or_create(container, name, kind, create)
    if (table.key_dtype, table.value_dtype) != dtypes:
        raise InvalidArgumentError(
            f"the table {name!r} already maps {table.key_dtype} to {table.value_dtype}"
        )
    return table


def _known(value_shape: Shape) -> tuple[int, ...]:
    if value_shape.dims is None or not value_shape.is_known:
        raise InvalidArgumentError(f"value_shape must be fully known, but is {value_shape}")
    return value_shape.dims


@host_rule("HashTable", "HashTableV2", "AnonymousHashTable", effect=_handle_effect)
def hash_table(
    *,
    context: OpContext,
    key_dtype: DType,
    value_dtype: DType,
    container: str = "",
    shared_name: str = ANONYMOUS,
    use_node_name_sharing: bool = False,
) -> Table:
    dtypes = key_dtype, value_dtype
    naming = context, container, shared_name, use_node_name_sharing
    return _shared(*naming, StaticTable, lambda: StaticTable(*dtypes), dtypes)


@host_rule(
    "MutableHashTable",
    "MutableHashTableV2",
    "AnonymousMutableHashTable",
    "MutableHashTableOfTensors",
    "MutableHashTableOfTensorsV2",
    "AnonymousMutableHashTableOfTensors",
    effect=_handle_effect,
)
def mutable_hash_table(
    *,
    context: OpContext,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = _SCALAR,
    container: str = "",
    shared_name: str = ANONYMOUS,
    use_node_name_sharing: bool = False,
) -> Table:
    dtypes = key_dtype, value_dtype
    naming = context, container, shared_name, use_node_name_sharing
    return _shared(*naming, Table, lambda: Table(*dtypes, _known(value_shape)), dtypes)


@host_rule(
    "MutableDenseHashTable",
    "MutableDenseHashTableV2",
    "AnonymousMutableDenseHashTable",
    effect=_handle_effect,
)
def mutable_dense_hash_table(
    empty_key: np.ndarray,
    deleted_key: np.ndarray | None = None,
    *,
    context: OpContext,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape,
    initial_num_buckets: int,
    max_load_factor: float,
    container: str = "",
    shared_name: str = ANONYMOUS,
    use_node_name_sharing: bool = False,
) -> Table:
    dtypes = key_dtype, value_dtype
    markers = [empty_key] if deleted_key is None else [empty_key, deleted_key]

    def create() -> DenseTable:
        shape = _known(value_shape)
        return DenseTable(*dtypes, shape, markers, initial_num_buckets, max_load_factor)

    naming = context, container, shared_name, use_node_name_sharing
    return _shared(*naming, DenseTable, create, dtypes)


def as_table(handle: object) -> Table:
    if not isinstance(handle, Table):
        raise InvalidArgumentError(f"expected the handle of a lookup table, not {handle!r}")
    return handle


def as_static_table(handle: object) -> StaticTable:
    table = as_table(handle)
    if not isinstance(table, StaticTable):
        raise InvalidArgumentError("a mutable table has no initializer; insert or import instead")
    return table


@host_rule("LookupTableFind", "LookupTableFindV2", effect=Effect.READS)
def lookup_table_find(handle: object, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
    return as_table(handle).find(keys, default)


@host_rule("LookupTableSize", "LookupTableSizeV2", effect=Effect.READS)
def lookup_table_size(handle: object) -> int:
    return len(as_table(handle))


@host_rule("LookupTableExport", "LookupTableExportV2", effect=Effect.READS)
def lookup_table_export(
    handle: object, *, Tkeys: DType, Tvalues: DType
) -> tuple[np.ndarray, np.ndarray]:
    table = as_table(handle)
    if (table.key_dtype, table.value_dtype) != (Tkeys, Tvalues):
        raise InvalidArgumentError(
            f"the table maps {table.key_dtype} to {table.value_dtype}, not {Tkeys} to {Tvalues}"
        )
    return table.export()


@host_rule("LookupTableImport", "LookupTableImportV2")
def lookup_table_import(handle: object, keys: np.ndarray, values: np.ndarray) -> None:
    as_table(handle).load(keys, values)


@host_rule("LookupTableInsert", "LookupTableInsertV2")
def lookup_table_insert(handle: object, keys: np.ndarray, values: np.ndarray) -> None:
    as_table(handle).insert(keys, values)


@host_rule("LookupTableRemoveV2")
def lookup_table_remove(handle: object, keys: np.ndarray) -> None:
    as_table(handle).remove(keys)


@host_rule("InitializeTable", "InitializeTableV2")
def initialize_table(handle: object, keys: np.ndarray, values: np.ndarray) -> None:
    check_rank(keys, 1, "keys")
    as_static_table(handle).load(keys, values)
