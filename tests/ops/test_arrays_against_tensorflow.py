"""Seeded random inputs for the indexing, segment, sparse and ragged ops, against TensorFlow.

Sizes run from empty to large enough for the rules' faster NumPy paths.
"""

import inspect

import numpy as np
import pytest

from tests.comparing import assert_same
from tf2jax.compiler.scope import Site
from tf2jax.dtypes import as_dtype
from tf2jax.errors import Error
from tf2jax.ops.registry import find_rule

pytestmark = pytest.mark.oracle

TRIALS = 60
MAKERS = []


def maker(function):
    """A maker yields (op, inputs in order, attrs)."""
    MAKERS.append(function)
    return function


def i32(value):
    return np.asarray(value, np.int32)


def i64(value):
    return np.asarray(value, np.int64)


def dims(rng, rank, low=0):
    return rng.integers(low, 5, rank).tolist()


def numbers(rng, shape, dtypes=("float32", "int32", "float64")):
    return np.asarray(rng.integers(-4, 5, shape), rng.choice(dtypes))


def sparse(rng, shape, dtypes=("float32", "int32")):
    indices = np.argwhere(rng.random(shape) < rng.random())
    return [np.ascontiguousarray(indices), numbers(rng, len(indices), dtypes), i64(shape)]


def splits(rng, rows):
    return i64([0, *np.cumsum(rng.integers(0, 4, rows))])


@maker
def slices(rng):
    x, count = numbers(rng, dims(rng, rng.integers(5))), rng.integers(1, 5)
    at = [*i32(rng.integers(-5, 6, (2, count))), i32(rng.choice([1, 1, 1, 2, -1, -3], count))]
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = {f"{n}_mask": int(rng.integers(2**count) & rng.integers(2**count)) for n in names}
    yield "StridedSlice", [x, *at], masks
    yield "TensorStridedSliceUpdate", [x, *at, np.asarray(7, x.dtype)], masks
    yield "Slice", [x, i32(dims(rng, x.ndim)) // 2, i32(dims(rng, x.ndim)) // 2 - 1], {}
    yield "Reshape", [x, i32(dims(rng, rng.integers(4), -1))], {}


@maker
def gathers(rng):
    batch = dims(rng, rng.integers(3), 1)
    x = numbers(rng, batch + dims(rng, rng.integers(1, 3)))
    indices = rng.integers(0, 2, batch + dims(rng, rng.integers(3)))
    axis = i32(rng.integers(len(batch), x.ndim))
    yield "GatherV2", [x, indices, axis], {"batch_dims": len(batch)}
    depth = rng.integers(1, x.ndim + 1)
    at = rng.integers(0, 2, [*dims(rng, rng.integers(1, 3)), depth])
    updates = numbers(rng, at.shape[:-1] + x.shape[depth:], [x.dtype])
    yield "GatherNd", [x, at], {}
    yield "ScatterNd", [at, updates, i64(x.shape)], {}
    for name in ("Update", "Add", "Sub", "Min", "Max"):
        yield f"TensorScatter{name}", [x, at, updates], {}


@maker
def segments(rng):
    count = rng.choice([0, 1, 7, 3000])
    data = numbers(rng, [count, *dims(rng, rng.integers(3))])
    ids = i32(rng.integers(-1, count + 1, count))
    in_order, picks = np.sort(np.abs(ids)), i32(rng.integers(0, max(count, 1), count))
    for name in ("Sum", "Prod", "Min", "Max"):
        yield f"UnsortedSegment{name}", [data, ids, i32(count + 1)], {}
    for name in ("Sum", "Prod", "Min", "Max", "Mean"):
        yield f"Segment{name}", [data, in_order], {}
    floats = data.astype(np.float32)
    for name in ("Sum", "Mean", "SqrtN"):
        yield f"SparseSegment{name}", [floats, picks, in_order], {}
        yield f"SparseSegment{name}WithNumSegments", [floats, picks, in_order, i32(count + 1)], {}
        yield f"SparseSegment{name}GradV2", [floats, picks, np.sort(picks), i32(count)], {}


@maker
def selections(rng):
    values = numbers(rng, rng.choice([0, 5, 500]))
    values *= rng.choice([1, 10**6]).astype(values.dtype)
    if values.dtype.kind == "f":
        values[::7] = np.nan
    x = numbers(rng, dims(rng, rng.integers(1, 4))) // 4
    yield "UniqueWithCounts", [values], {}
    yield "UniqueWithCountsV2", [x, i32([rng.integers(x.ndim)])], {}
    yield "ListDiff", [values, values[:3]], {}
    yield "Where", [x], {}
    yield "DynamicPartition", [x, i32(rng.integers(0, 3, len(x)))], {"num_partitions": 3}
    counted, binary = i32(rng.integers(0, 6, dims(rng, rng.integers(1, 3)))), rng.random() < 0.3
    weights = numbers(rng, 0 if binary else counted.shape)
    yield "DenseBincount", [counted, i32(4), weights], {"binary_output": binary}
    lengths = {"minlength": int(rng.integers(-1, 8)), "maxlength": int(rng.integers(-1, 8))}
    yield "DenseCountSparseOutput", [counted, weights], lengths | {"binary_output": binary}


@maker
def sparse_tensors(rng):
    shape = dims(rng, rng.integers(1, 4), 1)
    a = sparse(rng, shape)
    b = sparse(rng, shape, [a[1].dtype])
    axis, nine = int(rng.integers(-len(shape), len(shape))), np.asarray(9, a[1].dtype)
    order = rng.permutation(len(a[0]))
    shuffled = [a[0][order], a[1][order], a[2]]
    yield "SparseReorder", shuffled, {}
    yield "SparseFillEmptyRows", [*shuffled, nine], {}
    yield "SparseReshape", [a[0], a[2], i64([-1, *dims(rng, rng.integers(3), 1)])], {}
    yield "SparseSlice", [*a, i64(dims(rng, len(shape))) // 2, i64(dims(rng, len(shape)))], {}
    yield "SparseSplit", [i64(axis), *shuffled], {"num_split": int(rng.integers(1, 4))}
    yield "SparseConcat", [list(pair) for pair in zip(a, b, strict=True)], {"concat_dim": axis}
    yield "SparseAdd", [*a, *b, nine // 4], {}
    yield "SparseSparseMaximum", [*a, *b], {}
    yield "SparseDenseCwiseMul", [*a, numbers(rng, shape[axis:], [a[1].dtype])], {}
    yield "SparseSoftmax", [shuffled[0], a[1].astype(np.float32), a[2]], {}
    for name in ("Sum", "Max", "SumSparse", "MaxSparse"):
        axes = i32(rng.integers(-len(shape), len(shape), rng.integers(3)))
        yield f"SparseReduce{name}", [*shuffled, axes], {"keep_dims": rng.random() < 0.5}
    sets = [[part[0], i32(part[1]), part[2]] for part in (a, b)]
    operation = str(rng.choice(["a-b", "b-a", "union", "intersection"]))
    yield "SparseToSparseSetOperation", [*sets[0], *sets[1]], {"set_operation": operation}
    yield "SetSize", sets[0], {}
    matrix = sparse(rng, [rng.choice([1, 90]), 40], ["float32"])
    yield "SparseTensorDenseMatMul", [*matrix, numbers(rng, [40, 9], ["float32"])], {}


@maker
def ragged_tensors(rng):
    nested = [splits(rng, rng.integers(4))]
    for _ in range(rng.integers(3)):
        nested.append(splits(rng, nested[-1][-1]))
    values = numbers(rng, [nested[-1][-1], *dims(rng, rng.integers(2), 1)])
    yield "RaggedTensorToSparse", [nested, values], {}
    rows = rng.integers(0, 2, dims(rng, rng.integers(1, 3)))
    yield (
        "RaggedGather",
        [nested, values, rows],
        {"OUTPUT_RAGGED_RANK": len(nested) + rows.ndim - 1},
    )
    shape = i64(dims(rng, len(nested) + 1, -1) + [-1] * (values.ndim - 1))
    given, row_ids = [shape, values, np.asarray(9, values.dtype)], [i64(len(nested[0]) - 1)]
    row_ids += [np.arange(len(part) - 1).repeat(np.diff(part)) for part in nested]
    kinds = ["FIRST_DIM_SIZE", *["VALUE_ROWIDS"] * len(nested)]
    yield "RaggedTensorToTensor", [*given, row_ids], {"row_partition_types": kinds}
    kinds = ["ROW_SPLITS"] * len(nested)
    yield "RaggedTensorToTensor", [*given, nested], {"row_partition_types": kinds}
    yield "RaggedRange", list(numbers(rng, [3, 2])), {}


def run_here(op, inputs, attrs):
    flat = [np.asarray(x) for item in inputs for x in (item if isinstance(item, list) else [item])]
    attrs = {
        key: tuple(value) if isinstance(value, list) else value for key, value in attrs.items()
    }
    site = Site.of_op(op, op, attrs, [as_dtype(x.dtype) for x in flat])
    with np.errstate(all="ignore"):
        return find_rule(op).bind(site.attrs)(*flat)


@pytest.mark.parametrize("make", MAKERS)
def test_random_inputs(make):
    import tensorflow as tf

    for seed in range(TRIALS):
        for op, inputs, attrs in make(np.random.default_rng(seed)):
            function, label = getattr(tf.raw_ops, op), f"{op} with seed {seed}"
            tensors = tf.nest.map_structure(tf.constant, inputs)
            arguments = dict(zip(inspect.signature(function).parameters, tensors, strict=False))
            try:
                wanted = tf.nest.flatten(function(**arguments, **attrs))
            except tf.errors.OpError as error:
                with pytest.raises(Error) as caught:
                    run_here(op, inputs, attrs)
                assert caught.value.code == error.error_code, label
                continue
            for got, want in zip(run_here(op, inputs, attrs), wanted, strict=True):
                assert_same(got, want.numpy(), label)
