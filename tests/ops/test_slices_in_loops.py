"""A slice at a loop's counter compiles into the loop, and still checks its range."""

import numpy as np
import pytest

from tests.ops.dsl import Case, Function, Op, const, i32, normal
from tests.ops.graphs import CaseGraph
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError
from tf2jax.runtime.region import Region
from tf2jax.runtime.session import Session

X = normal(4, 4, 5)


def packed(*entries):
    return Op("Pack", [const(i32(entry)) if isinstance(entry, int) else entry for entry in entries])


def strided(x, begin, end, strides, /, **masks):
    attrs = {f"{name}_mask": bits for name, bits in masks.items()}
    return Op("StridedSlice", [x, packed(*begin), packed(*end), const(i32(strides))], attrs)


# name: (the slice as a graph, the same in NumPy)
SLICES = {
    "row": (lambda x, i: strided(x, [i], [i], [1], shrink_axis=1), lambda i: X[i]),
    "column": (
        lambda x, i: strided(x, [0, i, 0], [0, i, 0], [1, 1, 1], begin=5, end=5, shrink_axis=2),
        lambda i: X[:, i, :],
    ),
    "bounded": (
        lambda x, i: strided(x, [i, 1, 3], [i, 3, 0], [1, 1, -2], end=4, shrink_axis=1),
        lambda i: X[i, 1:3, 3::-2],
    ),
    "ellipsis": (
        lambda x, i: strided(
            x, [0, 0, i, 0], [0, 0, i, 2], [1] * 4, new_axis=1, ellipsis=2, shrink_axis=4
        ),
        lambda i: X[None, ..., i, 0:2],
    ),
    "sized": (
        lambda x, i: Op("Slice", [x, packed(1, i, 0), const(i32([2, 1, 3]))]),
        lambda i: X[1:3, i : i + 1, :3],
    ),
    "whole_axes": (
        lambda x, i: Op("Slice", [x, packed(0, i, 0), const(i32([-1, 1, -1]))]),
        lambda i: X[:, i : i + 1],
    ),
}


def sum_of_slices(name, count):
    in_graph, in_numpy = SLICES[name]
    dtypes = [DType.int32, DType.float32, DType.float32]
    cond = Function(dtypes, lambda i, x, total: [Op("Less", [i, const(i32(count))])])
    body = Function(
        dtypes,
        lambda i, x, total: [
            Op("AddV2", [i, const(i32(1))]),
            x,
            Op("AddV2", [total, in_graph(x, i)]),
        ],
    )
    inputs = [const(i32(0)), X, np.zeros_like(in_numpy(0))]
    built = CaseGraph(Case("While", name, inputs, {"cond": cond, "body": body}))
    with Session(built.graph) as session:
        return built.run(session.run)[2]


@pytest.mark.parametrize("name", SLICES)
def test_loop_compiles_whole(name, compiles, monkeypatch):
    monkeypatch.delattr(Region, "_interpret")
    want = sum(map(SLICES[name][1], range(4)))
    np.testing.assert_allclose(sum_of_slices(name, 4), want, rtol=1e-6, strict=True)
    assert len(compiles) == 1


@pytest.mark.parametrize("name", SLICES)
def test_index_beyond_the_end_raises(name):
    with pytest.raises(InvalidArgumentError, match=r"out of range|do not fit"):
        sum_of_slices(name, 5)
